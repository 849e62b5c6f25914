"""Reading the tasks of an Ascend timeline."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from optui.errors import OptuiError
from optui.formats.ascend.counting import add_wait_times, apply_counting_rules
from optui.formats.ascend_timeline.scan import TimelineScan
from optui.output.text import plural
from optui.profile.columns import Columns, find, named, pick, select
from optui.profile.steps import serving_steps_among, step_columns, steps_among
from optui.profile.tasks import Tasks, index_column, rewrite, task_frame, text_column, where

_CORES = {
    "KERNEL_AICORE": "AI_CORE",
    "KERNEL_AIVEC": "AI_VECTOR_CORE",
    "KERNEL_AICPU": "AI_CPU",
    "KERNEL_MIX_AIC": "MIX_AIC",
    "KERNEL_MIX_AIV": "MIX_AIV",
    "AIV": "AI_VECTOR_CORE",
}
_KERNEL_TYPES = {*_CORES, *_CORES.values(), "DSA_SQE", "DSA", "DVPP"}
_VAGUE_TYPES = {None, "Other", "UNKNOWN", "N/A", "FFTS_PLUS", "HCCL", "COMMUNICATION"}
_CONTROL_NAME = re.compile(
    r"^(?:MEMCPY|MEM_|EVENT_|NOTIFY_|PROFIL|PLACE_HOLDER|MODEL_|STREAM_|LABEL_|CAPTURE_|MAINTENANCE|SDMA|RDMA"
    r"|FFTS_PLUS|WRITE_VALUE|CMO|Notify[ _]|Write[ _]Value|Memcpy$|Reduce_Inline)"
)


def tasks_of(scan: TimelineScan) -> Tasks:
    timeline, spans, names = scan.timeline, scan.spans, scan.names
    task_types = timeline.task_types.values()

    is_collective = timeline.on_collective_lanes(spans)
    is_task = is_collective | (timeline.on_device(spans) & _are_kernels(spans, names, task_types))
    timed = spans["duration"] >= 0
    own, is_collective = select(spans, is_task & timed), is_collective[is_task & timed]
    if not len(is_collective):
        raise OptuiError(f"{scan.file_name} holds no device tasks. Profile with the NPU activity on.")

    cores = [_CORES.get(kind, kind) if kind in _KERNEL_TYPES else None for kind in task_types]
    columns: dict[str, Any] = {
        "name": text_column(own["name"], names).remove_unused_categories(),
        "core": text_column(np.where(is_collective, len(cores), own["task_type"]), [*cores, "COMMUNICATION"]),
        "start_ns": own["start"],
        "duration_ns": own["duration"],
        "device": index_column(timeline.devices_of(own)),
        "stream": index_column(np.where(is_collective, -1, own["stream"])),
        "launch_id": pd.arrays.IntegerArray(own["connection"] - 1, own["connection"] == 0),
        "communication": is_collective,
    }
    launched_ns = _launch_times(own, scan.task_flows, select(spans, timeline.on_runtime(spans)))
    columns |= step_columns(
        launched_ns, steps_among(scan.steps, names), serving_steps_among(scan.steps, names)
    )
    frame = task_frame(columns).sort_values("start_ns", kind="stable", ignore_index=True)
    tasks = Tasks(frame, list(scan.notes), cut_short=scan.cut_short, doubt=scan.doubt)
    if untimed := int((is_task & ~timed).sum()):
        tasks.note_loss(f"{scan.file_name}: left out {plural(untimed, 'task')} with no valid time.")
    _doubt_cores(tasks)
    apply_counting_rules(
        tasks, why_untyped="Types are derived from names, since a timeline has no types, shapes or counters."
    )
    add_wait_times(tasks.frame)
    return tasks


def _are_kernels(spans: Columns, names: list[str | None], task_types: list[Any]) -> NDArray[np.bool_]:
    """The device's lanes also hold copies, events and waits, which the vendor's tables leave out."""
    is_kernel = np.array([kind in _KERNEL_TYPES for kind in task_types], bool)[spans["task_type"]]
    is_vague = np.array([kind in _VAGUE_TYPES for kind in task_types], bool)[spans["task_type"]]
    return is_kernel | (is_vague & ~named(names, _CONTROL_NAME)[spans["name"]])


def _launch_times(tasks: Columns, flows: Columns, launches: Columns) -> NDArray[np.int64]:
    """When an operator queued each task; else when CANN launched it; else when it started."""
    times = pick(launches["start"], find(tasks["connection"], launches["connection"]), tasks["start"])
    for error_ns in (1, -1, 0):  # A flow's id is its task's start, which for a collective can be 1 ns off.
        times = pick(flows["start"], find(tasks["start"] + error_ns, flows["id"]), times)
    return times


def _doubt_cores(tasks: Tasks) -> None:
    """Some CANN releases call every cube and vector kernel AI_CORE here."""
    cores = tasks.frame["core"]
    if where(cores, "^AI_CORE$").any() and not where(cores, "^AI_VECTOR_CORE$").any():
        tasks.frame["core"] = rewrite(cores, lambda core: None if core == "AI_CORE" else core)
        tasks.notes.append(
            "This timeline may label vector kernels as AI_CORE too, so optui does not show that core type."
        )
