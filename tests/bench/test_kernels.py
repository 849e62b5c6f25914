"""Generated kernels against torch, in Triton's interpreter."""

import math

import pytest

from optui.bench.ir.builder import GraphBuilder
from optui.bench.ir.graph import ELEMENTWISE
from optui.bench.ir.workloads import WORKLOADS
from tests.bench.graphs import KINDS, random_graph, random_knobs

SMALL_TILES = {"block_m": 16, "block_n": 32, "block_k": 16, "block_rows": 2, "shuffle_k": "on"}
UNFUSED = dict.fromkeys(["fuse_elementwise", "fuse_epilogue", "fuse_rows"], "off")


def workload_graph(name, **knobs):
    workload = WORKLOADS[name]
    return workload.graph(workload.configure({k: str(v) for k, v in knobs.items()}, "interpret")[0])


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind(verify, kind, dtype):
    program = verify(KINDS[kind](dtype))
    assert program.kernels and not program.in_torch


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "long" not in kind and "stage" not in kind])
def test_every_kind_over_many_small_tiles(verify, kind):
    verify(KINDS[kind]("fp32"), block=256 if kind == "permute" else 32, **SMALL_TILES)


@pytest.mark.parametrize("tiles", [{"block_m": 64, "block_n": 16}, {"block_m": 16, "block_n": 64}])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if "causal" in kind])
def test_the_causal_edge_under_unequal_tiles(verify, kind, tiles):
    verify(KINDS[kind]("fp32"), **tiles)


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_workload_fused_and_unfused(verify, name):
    fused, unfused = verify(workload_graph(name)), verify(workload_graph(name), **UNFUSED)
    assert fused.launches <= unfused.launches
    verify(workload_graph(name, dtype="fp32"))
    verify(workload_graph(name, dtype="fp16"))


@pytest.mark.parametrize(
    ("name", "knob", "value"),
    [
        (name, knob.name, value)
        for name, workload in WORKLOADS.items()
        for knob in workload.own_knobs
        for value in knob.choices
        if value != knob.default and knob.name != "dtype"
    ],
)
def test_every_choice_of_a_workload(verify, name, knob, value):
    graph = workload_graph(name, **{knob: value})
    assert graph != workload_graph(name)
    verify(graph)


@pytest.mark.parametrize("seed", range(120))
def test_random_graphs(verify, seed):
    verify(random_graph(seed), **random_knobs(seed))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_with_64_bit_offsets(verify, monkeypatch, kind):
    monkeypatch.setattr("optui.bench.codegen.writer.WIDE_FROM", 0)
    assert "pid = tl.program_id(0).to(tl.int64)" in verify(KINDS[kind]("fp32")).kernels[0].source


def test_a_last_band_of_matmul_tiles_that_is_not_full(verify):
    verify(workload_graph("matmul_gelu", m=170, n=40, k=20, dtype="fp32"), block_m=16, block_n=16)


@pytest.mark.parametrize("op", sorted(ELEMENTWISE - {"where", "cast", "pow", "silu_backward"}))
def test_elementwise_operators_on_awkward_values(torch, execute, kernel_folder, op):
    from optui.bench.codegen.eager import torch_source
    from optui.bench.worker.modules import import_source

    x = torch.cat(
        [torch.linspace(-9, 9, 499), torch.tensor([0, 1e-6, -1e-3, 80, -80, 1e30, -1e30, math.nan])]
    )
    binary = op in "add sub mul div maximum minimum eq ne lt le gt ge and or".split()  # noqa: SIM905
    inputs = [x, x.flip(0)] if binary else [x]
    g = GraphBuilder()
    graph = g.graph(g.apply(op, *(g.input(f"x{place}", x.shape, "fp32") for place in range(len(inputs)))))
    (wanted,) = import_source(torch_source(graph), kernel_folder).function(*(t.double() for t in inputs))
    ((got,), _) = execute(graph, inputs)
    torch.testing.assert_close(got, wanted.to(got.dtype), rtol=3e-6, atol=3e-7, equal_nan=True)


@pytest.mark.parametrize("exponent", [0, 2, 3, -1, 0.5, -1.5, 5, 6, -7])
def test_powers(torch, execute, exponent):
    x, g = torch.tensor([-2.5, -1, 0, 0.3, 4]), GraphBuilder()
    ((got,), _) = execute(g.graph(g.apply("pow", g.input("x", x.shape, "fp32"), exponent=exponent)), [x])
    torch.testing.assert_close(got, x**exponent, rtol=1e-5, atol=0, equal_nan=True)


@pytest.mark.parametrize("block", ["auto", 32])
@pytest.mark.parametrize("op", ["max", "min", "argmax"])
def test_ties_nan_and_infinity_in_reductions(torch, execute, op, block):
    x = torch.randint(3, (4, 70)).float()
    x[1], x[2, 5], x[2, 40], x[2, 66] = -math.inf, math.inf, math.nan, math.nan
    g = GraphBuilder()
    ((got,), _) = execute(g.graph(g.reduce(op, g.input("x", x.shape, "fp32"), [1])), [x], block=block)
    wanted = {"max": x.amax(1), "min": x.amin(1), "argmax": x.argmax(1)}[op]
    torch.testing.assert_close(got, wanted, equal_nan=True)


def test_large_values_neither_overflow_softmax_nor_cancel_in_layer_norm(torch, execute):
    x, g = torch.randn(3, 50) + 3000, GraphBuilder()
    node = g.input("x", x.shape, "fp32")
    (soft, normed), _ = execute(g.graph(g.softmax(node), g.norm("layer_norm", node, None, None, 1e-5)), [x])
    torch.testing.assert_close(soft, x.softmax(-1))
    torch.testing.assert_close(normed, torch.layer_norm(x.double(), [50]).float(), atol=2e-3, rtol=0)


@pytest.mark.parametrize("hidden", [-math.inf, -3.4e38])
def test_attention_over_rows_that_are_masked_throughout(torch, verify, hidden):
    graph = KINDS["attention-additive"]("fp32")
    inputs = [torch.randn(node.shape) for node in graph.inputs]
    inputs[3][:, :, 0], inputs[3][:, :, 1, :40] = hidden, hidden
    verify(graph, inputs)


@pytest.mark.parametrize("kind", ["matmul-gated", "softmax", "sum", "attention", "conv-2d", "concat"])
def test_inputs_with_gaps_and_reversed_strides(torch, verify, kind):
    graph = KINDS[kind]("fp32")
    spaced = [torch.randn(*node.shape[::-1], 2)[..., 1] for node in graph.inputs]
    verify(graph, [tensor.permute(*range(tensor.dim())[::-1]) for tensor in spaced])


def test_cross_entropy_of_long_rows_and_ignored_labels(torch, verify):
    graph = workload_graph("cross_entropy", tokens=3)
    verify(graph, [torch.randn(3, 301).bfloat16() * 40, torch.tensor([300, -100, 0])], block=128)


def test_the_backward_workloads_are_the_gradients_of_the_forward_ones(torch, execute):
    grad, x, up, weight = *torch.randn(3, 37, 136).unbind(), torch.randn(136)
    norm = torch.func.vjp(lambda x, weight: torch.nn.functional.rms_norm(x, [136], weight, 0), x, weight)[1]
    gated = torch.func.vjp(lambda gate, up: torch.nn.functional.silu(gate) * up, x, up)[1]
    rstd = x.square().mean(-1, keepdim=True).rsqrt()
    got, program = execute(
        workload_graph("rmsnorm_backward", hidden=136, dtype="fp32"), [grad, x, weight, rstd]
    )
    torch.testing.assert_close(got, norm(grad), atol=1e-4, rtol=1e-4)
    assert (program.launches, program.workspace.size) == (2, 0)
    got, program = execute(workload_graph("swiglu_backward", dtype="fp32"), [grad, x, up])
    torch.testing.assert_close(got, gated(grad))
    assert program.launches == 1


def test_an_id_outside_the_table_reads_nothing(torch, execute):
    table, ids = torch.randn(11, 37), torch.tensor([[0, 10, 11, -1, 2**30]] * 3, dtype=torch.int32)
    ((got,), _) = execute(KINDS["embedding"]("fp32"), [table, ids])
    assert torch.equal(got[0, :2], table[[0, 10]]) and not got[:, 2:].any()


@pytest.mark.parametrize(
    "kind", ["elementwise", "concat", "max_pool", "embedding", "mean", "softmax-log-middle"]
)
def test_tiles_of_rows_by_columns(verify, kind):
    verify(KINDS[kind]("fp32"), tiles="ascend", block=64)


@pytest.mark.parametrize("name", ["rotary", "masked_softmax", "embedding", "swiglu"])
def test_on_ascend_only_the_program_s_number_is_divided(verify, name):
    from optui.bench.preview import preview

    (kernel,) = preview(WORKLOADS[name], {}, "npu").kernels
    divisions = [line for line in kernel.source.splitlines() if "//" in line or "%" in line]
    assert "[:, None]" in kernel.source and not any("load" in line or "store" in line for line in divisions)
    verify(workload_graph(name), tiles="ascend")
