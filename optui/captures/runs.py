"""Grouping captures into runs. No file says which belong together, so folders, ranks and times decide."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from optui.captures.model import Capture, State

_PER_RANK_FOLDER = re.compile(r"(rank|node|worker|host|device|npu|gpu)[-_]?\d+", re.IGNORECASE)
_RANKS_APART_S = 300.0
_UNRANKED_APART_S = 2.0
_JOBS_APART_S = 20.0


@dataclass(frozen=True)
class Run:
    number: int
    """From 1, oldest first."""
    captures: tuple[Capture, ...]
    """In order of rank."""
    numbered_by_order: bool = False
    """The captures named no ranks, so their ranks are their positions."""

    @property
    def readable(self) -> list[Capture]:
        """The whole captures or, if there are none, those that are cut short."""
        whole = [capture for capture in self.captures if capture.state is State.READY]
        return whole or [capture for capture in self.captures if capture.source]

    def holds(self, path: Path) -> bool:
        return any(capture.path == path for capture in self.captures)


def group_runs(captures: Iterable[Capture]) -> list[Run]:
    groups: list[list[Capture]] = []
    latest: dict[Path, list[Capture]] = {}
    for capture in sorted(captures, key=lambda capture: (capture.started, capture.path)):
        folder = capture.path.parent
        while _PER_RANK_FOLDER.fullmatch(folder.name):
            folder = folder.parent
        if folder not in latest or not _belongs(capture, latest[folder]):
            latest[folder] = _take_early_starters(latest.get(folder, []), capture)
            groups.append(latest[folder])
        latest[folder].append(capture)
    return [_run(number, group) for number, group in enumerate(groups, 1)]


def _belongs(capture: Capture, run: list[Capture]) -> bool:
    previous = run[-1]
    timed = capture.timed_by_name and previous.timed_by_name
    gap = capture.started - previous.started
    if capture.rank is not None and previous.rank is not None:
        return all(other.rank != capture.rank for other in run) and not (timed and gap > _RANKS_APART_S)
    # A rank is often unknown until recording ends; processes that start together are one job.
    new_process = all(other.process != capture.process for other in run)
    new_rank = capture.rank is None or all(other.rank != capture.rank for other in run)
    is_trace = capture.source is not None and capture.source.format == "kineto"
    return timed and gap <= _UNRANKED_APART_S and new_process and new_rank and not is_trace


def _take_early_starters(run: list[Capture], capture: Capture) -> list[Capture]:
    """A job with more ranks than the last shows only when a rank repeats. Take back those that came first."""
    early = [each for each in run if capture.started - each.started <= _UNRANKED_APART_S]
    rest = run[: len(run) - len(early)]
    if (
        not rest
        or capture.started - rest[-1].started < _JOBS_APART_S
        or not all(each.timed_by_name and each.rank not in (None, capture.rank) for each in early)
    ):
        return []
    del run[len(rest) :]
    return early


def _run(number: int, captures: list[Capture]) -> Run:
    if len(captures) > 1 and all(capture.rank is None for capture in captures):
        ordered = sorted(captures, key=lambda capture: capture.process or "")
        return Run(number, tuple(replace(each, rank=rank) for rank, each in enumerate(ordered)), True)
    return Run(number, tuple(sorted(captures, key=lambda each: (each.rank is None, each.rank or 0))))
