"""Finding the highest load that meets the limits: double it until one is missed, then halve the gap."""

import math
from collections.abc import Mapping

from optui.experiments.experiment import Ramp
from optui.experiments.standing import Standing

CLOSE_ENOUGH = 0.05
_MOST_HALVINGS = 5


def next_load(ramp: Ramp, tried: Mapping[float, Standing]) -> str | None:
    """None ends the search."""
    if not tried:
        return _as_text(ramp, ramp.low)
    top = max(tried)
    # One noisy step far below the limit must not end the climb.
    if top < ramp.high and tried[top].has_result and all(check.median_meets for check in tried[top].checks):
        load = min(2 * top, ramp.high)
    else:
        met = max((load for load, row in tried.items() if row.is_feasible), default=top)
        missed = min((load for load in tried if load > met), default=met)
        load = (met + missed) / 2 if missed - met > CLOSE_ENOUGH * met else met
    text = _as_text(ramp, load)
    return None if float(text) in tried else text


def most_steps(ramp: Ramp) -> int:
    return 1 + math.ceil(math.log2(ramp.high / ramp.low)) + _MOST_HALVINGS


def _as_text(ramp: Ramp, load: float) -> str:
    return str(int(load)) if ramp.name == "load.concurrency" else f"{load:.4g}"
