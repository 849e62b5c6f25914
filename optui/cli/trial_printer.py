"""An experiment's progress on standard error."""

import sys
from contextlib import suppress

import click

from optui.experiments.executor import describe
from optui.experiments.experiment import Experiment, Trial
from optui.experiments.notes import describe_outcome
from optui.experiments.progress import progress
from optui.experiments.runner import Listener
from optui.experiments.tables import phase
from optui.output.text import visible


class TrialPrinter(Listener):
    """Speaks only to a terminal, or where the log was asked for."""

    def __init__(self, show_log: bool) -> None:
        self._show_log = show_log
        self._speaks = show_log or sys.stderr.isatty()

    def say(self, text: str) -> None:
        if self._speaks:
            with suppress(OSError):  # The terminal may be gone, and the trials are still worth finishing.
                click.echo(visible(text), err=True)

    def step_started(self, text: str) -> None:
        self.say(text)

    def line_logged(self, line: str) -> None:
        if self._show_log:
            self.say(f"  {line.expandtabs()}")

    def trial_finished(self, experiment: Experiment, trial: Trial) -> None:
        done, total = progress(experiment)
        stage = "" if phase(experiment, trial) == "measure" else f" ({phase(experiment, trial)})"
        name = describe(experiment.settings_of(trial))
        self.say(f"[{done}/{total}] {name}{stage}: {describe_outcome(experiment, trial.outcome)}")
