"""The overview in words: what limits the job, on which ranks, and why their devices idle. No pandas here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from optui.analysis.causes import IdleCauses
from optui.analysis.overview import added_up, reading_of
from optui.analysis.query import Scope
from optui.analysis.ranks import RankSummary
from optui.output.text import ranks_in_words
from optui.profile.step_times import FROM_TASKS, StepTimes, TimeSplit

NOTABLE_IDLE_SHARE = 0.1


@dataclass(frozen=True)
class ExplainedRank:
    rank: int | None
    causes: IdleCauses | None
    """None where the host's events are too large to be read unasked."""


def idlest_rank(summaries: Sequence[RankSummary], scope: Scope) -> StepTimes | None:
    """The totals of the rank whose devices idle most, if that is worth explaining."""
    totals = []
    for summary in summaries:
        if not summary.on_host and summary.steps and summary.steps[0].source == FROM_TASKS:
            totals.append(StepTimes(summary.rank, None, None, added_up(summary.steps_in(scope))))
    notable = [each for each in totals if each.times.free_us > NOTABLE_IDLE_SHARE * each.times.span_us]
    return max(notable, key=lambda each: each.times.free_us, default=None)


def with_queued_time(rows: Sequence[StepTimes], explained: ExplainedRank | None) -> list[StepTimes]:
    queued_ns = explained.causes.queued_ns if explained and explained.causes else None
    if explained is None or queued_ns is None:
        return list(rows)

    # A server's steps that only the host's events show are in the row without a step.
    listed = {(row.device, row.step) for row in rows if row.rank == explained.rank}
    by_row: Counter[tuple[int | None, int | None]] = Counter()
    for (device, step), length in queued_ns.items():
        by_row[device, step if (device, step) in listed else None] += length

    def refined(row: StepTimes) -> TimeSplit:
        return replace(row.times, queued_us=by_row[row.device, row.step] / 1000)

    return [replace(row, times=refined(row)) if row.rank == explained.rank else row for row in rows]


def readings(summaries: Sequence[RankSummary], scope: Scope, explained: ExplainedRank | None) -> list[str]:
    """Ranks that hold only CPU operators count only if all do."""
    rows = [row for each in summaries if not each.on_host for row in each.steps_in(scope)]
    if not rows:
        times = added_up(row for each in summaries for row in each.steps_in(scope))
        if not times.span_us:
            return []
        return [f"CPU operators run for {100 * times.computing_us / times.span_us:.0f}% of the time."]
    rows = with_queued_time(rows, explained)
    ranks = sorted({row.rank for row in rows if row.rank is not None})
    sentences = []
    if reading := reading_of(added_up(rows)):
        sentences.append(f"{reading}{_which(ranks)}")
    if explained and explained.causes is None:
        option = "" if len(ranks) < 2 else f" --rank {explained.rank}"
        sentences.append(f"Run `optui gaps{option}` to see why the device is idle.")
    elif explained and explained.causes and (why := explained.causes.reading):
        place = f"Rank {explained.rank} is idle longest. " if len(ranks) > 1 else ""
        sentences.append(place + why)
    return sentences


def _which(ranks: list[int]) -> str:
    if len(ranks) < 2:
        return f" This is rank {ranks[0]}." if ranks else ""
    return f" This is the average of {ranks_in_words(ranks)}."
