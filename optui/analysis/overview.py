"""The overview's table, and what it says about the job. No pandas here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from optui.analysis.groupings import DEVICE, RANK, STEP
from optui.output.table import Column, RecordTable, Table
from optui.profile.step_times import StepTimes, TimeSplit

COLUMNS = (
    RANK,
    replace(STEP, essential=True),
    DEVICE,
    Column("computing_us", "Computing(μs)", "number", 1, essential=True),
    Column("communication_us", "Communication(μs)", "number", 1),
    Column("exposed_communication_us", "Exposed(μs)", "number", 1, essential=True),
    Column("overlapped_us", "Overlapped(μs)", "number", 1, essential=True),
    Column("free_us", "Free(μs)", "number", 1, essential=True),
    Column("copy_us", "Copies(μs)", "number", 1),
    Column("span_us", "Span(μs)", "number", 1),
    Column("between_steps_us", "Between steps(μs)", "number", 1),
    Column("fused_communication_us", "Fused with communication(μs)", "number", 1),
    Column("queued_us", "Free with work queued(μs)", "number", 1),
    Column("phase", "Phase"),
    Column("reading", "Reading", worded=True),
    Column("source", "Source"),
)


class Bound(StrEnum):
    COMPUTE = "compute-bound"
    COMMUNICATION = "communication-bound"
    COPY = "copy-bound"
    HOST = "host-bound"
    WAITING = "device-waiting"


_DOING = {
    Bound.COMPUTE: "computes",
    Bound.COMMUNICATION: "does nothing but communicate",
    Bound.COPY: "does nothing but copy memory",
    Bound.HOST: "is idle",
    Bound.WAITING: "is idle, with its next task already queued,",
}


@dataclass(frozen=True)
class Reading:
    """What the device does for the largest part of the time."""

    bound: Bound
    percent: float

    def __str__(self) -> str:
        return (
            f"{self.bound.capitalize()}: the device {_DOING[self.bound]} for {self.percent:.0f}% of the time."
        )


@dataclass(frozen=True)
class ExplainedOverview:
    rows: Sequence[StepTimes]
    readings: Sequence[str]
    """What the rows say about the job, the main point first."""
    notes: Sequence[str]


def reading_of(times: TimeSplit) -> Reading | None:
    spent = {
        Bound.COMPUTE: times.computing_us,
        Bound.COMMUNICATION: times.exposed_communication_us,
        Bound.COPY: times.copy_us or 0.0,
        Bound.HOST: times.free_us - (times.queued_us or 0.0),
        Bound.WAITING: times.queued_us or 0.0,
    }
    total = sum(spent.values())
    largest = max(spent, key=lambda bound: spent[bound])
    size = times.free_us if largest is Bound.HOST else spent[largest]
    return Reading(largest, 100 * size / total) if total else None


def added_up(rows: Iterable[StepTimes]) -> TimeSplit:
    return TimeSplit.total(row.times for row in rows)


def overview_table(rows: Sequence[StepTimes], notes: Iterable[str]) -> Table:
    records = []
    for row in rows:
        reading = reading_of(row.times)
        place = {"rank": row.rank, "step": row.step, "device": row.device, "source": row.source}
        place["phase"] = row.phase.value if row.phase else None
        records.append({**place, **vars(row.times), "reading": reading.bound.value if reading else None})
    return RecordTable(COLUMNS, records, notes)
