"""Kernels that reduce along some dims: softmax, the norms and the reductions.

A row is all the elements that are reduced together. A row that fits in one tile is loaded once and stays in
registers; a longer one is walked once per statistic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from optui.bench.codegen.emitter import GroupEmitter
from optui.bench.codegen.formulas import FORMULAS, LOG2_E, convert, literal, working_type
from optui.bench.codegen.index import (
    Index,
    Position,
    Var,
    broadcast_from,
    interleave,
    offset,
    split_planes,
    unflatten,
)
from optui.bench.codegen.writer import GeneratedKernel, ceil_div, next_power_of_two
from optui.bench.ir.graph import DTYPES, NORMALISERS
from optui.bench.ir.settings import Tiling

_LONGEST_IN_REGISTERS = 16384
_EMPTY = {"sum": "0.0", "max": 'float("-inf")', "min": 'float("inf")', "all": "1"}
_COMBINE = {"sum": "add", "max": "maximum", "min": "minimum", "all": "minimum"}


class _RowLayout:
    def __init__(self, out: GroupEmitter, tiling: Tiling) -> None:
        self.out = out
        self.source = out.sources(out.main)[0]
        self.dtype = working_type(self.source.dtype)
        shape = self.source.shape
        self._reduced = out.main.attrs["dims"]
        kept = [dim for dim in range(len(shape)) if dim not in self._reduced]
        self._plane_dims, self._row_dims = split_planes(shape, kept, tiling.by_planes)
        planes = math.prod(shape[dim] for dim in self._plane_dims)
        self._rows = math.prod(shape[dim] for dim in self._row_dims)
        self.count = planes * self._rows
        self.length = math.prod(shape[dim] for dim in self._reduced)
        self._share = out.main.attrs.get("share", self.length)
        self._choose_tile(tiling)

        tiles, parts = ceil_div(self._rows, self.height), ceil_div(self.length, self._share)
        self.programs = tiles * planes * parts
        self.part = out.scalar("part", f"pid // {tiles * planes}", parts)
        self._plane = out.scalar("plane", f"pid // {tiles} % {planes}", planes)
        start = "pid" if self.programs == tiles else f"pid % {tiles}"
        self.row = out.tile("row", f"{start} * {self.height}", self.height, self._rows, 0)
        self.number = self._plane * self._rows + Index.of(self.row)
        """Of each row, among all."""
        self._column = out.tile("col", "", self.width, self.length, 1) if self.width >= self.length else None

    def _choose_tile(self, tiling: Tiling) -> None:
        length, count = next_power_of_two(self._share), next_power_of_two(self._rows)
        spread = [dim for dim, size in enumerate(self.source.shape) if size > 1]
        along_memory = (
            not spread or min(reversed(spread), key=self.source.strides.__getitem__) in self._reduced
        )
        if not along_memory:
            width = 2048 // min(count, 64)
        elif self.out.main.op in NORMALISERS:
            # A length that is no multiple of 8 is read an element at a time, which takes more registers.
            roomy = self.length % 8 == 0 and not tiling.compact
            longest = _LONGEST_IN_REGISTERS if roomy else _LONGEST_IN_REGISTERS // 2
            width = length if length <= longest else 4096
        else:
            width = 8192 // max(2, DTYPES[self.source.dtype].size)
        # A part's share must be a whole number of steps.
        widest = length if self._share == self.length else math.gcd(self._share, length)
        self.width = min(tiling.block or width, widest)
        self.height = min(tiling.block_rows or max(1, 2048 // self.width), count)
        # A reduction stores next to nothing, so it needs more loads in flight to keep memory busy.
        per_thread = 32 if along_memory and self.out.main.op in ("sum", "mean", "all") else 16
        self.warps = tiling.warps or min(max(self.height * self.width // (32 * per_thread), 1), 16)

    @contextmanager
    def walk(self) -> Iterator[tuple[Var, Position]]:
        """Run the body for each stretch of the row."""

        def at(column: Var) -> tuple[Var, Position]:
            rows = (self._plane, self._plane_dims), (Index.of(self.row), self._row_dims)
            return column, interleave(self.source.shape, *rows, (Index.of(column), self._reduced))

        if self._column:
            yield at(self._column)
            return
        with self.out.loop("start", 0, self._share, self.width):
            start = f"{self.part * self._share} + start" if self.part.terms else "start"
            reach = self._share if self.part.terms else self.width
            yield at(self.out.tile("col", start, self.width, self.length, 1, self.length % reach != 0))

    def x(self, position: Position) -> str:
        return self.out.value(self.source, position)

    def full(self, value: str, dtype: str) -> str:
        return f"tl.full(({self.height}, {self.width}), {value}, {DTYPES[dtype].triton})"

    def padded(self, value: str, column: Var, empty: str) -> str:
        """The value over the whole tile, with `empty` beyond the end of the row."""
        if column.mask:
            value = f"tl.where({column.mask}, {value}, {empty})"
        return self.out.let(f"tl.broadcast_to({value}, ({self.height}, {self.width}))")

    def gather(self, how: str, term: Callable[[Position], str]) -> str:
        """A tile whose columns, combined by `how`, give the combination of `term` over each row."""
        if self._column:
            with self.walk() as (column, position):
                return self.padded(term(position), column, _EMPTY[how])
        total = self.out.fresh("running")
        self.out.line(f"{total} = {self.full(_EMPTY[how], 'int32' if how == 'all' else self.dtype)}")
        with self.walk() as (column, position):
            value = self.padded(term(position), column, _EMPTY[how])
            self.out.line(f"{total} = {FORMULAS[_COMBINE[how]].format(total, value)}")
        return total

    def fold(self, how: str, term: Callable[[Position], str]) -> str:
        return self.out.let(f"tl.{how}({self.gather(how, term)}, 1)[:, None]", how)

    def mean(self, term: Callable[[Position], str]) -> str:
        return self.out.let(f"{self.fold('sum', term)} / {float(self.length)}", "mean")

    def finish(self) -> GeneratedKernel:
        return self.out.finish(self.programs, (self.height, self.width), self.warps)


def softmax(out: GroupEmitter, tiling: Tiling) -> GeneratedKernel:
    rows = _RowLayout(out, tiling)
    peak = rows.fold("max", rows.x)

    def weight(position: Position) -> str:
        return out.let(f"tl.exp2(({rows.x(position)} - {peak}) * {LOG2_E})")

    total = rows.fold("sum", weight)
    factor = out.let(f"tl.log({total})" if out.group.log_mode else f"1.0 / {total}")
    with rows.walk() as (column, at):
        result = f"{rows.x(at)} - {peak} - {factor}" if out.group.log_mode else f"{weight(at)} * {factor}"
        out.write(result, at, out.main.shape, [rows.row, column])
    return rows.finish()


def norm(out: GroupEmitter, tiling: Tiling) -> GeneratedKernel:
    rows, attrs = _RowLayout(out, tiling), out.main.attrs
    # Two passes: the variance as mean(x²) - mean(x)² loses every digit when the mean is large.
    centre = f" - {rows.mean(rows.x)}" if out.main.op == "layer_norm" else ""

    def centred(position: Position) -> str:
        return out.let(rows.x(position) + centre)

    variance = rows.mean(lambda position: f"{centred(position)} * {centred(position)}")
    factor = out.let(f"tl.rsqrt({variance} + {literal(attrs['eps'])})")
    signs = ["*"] if attrs["has_scale"] else []
    if attrs["has_bias"]:
        signs.append("+")
    with rows.walk() as (column, at):
        result = f"{centred(at)} * {factor}"
        for sign, vector in zip(signs, out.sources(out.main)[1:], strict=True):
            result += f" {sign} {out.value(vector, broadcast_from(at, vector.shape))}"
        out.write(result, at, out.main.shape, [rows.row, column])
    return rows.finish()


def reduce(out: GroupEmitter, tiling: Tiling) -> GeneratedKernel:
    rows, op = _RowLayout(out, tiling), out.main.op
    if op == "sum":
        result = rows.fold("sum", rows.x)
    elif op == "mean":
        result = rows.mean(rows.x)
    elif op == "all":
        result = f"tl.min({rows.gather('all', partial(_zero_if_false, rows))}, 1)[:, None] != 0"
    elif op == "argmax":
        result = _argmax(rows)
    else:
        # tl.max and tl.min skip a NaN, where torch returns it.
        tile = rows.gather(op, rows.x)
        has_nan = out.let(f"tl.max(({tile} != {tile}).to(tl.int32), 1) != 0")
        result = f'tl.where({has_nan}, float("nan"), tl.{op}({tile}, 1))[:, None]'
    flat = rows.part * rows.count + rows.number
    out.write(result, unflatten(flat, out.main.shape), out.main.shape, [rows.row])
    return rows.finish()


def _zero_if_false(rows: _RowLayout, position: Position) -> str:
    source = rows.source
    if DTYPES[source.dtype].size == 1 and source.id not in rows.out.group.nodes:
        # Testing each byte would take more instructions than memory bandwidth leaves time for.
        byte = rows.out.load(source, offset(position, source.strides), (), as_bytes=True)
        return rows.out.let(f"{byte}.to(tl.int32)")
    return f"{convert(rows.x(position), rows.dtype, 'bool')}.to(tl.int32)"


def _argmax(rows: _RowLayout) -> str:
    """As in torch, the first of equal values wins, and a NaN beats any number."""
    out = rows.out
    whole = "int64" if out.wide else "int32"
    out.line(f"best = {rows.full(_EMPTY['max'], rows.dtype)}")
    out.line(f"best_at = {rows.full('0', whole)}")
    with rows.walk() as (column, position):
        x = rows.padded(rows.x(position), column, _EMPTY["max"])
        out.line(f"better = ({x} > best) | (({x} != {x}) & (best == best))")
        out.line(f"best_at = tl.where(better, {column}, best_at)")
        out.line(f"best = tl.where(better, {x}, best)")
    out.line("has_nan = tl.max((best != best).to(tl.int32), 1)[:, None] != 0")
    out.line("wins = tl.where(has_nan, best != best, best == tl.max(best, 1)[:, None])")
    return f"tl.min(tl.where(wins, best_at, {rows.length}), 1)[:, None].to(tl.int64)"
