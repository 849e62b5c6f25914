"""Rules about collectives: those that nothing overlaps, and those that are too small."""

import re
from collections.abc import Iterator

import numpy as np

from optui.advice.balance import POINT_TO_POINT, is_pipeline
from optui.advice.model import AdviceInput, Finding
from optui.analysis.categories import Category
from optui.analysis.query import Query
from optui.analysis.work import message_bytes
from optui.output.frame_table import FrameTable
from optui.output.text import duration
from optui.profile.tasks import where

_EXPOSED_SHARE = 0.1
_MOSTLY_WAITING = 0.25
_SMALL_BYTES = 1e6
_SMALL_US = 50
_FEWEST_SMALL = 10
_CHECK_LINKS = " Run `optui links` to see whether a link is slow."
_WAITING = (
    "A faster link would gain little. Find the rank that comes late: capture every rank, and compare "
    "them in the overview and the timeline."
)
_OF_BROADCASTS = (
    "A broadcast waits for the rank that sends it. Look at what that rank does first, such as loading data."
)
_OF_GRADIENTS = (
    "Overlap it with the backward pass, send gradients in a 16-bit type, or accumulate them over more "
    "micro-batches for each exchange."
)
_OF_LAYERS = (
    "It runs in every layer. Keep the group inside one machine, make the group smaller, or overlap it with "
    "another micro-batch."
)
_OF_OTHERS = (
    "Start it earlier and do not wait for it, so that it overlaps with computing. You can also send less "
    "data."
)


def exposed_communication(subject: AdviceInput) -> Iterator[Finding]:
    """A collective's time includes waiting, so only what even the latest rank spends in it is at stake."""
    loads = [load for load in subject.loads if load.has_tasks]
    if not loads:
        return
    least = {kind: min(load.collective_us[kind] for load in loads) for kind in loads[0].collective_us}
    if in_pipeline := is_pipeline(subject):
        least = {kind: spent for kind, spent in least.items() if not re.search(POINT_TO_POINT, kind)}
    exposed = [load.times.exposed_communication_us for load in subject.loads]
    stake, span = min(*exposed, sum(least.values())), max(load.times.span_us for load in loads)
    if not stake or stake < _EXPOSED_SHARE * span:
        return
    kind = max(least, key=least.__getitem__)
    moving = _moving_share(subject, kind)
    who = "The device does" if len(subject.loads) < 2 else "Every rank does"
    text = f"{who} nothing but communicate for {stake / span:.0%} of the time"
    text += " or more" * (max(exposed) > 1.1 * stake) + f". The largest part is {kind}"
    evidence = [
        f"{kind}: {duration(least[kind])}" for kind in sorted(least, key=lambda each: -least[each])[:4]
    ]
    if in_pipeline:
        evidence.insert(0, "This leaves out the pipeline's own sends and receives.")
    if len(loads) > 1:
        evidence.append("These are the shortest times on any rank. The other ranks also wait for that one.")
    if moving is not None:
        evidence.append(f"The profiler counts {moving:.0%} of {kind} as moving data.")
    is_waiting = moving is not None and moving < _MOSTLY_WAITING
    yield Finding(
        "exposed-communication",
        text + (", which mostly waits and moves no data." if is_waiting else "."),
        subject.for_judged_ranks(stake),
        _WAITING if is_waiting else _exposed_action(subject, kind),
        tuple(evidence),
        Query("hccl-type"),
    )


def _collectives_of(subject: AdviceInput, kind: str) -> FrameTable:
    frame, rows = subject.tables.tasks.frame, subject.tables.rows(communication=True)
    return FrameTable((), frame, rows[where(frame["type"].iloc[rows], f"^{re.escape(kind)}$")])


def _moving_share(subject: AdviceInput, kind: str) -> float | None:
    """Of the collectives whose parts the profiler has timed. None if those are the lesser part."""
    if not any(subject.transfers.values()):
        return None
    whole = timed = moving = 0.0
    for task in _collectives_of(subject, kind).records(keys=("name", "rank", "step", "duration_ns")):
        whole += task["duration_ns"] / 1000
        transfer = subject.transfers.get(task["rank"], {}).get((task["name"], task["step"]))
        if transfer and transfer.transit_us:
            timed += task["duration_ns"] / 1000
            moving += transfer.transit_us
    return min(1.0, moving / timed) if timed > whole / 2 else None


def _exposed_action(subject: AdviceInput, kind: str) -> str:
    if re.search("(?i)broadcast", kind):
        return _OF_BROADCASTS
    if 0 < subject.count_of(Category.ATTENTION) <= 2 * len(_collectives_of(subject, kind)):
        action = _OF_LAYERS
    else:
        action = _OF_GRADIENTS if subject.is_training and re.search("(?i)reduce", kind) else _OF_OTHERS
    return action + _CHECK_LINKS * subject.is_ascend


def small_collectives(subject: AdviceInput) -> Iterator[Finding]:
    frame = subject.tables.tasks.frame
    keys = [
        key for key in frame.columns if key in ("name", "rank", "step", "duration_ns") or "msg nelems" in key
    ]
    keys += ["extra:dtype"] if "extra:dtype" in frame else []
    collectives = FrameTable((), frame, subject.tables.rows(communication=True))
    small, sized = [], 0
    for task in collectives.records(keys=keys):
        spent = task["duration_ns"] / 1000
        transfer = subject.transfers.get(task["rank"], {}).get((task["name"], task["step"]))
        size = transfer.megabytes * 1e6 if transfer and transfer.megabytes else message_bytes(task)
        if size < _SMALL_BYTES if size else spent < _SMALL_US:
            # Merging collectives does not save the time spent waiting for a late peer.
            small.append(max(0.0, spent - transfer.wait_us) if transfer else spent)
            sized += bool(size)
    stake = float(np.minimum(small, 3 * np.median(small)).sum()) if small else 0.0
    if len(small) >= max(_FEWEST_SMALL, 0.2 * len(collectives)) and subject.matters(stake):
        yield Finding(
            "small-collectives",
            f"{len(small):,} of {len(collectives):,} collectives are small, so latency sets their time.",
            stake,
            "Merge them into larger buckets."
            + (" For inference, try HCCL_OP_EXPANSION_MODE=AIV." if subject.is_ascend else ""),
            (
                f"Of these, {sized:,} move under 1 MB, and {len(small) - sized:,} of unknown size last "
                "under 50 μs.",
            ),
            Query("hccl", reverse=True),
            {"HCCL_OP_EXPANSION_MODE": "AIV"} if subject.is_ascend else {},
        )
