"""The task table, which every reader gives and all analysis takes. docs/architecture.md has the schema."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

TEXT_FIELDS = (
    "name",
    "type",
    "core",
    "input_shapes",
    "input_dtypes",
    "input_formats",
    "output_shapes",
    "output_dtypes",
    "output_formats",
)
INTEGER_FIELDS = {
    "start_ns": "Int64",
    "wait_ns": "Int64",
    "block_dim": "Int32",
    "step": "Int32",
    "rank": "Int32",
    "device": "Int32",
}
ESSENTIAL_FIELDS = frozenset({"name", "type", "core", "start_ns", "duration_ns", "step", "device"})
"""Read always, since the counting rules need them."""
MISSING_TEXT = ("", "N/A", "NULL")
PMU = "pmu:"
"""Prefix of a float column of hardware counters, named as in the CSV."""
EXTRA = "extra:"
"""Prefix of any other column that the source has."""


@dataclass(frozen=True)
class Request:
    fields: frozenset[str] | None = None
    """Fields wanted beyond the essential ones. None means all, with counters and extras."""
    encoding: str = "utf-8"
    progress: Callable[[float], None] = lambda fraction: None
    """Called often, with the fraction done. It may raise to cancel the read."""

    def wants(self, name: str) -> bool:
        return self.fields is None or name in self.fields or name in ESSENTIAL_FIELDS


@dataclass(eq=False)
class Tasks:
    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    cut_short: bool = False
    timing_fault: str | None = None
    """Why start times cannot place tasks against each other, if they cannot."""
    types_derived: bool = False


def task_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Give the columns their schema's types, and add those that are absent as missing."""
    size = len(columns["duration_ns"])
    typed = {"communication": np.zeros(size, bool), **columns}
    for name in TEXT_FIELDS:
        typed[name] = columns[name] if name in columns else missing_text(size)
    for name, dtype in INTEGER_FIELDS.items():
        if name in columns:
            typed[name] = pd.array(columns[name], dtype=dtype, copy=False)
        else:
            typed[name] = pd.arrays.IntegerArray(np.zeros(size, dtype.lower()), np.ones(size, bool))
    return pd.DataFrame(typed, copy=False)


def missing_text(size: int) -> "pd.Categorical[str]":
    return text_column(np.full(size, -1, np.int8), [])


def text_column(codes: NDArray[Any], values: Sequence[Any]) -> "pd.Categorical[str]":
    """`values[code]` for each code. Values may repeat; None, and the code -1, are missing."""
    merged, distinct = pd.factorize(pd.Index(values, dtype="str"))
    lookup = np.append(merged, -1).astype(np.int32)
    return pd.Categorical.from_codes(lookup[codes], distinct, validate=False)


def codes_of(column: "pd.Series[Any]") -> NDArray[Any]:
    """A text column's category numbers, -1 where missing, without a copy."""
    return column.array.codes


def rewrite(column: "pd.Series[Any]", change: Callable[[str], str | None]) -> "pd.Categorical[str]":
    """Apply `change` once to each distinct value."""
    return text_column(codes_of(column), [change(value) for value in column.cat.categories.tolist()])


def where(column: "pd.Series[Any]", pattern: str) -> NDArray[np.bool_]:
    """Rows whose text matches the regular expression anywhere."""
    hits = np.asarray(column.cat.categories.str.contains(pattern), bool)
    return np.append(hits, False)[codes_of(column)]


def concatenate(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join frames, keeping text categorical. A column that one frame lacks is missing there."""
    if len(frames) == 1:
        return frames[0]
    joined: dict[str, Any] = {}
    for name in dict.fromkeys(name for frame in frames for name in frame.columns):
        sample = next(frame[name] for frame in frames if name in frame)
        parts = [f[name] if name in f else sample.iloc[:0].reindex(range(len(f))) for f in frames]
        is_text = all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts)
        joined[name] = union_categoricals(parts) if is_text else pd.concat(parts, ignore_index=True)
    return pd.DataFrame(joined, copy=False)


def distinct(column: "pd.Series[Any]") -> list[int]:
    """The steps, ranks or devices that occur, in order."""
    return sorted(column.dropna().unique().tolist())
