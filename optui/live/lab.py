"""Running one experiment at a time in the background, for the Runs and Bench tabs."""

import threading
from collections.abc import Callable

from optui.errors import OptuiError
from optui.runs.executor import Executor, Settings, describe
from optui.runs.experiment import Experiment, Plan, Trial
from optui.runs.history import History
from optui.runs.log import LogBuffer
from optui.runs.runner import Listener, Runner

_LONGEST_STOP_S = 15


class Lab(Listener):
    """One at a time, since two would share the device and spoil each other's figures."""

    def __init__(self, history: History, changed: Callable[[], object]) -> None:
        """`changed` is called from the experiment's thread."""
        self.history, self._changed = history, changed
        self.log = LogBuffer()
        self.doing = ""
        self.busy = False
        self._runner: Runner | None = None
        self._thread: threading.Thread | None = None

    @property
    def experiment(self) -> Experiment | None:
        """The one under way, or else the last."""
        return self._runner.experiment if self._runner else None

    def start(self, executor: Executor, plan: Plan, finished: Callable[[Experiment], object]) -> None:
        self._launch(lambda: Runner.start(executor, plan, self.history), finished)

    def resume(self, executor: Executor, number: int, finished: Callable[[Experiment], object]) -> None:
        self._launch(lambda: Runner.resume(executor, number, self.history), finished)

    def _launch(self, prepare: Callable[[], Runner], finished: Callable[[Experiment], object]) -> None:
        if self.busy:
            raise OptuiError("An experiment is under way. Wait for it, or press X to cancel it.")
        runner = self._runner = prepare()
        self.busy, self.doing = True, "starting"

        def run() -> None:
            try:
                runner.run(self)
            finally:
                self.busy = False
                finished(runner.experiment)

        self._thread = threading.Thread(target=run, name="experiment")
        self._thread.start()

    def cancel(self, interrupted: bool = False) -> None:
        if self._runner and self.busy:
            self._runner.cancel(interrupted=interrupted)

    def stop(self, interrupted: bool) -> None:
        """Cancel, and wait until the workload's processes have ended."""
        self.cancel(interrupted)
        if self._thread:
            self._thread.join(_LONGEST_STOP_S)

    def trial_started(self, experiment: Experiment, settings: Settings, warmup: bool) -> None:
        self.doing = describe(settings) + " (warm-up)" * warmup
        self.log.add(f"── trial {len(experiment.trials) + 1}: {self.doing}")
        self._changed()

    def line_logged(self, line: str) -> None:
        self.log.add(line)

    def trial_finished(self, experiment: Experiment, trial: Trial) -> None:
        if trial.outcome.error:
            self.log.add(f"── failed: {trial.outcome.error}")
        self._changed()
