"""Live profiling and tuning in the terminal, for Ascend NPUs and GPUs."""

# The bench worker imports this package in the user's own Python, so nothing is imported up here.

__all__ = ["get_soc_spec", "set_current_compile_soc_info"]


def get_soc_spec(key: str) -> "str | int | float | list[int] | None":
    """One of TBE's eleven values for the chosen chip, which is Ascend310 until one is chosen.

    Sizes are bytes; CUBE_SIZE is the FP16 tile as [M, N, K]. An unknown key raises OptuiError.
    """
    from optui.hardware import tbe

    return tbe.value(key)


def set_current_compile_soc_info(
    soc_version: str, core_type: str = "AiCore", aicore_num: "int | str | None" = None
) -> None:
    """Choose the chip for `get_soc_spec`. On an OptuiError the earlier choice stays."""
    from optui.hardware import tbe

    tbe.select(soc_version, core_type or "AiCore", aicore_num)
