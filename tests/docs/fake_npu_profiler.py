"""Stands in for `torch_npu.profiler`, with the argument names of its manual and its schedule of steps."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from tests.build import TASKS, age, torch_npu_capture

ProfilerActivity = Enum("ProfilerActivity", "CPU NPU")
ProfilerLevel = Enum("ProfilerLevel", "Level0 Level1 Level2")
AiCMetrics = Enum("AiCMetrics", "AiCoreNone PipeUtilization ArithmeticUtilization Memory")


@dataclass
class _ExperimentalConfig:
    profiler_level: ProfilerLevel = ProfilerLevel.Level0
    aic_metrics: AiCMetrics = AiCMetrics.AiCoreNone


@dataclass
class schedule:
    wait: int
    active: int
    warmup: int = 0
    repeat: int = 0
    skip_first: int = 0


def tensorboard_trace_handler(dir_name, worker_name=None, analyse_flag=True):
    def write(_profile):
        torch_npu_capture(Path(dir_name), TASKS)
        age(Path(dir_name))

    return write


@dataclass(kw_only=True)
class profile:
    activities: list | None = None
    schedule: "schedule | None" = None
    on_trace_ready: object = None
    record_shapes: bool = False
    profile_memory: bool = False
    with_stack: bool = False
    with_modules: bool = False
    with_flops: bool = False
    experimental_config: _ExperimentalConfig | None = None

    def __enter__(self):
        self._steps = 0
        return self

    def step(self):
        self._steps += 1

    def __exit__(self, *_error):
        """Nothing is recorded unless `step` has moved the schedule to its active steps."""
        plan = self.schedule
        unrecorded = plan.skip_first + plan.wait + plan.warmup if plan else 0
        if self.on_trace_ready and self._steps >= unrecorded:
            self.on_trace_ready(self)
