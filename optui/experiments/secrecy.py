"""Keeping a server's API key out of what is stored and shown. A placeholder stands in for it."""

from msgspec.structs import replace

from optui.experiments.executor import Settings
from optui.experiments.experiment import Plan
from optui.experiments.job import MeasuredCommand
from optui.serving.api_key import without_key


def job_without_key(job: MeasuredCommand) -> MeasuredCommand:
    if job.server is None:
        return job
    server = replace(job.server, client=tuple(map(without_key, job.server.client)))
    return replace(job, command=tuple(map(without_key, job.command)), server=server)


def plan_without_key(job: MeasuredCommand, plan: Plan) -> Plan:
    arms = tuple(settings_without_key(job, arm) for arm in plan.arms)
    return replace(plan, baseline=settings_without_key(job, plan.baseline), arms=arms)


def settings_without_key(job: MeasuredCommand, settings: Settings) -> Settings:
    """Only under a name such as VLLM_API_KEY, since a key of `1` is also an ordinary value."""
    secret = {name: text for name, text in settings.items() if job.server and text and "key" in name.lower()}
    return settings | {name: without_key(text) for name, text in secret.items()}
