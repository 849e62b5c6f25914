"""The immutable picture that background work hands to the screen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optui.analysis.diff import Comparison
    from optui.analysis.explorer import Explorer
    from optui.analysis.ranks import RankSummary
    from optui.analysis.timeline import Timeline
    from optui.captures.facts import Facts
    from optui.captures.model import Capture
    from optui.captures.runs import Run
    from optui.hardware.chip import Chip
    from optui.readers.transfers import Transfers
    from optui.table import Table


@dataclass(frozen=True, eq=False)
class Shown:
    """The captures on screen, ready to query."""

    run: Run
    """As it was when they were read."""
    captures: tuple[Capture, ...]
    explorer: Explorer
    facts: Facts
    steps: list[int]
    devices: list[int]
    empty_fields: frozenset[str]
    """Fields that no task has, which the screen leaves out."""
    transfers: Mapping[int | None, Transfers]
    timeline: Timeline | None
    """Of the first rank and device in scope, whatever the window."""
    comparison: Comparison | None
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Snapshot:
    shown: Shown | None = None
    chip: Chip | None = None
    """None until it has been looked for."""
    ranks: tuple[RankSummary, ...] = ()
    ranks_pending: int = 0
    advice: Table | None = None
    progress: float | None = None
    """How far the captures about to be shown have been read."""
    error: str | None = None
