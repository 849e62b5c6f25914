"""Rules about the time in which a device runs nothing."""

from collections.abc import Iterator

from optui.advice.model import AdviceInput, Finding
from optui.analysis.causes import MEANINGS, Cause, IdleCauses, IdleShare
from optui.analysis.overview import added_up
from optui.analysis.readings import idlest_rank
from optui.analysis.timeline import Timeline, split_by
from optui.output.text import duration, plural
from optui.profile.step_times import StepTimes

_NOTABLE_CAUSE = 0.05
"""Of the span. The largest cause is reported whatever its size."""
_MOST_CAUSES = 3
_BETWEEN_KERNELS_US, _SLOW_LAUNCH_US = 20, 2000
_FASTER_LAUNCHES = {"TASK_QUEUE_ENABLE": "2", "CPU_AFFINITY_CONF": "1"}
_PROFILER_COST = "Profiling slows the host too, so the gaps are smaller without it."
_ACTIONS = {
    Cause.GC: "Call gc.freeze() after start-up, or turn automatic collection off and collect between steps.",
    Cause.DATA_LOADING: "Load ahead of the step in worker processes, by raising the DataLoader's "
    "num_workers and prefetch_factor. You can also do less work for each sample.",
    Cause.COMPILE: "Warm up before you profile. If later steps compile too, pad the inputs to a few shapes.",
    Cause.IO: "Write logs and checkpoints less often, or from another thread.",
    Cause.ALLOCATION: "Warm up before you profile, avoid empty_cache(), and reuse buffers of a fixed size.",
    Cause.SYNC: "Keep that value on the device, or read it less often. Each read empties the device's queue.",
    Cause.COPY: "Copy through pinned memory with non_blocking=True, or keep the tensor on the device.",
    Cause.PYTHON: "Shorten that code, or run it in another thread or process while the device works.",
    Cause.DEVICE: "Look for a wait on another stream or rank, or for another process on this device. "
    "A task that is missing from the capture also leaves such a gap, for example one that was launched "
    "before the profiler started.",
}
_SLOW_LAUNCH = (
    "These launches take far longer than usual, as the first call of an operator does. Warm up before you "
    "profile, and see whether they remain."
)
_NO_WORKERS = "The DataLoader has no workers. Set num_workers to 4 or more, and pin_memory=True."


def idle_time(subject: AdviceInput) -> Iterator[Finding]:
    """The ranks wait for each other, so the one that idles longest sets what is at stake."""
    idlest = idlest_rank(subject.ranks, subject.tables.scope)
    if idlest is None:
        return
    if any(each.rank == idlest.rank and each.has_lost_tasks for each in subject.ranks):
        subject.notes.append(
            "Idle time is not judged, because some tasks are missing and their time would look idle."
        )
        return
    causes = subject.idle.causes if subject.idle else None
    if causes is None or not causes.shares:
        yield _unexplained(subject, idlest, idlest.times.free_us)
        return
    for position, (cause, length_ns) in enumerate(list(causes.by_cause().items())[:_MOST_CAUSES]):
        if position and length_ns / 1000 < _NOTABLE_CAUSE * idlest.times.span_us:
            return
        if cause is Cause.UNKNOWN:
            yield _unexplained(subject, idlest, length_ns / 1000)
        else:
            yield _explained(subject, idlest, causes, cause)


def _opening(subject: AdviceInput, idlest: StepTimes, idle_us: float) -> str:
    device = "The device" if len(subject.ranks) < 2 else f"The device of rank {idlest.rank}"
    return f"{device} is idle for {100 * idle_us / idlest.times.span_us:.0f}% of the time"


def _other_ranks(subject: AdviceInput) -> list[str]:
    totals = [added_up(each.steps_in(subject.tables.scope)) for each in subject.ranks]
    shares = [times.free_us / times.span_us for times in totals if times.span_us]
    if len(shares) < 2:
        return []
    return [
        f"The {len(shares)} ranks are idle for {min(shares):.0%} to {max(shares):.0%} of the time in all."
    ]


def _explained(subject: AdviceInput, idlest: StepTimes, causes: IdleCauses, cause: Cause) -> Finding:
    shares = [share for share in causes.shares if share.cause is cause]
    main, idle_us = shares[0], causes.by_cause()[cause] / 1000
    text = f"{_opening(subject, idlest, idle_us)} while {MEANINGS[cause]}"
    if main.where and cause is not Cause.DEVICE:
        is_most = main.idle_ns / 1000 > idle_us / 2
        text += f", {main.place}" if is_most else f". The largest part is {main.place}"
    evidence = [
        f"{duration(share.idle_ns / 1000)} in {plural(share.count, 'gap')}, {share.place}"
        for share in shares[:3]
    ]
    evidence += [f"All causes together take {duration(idlest.times.free_us)}.", *_other_ranks(subject)]
    if cause in (Cause.LAUNCH, Cause.PYTHON):
        evidence.append(_PROFILER_COST)
    action = _action(subject, main)
    return Finding(
        "device-waiting" if cause is Cause.DEVICE else "host-bound",
        text + ".",
        subject.for_judged_ranks(idle_us),
        action,
        tuple(evidence),
        settings=_launch_settings(subject) if action == _launch_action(subject) else {},
        rank=idlest.rank,
    )


def _action(subject: AdviceInput, main: IdleShare) -> str:
    if main.cause is Cause.DATA_LOADING and "SingleProcess" in (main.during or ""):
        return _NO_WORKERS
    mean_us = main.idle_ns / main.count / 1000
    if main.cause is Cause.DEVICE and mean_us < _BETWEEN_KERNELS_US:
        return (
            "These short gaps are the time that the device needs to start each kernel. Fuse operators, so "
            "that it starts fewer kernels."
        )
    if main.cause is not Cause.LAUNCH:
        return _ACTIONS[main.cause]
    return _SLOW_LAUNCH if mean_us > _SLOW_LAUNCH_US else _launch_action(subject)


def _launch_action(subject: AdviceInput) -> str:
    if subject.is_ascend:
        return "Launch faster: try TASK_QUEUE_ENABLE=2 (not with graph capture) and CPU binding."
    return "Launch fewer, longer kernels: replay the step as a graph, fuse operators, or use larger batches."


def _launch_settings(subject: AdviceInput) -> dict[str, str]:
    return dict(_FASTER_LAUNCHES) if subject.is_ascend else {}


def _unexplained(subject: AdviceInput, idlest: StepTimes, idle_us: float) -> Finding:
    """Without the host's events, only the lengths of the gaps hint at a cause."""
    if subject.idle and subject.idle.causes is None:
        option = "" if len(subject.ranks) < 2 else f" --rank {idlest.rank}"
        why, action = (
            "Its host events were not read, because they are large.",
            f"Run `optui gaps{option}` to find the cause.",
        )
    else:
        why = "The capture does not say why."
        action = f"Record the host's events to find the cause. {subject.facts.how_to_record_host}".strip()
    evidence, settings = [], {}
    if idlest.rank in subject.judged_ranks and not subject.tables.tasks.timing_fault:
        frame = subject.tables.tasks.frame
        devices = split_by(frame, subject.tables.rows(None), "rank", "device")
        timelines = [Timeline(frame, own) for (rank, _), own in devices if rank in (None, idlest.rank)]
        gaps = [gap for each in timelines for gap in each.longest_gaps(3)]
        gaps = sorted(gaps, key=lambda gap: -gap.duration_ns)[:3]
        evidence = [
            f"{duration(gap.duration_ns / 1000)} between {gap.before} and {gap.after}" for gap in gaps
        ]
        if sum(gap.duration_ns for gap in gaps) / 1000 < idlest.times.free_us / 2:
            action += f" Most gaps are short, as when launches are slow. {_launch_action(subject)}"
            settings = _launch_settings(subject)
    return Finding(
        "host-bound",
        f"{_opening(subject, idlest, idle_us)}. {why}",
        subject.for_judged_ranks(idle_us),
        action,
        (*evidence, *_other_ranks(subject), _PROFILER_COST),
        settings=settings,
        rank=idlest.rank,
    )
