"""What `diff --fail-above` judges, and what it refuses to judge."""

import math
from dataclasses import dataclass, replace

import numpy as np

from optui.analysis.diff import Comparison
from optui.analysis.query import Query
from optui.analysis.step_change import StepPart
from optui.output.text import plural


@dataclass(frozen=True)
class Change:
    subject: str
    before_us: float
    after_us: float

    @property
    def percent(self) -> float | None:
        """None if there is no time on either side."""
        if not self.before_us:
            return math.inf if self.after_us else None
        return round(100 * (self.after_us - self.before_us) / self.before_us, 9)

    def __str__(self) -> str:
        percent = f" ({self.percent:+.2f}%)" if self.before_us else ""
        return f"{self.subject}: {self.before_us:,.1f} μs before and {self.after_us:,.1f} μs now{percent}."


def total_change(comparison: Comparison, query: Query) -> Change:
    """Of the rows that pass the filters, whatever the cut to the top."""
    table = comparison.view(replace(query, top=None)).table
    before = float(table.frame["base_total_us"].iloc[table.rows].sum())
    after = float(table.frame["total_us"].iloc[table.rows].sum())
    is_narrowed = bool(query.filters or query.search)
    return Change("In all the matching rows" if is_narrowed else "In all", before, after)


def span_change(comparison: Comparison) -> Change | None:
    """Of the average step, which also holds communication and idle time. With no steps, of the capture."""
    if not (change := comparison.step_change):
        return None
    subject = "The span of a step" if change.by_step else "The span"
    return Change(subject, change.before[StepPart.SPAN], change.after[StepPart.SPAN])


def _task_counts(comparison: Comparison) -> tuple[float, float]:
    """Of the tasks that are judged on each side; for one step, if the sides are compared per step."""
    counts = []
    for side, steps in zip((comparison.base, comparison.new), comparison.step_counts, strict=True):
        rows = np.append(side.rows(False), side.rows(True))
        counts.append(
            side.tasks.frame["step"].iloc[rows].count() / steps if comparison.per_step else len(rows)
        )
    return counts[0], counts[1]


def why_undecidable(comparison: Comparison) -> str | None:
    """Tasks that are missing would pass for time saved."""
    base, new = comparison.base.tasks, comparison.new.tasks
    base_count, new_count = _task_counts(comparison)
    for label, side, other, has_fewer in (
        ("baseline", base, new, base_count < new_count),
        ("new capture", new, base, new_count < base_count),
    ):
        if side.cut_short:
            return f"The {label} is cut short."
        if side.lost:
            return f"The {label} lacks some of its tasks. {side.lost}"
        if side.on_host and not other.on_host:
            return f"The {label} holds only CPU operators, and the other capture holds a device's tasks."
        if side.doubt and has_fewer:
            return f"{side.doubt} and fewer tasks than the other capture, so some may be missing."
    before, after = comparison.device_counts
    if before != after:
        return (
            f"The baseline has {plural(before, 'device')} and the new run has {after}. Choose one with "
            "--rank and --device."
        )
    return None
