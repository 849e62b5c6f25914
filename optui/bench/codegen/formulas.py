"""Elementwise operators as Triton expressions."""

import math
from collections.abc import Callable

from optui.bench.ir.graph import DTYPES

LOG2_E = math.log2(math.e)
"""`tl.exp2` is one instruction; `tl.exp` spends three more on results too small to matter here."""
MINUS_INFINITY = 'float("-inf")'
_KEEP_NAN = "propagate_nan=tl.PropagateNan.ALL"
_ONE_PLUS_EXP = f"(1.0 + tl.exp2({{1}} * {-LOG2_E}))"
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|"}
INFIX |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

# libdevice does not run in the interpreter or on Ascend, so tanh is built from exp.
FORMULAS = {
    **{op: f"{{0}} {sign} {{1}}" for op, sign in INFIX.items()},
    **{op: f"tl.{op}({{0}})" for op in ("abs", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "erf")},
    "neg": "-{0}",
    "not": "{0} == 0",
    "cast": "{0}",
    "where": "tl.where({0}, {1}, {2})",
    "relu": "tl.where({0} < 0, 0, {0})",
    "maximum": f"tl.maximum({{0}}, {{1}}, {_KEEP_NAN})",
    "minimum": f"tl.minimum({{0}}, {{1}}, {_KEEP_NAN})",
    "sigmoid": f"1.0 / (1.0 + tl.exp2({{0}} * {-LOG2_E}))",
    "silu": f"{{0}} / (1.0 + tl.exp2({{0}} * {-LOG2_E}))",
    "silu_backward": f"{{0}} * (1.0 + {{1}} * (1.0 - 1.0 / {_ONE_PLUS_EXP})) / {_ONE_PLUS_EXP}",
    # Near 0 the subtraction would cancel every digit; the series is good to 4e-7 there.
    "tanh": "tl.where(tl.abs({0}) < 0.04, {0} - {0} * {0} * {0} / 3, 1 - 2 / (1 + tl.exp(2 * {0})))",
    "gelu_tanh": "{0} / (1.0 + tl.exp2({0} * (-2.302208198 - 0.1029432396 * {0} * {0})))",
}


# log2 of the normal distribution's tail over 0..6, fitted so that GELU is within 2e-7 of exact.
_TAIL = (2.79814159e-05, -0.000722889132, 0.00792236538, -0.0531561453, -0.458971015, -1.1511338, -1.0)


def gelu(x: str, let: Callable[[str], str]) -> str:
    """The exact GELU in a third of `tl.erf`'s instructions, which a matmul's registers have no room for."""
    distance = let(f"tl.minimum(tl.abs({x}), 6.0)")
    exponent = repr(_TAIL[0])
    for factor in _TAIL[1:]:
        exponent = let(f"{exponent} * {distance} {'+' if factor > 0 else '-'} {abs(factor)!r}")
    return f"tl.maximum({x}, 0.0, {_KEEP_NAN}) - {distance} * tl.exp2({exponent})"


def power(base: str, exponent: float) -> str:
    if exponent == 0:
        return f"tl.zeros_like({base}) + 1.0"
    if exponent != int(exponent):
        return f"tl.exp({exponent!r} * tl.log({base}))"
    if abs(exponent) <= 4:
        product = " * ".join([base] * abs(int(exponent)))
        return product if exponent > 0 else f"1.0 / ({product})"
    magnitude = f"tl.exp({float(exponent)!r} * tl.log(tl.abs({base})))"
    return f"tl.where({base} < 0, -1.0, 1.0) * {magnitude}" if exponent % 2 else magnitude


def working_type(dtype: str) -> str:
    """16-bit floats are widened as they are loaded, and narrowed only when stored."""
    return "fp32" if dtype in ("fp16", "bf16") else dtype


def convert(text: str, dtype: str, wanted: str) -> str:
    """Change the dtype of a variable."""
    if dtype == wanted:
        return text
    return f"({text} != 0)" if wanted == "bool" else f"{text}.to({DTYPES[wanted].triton})"


def literal(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'
