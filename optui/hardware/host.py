"""The accelerators of this machine."""

from dataclasses import dataclass, field

from optui.errors import OptuiError
from optui.hardware.npu_smi import Npu, installed_npus
from optui.hardware.nvidia import installed_gpus
from optui.hardware.spec import Spec


@dataclass
class Host:
    npus: list[Npu] = field(default_factory=list)
    gpus: list[Spec] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def detect_host() -> Host:
    """Never raises. npu-smi can take seconds, so call this once, and not on the screen's thread."""
    host = Host()
    try:
        host.npus = installed_npus()
    except OptuiError as error:
        host.failures.append(str(error))
    try:
        host.gpus = [] if host.npus else installed_gpus()
    except OptuiError as error:
        host.failures.append(str(error))
    return host
