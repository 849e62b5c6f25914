"""The arithmetic and the bytes behind a task, from its shapes. None wherever they do not settle it."""

import math
import re
from collections.abc import Mapping
from typing import Any

_ELEMENT_BYTES = {
    name: size
    for size, names in (
        (1, "bool int8 uint8 byte char"),
        (2, "float16 bf16 bfloat16 half int16 uint16 short"),
        (4, "float float32 int32 uint32 int"),
        (8, "double int64 uint64 long complex64"),
    )
    for name in names.split()
}
MATMUL_TYPES = r"^(?:Batch)?MatMul(?:V\d)?$"


def element_bytes(dtype: str) -> int | None:
    return _ELEMENT_BYTES.get(dtype.lower().removeprefix("dt_").removeprefix("c10::"))


def _shapes(text: object) -> list[list[int]] | None:
    if not isinstance(text, str) or not re.fullmatch(
        r"(?:\d{1,12}(?:,\d{1,12})*)?(?:;(?:\d{1,12}(?:,\d{1,12})*)?)*", text
    ):
        return None
    return [[int(size) for size in shape.split(",") if size] for shape in text.split(";")]


def matmul_flops(task: Mapping[Any, Any]) -> int | None:
    """2·M·N·K. The output gives M and N, so K follows whichever input is transposed."""
    inputs, outputs = _shapes(task.get("input_shapes")), _shapes(task.get("output_shapes"))
    if not (re.match(MATMUL_TYPES, str(task.get("type"))) and inputs and outputs and len(inputs) > 1):
        return None
    left, right, result = inputs[0], inputs[1], outputs[0]
    # A tiled format pads its shapes. Weights often come so, and the other two still settle the sizes.
    formats = [str(task.get(key)).split(";")[0] for key in ("input_formats", "output_formats")]
    if min(map(len, (left, right, result))) < 2 or any("FRACTAL" in each for each in formats):
        return None
    rows = result[-2]
    if rows not in left[-2:] or not rows:
        return None
    return 2 * math.prod(result) * (left[-2] * left[-1] // rows)


def bytes_moved(task: Mapping[Any, Any]) -> int | None:
    """Every input read once and every output written once."""
    total = 0
    for side in ("input", "output"):
        shapes, dtypes = _shapes(task.get(f"{side}_shapes")), str(task.get(f"{side}_dtypes")).split(";")
        if shapes is None or len(shapes) != len(dtypes):
            return None
        for shape, dtype in zip(shapes, dtypes, strict=True):
            if shape:
                if (size := element_bytes(dtype)) is None:
                    return None
                total += size * math.prod(shape)
    return total or None


def message_bytes(task: Mapping[Any, Any]) -> int | None:
    """An NCCL collective's size, which newer traces record."""
    counts = [str(task.get(f"extra:{side} msg nelems")) for side in ("In", "Out")]
    size = element_bytes(str(task.get("extra:dtype")))
    return size * max(map(int, counts)) or None if size and all(map(str.isdecimal, counts)) else None
