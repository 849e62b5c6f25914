"""Ordinary torch code, traced and generated, against the same code run by torch."""

import json

import pytest

from optui.bench.ir.graph import Graph
from optui.errors import OptuiError

t = pytest.importorskip("torch")
F = t.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture
def traced(execute):
    from optui.bench.worker.check import Reference
    from optui.bench.worker.tracer import trace

    def run(function, *inputs):
        found = trace(function, inputs)
        graph, tensors = found.graph, [*inputs, *found.kept]
        sent = Graph.from_json(json.loads(json.dumps(graph.to_json())))
        assert sent == graph
        results, program = execute(sent, tensors)
        assert Reference.of(function, inputs).compare(results)[1] is None
        return program

    return run


def arithmetic(x, y):
    z = t.add(x, y, alpha=2) - t.rsub(x, 3, alpha=0.5) / (y.square() + 1)
    z += 2 / (x.abs() + 1) ** 1.5
    keep = ~((x > 0) & (y <= 0.5) | (x == y))
    return (
        t.where(keep, z, 0.25).clamp(-1, 2).masked_fill(y < -1, 3),
        F.gelu(x, approximate="tanh") + F.hardtanh(y) + t.max(x, y) + t.ones_like(x) + t.full((7,), 2.0),
        (x > 0).long() * 3 - 1,
        x.half().type_as(y) * t.zeros(1),
    )


def layouts(x, y):
    a, b = x.split([2, 5], -1)
    first, _, last = x.unbind(0)
    return (
        t.cat([b, -a], -1).transpose(0, 2).contiguous().view(7, 15) * 2,
        t.stack([first, last, x[-2]], 1)[1:, None, :, ::3],
        y.t().unsqueeze(0).expand(2, -1, -1) + 1,
        x.flatten(1),
        x.chunk(2, 1)[1].clone(),
    )


def reductions(x, y):
    return (
        *x.max(1),
        x.min(-1, keepdim=True).values,
        x.sum((0, 2)) + x.mean() + x.amax((0, -1)) + y.max(),
        x.argmax(),
        (x > -1).all(-1),
        F.log_softmax(x, 0) + F.softmax(x, -1, dtype=t.float32),
        F.layer_norm(x, (5, 7), y, y * 2) + F.rms_norm(x, (7,), y[0]),
    )


def products(x, y):
    image = x[None]
    kernel = x[:2, :3, :4].reshape(2, 3, 2, 2)
    return (
        F.linear(x, y, y[:, 0]) + t.bmm(x, x.transpose(1, 2)) + t.addmm(y[:, 1], y, y.T) + x @ y.T,
        F.max_pool2d(F.conv2d(image, kernel, y[0, :2], padding=1), 2),
        F.avg_pool1d(F.conv1d(x, y[None, :, :3], stride=2), 2, 1),
        F.interpolate(image, scale_factor=2) + F.interpolate(image, (10, 14), mode="bilinear"),
        F.scaled_dot_product_attention(image, image * 2, image, y[:, :5] > 0),
        F.embedding(x.argmax(1), y),
    )


@pytest.mark.parametrize("function", [arithmetic, layouts, reductions, products])
def test_common_operators_all_have_generators(traced, function):
    assert traced(function, t.randn(3, 5, 7), t.randn(5, 7)).in_torch == []


def test_what_has_no_generator_runs_in_torch_between_kernels(traced):
    def function(x):
        running = (x * 2).T.cumsum(0)
        pooled = F.max_pool1d(running[None], 2, ceil_mode=True)
        return running.diagonal().exp(), pooled + 1, running.topk(2).indices, x.double().sqrt()

    program = traced(function, t.rand(5, 7))
    assert [name.split(".")[1] for name in program.in_torch] == [
        *("cumsum", "max_pool1d", "diagonal", "topk", "_to_copy", "sqrt")
    ]
    assert len(program.kernels) == 3


def test_a_copy_of_an_input_is_really_made(traced):
    program = traced(lambda x: (x.contiguous(), x.clone()), t.randn(4, 6).T)
    assert len(program.kernels) == 2


def test_a_written_out_rms_norm_with_kept_weights_is_one_kernel(traced):
    weight = t.nn.Parameter(t.randn(33, dtype=t.bfloat16))

    def function(x):
        wide = x.float()
        return weight * (wide * t.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    (step,) = traced(function, t.randn(2, 33, 5, dtype=t.bfloat16).transpose(1, 2)).steps
    assert (step.group.kind, step.group.has_scale, step.group.scalars) == ("rms_norm", True, {"eps": 1e-6})


@pytest.mark.parametrize("function", [lambda x: x + 1 if x.sum() > 0 else x, lambda x: x[x > 0] * 2])
def test_work_that_depends_on_the_data_is_refused(traced, function):
    with pytest.raises(OptuiError, match="cannot be traced"):
        traced(function, t.randn(4))
