"""The options in PYTORCH_NPU_ALLOC_CONF."""

import difflib
import re

_SWITCHES = (
    "expandable_segments",
    "multi_stream_lazy_reclaim",
    "pin_memory_expandable_segments",
    "pinned_mem_register",
    "pinned_use_background_threads",
    "release_lock_on_npumalloc",
)
_KEYS = (
    *_SWITCHES,
    "base_addr_aligned_kb",
    "garbage_collection_threshold",
    "large_segment_size_mb",
    "max_non_split_rounding_mb",
    "max_split_size_mb",
    "page_size",
    "per_process_memory_fraction",
    "pinned_reserve_segment_size_mb",
    "roundup_power2_divisions",
    "segment_size_mb",
)
_SMALLEST_SPLIT_MB = 20


def allocator_options(text: str) -> dict[str, str]:
    # A comma inside brackets belongs to a value, as in roundup_power2_divisions:[256:1,512:2].
    pairs = (part.partition(":") for part in re.split(r",(?![^\[]*\])", text) if part.strip())
    return {key.strip(): value.strip() for key, _, value in pairs}


def allocator_fault(text: str) -> str | None:
    """Why torch_npu would raise an error on these options, or None."""
    for key, value in allocator_options(text).items():
        if not value or not re.fullmatch(r"\w+", key):
            return "Write each option as key:value."
        if key not in _KEYS:
            near = difflib.get_close_matches(key, _KEYS, n=1)
            hint = f"Did you mean {near[0]}?" if near else "If a newer release has it, use --force."
            return f"torch_npu has no option {key}. {hint}"
        if key in _SWITCHES and value not in ("True", "False"):
            return f"{key} must be True or False."
        if key == "max_split_size_mb" and not (value.isdecimal() and float(value) >= _SMALLEST_SPLIT_MB):
            return f"{key} must be a whole number of at least {_SMALLEST_SPLIT_MB}."
        if key == "garbage_collection_threshold" and not _is_fraction(value):
            return f"{key} must be between 0 and 1."
    return None


def _is_fraction(text: str) -> bool:
    try:
        return 0 < float(text) < 1
    except ValueError:
        return False
