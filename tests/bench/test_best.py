"""The forms of matmul and attention, and the arm that chooses among them."""

import pytest

from optui.bench.ir.builder import GraphBuilder
from optui.errors import OptuiError
from tests.bench.graphs import KINDS, random_graph
from tests.bench.test_accelerator import device  # noqa: F401 (a fixture)
from tests.bench.test_decoding import knobs_of
from tests.bench.test_kernels import workload_graph

TINY = {"tokens": "3", "hidden": "16", "intermediate": "24", "tolerance": "0.05"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("matmul_gelu", "m=70 n=40 k=136"),
        ("matmul_gelu", "m=3 n=24 k=1096 weight_layout=kn dtype=fp16"),
        ("attention", "heads=2 kv_heads=1"),
        ("decode_attention", "heads=2 kv_heads=1 padding=on"),
    ],
)
def test_tiles_loaded_by_tma(verify, name, text):
    assert verify(workload_graph(name, **knobs_of(text)), form="tma").uses_tma


def test_tma_over_a_batch_and_not_over_lines_that_are_not_aligned(verify):
    g = GraphBuilder()
    graph = g.graph(g.matmul(g.input("a", (2, 20, 24), "fp16"), g.input("b", (2, 24, 8), "fp16")))
    assert verify(graph, form="persistent").uses_tma
    assert not verify(KINDS["matmul"]("fp16"), form="tma").uses_tma


def test_a_persistent_matmul_takes_several_tiles_in_each_program(verify, monkeypatch):
    monkeypatch.setattr("optui.bench.codegen.matmul._MULTIPROCESSORS", 4)
    graph = workload_graph("matmul_gelu", m=40, n=40, k=40)
    (kernel,) = verify(graph, form="persistent", block_m=16, block_n=16, block_k=32).kernels
    assert kernel.programs == 4


@pytest.mark.parametrize(
    ("name", "knobs", "counts"),
    [("matmul_gelu", {}, (1, 2)), ("matmul_gelu", {"activation": "none"}, (0, 1)), ("mlp", {}, (3, 6))],
)
def test_the_vendor_s_product_with_the_rest_fused(verify, name, knobs, counts):
    program = verify(workload_graph(name, **knobs), form="vendor")
    assert (len(program.kernels), program.launches) == counts


def test_the_vendor_s_product_among_other_work(verify):
    graphs = [KINDS[kind]("fp32") for kind in ("conv-2d", "attention-bool", "matmul-gated")]
    for graph in graphs + [random_graph(seed) for seed in range(12)]:
        assert not any("tl.dot" in kernel.source for kernel in verify(graph, form="vendor").kernels)


@pytest.fixture
def priced(device, kernel_folder, monkeypatch):  # noqa: F811
    """A session of `mlp` in which each program takes the time that `price` gives for its forms."""
    from optui.bench.worker import preparing
    from optui.bench.worker.session import Session

    def make(price):
        def bound_to(self, inputs, real=preparing.GeneratedArm.bound_to):
            results, forms = real(self, inputs)(), self._operation.settings.forms
            return lambda: device.runtime.launch(price(forms)) or results

        monkeypatch.setattr(preparing.GeneratedArm, "bound_to", bound_to)
        return Session("mlp", device, kernel_folder)

    return make


def test_best_takes_each_product_s_fastest_form_and_exports_it(priced):
    fastest = ("vendor", "tiled", "tma")
    session = priced(lambda forms: 9000 - 1000 * sum(map(str.__eq__, forms, fastest)))
    assert session.check("best", TINY)["chosen"] == "vendor matmul, tiled matmul, tma matmul"
    assert session.sample("best", TINY)["time_us"] == pytest.approx(6000)
    text = session.export("best", TINY, [])[0]
    assert (text.count("tl.dot("), text.count("tl.make_tensor_descriptor(")) == (2, 2)
    assert "USE_KERNELS = True" in text and "_LEAST_GENERATION = 9" in text


def test_best_is_eager_where_nothing_is_faster_and_an_older_gpu_gets_no_tma(priced, device):  # noqa: F811
    device.runtime.major = 8
    session = priced(lambda forms: 1 if "tma" in forms else 11_000)
    assert session.check("best", TINY)["chosen"] == "eager"
    assert session.sample("best", TINY)["time_us"] == pytest.approx(10_000)
    assert "USE_KERNELS = False" in session.export("best", TINY, [])[0]
    with pytest.raises(OptuiError, match="from sm_90"):
        session.check("fused", TINY | {"form": "tma"})


def test_a_wrong_candidate_is_left_out_however_fast(priced, session, monkeypatch):
    from optui.bench.codegen.tma import TileSource

    monkeypatch.setattr(TileSource, "load", lambda *a, real=TileSource.load: real(*a[:2], "8", "8"))
    found = priced(lambda forms: 1 if "tma" in forms else 5000).check("best", TINY)
    assert found["correct"] and "tma" not in found["chosen"] and "left out tma" in found["remarks"][0]
    assert "With form=tma" in session("mlp", "interpret").check("best", TINY)["problem"]
