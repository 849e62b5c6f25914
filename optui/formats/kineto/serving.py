"""The traces that inference servers write beside their workers' own."""

import re
from pathlib import Path

from optui.formats.chrome.ends import END_BYTES
from optui.formats.compression import blocks_of, read_head
from optui.formats.file_names import OF_START_UP
from optui.formats.probe import once_per_version

_FRONT_END = re.compile(r"\.async_llm\.")
_MERGED = re.compile(r"(?:.+-)?merged-(?P<profile>.+?)\.trace\.json")
_GRAPH_CAPTURE = re.compile(r"(?:cuda_)?graph_capture")
_RANK_LABEL = re.compile(rb'"pid"\s*:\s*"(\[(?:(?:TP|DP|PP|EP)\d{1,6}-?){1,4}\])')
_LONGEST_LABEL = 128


def why_companion(file: Path, traces: list[Path], in_named_folder: bool) -> str | None:
    """Why one of a folder's traces is no rank of a run, or None if it is one."""
    if _FRONT_END.search(file.name):
        return (
            "It is the trace of vLLM's front end, which does not run the model. To read it anyway, give "
            "its own path."
        )
    merged = _MERGED.match(file.name)
    if merged and any(f"{merged['profile']}-TP-" in trace.name for trace in traces):
        return (
            "It is SGLang's merged copy of the ranks' traces in the same folder. To read it anyway, give "
            "its own path."
        )
    if _is_graph_capture(file) and not (in_named_folder and all(map(_is_graph_capture, traces))):
        return OF_START_UP
    return None


def _is_graph_capture(file: Path) -> bool:
    return bool(_GRAPH_CAPTURE.match(file.name))


@once_per_version
def merged_ranks(file: Path) -> list[str]:
    """The labels, such as `[TP01]`, that SGLang puts before each pid of a merged trace; else none."""
    if not _RANK_LABEL.search(read_head(file, END_BYTES)):
        return []
    labels: set[bytes] = set()
    previous = b""
    for block in blocks_of(file):
        labels.update(_RANK_LABEL.findall(previous[-_LONGEST_LABEL:] + block))
        previous = block
    return sorted(label.decode() for label in labels)
