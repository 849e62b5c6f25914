"""Reading captures of any format into one task table."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from optui.captures.facts import read_facts
from optui.captures.model import Capture
from optui.captures.probe import stamp
from optui.captures.selection import why_unreadable
from optui.errors import OptuiError
from optui.readers.counting import apply_counting_rules
from optui.readers.tasks import Request, Tasks, concatenate
from optui.text import plural

SYNTHETIC = "This capture is synthetic: optui generated it, and nothing in it was measured."
_CLOCK_TIME_NS = 10**18  # The year 2001: beside such starts, a 0 means that none was recorded.
_NEGLIGIBLE_SHARE = 0.01


class SourceChangedError(OptuiError):
    """What was read may mix two versions of a file."""


def read_capture(capture: Capture, request: Request) -> Tasks:
    source = capture.source
    if source is None:
        raise OptuiError(why_unreadable(capture))
    before = [stamp(file) for file in source.files]
    try:
        tasks = _read_source(capture, request)
    finally:
        if None in before or before != [stamp(file) for file in source.files]:
            raise SourceChangedError(f"{source.files[0]} changed while it was read. Try again.")
    if capture.rank is not None:
        size = len(tasks.frame)
        tasks.frame["rank"] = pd.arrays.IntegerArray(
            np.full(size, capture.rank, np.int32), np.zeros(size, bool)
        )
    tasks.cut_short |= bool(source.absent_slices)
    _check_starts(tasks)
    tasks.notes[:0] = [*([SYNTHETIC] if read_facts(capture).synthetic else []), *source.notes]
    return tasks


def _check_starts(tasks: Tasks) -> None:
    """A task with no start is in every total, but on no timeline, where its time would pass for free."""
    starts, durations = tasks.frame["start_ns"], tasks.frame["duration_ns"]
    if tasks.timing_fault or not starts.count():
        return
    if starts.min() == 0 and starts.max() > _CLOCK_TIME_NS:
        starts = tasks.frame["start_ns"] = starts.mask(starts.eq(0).fillna(False))
    if starts.hasnans:
        lost = starts.isna()
        fault = f"There is no start time for {plural(int(lost.sum()), 'task')}"
        if durations[lost].sum() > _NEGLIGIBLE_SHARE * durations.sum():
            tasks.timing_fault = f"{fault}. Durations and totals hold; the overview needs every start."
        tasks.notes.append(tasks.timing_fault or f"{fault}, under 1% of the time, which the overview lacks.")


def _read_source(capture: Capture, request: Request) -> Tasks:
    assert capture.source
    files = capture.source.files
    if capture.source.format == "kineto":
        from optui.readers.kineto import read_trace

        return read_trace(files[0], request)
    if capture.source.format == "csv":
        from optui.readers.ascend_csv import read_csv

        tasks = read_csv(files, request)
        apply_counting_rules(tasks)
        return tasks
    from optui.readers.ascend_db import add_wait_times, read_database

    tasks = read_database(files[0], request)
    apply_counting_rules(tasks)
    add_wait_times(tasks.frame)
    return tasks


def read_captures(
    captures: Sequence[Capture], request: Request, read: Callable[[Capture, Request], Tasks] = read_capture
) -> Tasks:
    """Several ranks as one table. One that cannot be read becomes a note, unless all fail."""
    parts: list[tuple[Capture, Tasks]] = []
    failures: list[tuple[Capture, Exception]] = []
    for index, capture in enumerate(captures):

        def progress(fraction: float, done: int = index) -> None:
            request.progress((done + fraction) / len(captures))

        try:
            parts.append((capture, read(capture, replace(request, progress=progress))))
        except (OptuiError, OSError) as error:
            failures.append((capture, error))
    if not parts:
        raise failures[0][1]
    tasks = merge(parts)
    tasks.notes += [f"Skipped rank {capture.rank}: {error}" for capture, error in failures]
    return tasks


def merge(parts: Sequence[tuple[Capture, Tasks]]) -> Tasks:
    if len(parts) == 1:
        return replace(parts[0][1], notes=list(parts[0][1].notes))
    return Tasks(
        concatenate([tasks.frame for _, tasks in parts]),
        notes_by_rank([(capture.rank, tasks.notes) for capture, tasks in parts]),
        cut_short=any(tasks.cut_short for _, tasks in parts),
        timing_fault=next((tasks.timing_fault for _, tasks in parts if tasks.timing_fault), None),
        types_derived=any(tasks.types_derived for _, tasks in parts),
    )


def notes_by_rank(parts: Sequence[tuple[int | None, Sequence[str]]]) -> list[str]:
    """Each note once, with the ranks that it is about."""
    ranks_of: dict[str, list[str]] = {}
    for rank, notes in parts:
        for note in notes:
            ranks_of.setdefault(note, []).append(str(rank))
    if len(parts) == 1:
        return list(ranks_of)
    return [
        f"{'Each rank' if len(ranks) == len(parts) else 'Rank ' + ', '.join(ranks)}: {note}"
        for note, ranks in ranks_of.items()
    ]
