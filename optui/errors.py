"""Failures that users see as one plain message."""


class OptuiError(Exception):
    """Bad input or a failed step. The message names the cause and, where there is one, the remedy."""


def explain(error: BaseException) -> str:
    """Word any failure for a user."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, OptuiError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory."
    return f"Unexpected {type(error).__name__}: {error}"
