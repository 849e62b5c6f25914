"""--window and --phase."""

import pytest

from tests.build import event, task, torch_npu_capture, write_trace
from tests.memory.records import MIB, Allocator, ascend_memory

PREFILL, DECODE = "step[EXTEND bs=1 toks=64]", "step[DECODE bs=4]"


def peak(result):
    return result["rows"][0]["peak_allocated_bytes"] / MIB


@pytest.fixture
def server(tmp_path):
    """A decode step lies between two prefill steps, and needs more than they do."""
    gpu = Allocator()
    for number, (name, size) in enumerate([(PREFILL, 40), (DECODE, 90), (PREFILL, 60), (DECODE, 10)], 1):
        gpu.events.append(event("user_annotation", name, 1000 * number, 900))
        gpu.take(1000 * number + 100, size, 0xA, "aten::mm")
        gpu.free(1000 * number + 200, 0xA)
        if name == DECODE:
            gpu.take(1000 * number + 300, 2, number, "aten::cat")
    return write_trace(tmp_path / "trace.json", gpu.events)


@pytest.mark.parametrize(("window", "expected"), [("..0.01", 158), ("0.03..0.04", 108), ("0.03..", 148)])
def test_a_window_counts_from_the_first_task(tmp_path, cli_json, window, expected):
    ascend_memory(torch_npu_capture(tmp_path, [task("Add", 30, 100)]) / "ASCEND_PROFILER_OUTPUT")
    assert peak(cli_json("memory", "--window", window, tmp_path)) == expected
    rows = cli_json("memory", "--owners", "--window", window, tmp_path)["rows"]
    assert sum(row["bytes_at_peak"] for row in rows) == expected * MIB


def test_without_tasks_a_window_counts_from_the_first_record(tmp_path, cli, cli_json):
    result = cli_json("memory", "--window", "..0.005", ascend_memory(tmp_path))
    assert peak(result) == 130
    assert "counts from the first memory record" in " ".join(result["notes"])
    assert "The records span 0.000 to 0.070 ms." in cli("memory", "--window", "5..", tmp_path).output


def test_a_phase_leaves_out_the_steps_between_its_own(server, cli_json):
    assert peak(cli_json("memory", "--phase", "prefill", server)) == 162
    assert peak(cli_json("memory", "--phase", "decode", server)) == 190
    assert peak(cli_json("memory", "--phase", "decode", "--window", "2..", server)) == 112
    rows = cli_json("memory", "--owners", "--phase", "prefill", server)["rows"]
    assert [
        (row["bytes_at_peak"], row["unreleased_bytes"]) for row in rows if row["owner"] == "aten::cat"
    ] == [(2 * MIB, 0)]


def test_a_phase_that_is_not_recorded_is_an_error(server, tmp_path, cli):
    assert "It has these phases: decode, prefill." in cli("memory", "--phase", "mixed", server).output
    result = cli("memory", "--phase", "decode", ascend_memory(tmp_path / "training"))
    assert result.exit_code != 0
    assert "records no prefill or decode steps" in result.output
