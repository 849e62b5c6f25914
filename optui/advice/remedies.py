"""What to try on a slow kernel. An action is offered only if the kernel's own rows leave room for it."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from optui.analysis.work import matmul_mode, torch_matmul
from optui.profile.facts import Vendor
from optui.profile.shapes import parse_shapes

SHORT_NS = 20_000
"""Launch cost dominates a shorter task, so its rate says nothing about its kernel."""
_CUBE_TILE, _VECTOR_TILE, _GPU_TILE = 256, 128, 8
_FEW_ROWS = 128
_ANOTHER_KERNEL = "Its shapes need no padding, so only another kernel can help. Try a newer CANN."
_OF_PIPES = {
    "mte2": "Move fewer bytes: fuse it with its neighbours, or use a narrower type.",
    "mte3": "Write less data, by fusing it with the operator that reads its output.",
}


def _unaligned(shapes: Iterable[object], tile: int) -> str:
    """The last sizes of the operands that are no multiple of the tile. Smaller ones are too small to pad."""
    lasts = {shape[-1] for text in shapes for shape in (parse_shapes(text) or [])[:2] if len(shape) > 1}
    return ", ".join(map(str, sorted(size for size in lasts if size % tile and size > tile / 2)[-3:]))


def _padding(sizes: str, tile: int) -> str:
    return f"Pad the last dimensions ({sizes}) to multiples of {tile}."


def pipe_action(tasks: pd.DataFrame, pipe: str | None, is_matmul: bool) -> str:
    """`pipe` is None if none is saturated."""
    if tasks["duration_ns"].mean() < SHORT_NS:
        return "Its tasks last under 20 μs, so their start-up dominates. Give each call more work."
    if is_matmul and pipe == "mte2":
        return (
            "Each weight is used for too few rows to pay for loading it. Try a larger batch, or weights "
            "in a narrower type."
        )
    if pipe in _OF_PIPES:
        return _OF_PIPES[pipe]
    shapes = tasks["input_shapes"].dropna().unique()
    if not len(shapes):
        return "Record its shapes, to see whether padding could help."
    tile = _CUBE_TILE if is_matmul else _VECTOR_TILE
    return _padding(sizes, tile) if (sizes := _unaligned(shapes, tile)) else _ANOTHER_KERNEL


def matmul_action(task: Mapping[Any, Any], vendor: Vendor) -> str:
    product = torch_matmul(task)
    tile = _GPU_TILE if product else _CUBE_TILE
    shapes = [f"1,{product.inner};1,{product.columns}"] if product else [task["input_shapes"]]
    if sizes := _unaligned(shapes, tile):
        return _padding(sizes, tile)
    rows = product.rows if product else (parse_shapes(task["output_shapes"]) or [(0, 0)])[0][-2]
    if rows < _FEW_ROWS:
        return f"It multiplies only {rows} rows. Use a larger batch, or merge matmuls that share an input."
    if matmul_mode(task)[0].lower() in ("float", "float32", "fp32"):
        return "Its shapes need no padding. Run it in a 16-bit type, if the model allows that."
    if vendor is Vendor.AMD:
        return "Its shapes need no padding. Set PYTORCH_TUNABLEOP_ENABLED=1 to search for a faster kernel."
    if product:
        return (
            'Its shapes need no padding. Use torch.compile(mode="max-autotune") to search for a faster '
            "kernel."
        )
    if "FRACTAL_NZ" not in str(task["input_formats"]):
        return (
            "Its shapes need no padding. For inference, store the weight as FRACTAL_NZ, with npu_format_cast."
        )
    return _ANOTHER_KERNEL


def vector_action(task: Mapping[Any, Any]) -> str:
    if sizes := _unaligned([task["input_shapes"]], _VECTOR_TILE):
        return _padding(sizes, _VECTOR_TILE)
    first = (parse_shapes(task["input_shapes"]) or [()])[0]
    if len(first) > 1 and first[-1] < _VECTOR_TILE:
        return f"Its last dimension is only {first[-1]}. Reshape the inputs so that it is longer."
    return "Its shapes need no padding. Fuse it with its neighbours, so that its data moves only once."
