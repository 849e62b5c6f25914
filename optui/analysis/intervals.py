"""Unions of time intervals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Union:
    """Disjoint intervals in order."""

    starts: Times
    ends: Times

    @classmethod
    def of(cls, starts: Times, ends: Times) -> "Union":
        # Sorted apart, the k-th end precedes the next start exactly where nothing is running.
        starts, ends = np.sort(starts), np.sort(ends)
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        return cls(np.append(starts[:1], starts[gaps + 1]), np.append(ends[gaps], ends[-1:]))

    def __or__(self, other: "Union") -> "Union":
        return Union.of(np.append(self.starts, other.starts), np.append(self.ends, other.ends))

    @property
    def length(self) -> int:
        return int((self.ends - self.starts).sum())

    def covered_between(self, edges: Times) -> Times:
        """The covered time in each of the spans between successive edges."""
        before = np.append(0, np.cumsum(self.ends - self.starts))
        begun = np.searchsorted(self.starts, edges, "right")
        unfinished = (np.append(edges[:1], self.ends)[begun] - edges).clip(min=0) * (begun > 0)
        return np.diff(before[begun] - unfinished)
