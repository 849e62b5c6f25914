"""The vendor's own step totals, for a rank that has no per-operator file."""

import csv
import math
import re
from pathlib import Path
from typing import Any

from optui.captures.identity import as_index
from optui.errors import OptuiError
from optui.readers import database

_TIMES = {
    "computing_us": "computing",
    "communication_us": "communication",
    "exposed_communication_us": "communicationnotoverlapped",
    "overlapped_us": "overlapped",
    "free_us": "free",
}


def read_step_summary(folder: Path) -> list[dict[str, Any]]:
    """Rows as the overview has them; none if the folder has no summary."""
    if (file := folder / "step_trace_time.csv").is_file():
        try:
            with file.open(encoding="utf-8-sig", newline="") as text:
                rows = [row for row in csv.DictReader(text, skipinitialspace=True) if any(row.values())]
        except (UnicodeError, csv.Error):
            raise OptuiError(f"{file} is not CSV in UTF-8. Use the profiler's original file.") from None
    elif (file := folder / "analysis.db").is_file():
        with database.connect(file) as db:
            rows = database.records(db, "StepTraceTime")
    else:
        return []
    return [_overview_row(row, file) for row in rows]


def _overview_row(row: dict[Any, Any], file: Path) -> dict[str, Any]:
    cells = {re.sub(r"[\W_]", "", str(title)).lower(): cell for title, cell in row.items()}
    try:
        times = {field: float(cells[title]) for field, title in _TIMES.items()}
    except KeyError as error:
        raise OptuiError(f"{file} has no {error} column. Use the profiler's original file.") from None
    except (TypeError, ValueError):
        times = {}
    if not times or None in row or not all(map(math.isfinite, times.values())):
        raise OptuiError(f"{file} has a row whose times are not plain numbers. Use the profiler's original.")
    span = times["computing_us"] + times["exposed_communication_us"] + times["free_us"]
    step, device = (as_index(str(cells.get(key)).strip().removesuffix(".0")) for key in ("step", "deviceid"))
    return {"step": step, "device": device, **times, "span_us": span, "source": file.name}
