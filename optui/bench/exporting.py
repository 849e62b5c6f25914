"""Which kernels go into an exported module, and what it says about them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from optui.bench.codegen.export import ExportChoice, workload_module
from optui.bench.ir.arms import arm_settings
from optui.bench.ir.settings import SM90_SHARED_BYTES
from optui.bench.ir.workloads import Workload

NOT_MEASURED = "No device measured these kernels, so they are the default ones and their speed is unknown."


class ExportedModule(NamedTuple):
    text: str
    notes: tuple[str, ...]


def settings_remark(workload: Workload, knobs: Mapping[str, str], device: str) -> str:
    own = {knob.name: knob.default_on(device) for knob in workload.own_knobs} | dict(knobs)
    words = " ".join(f"{name}={text}" for name, text in own.items())
    return f"It was made for {words or 'the shapes of inputs()'}."


def measured_remark(arm: str, chosen: str | None, device: str) -> str:
    if chosen == "eager":
        return f"No kernel was faster than eager torch on {device}, so USE_KERNELS is False."
    if chosen:
        return f"This was checked on {device}, and was the fastest there: {chosen}."
    return f"The {arm} arm was checked on {device}, and was not timed."


def unmeasured_module(
    workload: Workload, knobs: Mapping[str, str], device: str, arm: str, notes: tuple[str, ...] = ()
) -> ExportedModule:
    """Needs no torch. As with `--source`, the shapes of `auto` are an accelerator's."""
    values, settings = workload.configure(knobs, device)
    remarks = (NOT_MEASURED, settings_remark(workload, knobs, device), *notes)
    choice = ExportChoice(arm_settings(arm, settings.on(device, SM90_SHARED_BYTES)), remarks)
    text, takes = workload_module(workload, values, choice)
    return ExportedModule(text, (takes, NOT_MEASURED))
