"""Where the kernels of a replayed graph come from, on synthetic PyTorch traces."""

import pytest

import optui
from tests.build import write_trace
from tests.formats.traces import call, launched
from tests.host.traces import annotation, figures, module, notes, opened, operator, replay, saved

KERNELS = ["norm", "qkv", "attention", "projection", "gate"]
REPLAY = [annotation("decode", 5000, 100), *replay(5010, 5100, KERNELS)]
INFERRED = {f"aten::{name}": 10 for name in KERNELS}


def eager(start=0, names=KERNELS, holder="Layer_0"):
    events = [annotation("warm-up", start, 500), module(holder, start, 500)]
    for n, name in enumerate(names):
        events += launched(start + 10 + 20 * n, 1, name, operator=f"aten::{name}")
    return events


def capture(start=0, names=KERNELS):
    """The launches are recorded, and run nothing."""
    events = [call("cudaStreamBeginCapture", start), call("cudaStreamEndCapture", start + 500)]
    for n, name in enumerate(names):
        events += [
            operator(f"aten::{name}", start + 10 + 20 * n, 5),
            call("cudaLaunchKernel", start + 11 + 20 * n),
        ]
    return events


def replayed(run, field="operator"):
    tasks = run.report("tasks")
    return figures(tasks[tasks["duration_us"] == 10], field, of="duration_us")


def test_an_eager_step_of_the_same_trace_places_the_replays(tmp_path):
    run = opened(tmp_path, [*eager(), *REPLAY, *replay(5050, 5200, KERNELS)])
    assert replayed(run) == dict.fromkeys(INFERRED, 20)
    assert replayed(run, "inferred") == {"yes": 100}
    assert replayed(run, "annotation") == {"decode": 100}
    table = run.report("module")
    assert table[["module", "total_us", "inferred_us"]].to_numpy().tolist() == [["Layer", 105, 100]]
    assert "For 10 tasks replayed from graphs, the operator and the place" in notes(table)


@pytest.mark.parametrize("evidence", [eager, capture])
def test_another_trace_places_the_replays(tmp_path, cli_json, evidence):
    path, other = saved(tmp_path, REPLAY), saved(tmp_path, evidence())
    assert replayed(optui.open(path, eager=other)) == INFERRED
    rows = cli_json("report", path, "--group", "operator", "--eager", other)["rows"]
    assert {row["operator"]: row["inferred_us"] for row in rows} == INFERRED


def test_a_servers_capture_trace_is_found_beside_the_run(tmp_path):
    write_trace(tmp_path / "worker.pt.trace.json", REPLAY)
    write_trace(tmp_path / "capture_traces" / "graph_capture_rank_0.pt.trace.json", capture())
    assert replayed(optui.open(tmp_path)) == INFERRED


def test_without_evidence_a_replay_has_no_operator_and_a_note_names_the_option(tmp_path):
    run = opened(tmp_path, [*REPLAY, operator("Torch-Compiled Region", 5005, 50)])
    assert replayed(run) == replayed(run, "inferred") == {None: 50}
    assert "--eager" in notes(run.report("operator"))


def test_four_kernels_of_five_are_a_match_and_the_fifth_stays_unknown(tmp_path):
    run = opened(tmp_path, eager(names=[*KERNELS[:4], "other"]) + REPLAY)
    assert replayed(run) == {f"aten::{name}": 10 for name in KERNELS[:4]} | {None: 10}
    assert replayed(run, "inferred") == {"yes": 40, None: 10}


@pytest.mark.parametrize(
    "evidence",
    [eager(names=[*KERNELS[:3], "other", "more"]), eager(names=KERNELS[::-1]), capture(names=KERNELS[:4])],
)
def test_other_work_is_no_evidence(tmp_path, evidence):
    assert replayed(opened(tmp_path, evidence + REPLAY)) == {None: 50}


def test_only_what_all_occurrences_agree_on_is_inferred(tmp_path):
    run = opened(tmp_path, eager(holder="Encoder_0") + eager(1000, holder="Decoder_0") + REPLAY)
    assert replayed(run) == INFERRED
    assert replayed(run, "module") == {None: 50}


def test_occurrences_that_match_in_part_must_agree_too(tmp_path):
    events = eager(0, ["a", *KERNELS[:4], "b"], "Encoder_0") + eager(
        1000, ["c", *KERNELS[:4], "d"], "Decoder_0"
    )
    assert replayed(opened(tmp_path, events + REPLAY), "module") == {None: 50}


def test_captures_of_the_same_length_must_agree(tmp_path):
    run = opened(tmp_path, capture() + capture(1000, [*KERNELS[:4], "other"]) + REPLAY)
    assert replayed(run, "inferred") == {"yes": 40, None: 10}


def test_an_eager_trace_that_is_not_there_is_an_error(tmp_path):
    with pytest.raises(optui.OptuiError, match="nowhere"):
        opened(tmp_path, REPLAY, eager=tmp_path / "nowhere")
