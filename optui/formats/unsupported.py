"""Profiler output that optui recognises but does not read, and what to export instead."""

import re
from pathlib import Path
from typing import NoReturn

from optui.errors import OptuiError
from optui.formats.probe import Probe
from optui.formats.protocol import Format, Listing
from optui.formats.source import Condition, Source, State
from optui.profile.facts import Facts, Vendor
from optui.profile.fields import ReadRequest
from optui.profile.model import TableReaders

_MESSAGES = {
    r".*\.ncu-rep": (
        "is a report of Nsight Compute, which optui does not read. Profile with nsys or torch.profiler."
    ),
    r".*\.qdstrm": (
        "is an unfinished Nsight Systems recording. Make a .nsys-rep from it with NVIDIA's QdstrmImporter."
    ),
    r"(aicore_intermediate_\d+_(detail|type)|framework_raw_\d+)\.csv": (
        "holds old MindSpore aggregates, which have no row for each task. Profile with a version of "
        "MindSpore that writes *_ascend_ms/ASCEND_PROFILER_OUTPUT/kernel_details.csv."
    ),
    r"(kernel_details|op_summary).*\.(csv\.gz|csv\.zst|xlsx?)": (
        "is not a plain CSV. Unpack it with gunzip or unzstd, or save it as CSV."
    ),
}


def why_unsupported(name: str) -> str | None:
    for pattern, message in _MESSAGES.items():
        if re.fullmatch(pattern, name):
            return f"{name} {message}"
    return None


def no_tasks() -> NoReturn:
    """The task reader of a format whose captures never have any."""
    raise OptuiError("This capture has no tasks to read.")


class Unsupported(Format):
    key = "unsupported"

    def recognise(self, listing: Listing) -> list[Source]:
        return [source for file in listing.files for source in self.recognise_file(file, listing.probe)]

    def recognise_file(self, file: Path, probe: Probe) -> list[Source]:
        return [Source(self.key, file, last_resort=True)] if why_unsupported(file.name) else []

    def state(self, source: Source, probe: Probe, encoding: str) -> Condition:
        return Condition(State.EMPTY, why_unsupported(source.path.name) or "")

    def vendor(self, source: Source) -> Vendor:
        return Vendor.UNKNOWN

    def facts(self, source: Source) -> Facts:
        return Facts()

    def read(self, source: Source, request: ReadRequest) -> TableReaders:
        return TableReaders(no_tasks)
