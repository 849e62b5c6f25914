"""The tasks of a fusible sequence, with their operands in one form for every vendor."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from optui.bench.ir.graph import DTYPES, Shape
from optui.dtypes import find_dtype
from optui.errors import OptuiError
from optui.profile.shapes import parse_shapes


class CapturedTensor(NamedTuple):
    shape: Shape
    dtype: str | None
    """None for a part of a list, whose type torch does not record."""


@dataclass(frozen=True)
class CapturedStep:
    kind: str
    """As the advice rules name it, such as `cat` for both `ConcatD` and `aten::cat`."""
    type: str
    operands: list[CapturedTensor | None]
    """None stands for a number, or for an option."""
    result_shape: Shape | None
    result_dtype: str | None

    @property
    def tensors(self) -> list[CapturedTensor]:
        return [operand for operand in self.operands if operand]


def captured_step(task: Mapping[str, Any]) -> CapturedStep:
    name = str(task.get("type")).removeprefix("aten::")
    if "foreach" in name.lower() or not task.get("kind"):
        raise OptuiError(f"{name} cannot be rebuilt.")
    operands = _operands(task.get("input_shapes"), task.get("input_dtypes"))
    if not any(operands):
        raise OptuiError(
            f"The capture gives no shapes and types for {name}. Record it with record_shapes=True."
        )
    if any(0 in operand.shape for operand in operands if operand):
        raise OptuiError(f"{name} works on an empty tensor.")
    shapes = parse_shapes(task.get("output_shapes"))
    dtype = _dtype(_words(task.get("output_dtypes"))[0])
    if name == "copy_" and len(operands) > 1 and operands[0]:
        # torch lists the target first.
        return CapturedStep(task["kind"], name, operands[1:2], operands[0].shape, operands[0].dtype)
    return CapturedStep(task["kind"], name, operands, shapes[0] if shapes else None, dtype)


def _words(text: object) -> list[str]:
    return text.strip('" ').split(";") if isinstance(text, str) else [""]


def _dtype(word: str) -> str | None:
    found = find_dtype(word)
    # Kernels work in fp32, which would silently lose fp64's digits.
    return found.name if found and found.name in DTYPES.keys() - {"fp64"} else None


def _operands(shapes: object, dtypes: object) -> list[CapturedTensor | None]:
    operands: list[CapturedTensor | None] = []
    for text, word in zip(_words(shapes), _words(dtypes), strict=False):
        if parts := re.findall(r"\[([^][]*)\]", text):
            operands += [CapturedTensor(shape, None) for shape in parse_shapes(";".join(parts)) or ()]
            continue
        shape = (parse_shapes(text) or [()])[0]
        if shape and word and not _dtype(word):
            raise OptuiError(f"The bench has no kernels for tensors of the type {word}.")
        operands.append(CapturedTensor(shape, _dtype(word)) if shape and word else None)
    if not any(operands) and _dtype(_words(dtypes)[0]) and set(_words(shapes)) == {""} and shapes is not None:
        return [CapturedTensor((), _dtype(_words(dtypes)[0])), *operands[1:]]
    # Ascend passes a number as a tensor with one element.
    if any(operand and operand.shape != (1,) for operand in operands):
        return [None if operand and operand.shape == (1,) else operand for operand in operands]
    return operands
