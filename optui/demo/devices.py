"""The synthetic devices of the demo's Live tab."""

import itertools
import math

from optui.hardware.meters import ReadDevices
from optui.hardware.readings import DeviceReading

_DEVICES = 4
_MEMORY = 64 << 30


def synthetic_devices() -> ReadDevices:
    """Each reading is the next second of an invented job, whose devices wait for data now and then."""
    seconds = itertools.count()

    def read() -> list[DeviceReading]:
        second = next(seconds)
        return [_reading(device, second) for device in range(_DEVICES)]

    return read


def _reading(device: int, second: int) -> DeviceReading:
    is_waiting = second % 11 in (7, 8)
    load = (18 if is_waiting else 84) + 9 * math.sin(second * 0.9 + device * 1.7)
    return DeviceReading(
        str(device),
        "synthetic NPU",
        load_percent=round(load),
        memory_used_bytes=int(_MEMORY * (0.62 + 0.04 * device + 0.015 * (second % 11))),
        memory_total_bytes=_MEMORY,
        power_w=round(95 + 2.3 * load),
        temperature_c=round(58 + 2 * device + 4 * math.sin(second / 6)),
        clock_mhz=800 if is_waiting else 1800,
        top_clock_mhz=1800,
    )
