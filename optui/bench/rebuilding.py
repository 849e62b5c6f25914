"""From a fusible sequence in a capture to a graph of the same operators, with their shapes and types."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from optui.bench.captured_steps import CapturedStep, CapturedTensor, captured_step
from optui.bench.ir.builder import require
from optui.bench.ir.graph import FLOATS, Graph, Node
from optui.bench.ir.workloads.chain import CHAIN, CapturedChain
from optui.bench.matching import CapturedOperator, WorkloadMatch, match_sequence
from optui.bench.wiring import Wiring, unused_name
from optui.errors import OptuiError

_NEEDS_POSITIVE = ("sqrt", "rsqrt", "log")
_TANH_GELU = re.compile(r"(mul )?pow mul add mul tanh add mul ")
_WIRING_NOTE = (
    "A capture does not say which tensor an operator reads, so each operand was taken to be the latest "
    "result of its shape and type. Compare the plan with your model."
)


def workload_for(sequence: Sequence[CapturedOperator]) -> WorkloadMatch:
    """The sequence itself, or else the nearest built-in workload. Raises OptuiError if there is neither."""
    try:
        chain = rebuilt(sequence)
    except OptuiError as error:
        if not (nearest := match_sequence(sequence)):
            raise OptuiError(f"{error} No built-in workload matches this sequence either.") from None
        return replace(nearest, note=f"{error} This is the nearest built-in workload. {nearest.note}".strip())
    numbers = ", ".join(f"{name}={value:g}" for name, value in chain.constants.items())
    assumed = f" It does not give numbers either, so check these knobs: {numbers}." if numbers else ""
    return WorkloadMatch(CHAIN, {}, _WIRING_NOTE + assumed, chain)


def rebuilt(sequence: Sequence[CapturedOperator]) -> CapturedChain:
    steps = _with_one_layout([captured_step(task) for task in sequence])
    require(steps, "This finding is no sequence of operators.")
    try:
        graph = _Rebuilder(steps).graph()
    except (IndexError, ValueError):
        raise OptuiError("An operator of the sequence has other operands than the bench knows.") from None
    return CapturedChain(" → ".join(step.type for step in steps), graph)


def _with_one_layout(steps: list[CapturedStep]) -> list[CapturedStep]:
    """A view leaves no task, so [rows, width] and [batch, tokens, width] may be one tensor."""
    shapes = [tensor.shape for step in steps for tensor in step.tensors]
    rows = max(shapes, key=math.prod, default=())[:-1]

    def laid_out(shape: tuple[int, ...]) -> tuple[int, ...]:
        is_view = 1 < len(shape) != len(rows) + 1 and math.prod(shape[:-1]) == math.prod(rows) > 1
        return (*rows, shape[-1]) if is_view else shape

    return [
        replace(
            step,
            operands=[each and each._replace(shape=laid_out(each.shape)) for each in step.operands],
            result_shape=step.result_shape and laid_out(step.result_shape),
        )
        for step in steps
    ]


class _Rebuilder:
    def __init__(self, steps: list[CapturedStep]) -> None:
        self._steps, self._place = steps, 0
        self._wiring = Wiring()
        self._g = self._wiring.g
        self._knobs: list[str] = []
        self._unrotated: Node | None = None
        """In a rotary embedding, the tensor that has still to be multiplied by the cosines."""

    def graph(self) -> Graph:
        kinds = "".join(f"{step.kind} " for step in self._steps)
        if _TANH_GELU.fullmatch(kinds):
            return self._g.graph(self._tanh_gelu(halved=kinds.startswith("mul")))
        rules: dict[str, Callable[[CapturedStep], Node | None]] = {
            **dict.fromkeys(("add", "sub", "mul", "div"), self._arithmetic),
            **dict.fromkeys(("mean", "sum"), self._reduction),
            **dict.fromkeys(("rmsnorm", "layernorm"), self._norm),
            **dict.fromkeys(("lerp", "addcmul", "addcdiv"), self._update),
            **{"cast": self._cast, "pow": self._power, "slice": self._slice, "cat": self._concat},
            **{"mask": self._mask, "clamp": self._clamp, "neg": self._negation},
        }
        results = []
        for place, step in enumerate(self._steps):
            self._place = place
            if node := rules.get(step.kind, self._unary)(step):
                about = self._subject_of(node) if step.kind in ("mean", "sum") else None
                self._wiring.add_result(node, [self._g.nodes[source] for source in node.inputs], about)
                results.append(node)
        require(results, "The sequence only cuts tensors, which needs no kernel.")
        outputs = self._wiring.unread[::-1]
        # The next layer needs the sum as its residual.
        if (
            re.match("add .*(mean|norm) ", kinds)
            and len(self._steps[0].tensors) == 2
            and results[0] not in outputs
        ):
            outputs.append(results[0])
        return self._g.graph(*outputs)

    def _kinds_ahead(self) -> list[str]:
        return [step.kind for step in self._steps[self._place + 1 :] if step.kind not in ("cast", "slice")]

    def _shapes_ahead(self) -> list[tuple[int, ...]]:
        return [tensor.shape for step in self._steps[self._place + 1 :] for tensor in step.tensors]

    def _knob(self, name: str) -> str:
        self._knobs.append(unused_name(name, self._knobs))
        return self._knobs[-1]

    def _number(self, name: str, value: float, beside: Node) -> Node:
        dtype = beside.dtype if beside.dtype in FLOATS else "fp32"
        return self._g.add("const", (), (), dtype, value=value, knob=self._knob(name))

    def _first(self, step: CapturedStep, name: str = "", half: int = 0) -> Node:
        return self._wiring.operands(step.tensors[:1], [name], half)[0]

    def _unary(self, step: CapturedStep) -> Node:
        x = self._first(step, "positive" if step.kind in _NEEDS_POSITIVE else "")
        return self._g.softmax(x) if step.kind == "softmax" else self._g.apply(step.kind, x)

    def _cast(self, step: CapturedStep) -> Node:
        x, dtype = self._first(step), step.result_dtype
        if step.type.lower() in ("cast", "_to_copy") and dtype in (None, x.dtype):
            ahead = [each for later in self._steps[self._place + 1 :] for each in later.tensors]
            dtype = next((each.dtype for each in ahead if each.shape == x.shape), dtype)
        if step.result_shape and math.prod(step.result_shape) > x.size:
            x = self._g.expand(x, step.result_shape)
        return self._g.add("cast", [x], x.shape, dtype or x.dtype)

    def _power(self, step: CapturedStep) -> Node:
        require(len(step.tensors) == 1, "A tensor as the exponent cannot be rebuilt.")
        x = self._first(step)
        if step.type.lower() == "square" or self._kinds_ahead()[:1] in (["mean"], ["sum"]):
            return self._g.apply("pow", x, exponent=2)
        return self._g.apply("pow", x, exponent=2.0, knob=self._knob("exponent"))

    def _arithmetic(self, step: CapturedStep) -> Node:
        tensors, ahead = [each for each in step.operands[:2] if each], self._kinds_ahead()
        if len(tensors) == 1:
            return self._with_number(step, self._wiring.operands(tensors)[0])
        if step.kind == "mul" and (operands := self._known_factors(tensors, ahead)):
            return self._g.apply("mul", *operands)
        vector = {"mul": "weight", "div": "positive"}.get(step.kind, "bias")
        names = [
            vector if len(each.shape) == 1 < max(len(t.shape) for t in tensors) else "" for each in tensors
        ]
        if step.kind == "div":
            names[1] = "positive"
        elif step.kind == "add" and not self._place and tensors[0] == tensors[1]:
            names[1] = "residual"
        operands = self._wiring.operands(tensors, names)
        if step.kind == "mul" and any(node.op == "concat" for node in self._before_casts(operands)):
            for node in operands:
                self._wiring.rename(node, "sin")
        return self._g.apply(step.kind, *operands)

    def _before_casts(self, nodes: list[Node]) -> list[Node]:
        return [self._g.nodes[node.inputs[0]] if node.op == "cast" else node for node in nodes]

    def _known_factors(self, tensors: list[CapturedTensor], ahead: list[str]) -> list[Node] | None:
        """Where a well-known formula reads a tensor for the second time."""
        wiring = self._wiring
        last = wiring.unread[-1] if wiring.unread else None
        if self._unrotated and last and last.op == "mul":
            x, self._unrotated = self._unrotated, None
            angles = min(reversed(tensors), key=lambda each: math.prod(each.shape))
            return [x, wiring.new_input(angles.shape, angles.dtype, "cos")]
        if tensors[0] != tensors[1]:
            return None
        if ahead[:2] == ["mean", "add"]:
            return wiring.operands(tensors[:1]) * 2
        if last and last.op == "sigmoid" and ahead[:1] == ["mul"]:
            return [self._g.nodes[last.inputs[0]], wiring.unread.pop()]
        return None

    def _with_number(self, step: CapturedStep, x: Node) -> Node:
        ahead = self._kinds_ahead()
        name, value = {"mul": ("factor", 0.5), "div": ("divisor", 2.0)}.get(step.kind, ("offset", 1.0))
        if step.kind == "add" and ahead[:1] in (["rsqrt"], ["sqrt"]):
            name, value = "eps", 1e-6
        operands = [x, self._number(name, value, x)]
        is_reversed = not step.operands[0] or step.type.startswith("rsub")
        return self._g.apply(step.kind, *(operands[::-1] if is_reversed else operands))

    def _reduction(self, step: CapturedStep) -> Node:
        x = self._first(step)
        for shape in [step.result_shape, *self._shapes_ahead()[:1]]:
            if shape and len(shape) == len(x.shape) and shape != x.shape:
                dims = [dim for dim, size in enumerate(shape) if size != x.shape[dim]]
                if all(shape[dim] == 1 for dim in dims):
                    return self._g.reduce(step.kind, x, dims, keepdim=True)
            for dim in reversed(range(len(x.shape))):
                if shape == x.shape[:dim] + x.shape[dim + 1 :]:
                    return self._g.reduce(step.kind, x, [dim])
        return self._g.reduce(step.kind, x, [-1], keepdim=True)

    def _subject_of(self, reduction: Node) -> Node:
        """A mean of squares is about what was squared."""
        source = self._g.nodes[reduction.inputs[0]]
        is_square = source.op in ("pow", "abs") or (source.op == "mul" and len(set(source.inputs)) == 1)
        return self._g.nodes[source.inputs[0]] if is_square else source

    def _norm(self, step: CapturedStep) -> Node:
        x = self._first(step)
        pairs = zip(step.tensors[1:], ("weight", "bias"), strict=False)
        vectors = [self._wiring.new_input(each.shape, each.dtype, name) for each, name in pairs]
        scale, bias = [*vectors, None, None][:2]
        op, eps = ("rms_norm", 1e-6) if step.kind == "rmsnorm" else ("layer_norm", 1e-5)
        node = self._g.norm(op, x, scale, bias, eps, len(scale.shape) if scale else 1)
        node.attrs["knob"] = self._knob("eps")
        return node

    def _negation(self, step: CapturedStep) -> Node:
        ((shape, dtype),) = step.tensors
        if self._kinds_ahead()[:1] == ["cat"] and not self._wiring.has_halves:
            self._halve(CapturedTensor((*shape[:-1], 2 * shape[-1]), dtype))
        return self._g.apply("neg", self._first(step, half=1))

    def _halve(self, whole: CapturedTensor) -> None:
        """Torch cuts halves as views, which leave no task."""
        last = self._wiring.unread[-1] if self._wiring.unread else None
        is_rotation = "neg" in (self._steps[self._place].kind, *self._kinds_ahead()[:1])
        if is_rotation and last and last.op == "mul" and last.shape == whole.shape:
            x, angles = sorted((self._g.nodes[each] for each in last.inputs), key=lambda node: -node.size)
            self._wiring.rename(angles, "cos")
        else:
            x = self._wiring.operands([whole])[0]
            self._unrotated = x if is_rotation else None
        self._wiring.halve(x)

    def _slice(self, step: CapturedStep) -> Node | None:
        whole, part = step.tensors[0], step.result_shape
        require(
            part and len(part) == len(whole.shape), f"The capture does not say what {step.type} cuts out."
        )
        assert part
        if (*part[:-1], 2 * part[-1]) == whole.shape:
            if not self._wiring.has_halves:
                self._halve(whole)
            return None
        x = self._first(step)
        for dim, size in enumerate(part):
            if size != x.shape[dim]:
                x = self._g.slice(x, dim, 0, size)
        return x if x.op == "slice" else self._g.add("cast", [x], x.shape, x.dtype)

    def _concat(self, step: CapturedStep) -> Node:
        parts = self._wiring.operands(
            [each for each in step.tensors if len(each.shape) == len(step.tensors[0].shape)]
        )
        first = parts[0].shape
        for shape in [*(part.shape for part in parts), step.result_shape, *self._shapes_ahead()[:1]]:
            dims = [dim for dim, size in enumerate(shape or ()) if first[dim : dim + 1] != (size,)]
            if len(dims) == 1 and shape and len(shape) == len(first):
                return self._g.concat(parts, dims[0])
        return self._g.concat(parts, -1)

    def _mask(self, step: CapturedStep) -> Node:
        if step.tensors[0].dtype != "bool":
            x, hidden = self._wiring.operands(step.tensors[:2], ["", "hidden"])
            return self._g.apply("where", hidden, self._number("fill", -1e4, x), x)
        values = self._wiring.operands(step.tensors[1:3])
        (keep,) = self._wiring.operands(step.tensors[:1])
        if len(values) == 1:
            values.insert(bool(step.operands[1]), self._number("fill", -1e4, values[0]))
        return self._g.apply("where", keep, *values)

    def _clamp(self, step: CapturedStep) -> Node:
        x, *bounds = self._wiring.operands(step.tensors[:2])
        return self._g.apply("maximum", x, bounds[0] if bounds else self._number("least", 1e-6, x))

    def _update(self, step: CapturedStep) -> Node:
        g, names = self._g, ["", "", "positive" if step.kind == "addcdiv" else ""]
        x, first, *rest = self._wiring.operands(step.tensors[:3], names)
        if step.kind == "lerp":
            change, share = g.apply("sub", first, x), rest[0] if rest else self._number("factor", 0.5, x)
        else:
            change, share = g.apply(step.kind[-3:], first, rest[0]), self._number("factor", 0.5, x)
        return g.apply("add", x, g.apply("mul", change, share))

    def _tanh_gelu(self, halved: bool) -> Node:
        g, x = self._g, self._first(self._steps[0])
        factor = g.apply("mul", x, 0.5) if halved else None
        cubic = g.apply("add", x, g.apply("mul", g.apply("pow", x, exponent=3), 0.044715))
        gate = g.apply("add", g.apply("tanh", g.apply("mul", cubic, math.sqrt(2 / math.pi))), 1.0)
        return g.apply("mul", factor or g.apply("mul", x, 0.5), gate)
