"""Exporting a user's file: which of its sizes can vary, and how its function is called."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from optui.bench.codegen.eager import python_value
from optui.bench.codegen.export import CallingForm, ExportChoice, kernels_take, module_text
from optui.bench.codegen.program import lower
from optui.bench.ir.generalising import generalised
from optui.bench.ir.graph import Graph
from optui.bench.ir.settings import BenchSettings
from optui.bench.ir.sizes import is_fixed
from optui.bench.worker.file_source import function_definitions
from optui.bench.worker.preparing import ShapedWorkload
from optui.bench.worker.samples import copied, tensors_in
from optui.bench.worker.tracer import trace
from optui.errors import OptuiError

TiedDims = frozenset[tuple[int, int]]
"""Dims that always have one size, each as the place of its tensor and its own."""


def file_module(case: ShapedWorkload, choice: ExportChoice) -> tuple[str, str]:
    """The module, and a sentence on what its kernels take."""
    assert case.file
    traced = case.traced
    plain = {place: each for place, each in enumerate(case.inputs) if not torch.is_tensor(each)}
    if tensors_in(plain):
        raise OptuiError("To export the function, pass each tensor as an argument of its own, not in a list.")
    with case.blamed():
        value = case.function(*copied(case.inputs))
    packer = _ResultPacker(traced.constants)
    result = packer.source(value)
    sizes = _FreeSizes(case, choice.settings)
    form = CallingForm(
        definitions=function_definitions(case.file, traced.kept),
        parameters="*arguments, **keywords",
        argument_count=len(case.inputs),
        result=result,
        output_places=packer.places,
        plain_arguments=plain,
        updated=traced.updated,
        has_gradient=not traced.updated and not packer.has_items,
        least_size=sizes.least_size(),
    )
    data = dict(zip((node.id for node in sizes.graph.inputs), tensors_in(case.inputs), strict=False))
    nodes = [
        replace(node, attrs={"name": node.name} | (_data_like(data[node.id]) if node.id in data else {}))
        if node.op == "input"
        else node
        for node in sizes.graph.nodes
    ]
    graph = Graph(tuple(nodes), sizes.graph.outputs)
    return module_text(case.workload.name, graph, form, choice), kernels_take(graph, form)


def _data_like(tensor: Any) -> dict[str, float]:
    """What the module's test needs to make valid inputs."""
    if tensor.dtype == torch.bool:
        return {"zeros": round(1 - float(tensor.float().mean()), 3)}
    values = tensor[tensor.isfinite()]
    if not values.numel():
        return {}
    if not tensor.is_floating_point():
        return {"low": int(values.min()), "below": int(values.max()) + 1}
    low, high = float(values.min()), float(values.max())
    if low < 0 < high:
        return {"mean": float(f"{values.float().mean():.3g}"), "std": float(f"{values.float().std():.3g}")}
    return {"low": low, "high": high}


class _ResultPacker:
    """Writes what a function returns in terms of the operator's `outputs`."""

    def __init__(self, constants: Mapping[int, Any]) -> None:
        self._constants, self._results, self._leaves = constants, 0, 0
        self.places: list[int] = []
        self.has_items = False

    def source(self, value: Any) -> str:
        if type(value) is dict:
            return "{" + ", ".join(f"{python_value(key)}: {self.source(value[key])}" for key in value) + "}"
        if type(value) is list:
            return f"[{', '.join(map(self.source, value))}]"
        if type(value) is tuple or type(value).__module__ == "torch.return_types":
            items = f"({''.join(f'{self.source(item)}, ' for item in value)})"
            return items if type(value) is tuple else f"torch.return_types.{type(value).__name__}({items})"
        if not (value is None or torch.is_tensor(value) or isinstance(value, int | float | str)):
            raise OptuiError(
                f"To export the function, return a tuple or a dict, not a {type(value).__name__}."
            )
        is_output = value is not None and self._results not in self._constants
        self._results += value is not None
        self._leaves += len(tree_leaves(value))
        if not is_output:
            return python_value(value)
        self.places.append(self._leaves - 1)
        self.has_items |= not torch.is_tensor(value)
        output = f"outputs[{len(self.places) - 1}]"
        return output if torch.is_tensor(value) else f"{type(value).__name__}({output})"


class _FreeSizes:
    """Frees the leading dims of the inputs one by one, as far as the function does the same work."""

    def __init__(self, case: ShapedWorkload, settings: BenchSettings) -> None:
        self._case, self._settings = case, settings
        self._tensors = tensors_in(case.inputs)
        self._free: dict[str, TiedDims] = {}
        self.graph = case.graph
        for place, tensor in enumerate(self._tensors):
            # A tensor that shares no free size with the first is most likely a weight.
            if place and not any(place == other for other, _ in self._taken):
                continue
            ends_in_width = tensor.is_floating_point() and tensor.dim() > 1
            for dim in range(tensor.dim() - ends_in_width):
                if (place, dim) not in self._taken:
                    self._try_to_free(place, dim)

    @property
    def _taken(self) -> TiedDims:
        return frozenset().union(*self._free.values())

    def _try_to_free(self, place: int, dim: int) -> None:
        name = f"n_{self._case.graph.inputs[place].name}{dim}"
        for tied in dict.fromkeys(self._ties(place, dim)):
            free = self._free | {name: tied}
            sizes = {key: self._tensors[min(dims)[0]].shape[min(dims)[1]] for key, dims in free.items()}
            try:
                graph = generalised(self._case.graph, lambda at, free=free: self._graph_at(free, at), sizes)  # type: ignore[misc]
                if graph:
                    lower(graph, self._settings, portable=True)
            except (OptuiError, TypeError):  # A generator raises the latter for a size that must be fixed.
                continue
            if graph:
                self._free, self.graph = free, graph
                return

    def _ties(self, place: int, dim: int) -> Iterator[TiedDims]:
        """The dims that may have to change with this one, the likeliest choice first."""
        shape = self._tensors[place].shape
        ranks = [tensor.dim() for tensor in self._tensors]
        equal = {
            (other, at)
            for other, tensor in enumerate(self._tensors)
            for at, size in enumerate(tensor.shape)
            if size == shape[dim]
        } - self._taken
        alike = frozenset(
            (other, at) for other, at in equal if at == dim and self._tensors[other].shape == shape
        )
        yield alike
        yield frozenset((other, at) for other, at in equal if at == dim)
        yield frozenset((other, at) for other, at in equal if at - ranks[other] == dim - len(shape))
        yield frozenset((other, at) for other, at in equal if at < ranks[other] - 1) | alike
        yield frozenset(equal)
        yield frozenset({(place, dim)})

    def _graph_at(self, free: Mapping[str, TiedDims], sizes: Mapping[str, int]) -> Graph:
        shapes = [list(tensor.shape) for tensor in self._tensors]
        for name, tied in free.items():
            for place, dim in tied:
                shapes[place][dim] = sizes[name]
        made = (tensor.new_empty(shape) for tensor, shape in zip(self._tensors, shapes, strict=True))
        inputs = [next(made) if torch.is_tensor(each) else each for each in self._case.inputs]
        traced = trace(self._case.function, inputs)
        if traced.constants != self._case.traced.constants:
            raise OptuiError("A number that the function returns changes with this size.")
        return traced.graph

    def least_size(self) -> int:
        """2 if the function treats a size of 1 in another way, as `squeeze` does."""
        try:
            ones = self._graph_at(self._free, dict.fromkeys(self._free, 1))
        except OptuiError:
            return 2
        shapes = ([each[output].shape for output in each.outputs] for each in (self.graph, ones))
        return 1 if all(map(_agree, *shapes)) else 2


def _agree(general: Sequence[int], shape: Sequence[int]) -> bool:
    pairs = zip(general, shape, strict=False)
    return len(general) == len(shape) and all(size == other for size, other in pairs if is_fixed(size))
