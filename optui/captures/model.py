"""A capture: what one process wrote during one profiling window."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal

Stamp = tuple[int, int, int]
"""Inode, size and modification time in ns: together they tell a rewritten file from the same one."""


class State(StrEnum):
    RECORDING = "recording"
    RAW = "raw"
    PARSING = "parsing"
    READY = "ready"
    EMPTY = "empty"
    BROKEN = "broken"


@dataclass(frozen=True)
class Source:
    """The files that a capture's tasks are read from. Other files repeat the same tasks."""

    format: Literal["csv", "sqlite", "kineto"]
    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()
    absent_slices: int = 0


@dataclass(frozen=True)
class Condition:
    state: State
    reason: str = ""
    source: Source | None = None
    """Set when there are tasks to read: the capture is ready, or cut short with some rows whole."""


@dataclass(frozen=True)
class Capture:
    path: Path
    state: State
    reason: str = ""
    source: Source | None = None
    signature: tuple[Stamp | None, ...] = ()
    """Changes whenever the source's files do."""
    rank: int | None = None
    started: float = 0.0
    """Unix seconds, from the name where it has a time stamp, else from the files."""
    timed_by_name: bool = False
    process: str | None = None
    """What the name says about the process that wrote it."""
    parser: Literal["torch_npu", "mindspore", "msprof"] | None = None
    """The vendor tool that can turn its raw data into tables."""

    @property
    def output_folder(self) -> Path:
        """Where the step and communication summaries are, if the capture has any."""
        nested = self.path / "ASCEND_PROFILER_OUTPUT"
        return nested if nested.is_dir() else self.path if self.path.is_dir() else self.path.parent
