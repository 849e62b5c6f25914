"""What to bench, where, and how."""

import math
from pathlib import Path

import msgspec
from msgspec.structs import replace

from optui.bench.ir.arms import ARMS, DEVICES
from optui.bench.ir.workloads import Workload, built_in, is_file
from optui.bench.ir.workloads.chain import CapturedChain
from optui.errors import OptuiError

DEFAULT_REPEAT = 9
DEFAULT_TIMEOUT = 600.0


class BenchJob(msgspec.Struct, frozen=True):
    workload: str
    """A built-in name, or the path of a .py file."""
    device: str = "auto"
    knobs: dict[str, str] = {}
    """Those that the user changed."""
    python: str | None = None
    environment: dict[str, str | None] = {}
    """Edits to the worker's environment. None removes a variable."""
    arms: tuple[str, ...] = ()
    """None named means all that the device offers."""
    repeat: int = DEFAULT_REPEAT
    timeout: float = DEFAULT_TIMEOUT
    """Seconds for one step, such as building and checking one arm."""
    trace_folder: str | None = None
    chain: CapturedChain | None = None
    """What the workload `chain` stands for."""
    notes: tuple[str, ...] = ()
    """Where the workload came from, and what was assumed about it."""

    def built_workload(self) -> Workload:
        """For all but a user's file, which only the worker can read."""
        return self.chain.workload() if self.chain else built_in(self.workload)


def checked(job: BenchJob) -> BenchJob:
    """Find what is wrong with a job before paying for a worker."""
    if job.device not in DEVICES:
        raise OptuiError(f"No device is named {job.device}. There are: {', '.join(DEVICES)}.")
    if unknown := set(job.arms) - set(ARMS):
        raise OptuiError(f"No arm is named {min(unknown)}. There are: {', '.join(ARMS)}.")
    if job.repeat < 1 or not 0 < job.timeout < math.inf:
        raise OptuiError("Repeats must be 1 or more, and the time limit a positive number of seconds.")
    if is_file(job.workload):
        path = Path(job.workload).expanduser().absolute()
        if not path.is_file():
            raise OptuiError(f"There is no file {job.workload}.")
        return replace(job, workload=str(path))
    workload = job.built_workload()
    values, _ = workload.configure(job.knobs, job.device)
    if job.device != "auto":
        workload.graph(values)
    return replace(job, workload=workload.name)


def without_bf16(job: BenchJob, workload: Workload) -> BenchJob | None:
    """The job in fp16, if bf16 is only the workload's default."""
    knob = next((knob for knob in workload.own_knobs if knob.name == "dtype"), None)
    if not knob or knob.default != "bf16" or "fp16" not in knob.choices or "dtype" in job.knobs:
        return None
    return replace(job, knobs=job.knobs | {"dtype": "fp16"})
