"""The executor whose trial is one run of the user's command, or one load on the user's server."""

from __future__ import annotations

import json
import shlex
from pathlib import Path

import msgspec
from msgspec.structs import replace

from optui.environment.edits import new_problems
from optui.environment.problems import Problem
from optui.errors import OptuiError, explain
from optui.experiments.checks import check_job, check_plan
from optui.experiments.disturbance import DisturbanceWatch
from optui.experiments.executor import Outcome, Settings, Subject, TrialRequest
from optui.experiments.experiment import Experiment, Plan
from optui.experiments.job import DEVICE_TIME, WALL_TIME, MeasuredCommand
from optui.experiments.launcher import Launcher
from optui.experiments.log import LastLines
from optui.experiments.outputs import device_time
from optui.experiments.parameters import ParameterKind, check_setting, of_kind
from optui.experiments.process import run_guarded
from optui.experiments.readings import TrialMetrics
from optui.experiments.secrecy import job_without_key
from optui.experiments.served import ServedTrials, load_fields
from optui.experiments.spaces import broken_rule
from optui.serving.load_spec import LoadSpec


class WorkloadExecutor:
    """Raises OptuiError at once for a command that cannot run."""

    def __init__(self, job: MeasuredCommand) -> None:
        watched = str(Path(job.watched).absolute()) if job.watched else None
        self.job = job_without_key(replace(job, cwd=str(Path(job.cwd).absolute()), watched=watched))
        check_job(self.job)
        self._disturbance = DisturbanceWatch()
        self._launcher = Launcher(self.job)
        self._served = ServedTrials(self._launcher, self.job.server) if self.job.server else None

    @classmethod
    def of(cls, experiment: Experiment) -> WorkloadExecutor:
        """The executor with which a stored experiment ran."""
        if experiment.subject.kind != "workload":
            raise OptuiError(f"Experiment {experiment.id} is a {experiment.subject.kind}, not a command.")
        return cls(msgspec.convert(experiment.subject.details, MeasuredCommand))

    @property
    def subject(self) -> Subject:
        job = self.job
        details = json.loads(json.dumps(msgspec.to_builtins(job)))  # As the history gives it back.
        return Subject(
            "workload",
            shlex.join(job.command),
            job.describe_objective(),
            job.objective_rises,
            details,
            job.objective,
            job.limits,
            serves=job.server is not None,
        )

    def review(self, plan: Plan) -> list[str]:
        """Raises OptuiError for a plan that cannot work. Gives the cautions about one that can."""
        check_plan(self.job, self._launcher.environment, plan)
        probes = list(plan.arms)
        probes += [{name: value} for name, values in plan.space.items() for value in values]
        problems = [
            problem for settings in probes for problem in self._problems({**plan.baseline, **settings})
        ]
        cautions = [each.text for each in problems if self.job.force or not each.blocks]
        if self.job.limits and plan.repeat < 2:
            cautions.append("One run gives no interval, so no arm can meet a limit. Give more repeats.")
        return list(dict.fromkeys(cautions))

    def objection(self, settings: Settings) -> str | None:
        for name, text in settings.items():
            check_setting(name, text)
        if self.job.server and self.job.has_own_load:
            try:
                LoadSpec.of(load_fields(self.job.server, settings))
            except OptuiError as error:
                return str(error)
        if self.job.force:
            return None
        blocking = (problem.text for problem in self._problems(settings) if problem.blocks)
        return next(blocking, None) or broken_rule(self.job, settings)

    def run(self, request: TrialRequest) -> Outcome:
        with self._disturbance.watching() as disturbances:
            outcome = self._served.run(request) if self._served else self._run_to_its_end(request)
        return replace(outcome, disturbances=tuple(disturbances))

    def _problems(self, settings: Settings) -> list[Problem]:
        variables = of_kind(settings, ParameterKind.VARIABLE)
        return new_problems(self._launcher.environment, variables, self._launcher.atb)

    def _run_to_its_end(self, request: TrialRequest) -> Outcome:
        output = self._launcher.output(request)
        invocation = self._launcher.invocation(request.settings, {"out": str(output.folder)})
        metrics, tail = TrialMetrics(self.job, output.folder), LastLines()

        def on_line(line: str) -> None:
            metrics.feed(line)
            tail.add(line)
            request.log(line)

        ended = run_guarded(
            invocation.command,
            invocation.environment,
            on_line=on_line,
            cancelled=request.cancelled,
            cwd=self.job.cwd,
            timeout=self.job.timeout,
            names=self._launcher.observed(invocation),
        )
        captures = output.captures()
        paths = tuple(str(capture.path) for capture in captures)
        outcome = Outcome(folder=str(output.folder), captures=paths, command=invocation.shell_line)
        outcome = self._launcher.with_sightings(outcome, invocation, ended.processes)
        if ended.error:
            return replace(outcome, error=ended.error, last_lines=tail.lines())
        try:
            timings = {WALL_TIME: lambda: ended.seconds, DEVICE_TIME: lambda: device_time(captures)}
            asked = {DEVICE_TIME: timings[DEVICE_TIME]()} if self.job.device_time else {}
            values, units = metrics.read(asked, timings)
        except (OptuiError, OSError) as failure:
            return replace(outcome, error=explain(failure), last_lines=tail.lines())
        return replace(outcome, metrics=values, units=units)
