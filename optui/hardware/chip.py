"""What is known about the chip in question."""

from dataclasses import dataclass, field
from typing import Literal

from optui.hardware.spec import Spec, count, number

_PEAK_KEYS = {
    "PEAK_FP16_TFLOPS": ("FP16", "FLOAT16", "HALF"),
    "PEAK_BF16_TFLOPS": ("BF16", "BFLOAT16"),
    "PEAK_FP32_TFLOPS": ("FP32", "FLOAT32", "FLOAT"),
    "PEAK_INT8_TOPS": ("INT8",),
    "PEAK_FP8_TFLOPS": ("FP8", "FLOAT8"),
    "PEAK_FP4_TFLOPS": ("FP4", "FLOAT4"),
}


@dataclass(frozen=True)
class Chip:
    """With several candidates, a value is known only where they all have the same."""

    kind: Literal["npu", "gpu", "none"]
    name: str | None = None
    """None unless it is certain."""
    origin: str = ""
    """What named the chip or its candidates: `--soc`, `the capture`, `npu-smi` or `NVML`."""
    candidates: tuple[str, ...] = ()
    """The chips to offer the user, where the evidence fits several."""
    spec: Spec = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def certain(self) -> bool:
        return self.name is not None

    @property
    def cube_cores(self) -> int | None:
        return count(self.spec, "CORE_NUM")

    @property
    def vector_cores(self) -> int | None:
        """0 on chips whose cube cores do the vector work too."""
        return count(self.spec, "VECTOR_CORE_NUM")

    @property
    def memory_gbps(self) -> float | None:
        return number(self.spec, "MEMORY_GBPS")

    def peak_tflops(self, dtype: str) -> float | None:
        """The dense cube peak for a type as captures or torch spell it: FLOAT16, DT_BF16, torch.float32."""
        name = dtype.strip().upper().removeprefix("TORCH.").removeprefix("DT_").partition("_")[0]
        return next((number(self.spec, key) for key, names in _PEAK_KEYS.items() if name in names), None)
