"""A GPU's specification, from a trace or from NVML."""

from collections.abc import Callable, Mapping
from typing import Any

from optui.errors import OptuiError
from optui.hardware.spec import Scalar, Spec, Value

_TRACE_KEYS = {
    "SM_COUNT": "numSms",
    "MEMORY_SIZE": "totalGlobalMem",
    "SHARED_MEMORY_PER_SM_SIZE": "sharedMemPerMultiprocessor",
    "SHARED_MEMORY_PER_BLOCK_SIZE": "sharedMemPerBlock",
    "REGISTERS_PER_SM": "regsPerMultiprocessor",
    "REGISTERS_PER_BLOCK": "regsPerBlock",
    "THREADS_PER_SM": "maxThreadsPerMultiprocessor",
    "THREADS_PER_BLOCK": "maxThreadsPerBlock",
    "THREADS_PER_WARP": "warpSize",
}


def traced_gpu(properties: Mapping[str, Any]) -> Spec:
    """From one entry of a Kineto trace's `deviceProperties`."""
    values: dict[str, Scalar] = {"NAME": str(properties.get("name") or "unnamed GPU")}
    match properties:
        case {"computeMajor": int(major), "computeMinor": int(minor)}:
            values["COMPUTE_CAPABILITY"] = f"{major}.{minor}"
    values |= {
        key: properties[name] for key, name in _TRACE_KEYS.items() if type(properties.get(name)) is int
    }
    return {key: Value(value, "the trace") for key, value in values.items()}


def installed_gpus() -> list[Spec]:
    """Empty without NVIDIA's driver. Raises OptuiError if the driver is there and fails."""
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
            return [_describe(pynvml, handle) for handle in handles]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED):
            return []
        raise OptuiError(f"NVIDIA's driver failed: {error}.") from None


def _describe(nvml: Any, gpu: object) -> Spec:
    def bandwidth() -> float:
        mhz = nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_MEM)
        return float(2 * mhz * nvml.nvmlDeviceGetMemoryBusWidth(gpu) / 8 / 1e3)

    questions: dict[str, Callable[[], Scalar]] = {
        "NAME": lambda: nvml.nvmlDeviceGetName(gpu),
        "COMPUTE_CAPABILITY": lambda: "{}.{}".format(*nvml.nvmlDeviceGetCudaComputeCapability(gpu)),
        "CUDA_CORE_NUM": lambda: nvml.nvmlDeviceGetNumGpuCores(gpu),
        "CLOCK_MHZ": lambda: nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_SM),
        "MEMORY_SIZE": lambda: nvml.nvmlDeviceGetMemoryInfo(gpu).total,
        "MEMORY_GBPS": bandwidth,
        "POWER_LIMIT_W": lambda: nvml.nvmlDeviceGetPowerManagementLimit(gpu) // 1000,
        "DRIVER": nvml.nvmlSystemGetDriverVersion,
    }
    spec = {}
    for key, ask in questions.items():
        try:
            spec[key] = Value(
                ask(), "derived: NVML's memory clock × bus width" if ask is bandwidth else "NVML"
            )
        except nvml.NVMLError:
            spec[key] = Value(None, "NVML does not say")
    return spec
