"""The shapes of a task's operands, as text: `;` between tensors, `,` between sizes, nothing for a scalar."""

import re

RecordedShape = tuple[int, ...]

_SIZE = re.compile(r"[0-9]{1,12}")


def parse_shapes(text: object) -> list[RecordedShape] | None:
    """One shape for each operand, or an empty list if the capture recorded none.

    None means that some operand has no single, fixed shape: a size is -1, or it is a list of tensors.
    """
    if not isinstance(text, str):
        return []
    text = text.strip('" ')
    if text == "N/A":
        return []
    shapes = []
    for operand in text.split(";"):
        sizes = [size.strip() for size in operand.split(",")] if operand.strip() else []
        if not all(_SIZE.fullmatch(size) for size in sizes):
            return None
        shapes.append(tuple(map(int, sizes)))
    return shapes


def readable_shapes(recorded: str) -> str:
    """`4,128;128,64` is `[4,128]×[128,64]`. Text that holds no fixed shapes stays as it was recorded."""
    shapes = parse_shapes(recorded)
    if not shapes:
        return recorded
    while len(shapes) > 1 and not shapes[-1]:  # Optional operands that the call left out.
        shapes.pop()
    return "×".join(f"[{','.join(map(str, shape))}]" for shape in shapes)
