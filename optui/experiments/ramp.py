"""Finding the highest load that meets the limits: double it until one is missed, then halve the gap."""

import math
from collections.abc import Mapping

from optui.experiments.experiment import Ramp

CLOSE_ENOUGH = 0.05
_MOST_HALVINGS = 5


def next_load(ramp: Ramp, feasible: Mapping[float, bool]) -> str | None:
    """`feasible` holds the loads that were tried. None ends the search."""
    if not feasible:
        return _as_text(ramp, ramp.low)
    missed = min((load for load, is_met in feasible.items() if not is_met), default=math.inf)
    met = max((load for load in feasible if load < missed), default=None)
    if met is None or missed - met <= CLOSE_ENOUGH * met:
        return None
    text = _as_text(ramp, min(2 * met, ramp.high) if math.isinf(missed) else (met + missed) / 2)
    return None if float(text) in feasible else text


def most_steps(ramp: Ramp) -> int:
    return 1 + math.ceil(math.log2(ramp.high / ramp.low)) + _MOST_HALVINGS


def _as_text(ramp: Ramp, load: float) -> str:
    return str(int(load)) if ramp.name == "load.concurrency" else f"{load:.4g}"
