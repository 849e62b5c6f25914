from optui.hardware.host import Host
from optui.hardware.resolve import resolve_chip
from optui.hardware.spec import Value
from optui.profile.facts import Facts, Vendor


def test_this_machines_gpu_does_not_stand_in_for_another_vendors_chip():
    host = Host(gpus=[{"NAME": Value("NVIDIA H100", "NVML")}])
    assert resolve_chip(Facts(vendor=Vendor.ASCEND), host=host).kind == "none"
    assert resolve_chip(Facts(vendor=Vendor.NVIDIA), host=host).name == "NVIDIA H100"
