"""Random inputs, a reference in higher precision, and the comparison against it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from optui.bench.graph import FLOATS, Graph, Node
from optui.bench.worker.executor import TORCH_DTYPES
from optui.errors import OptuiError

# A few roundings of the coarsest type on the way; the sums of a long matmul set the figure for fp32.
TOLERANCES = {torch.bfloat16: 3e-2, torch.float16: 4e-3, torch.float32: 1e-4, torch.float64: 1e-6}
_GUARD_BYTES = 4096
_POISON = 0xFF
"""As a float of any width, these bytes are NaN."""


def random_inputs(graph: Graph, place: str) -> list[Any]:
    return [_random(node, place) for node in graph.inputs]


def _random(node: Node, place: str) -> Any:
    attrs, dtype = node.attrs, TORCH_DTYPES[node.dtype]
    if node.dtype in FLOATS:
        data = torch.randn(node.shape, device=place).mul_(attrs.get("std", 1.0)).add_(attrs.get("mean", 0.0))
    elif "below" in attrs:
        data = torch.randint(attrs["below"], node.shape, device=place)
    else:
        data = torch.randint(1, 100, node.shape, dtype=torch.int8, device=place)
    data = data.to(dtype)
    if zeros := attrs.get("zeros", 0.5 if node.dtype == "bool" else 0):
        data.masked_fill_(data == 0, 1)
        # Drawn by position: a uniform fp32 number is too coarse for one chance in a billion.
        count = int(torch.poisson(torch.tensor(-node.size * math.log1p(-zeros), dtype=torch.float64)))
        data.view(-1)[torch.randint(node.size, (count,), device=place)] = 0
    return data


def results_of(value: Any) -> list[Any]:
    results = tree_leaves(value)
    if not results or not all(map(torch.is_tensor, results)):
        raise OptuiError(f"It returned {type(value).__name__}, not a tensor or a tuple of tensors.")
    return list(results)


class _Widened(TorchDispatchMode):  # type: ignore[misc]
    """Runs every operator in one float type, whatever casts the function asks for."""

    def __init__(self, dtype: Any) -> None:
        super().__init__()
        self.dtype = dtype
        self.seen: set[Any] = set()

    def widen(self, value: Any) -> Any:
        dtype = value.dtype if torch.is_tensor(value) else value
        if not isinstance(dtype, torch.dtype) or not dtype.is_floating_point or dtype == self.dtype:
            return value
        self.seen.add(dtype)
        return value.to(self.dtype) if torch.is_tensor(value) else self.dtype

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return tree_map(
            self.widen, function(*tree_map(self.widen, args), **tree_map(self.widen, kwargs or {}))
        )


@dataclass(frozen=True)
class Reference:
    results: list[Any]
    tolerance: float

    @classmethod
    def of(cls, function: Callable[..., Any], inputs: Sequence[Any]) -> Reference:
        """In fp32 for 16-bit inputs, else in fp64."""
        floats = {tensor.dtype for tensor in inputs if tensor.is_floating_point()}
        mode = _Widened(torch.float32 if floats <= {torch.float16, torch.bfloat16} else torch.float64)
        if mode.dtype == torch.float64 and inputs[0].device.type == "npu":
            inputs = [tensor.cpu() for tensor in inputs]  # An NPU has no fp64.
        copies = [mode.widen(tensor.clone()) for tensor in inputs]
        versions = [copy._version for copy in copies]
        with mode:
            results = results_of(function(*copies))
        if versions != [copy._version for copy in copies]:
            raise OptuiError("The function changes its inputs, so no two calls would do the same work.")
        return cls(results, max(TOLERANCES.get(dtype, 3e-2) for dtype in mode.seen | {mode.dtype}))

    def compare(self, results: Sequence[Any]) -> tuple[float | None, str | None]:
        """The largest error, as a share of the largest reference value, and what is wrong if anything."""
        if len(results) != len(self.results):
            return None, f"It returned {len(results)} tensors, not {len(self.results)}."
        worst, problem = 0.0, None
        for number, (got, wanted) in enumerate(zip(results, self.results, strict=True), 1):
            if got.shape != wanted.shape:
                return None, f"Result {number} has shape {list(got.shape)}, not {list(wanted.shape)}."
            error, fault = self._compare(got.to(wanted.device), wanted) if got.numel() else (0.0, None)
            if error is None:
                return None, f"Result {number} {fault}."
            worst, problem = max(worst, error), problem or (fault and f"Result {number} {fault}.")
        return worst, problem

    def _compare(self, got: Any, wanted: Any) -> tuple[float | None, str | None]:
        if not wanted.is_floating_point():
            # As bytes, or a bool that was never written would pass for true.
            wrong = int(((got.view(torch.uint8) if got.dtype == torch.bool else got) != wanted).sum())
            return wrong / got.numel(), f"differs in {wrong:,} of {got.numel():,} places" if wrong else None
        if wanted.isnan().all():
            return None, "is NaN throughout in the reference, so nothing can be checked"
        # What overflows the result's own type is rightly infinite.
        narrowed, got = wanted.to(got.dtype).to(wanted.dtype), got.to(wanted.dtype)
        finite = narrowed.isfinite()
        if not torch.where(
            finite, got.isfinite(), (got == narrowed) | (got.isnan() & narrowed.isnan())
        ).all():
            return None, "has NaN or infinity where the reference has not, or the reverse"
        difference, wanted = torch.where(finite, got - wanted, 0), torch.where(finite, wanted, 0)
        scale = float(wanted.abs().max()) or 1.0
        error = float(difference.abs().max()) / scale
        # One large value can hide errors in all the small ones, as in a softmax; the norm does not.
        overall = float((difference / scale).norm()) / (float((wanted / scale).norm()) or 1.0)
        if max(error, overall) > self.tolerance:
            return error, f"is off by {max(error, overall):.2g}, and the tolerance is {self.tolerance:g}"
        return error, None


class GuardedMemory:
    """Poisoned tensors between guard zones, which show what a kernel skips and what it overruns."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._blocks: list[Any] = []

    def bytes(self, size: int) -> Any:
        self._blocks.append(
            torch.full((size + 2 * _GUARD_BYTES,), _POISON, dtype=torch.uint8, device=self._place)
        )
        return self._blocks[-1][_GUARD_BYTES : _GUARD_BYTES + size]

    def tensor(self, node: Node) -> Any:
        return self.bytes(node.bytes).view(TORCH_DTYPES[node.dtype]).view(node.shape)

    def intact(self) -> bool:
        zones = [zone for block in self._blocks for zone in (block[:_GUARD_BYTES], block[-_GUARD_BYTES:])]
        return all(bool((zone == _POISON).all()) for zone in zones)
