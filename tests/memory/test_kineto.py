import pytest

from tests.build import event, write_trace
from tests.memory.records import MIB, Allocator, training


def owners(result):
    return {(row["owner"], row["source"]): row["bytes_at_peak"] / MIB for row in result["rows"]}


def trace(tmp_path, *allocators):
    return write_trace(tmp_path / "trace.json", [each for one in allocators for each in one.events])


@pytest.mark.parametrize("leak", [0, 6])
def test_growth_leaves_out_the_first_step_and_names_its_keeper(tmp_path, cli_json, leak):
    result = cli_json("memory", trace(tmp_path, training(leak=leak)))
    (row,) = result["rows"]
    assert row["peak_allocated_bytes"] == (100 + 30 + 50 + 4 * leak) * MIB
    assert row["growth_bytes_per_step"] == leak * MIB
    assert ("kept by aten::softmax in train.py(12): forward" in " ".join(result["notes"])) == bool(leak)


def test_owners_are_the_callers_of_bare_allocations_with_their_lines(tmp_path, cli_json):
    assert owners(cli_json("memory", "--owners", trace(tmp_path, training()))) == {
        ("(before the capture)", None): 100,
        ("aten::linear", "train.py(12): forward"): 50,
        ("aten::zeros_like", None): 30,
        ("aten::softmax", "train.py(12): forward"): 24,
    }


def test_only_the_allocating_thread_owns_a_block(tmp_path, cli_json):
    gpu = Allocator(allocated=0)
    gpu.events.append(event("cpu_op", "aten::conv2d", 0, 100, thread=1))
    gpu.take(10, 8, 0xA, "aten::mm", thread=2)
    gpu.take(20, 4, 0xB, thread=3)
    result = cli_json("memory", "--owners", trace(tmp_path, gpu))
    assert owners(result) == {("aten::mm", None): 8, ("(no operator)", None): 4}
    assert "with_stack=True" in " ".join(result["notes"])


def test_devices_and_the_host_stay_apart(tmp_path, cli, cli_json):
    allocators = Allocator(), Allocator(300, device=1), Allocator(0, device=-1, kind=0)
    for time, each in enumerate(allocators, 1):
        each.take(10 * time, 5, 0xA, "aten::mm")
    file = trace(tmp_path, *allocators)
    rows = cli_json("memory", file)["rows"]
    peaks = [(row["pool"], row["device"], row["peak_allocated_bytes"] / MIB) for row in rows]
    assert peaks == [("GPU", 0, 105), ("GPU", 1, 305), ("CPU", None, 5)]
    assert sum(owners(cli_json("memory", "--owners", file)).values()) == 305
    assert sum(owners(cli_json("memory", "--owners", "--device", 0, file)).values()) == 105
    assert "these devices: 0, 1." in cli("memory", "--device", 5, file).output


@pytest.mark.parametrize(("asked", "is_fragmented"), [(200, True), (900, False)])
def test_out_of_memory(tmp_path, cli_json, asked, is_fragmented):
    gpu = training()
    gpu.take(4700, 70, 0xD000, "aten::cat")
    gpu.fail(4800, asked, "aten::bmm")
    result = cli_json("memory", trace(tmp_path, gpu))
    (row,), notes = result["rows"], " ".join(result["notes"])
    assert (row["failed_bytes"], row["peak_allocated_bytes"]) == (asked * MIB, 224 * MIB)
    assert row["growth_bytes_per_step"] == 6 * MIB
    assert f"aten::bmm failed to get {asked}.0 MiB, with 224.0 MiB allocated and 288.0 MiB reserved" in notes
    assert ("fragmented" in notes) == is_fragmented
    assert cli_json("memory", "--step", 2, tmp_path)["rows"][0]["failed_bytes"] is None


def test_a_trace_of_changes_alone_gives_a_lower_bound(tmp_path, cli, cli_json):
    gpu = training()
    for each in gpu.events:
        for key in ("Total Allocated", "Total Reserved", "Addr"):
            each["args"].pop(key, None)
    result = cli_json("memory", trace(tmp_path, gpu))
    assert result["rows"][0]["peak_allocated_bytes"] is None
    assert "peaks at 104.0 MiB or more" in " ".join(result["notes"])
    assert "no addresses" in cli("memory", "--owners", tmp_path).output


def test_a_trace_with_no_operators_still_has_its_levels(tmp_path, cli_json):
    gpu = Allocator()
    gpu.take(10, 5, 0xA)
    assert cli_json("memory", trace(tmp_path, gpu))["rows"][0]["peak_allocated_bytes"] == 105 * MIB


@pytest.mark.parametrize(
    ("capture", "peak", "largest"),
    [
        ("kineto-h100-bert", 101_305_344, ("aten::addmm", "modeling_bert.py(786): forward")),
        ("kineto-train-eager", 236_354_048, ("aten::mm", "common.py(23): forward")),
    ],
)
def test_real_captures(samples, cli_json, capture, peak, largest):
    rows = cli_json("memory", "--owners", samples / "captures" / capture)["rows"]
    assert sum(row["bytes_at_peak"] for row in rows) == peak
    assert (rows[1]["owner"], rows[1]["source"].rpartition("/")[2]) == largest
