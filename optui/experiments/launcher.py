"""What every start of the user's command has in common: a folder, an environment, and a witness."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec.structs import replace as changed

from optui.environment.atb import installed_atb
from optui.environment.catalogue import catalogue, core_names
from optui.environment.problems import changed_values
from optui.environment.shell import export_lines
from optui.experiments.executor import Outcome, Overwrite, Settings, TrialRequest
from optui.experiments.invocation import Invocation, invocation
from optui.experiments.job import MeasuredCommand
from optui.experiments.outputs import TrialOutput
from optui.experiments.witness import Sighting, contradictions, main_processes
from optui.serving.api_key import without_key


class Launcher:
    def __init__(self, job: MeasuredCommand) -> None:
        self.job = job
        others = {name: text for name, text in os.environ.items() if name not in core_names()}
        # Python holds output back when it goes to a pipe, and the log would not be live.
        self.environment = {"PYTHONUNBUFFERED": "1", **others, **job.environment, "PWD": job.cwd}
        self.atb = installed_atb(self.environment)

    def output(self, request: TrialRequest, suffix: str = "") -> TrialOutput:
        watched = Path(self.job.watched) if self.job.watched else None
        return TrialOutput(watched, request.experiment, request.label + suffix)

    def invocation(self, settings: Settings, places: Mapping[str, str]) -> Invocation:
        plain = invocation(self.job, self.environment, settings, places)
        own = {"OPTUI_PROF_DIR": places["out"], "OPTUI_EXPORTS": export_lines(self._wanted(plain))}
        overridden = {name: text for name, text in own.items() if name not in plain.variables}
        return replace(plain, environment=plain.environment | overridden)

    def observed(self, invocation: Invocation) -> list[str]:
        return [*catalogue().variables, *invocation.variables]

    def with_sightings(
        self, outcome: Outcome, invocation: Invocation, processes: Sequence[Sighting]
    ) -> Outcome:
        def stored(text: str | None) -> str | None:
            return without_key(text) if text and self.job.server else text

        wanted, main = self._wanted(invocation), main_processes(processes)
        overwritten = tuple(
            Overwrite(name, stored(wanted[name]), stored(process["environment"].get(name)), process["name"])
            for name, process in contradictions(processes, wanted).items()
        )
        environment = (
            {name: stored(text) or "" for name, text in main[-1]["environment"].items()} if main else {}
        )
        return changed(outcome, overwritten=overwritten, environment=environment)

    def _wanted(self, invocation: Invocation) -> Settings:
        # A script overwrites what the user exported in their shell just as it does a trial's settings.
        return {**changed_values(self.job.environment, self.atb), **invocation.variables}
