"""Making a trial's outcome fit to store: finite, named, and in the units of the trials before it."""

import math

from msgspec.structs import replace

from optui.experiments.executor import Outcome
from optui.experiments.experiment import Experiment
from optui.experiments.units import conversion


def settled(outcome: Outcome, experiment: Experiment, is_measured: bool) -> Outcome:
    """A failed outcome keeps no figure. Raises OptuiError for a limit whose unit does not fit its metric."""
    subject = experiment.subject
    needed = [subject.objective, *(limit.metric for limit in subject.limits)]
    if outcome.value is not None:
        outcome = replace(outcome, metrics={subject.objective: outcome.value} | outcome.metrics)
    for name in needed:
        value = outcome.metrics.get(name)
        if outcome.error is None and (value is None or not math.isfinite(value)):
            what = "The measured value" if name == subject.objective else name
            outcome = replace(outcome, error=f"{what} is {value}.")
    if outcome.error is None and is_measured and outcome.units:
        outcome = _in_units(outcome, experiment.units, needed)
    if outcome.error is not None:
        return replace(outcome, value=None, metrics={}, units={})
    for limit in subject.limits:
        limit.in_unit(outcome.units.get(limit.metric))
    return replace(outcome, value=outcome.metrics[subject.objective])


def _in_units(outcome: Outcome, wanted: dict[str, str], needed: list[str]) -> Outcome:
    metrics, units, printed_objective = dict(outcome.metrics), dict(outcome.units), None
    for name, unit in outcome.units.items():
        if wanted.get(name, unit) == unit:
            continue
        printed = f"{metrics[name]:g} {unit}".strip()
        if (factor := conversion(unit, wanted[name])) is not None:
            metrics[name], units[name] = metrics[name] * factor, wanted[name]
            printed_objective = printed if name == needed[0] else printed_objective
        elif name in needed:
            earlier = f"are in {wanted[name]}" if wanted[name] else "have no unit"
            error = f"It printed {printed}, and earlier trials {earlier}. Make the workload print one unit."
            return replace(outcome, error=error)
        else:
            del metrics[name], units[name]
    return replace(outcome, metrics=metrics, units=units, printed=printed_objective)
