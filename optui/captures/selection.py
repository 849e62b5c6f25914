"""Choosing the run and ranks to read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from optui.captures.discovery import discover
from optui.captures.model import Capture, State
from optui.captures.runs import Run, group_runs
from optui.captures.vendor import next_command
from optui.errors import OptuiError

RankChoice = int | Literal["all"] | None


@dataclass(frozen=True)
class Selection:
    run: Run
    captures: tuple[Capture, ...]
    notes: tuple[str, ...]
    skipped: tuple[Capture, ...] = ()
    """Ranks that would have been chosen if they were whole."""
    newer_run: Run | None = None
    """The run that would have been chosen if it was whole."""


def find_runs(path: Path, encoding: str = "utf-8") -> list[Run]:
    if not path.exists() and not path.is_symlink():
        raise OptuiError(f"{path} does not exist.")
    if runs := group_runs(discover(path, encoding)):
        return runs
    raise OptuiError(
        f"No capture under {path}. optui reads kernel_details.csv, op_summary*.csv, "
        "Ascend profiler databases and PyTorch profiler traces."
    )


def select(path: Path, run: str | None = None, rank: RankChoice = None, encoding: str = "utf-8") -> Selection:
    """By default, the newest readable run and its lowest readable rank."""
    runs = find_runs(path, encoding)
    chosen = choose_run(runs, run)
    captures = choose_ranks(chosen, rank)
    notes = run_notes(runs, chosen, run)
    if rank is None and len(chosen.captures) > 1:
        notes.append(f"Showing rank {captures[0].rank} of ranks {_ranks(chosen.captures)}; --rank chooses.")
    skipped = chosen.captures[: chosen.captures.index(captures[0])] if rank is None else ()
    if rank == "all":
        skipped = tuple(capture for capture in chosen.captures if capture not in captures)
        notes += [f"Skipped rank {each.rank} ({each.state}): {each.reason}" for each in skipped]
    newer = runs[-1] if run is None and chosen is not runs[-1] else None
    return Selection(chosen, tuple(captures), tuple(notes), skipped, newer)


def run_notes(runs: Sequence[Run], chosen: Run, asked: str | None) -> list[str]:
    notes = []
    if asked is None and len(runs) > 1:
        newest = runs[-1].captures[0]
        notes.append(
            f"Showing run {chosen.number} of {len(runs)}, the newest readable one "
            f"({chosen.captures[0].path}); --run chooses."
            + ("" if chosen is runs[-1] else f" Run {len(runs)} is {newest.state}. {newest.reason}")
        )
    if chosen.numbered_by_order:
        notes.append("The captures name no ranks, so they are numbered in order of process.")
    return notes


def newest_readable(runs: Sequence[Run]) -> Run | None:
    whole = [run for run in runs if any(capture.state is State.READY for capture in run.captures)]
    return next(reversed(whole or [run for run in runs if run.readable]), None)


def choose_run(runs: Sequence[Run], asked: str | None) -> Run:
    """`asked` is a run's number, a count back from the end such as -2, or part of a capture's path."""
    if asked is None:
        return newest_readable(runs) or runs[-1]
    if asked.removeprefix("-").isdecimal() and len(asked) < 7:
        number = int(asked)
        if not 1 <= abs(number) <= len(runs):
            raise OptuiError(f"There is no run {number}. Runs go from 1 to {len(runs)}; see `optui list`.")
        return runs[number - 1 if number > 0 else number]
    # Whole folder names come first, or bs1 could never be chosen beside bs16.
    found = _with_in_path(runs, f"/{asked.strip('/')}/") or _with_in_path(runs, asked)
    if len(found) != 1:
        raise OptuiError(f"{len(found)} runs have {asked!r} in their path. Give a number from `optui list`.")
    return found[0]


def _with_in_path(runs: Sequence[Run], text: str) -> list[Run]:
    return [run for run in runs if any(text in f"/{capture.path}/" for capture in run.captures)]


def with_rank(run: Run, rank: int) -> Capture:
    for capture in run.captures:
        if capture.rank == rank or (rank == 0 and capture.rank is None and len(run.captures) == 1):
            return capture
    raise OptuiError(f"Run {run.number} has no rank {rank}. Its ranks: {_ranks(run.captures)}.")


def choose_ranks(run: Run, rank: RankChoice) -> list[Capture]:
    captures = [with_rank(run, rank)] if isinstance(rank, int) else run.readable or list(run.captures)
    if captures[0].source is None:
        raise OptuiError(why_unreadable(captures[0]))
    return captures if rank == "all" else captures[:1]


def why_unreadable(capture: Capture) -> str:
    remedy = f" Run: {next_command(capture)}" if capture.parser and capture.state != State.RECORDING else ""
    return f"{capture.path} is {capture.state}. {capture.reason}{remedy}"


def _ranks(captures: Sequence[Capture]) -> str:
    ranks = [capture.rank for capture in captures if capture.rank is not None]
    if len(ranks) > 2 and ranks[-1] - ranks[0] == len(ranks) - 1:
        return f"{ranks[0]}-{ranks[-1]}"
    return ", ".join(map(str, ranks)) or "none"
