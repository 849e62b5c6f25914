"""Kernels with one result per position and no reduction: elementwise chains and index mappings."""

import math

from optui.bench.codegen.emitter import GroupEmitter
from optui.bench.codegen.index import Index, interleave, split_planes, unflatten
from optui.bench.codegen.writer import GeneratedKernel
from optui.bench.ir.graph import WINDOWS, Shape
from optui.bench.ir.settings import Tiling
from optui.bench.ir.sizes import ceil_div, next_power_of_two


def pointwise(out: GroupEmitter, tiling: Tiling) -> GeneratedKernel:
    root = out.graph[out.group.output]
    nodes = [out.graph[node] for node in out.group.nodes]
    for node in reversed(nodes):
        last = len(node.shape) - 1
        if node.op == "permute" and node.size == root.size and last > 0 and node.attrs["order"][-1] != last:
            return _transposing(out, tiling, node.shape, node.attrs["order"].index(last))
    # 16 elements a thread keep two 16-byte loads per tensor in flight. Windows and odd sizes are read an
    # element at a time, each with an address of its own, so they get fewer.
    scattered = any(node.op in WINDOWS or node.shape[-1] % 8 != 0 for node in nodes if node.size != 1)
    block = min(tiling.block or (512 if scattered else 2048), next_power_of_two(root.size))
    if tiling.by_rows and len(root.shape) > 1:
        _, row_dims = split_planes(root.shape, range(len(root.shape) - 1), tiling.by_planes)
        return _rows_by_columns(out, root.shape, row_dims, block, block, tiling.warps or 4)
    flat = out.tile("x", f"pid * {block}", block, root.size, None)
    out.write(None, unflatten(Index.of(flat), root.shape), root.shape, [flat])
    return out.finish(ceil_div(root.size, block), (block,), tiling.warps or 4)


def _transposing(out: GroupEmitter, tiling: Tiling, shape: Shape, read_dim: int) -> GeneratedKernel:
    """A tile that runs along both the source's and the result's last dim, so both sides coalesce."""
    elements = tiling.block or 4096
    width = max(next_power_of_two(math.isqrt(elements)), elements // next_power_of_two(shape[read_dim]))
    return _rows_by_columns(out, shape, [read_dim], elements, width, tiling.warps or 8)


def _rows_by_columns(
    out: GroupEmitter, shape: Shape, row_dims: list[int], elements: int, widest: int, warps: int
) -> GeneratedKernel:
    rows, columns = math.prod(shape[dim] for dim in row_dims), shape[-1]
    width = min(next_power_of_two(columns), widest)
    height = min(next_power_of_two(rows), elements // width)
    down, across = ceil_div(rows, height), ceil_div(columns, width)
    others = [dim for dim in range(len(shape) - 1) if dim not in row_dims]
    planes = math.prod(shape[dim] for dim in others)
    plane = out.scalar("plane", f"pid // {down * across}", planes)
    row = out.tile("row", f"pid // {across} % {down} * {height}", height, rows, 0)
    column = out.tile("col", f"pid % {across} * {width}", width, columns, 1)
    parts = (plane, others), (Index.of(row), row_dims), (Index.of(column), [len(shape) - 1])
    out.write(None, interleave(shape, *parts), shape, [row, column])
    return out.finish(planes * down * across, (height, width), warps)
