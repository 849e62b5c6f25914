"""From a graph at one shape to the same graph at any batch and sequence length.

The graph is built at sizes that are primes, by which each size can be found again in every shape. The result
counts only if it also predicts the graph at other sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count, islice
from typing import Any

from optui.bench.ir.graph import Graph, Node
from optui.bench.ir.sizes import is_fixed, varying

GraphAt = Callable[[Mapping[str, int]], Graph]
"""Builds the graph at these sizes. It may raise."""

_NEED_THEIR_RANK = {"reshape", "permute", "expand", "const", "attention", "conv", "argmax", "torch"}
"""In torch these name every dim, or count them from the front."""


def generalised(graph: Graph, graph_at: GraphAt, sizes: Mapping[str, int]) -> Graph | None:
    """`graph` is at `sizes`. None if the work itself changes with them."""
    numbers: set[int] = set()
    _with_numbers(graph, lambda number: numbers.add(number))
    unused = (n for n in count(11) if _is_prime(n) and all(each % n for each in numbers if each))
    primes, others = (dict(zip(sizes, islice(unused, len(sizes)), strict=True)) for _ in range(2))
    pattern = graph_at(primes)

    def at(values: Mapping[str, Any]) -> Graph:
        return _with_numbers(pattern, lambda number: _replaced(number, primes, values))

    # At size 1, views and broadcasts may be left out.
    for values in (others, {name: max(size, 2) for name, size in sizes.items()}):
        if at(values) != _with_numbers(graph_at(values), int):
            return None
    general = at({name: varying(name, size) for name, size in sizes.items()})
    data = {node.name: {k: v for k, v in node.attrs.items() if k != "strides"} for node in graph.inputs}
    nodes = [replace(node, attrs=data[node.name]) if node.op == "input" else node for node in general.nodes]
    return Graph(tuple(nodes), general.outputs)


def _is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, number))


def _replaced(number: int, primes: Mapping[str, int], values: Mapping[str, Any]) -> Any:
    factor: Any = 1
    for name, prime in primes.items():
        while number and number % prime == 0:
            number, factor = number // prime, factor * values[name]
    return number * factor


def _with_numbers(graph: Graph, change: Callable[[int], Any]) -> Graph:
    """With each size changed. Inputs keep only their names."""

    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: item if key in ("value", "exponent") else changed(item) for key, item in value.items()
            }
        if isinstance(value, tuple):
            return tuple(map(changed, value))
        return change(value) if type(value) is int else value

    nodes = []
    for node in graph.nodes:
        attrs = {"name": node.name} if node.op == "input" else changed(node.attrs)
        nodes.append(replace(node, shape=changed(node.shape), attrs=attrs))
    return Graph(tuple(nodes), graph.outputs)


def size_names(graph: Graph) -> list[str]:
    return list(
        dict.fromkeys(str(size) for node in graph.inputs for size in node.shape if not is_fixed(size))
    )


def leading_dims(graph: Graph) -> int:
    """How many dims at the front hold all that varies, and are only carried along. They count as rows."""
    names = size_names(graph)

    def carries(node: Node) -> bool:
        if is_fixed(*node.shape):
            return all(is_fixed(*graph[source].shape) for source in node.inputs)
        front, rest = node.shape[: len(names)], node.shape[len(names) :]
        along = (*node.attrs.get("dims", ()), node.attrs.get("dim", len(names)))
        fits = list(map(str, front)) == names and is_fixed(*rest) and min(along) >= len(names)
        return fits and node.op not in _NEED_THEIR_RANK

    return len(names) if all(map(carries, graph.nodes)) else 0
