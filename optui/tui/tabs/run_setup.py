"""The workload to rerun and how to measure it, with the dialogs that change them."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from optui.captures import ascend
from optui.captures.probe import Probe
from optui.errors import OptuiError
from optui.runs.executor import Settings
from optui.runs.experiment import DEFAULT_REPEAT, DEFAULT_WARMUP, Plan
from optui.runs.metric import OutputMetric
from optui.runs.workload import Job, WorkloadExecutor, named_job, split_command
from optui.tui.dialogs.picker import Picker
from optui.tui.dialogs.prompt import Prompt
from optui.tui.drawing import MUTED, line

if TYPE_CHECKING:
    from optui.tui.app import OptuiApp

_NUMBER_IN_OUTPUT = r"([0-9.]+) tokens/s"


class RunSetup:
    def __init__(self, app: OptuiApp) -> None:
        self._app = app
        self.job = app.options.job or Job(())
        self.repeat = app.options.repeat or DEFAULT_REPEAT
        self.warmup = DEFAULT_WARMUP if app.options.warmup is None else app.options.warmup

    def executor(self) -> WorkloadExecutor:
        root = self._app.options.root
        folders, files = Probe().listing(root)
        is_capture = root.is_file() or any(
            ascend.is_framework_capture(each, folders, files) or ascend.is_msprof_capture(each, folders)
            for each in (root, *root.parents[:2])
        )
        is_capture |= root.name in (ascend.FRAMEWORK_OUTPUT, ascend.MSPROF_OUTPUT)
        # Trial folders go under the watched one, unless that would write into a capture.
        return WorkloadExecutor(replace(self.job, watched=None if is_capture else str(root)))

    def comparison(self, settings: Settings) -> Plan:
        """With nothing to change, one run is enough: it is only for its capture."""
        if not settings:
            return Plan(repeat=1, warmup=0)
        return Plan(arms=(settings,), repeat=self.repeat, warmup=self.warmup)

    def describe_metric(self) -> str:
        job = self.job
        metric = f"/{job.metric}/" if job.metric else "device time" if job.device_time else "wall time"
        limit = f" · time-out {job.timeout:g} s" if job.timeout else ""
        direction = "higher" if job.higher_is_better else "lower"
        return f"{metric}, {direction} is better · {self.repeat} repeats after {self.warmup} warm-up{limit}"

    def ask_command(self, then: Callable[[], object]) -> None:
        app, workloads = self._app, self._app.config.workloads

        def check(text: str) -> None:
            WorkloadExecutor(Job(split_command(text)))

        def typed(text: str | None) -> None:
            if text:
                self.job = replace(self.job, command=split_command(text))
                then()

        def picked(answer: tuple[str | None] | None) -> None:
            if answer and answer[0] is None:
                about = [
                    line(("No shell runs it. {out} and $OPTUI_PROF_DIR are each trial's own folder.", MUTED))
                ]
                app.push_screen(Prompt("Command to rerun", shlex.join(self.job.command), about, check), typed)
            elif answer and (name := answer[0]):
                with app.reporting_errors():
                    self.job, entry = named_job(app.config, name), workloads[name]
                    self.repeat = entry.repeat or DEFAULT_REPEAT
                    self.warmup = DEFAULT_WARMUP if entry.warmup is None else entry.warmup
                    then()

        if workloads:
            named: list[tuple[str, str, str | None]] = [(name, "optui.toml", name) for name in workloads]
            app.push_screen(Picker("Workload", [*named, ("Type a command", "", None)], "none yet"), picked)
        else:
            picked((None,))

    def ask_measuring(self) -> None:
        actions = [
            ("Wall time", "of the whole command", lambda: self._measure(None, False, False)),
            ("Device time", "from the trial's capture", lambda: self._measure(None, True, False)),
            ("A rate in the output", "higher is better", lambda: self._ask_pattern(True)),
            ("A time in the output", "lower is better", lambda: self._ask_pattern(False)),
            ("Repeats", f"now {self.repeat}", lambda: self._ask_number("Repeats", 1)),
            ("Warm-up runs", f"now {self.warmup}", lambda: self._ask_number("Warm-up runs", 0)),
            ("Time-out", "in seconds; 0 for none", lambda: self._ask_number("Time-out", 0)),
        ]
        self._app.push_screen(Picker("How to measure", actions), lambda answer: answer and answer[0]())

    def _measure(self, metric: str | None, device_time: bool, higher_is_better: bool) -> None:
        self.job = replace(
            self.job, metric=metric, device_time=device_time, higher_is_better=higher_is_better
        )
        self._app.sync()

    def _ask_pattern(self, higher_is_better: bool) -> None:
        def check(text: str) -> None:
            OutputMetric(text)

        def typed(text: str | None) -> None:
            if text:
                self._measure(text, False, higher_is_better)

        title = "A regular expression whose group is the number"
        self._app.push_screen(Prompt(title, self.job.metric or _NUMBER_IN_OUTPUT, check=check), typed)

    def _ask_number(self, what: str, least: int) -> None:
        def check(text: str) -> None:
            if not (text.isdecimal() and least <= float(text) < 1e6):
                raise OptuiError(f"Give a whole number from {least}.")

        def typed(text: str | None) -> None:
            if text and what == "Repeats":
                self.repeat = int(text)
            elif text and what == "Warm-up runs":
                self.warmup = int(text)
            elif text:
                self.job = replace(self.job, timeout=float(text) or None)
            self._app.sync()

        self._app.push_screen(Prompt(what, check=check), typed)
