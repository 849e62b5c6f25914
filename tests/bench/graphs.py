"""Graphs for the interpreter and sm_90 tests: one for each generator, and seeded random ones."""

import math
import random

from optui.bench.ir.builder import GraphBuilder, GraphError


def _one(shapes, build):
    def graph(dtype):
        g = GraphBuilder()
        result = build(g, *(g.input(f"in{place}", shape, dtype) for place, shape in enumerate(shapes)))
        return g.graph(result)

    return graph


def _reduction(op, shape, dims):
    return _one([shape], lambda g, x: g.reduce(op, x, dims))


def _attention(queries, keys, causal=False, mask=None, scale=None):
    def build(g, q, k, v):
        hidden = mask and g.input("mask", (2, 1, queries, keys), "bool" if mask == "bool" else q.dtype)
        return g.attention(q, k, v, hidden, causal, scale)

    return _one([(2, 2, queries, 24), (2, 1, keys, 24), (2, 1, keys, 9)], build)


KINDS = {
    "elementwise": _one([(7, 1, 33), (5, 1)], lambda g, a, b: g.apply("mul", g.apply("tanh", a), b)),
    "matmul": _one([(35, 67), (67, 19)], lambda g, a, b: g.matmul(a, b)),
    "matmul-batched": _one([(2, 1, 9, 21), (3, 21, 17)], lambda g, a, b: g.matmul(a, b)),
    "matmul-of-ones": _one([(1, 1), (1, 1)], lambda g, a, b: g.matmul(a, b)),
    "matmul-gated": _one(
        [(3, 11, 40), (23, 40), (23,), (3, 11, 23)],
        lambda g, x, w, b, gate: g.apply("mul", g.apply("silu", g.linear(x, w, b)), gate),
    ),
    "softmax": _one([(5, 131)], lambda g, x: g.softmax(x)),
    "softmax-log-middle": _one([(3, 77, 5)], lambda g, x: g.softmax(x, 1, log=True)),
    "softmax-long": _one([(17001, 2)], lambda g, x: g.softmax(x, 0)),
    "layer_norm": _one([(5, 3, 43), (3, 43), (3, 43)], lambda g, *t: g.norm("layer_norm", *t, 1e-5, 2)),
    "rms_norm": _one([(9, 131), (131,)], lambda g, x, w: g.norm("rms_norm", x, w, None, 1e-6)),
    **{op: _reduction(op, (5, 7, 33), [0, 2]) for op in ("sum", "mean", "min", "max", "argmax")},
    "mean-two-stage": _one([(3, 11111)], lambda g, x: g.reduce("mean", g.apply("abs", x))),
    "max-two-stage": _reduction("max", (33001, 2), [0]),
    "all": _one([(9, 3)], lambda g, x: g.reduce("all", g.apply("gt", x, -0.8), [1])),
    "attention": _attention(37, 70),
    "attention-causal": _attention(70, 70, causal=True),
    "attention-causal-tall": _attention(70, 19, causal=True, scale=-0.2),
    "attention-causal-wide": _attention(19, 70, causal=True),
    "attention-bool": _attention(19, 3, mask="bool"),
    "attention-additive": _attention(19, 70, mask="additive"),
    "permute": _one([(3, 70, 5, 67)], lambda g, x: g.permute(x, (3, 0, 2, 1))),
    "permute-outer": _one([(3, 7, 5)], lambda g, x: g.permute(x, (1, 0, 2))),
    "slice": _one([(5, 31, 3)], lambda g, x: g.slice(x, 1, 2, -3, 3)),
    "concat": _one([(3, 5, 7), (3, 1, 7), (3, 9, 7)], lambda g, *parts: g.concat(parts, 1)),
    "embedding": _one([(11, 37)], lambda g, x: g.embedding(x, g.input("ids", (3, 5), "int32", below=11))),
    "max_pool": _one([(2, 3, 11, 9)], lambda g, x: g.pool("max_pool", x, (3, 2), (2, 1), (1, 1))),
    "avg_pool": _one([(1, 3, 13, 15)], lambda g, x: g.pool("avg_pool", x, (6, 5), (3, 2), (2, 1))),
    "resize": _one([(2, 3, 7, 13)], lambda g, x: g.resize(x, (17, 5))),
    "resize-bilinear": _one([(1, 3, 7, 13)], lambda g, x: g.resize(x, (17, 5), "bilinear")),
    "resize-corners": _one([(1, 3, 7, 13)], lambda g, x: g.resize(x, (1, 29), "bilinear", True)),
    "conv-1d": _one([(2, 5, 31), (7, 5, 3)], lambda g, x, w: g.conv(x, w, None, (2,), (3,), (2,))),
    "conv-2d": _one(
        [(2, 6, 9, 11), (10, 3, 3, 2), (10,)],
        lambda g, x, w, b: g.apply("relu", g.conv(x, w, b, (1, 2), (1, 0), groups=2)),
    ),
}


def random_graph(seed):
    """fp32, so that a small mistake cannot hide in rounding. Values stay near 1 and away from poles."""
    pick, g = random.Random(seed), GraphBuilder()

    def fresh(shape, **attrs):
        return g.input(f"in{len(g.nodes)}", shape, "fp32", **attrs)

    def partner(x):
        alike = [node for node in values if node.shape == x.shape]
        shrunk = [pick.choice([size, size, 1]) for size in x.shape[pick.randrange(len(x.shape) + 1) :]]
        return pick.choice(alike) if pick.random() < 0.6 else fresh(shrunk)

    def dim(x):
        return pick.randrange(len(x.shape))

    def refactored(x):
        first = pick.choice([size for size in range(1, x.size + 1) if x.size % size == 0])
        return g.reshape(x, pick.choice([(first, x.size // first), (x.size // first, 1, first)]))

    def linear(x):
        width = pick.choice([1, 6, 17])
        weight = fresh((width, x.shape[-1]), std=x.shape[-1] ** -0.5)
        return g.linear(x, weight, pick.choice([None, fresh((width,))]))

    def reduced(x):
        dims = pick.sample(range(len(x.shape)), pick.randint(1, len(x.shape)))
        keepdim = len(dims) == len(x.shape) or pick.random() < 0.5
        return g.reduce(pick.choice(["mean", "min", "max"]), x, dims, keepdim)

    def joined(x):
        return g.concat(
            [x, g.apply("neg", x) if pick.random() < 0.5 else g.expand(partner(x), x.shape)], dim(x)
        )

    unary = ["neg", "abs", "relu", "sin", "cos", "tanh", "sigmoid", "silu", "gelu", "gelu_tanh", "erf"]
    steps = [
        *[lambda x: g.apply(pick.choice(unary), x)] * 3,
        *[lambda x: g.apply(pick.choice(["add", "sub", "mul", "maximum", "minimum"]), x, partner(x))] * 4,
        lambda x: g.apply(pick.choice(["add", "mul", "div"]), x, pick.choice([1.0, 0.5, -2.0])),
        lambda x: g.apply("add", x, g.apply("exp", g.const(pick.random(), "fp32"))),
        lambda x: g.apply("where", g.input(f"in{len(g.nodes)}", x.shape[-1:], "bool"), x, partner(x)),
        lambda x: g.permute(x, pick.sample(range(len(x.shape)), len(x.shape))),
        lambda x: g.slice(x, dim(x), pick.randrange(2), None, pick.randint(1, 2)),
        lambda x: g.softmax(x, dim(x), log=pick.random() < 0.3),
        lambda x: g.norm(pick.choice(["layer_norm", "rms_norm"]), x, fresh(x.shape[-1:]), None, 0.1),
        lambda x: g.pool(
            pick.choice(["max_pool", "avg_pool"]),
            g.reshape(x, (1, math.prod(x.shape[:-1]), x.shape[-1])),
            (3,),
            (2,),
            (1,),
        ),
        refactored,
        linear,
        reduced,
        joined,
    ]
    values = [fresh([pick.choice([1, 2, 3, 4, 5, 8, 13]) for _ in range(pick.randint(2, 3))])]
    while len(values) < 12:
        x = pick.choice(values[-2:])
        try:
            values.append(pick.choice(steps)(x) if x.size < 3000 else reduced(x))
        except GraphError:
            continue
    # With an input added, no result is so near zero that rounding is all there is to compare.
    last = g.apply("add", values[-1], fresh(values[-1].shape)) if pick.random() < 0.5 else values[-1]
    return g.graph(last, *pick.sample(values[1:-1], pick.randrange(3)))


def random_knobs(seed):
    pick = random.Random(-seed)
    passes = ["dead_code", "fold_constants", "fuse_elementwise", "fuse_epilogue", "fuse_rows"]
    knobs = dict.fromkeys(pick.sample(passes, pick.choice([0, 0, 1, 2])), "off")
    return knobs | {"workspace_algorithm": pick.randrange(4), "shuffle_k": pick.random() < 0.5}
