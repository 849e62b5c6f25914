"""benchmarks/gpu_bench.py, on the stand-in for `torch.cuda`."""

import importlib.util
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.gpu_cases import CASES, FLAT, MEMORY_BOUND
from optui.bench.ir.workloads import WORKLOADS
from optui.bench.preview import preview
from tests.bench.test_accelerator import device  # noqa: F401 (a fixture)

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu_bench.py"


@pytest.fixture
def script():
    spec = importlib.util.spec_from_file_location("gpu_bench", SCRIPT)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_the_gpu_script_tunes_and_does_not_pass_what_it_did_not_measure(
    script,
    device,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    monkeypatch.setattr(device, "copy_bandwidth", lambda: 1.0)
    monkeypatch.setattr(device, "matmul_rate", lambda dtype: 1.0)
    report, status = script.run(device, ["swiglu"], 1e6, tmp_path)
    result = report["workloads"]["swiglu"]
    assert status == 2 and result["tried"] == len(FLAT)
    assert result["arms"]["tuned"]["median_us"] == pytest.approx(4000)
    assert [row["figure"] for row in report["targets"]] == pytest.approx([37 * 136 * 6 / 4e6, 2.5, 2.5])
    report, status = script.run(device, ["swiglu"], 1, tmp_path)
    assert status == 2 and [row["figure"] for row in report["targets"]] == [None] * 3


def test_the_gpu_script_s_targets(script):
    arms = {
        arm: {"median_us": us}
        for arm, us in (("eager", 400), ("compiled", 90), ("tuned", 100), ("best", 200))
    }
    results = {str(case): {"arms": arms, "bytes": 270e6} for case in CASES}
    report = {"workloads": results, "copy_gb_per_s": 3000, "model": {"speedup": 1.2}}
    reached = {(round(figure, 6), least) for _, figure, least in script.targets(report, CASES)}
    assert reached == {(0.9, 0.9), (0.9, 1.1), (0.45, 0.75), (2, 0.97), (1.2, 1.15)}
    assert {case.workload for case in CASES} == set(WORKLOADS)
    for case in CASES:
        for knobs in MEMORY_BOUND.get(case, [{}]):
            assert preview(WORKLOADS[case.workload], case.knobs | knobs).kernels


def test_the_gpu_script_s_model_gives_no_speed_without_a_gpu(script, torch, tmp_path):
    pytest.importorskip("transformers")
    found = script.measure_model(SimpleNamespace(place="cpu"), tmp_path, {"num_hidden_layers": 1}, (1, 2))
    assert found == {"correct": True, "speedup": None}


@pytest.mark.slow
def test_the_gpu_script_needs_none_of_optui_s_dependencies(torch):
    blocked = "msgspec click rich pandas scipy platformdirs textual".split()  # noqa: SIM905
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked})); "
    code += f"runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    command = [sys.executable, "-c", code, "--device", "interpret", "rotary"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [line.split()[:2] for line in lines[1:4]] == [
        [arm, "error"] for arm in ("eager", "unfused", "fused")
    ]
