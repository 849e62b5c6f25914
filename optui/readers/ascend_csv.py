"""Reading kernel_details.csv and op_summary*.csv."""

import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from optui.errors import OptuiError
from optui.readers import csv_numbers
from optui.readers.csv_layout import Layout, not_encoded, read_layout, unterminated_line
from optui.readers.tasks import (
    EXTRA,
    MISSING_TEXT,
    PMU,
    TEXT_FIELDS,
    Request,
    Tasks,
    concatenate,
    task_frame,
    text_column,
    where,
)
from optui.text import clip, plural

_BLOCK_BYTES = 1 << 20
_COUNTER = re.compile(r"_time\(us\)|_ratio|cycles|_rate|_bw|_fops|utilization|memory_bound|^ai[cv]_")
_ROUNDED = re.compile(r"\d[.,]?\d{0,13}[eE]")
_COARSE_NS = 10_000
_TITLES = {"type": "Type", "core": "Accelerator Core"}


def read_csv(files: Sequence[Path], request: Request) -> Tasks:
    sizes = [file.stat().st_size for file in files]
    tasks = Tasks(pd.DataFrame())
    frames = []
    for index, file in enumerate(files):
        if not sizes[index]:
            tasks.notes.append(f"{file.name} is empty, so totals are too low.")
            tasks.cut_short = True
            continue

        def progress(position: float, done: int = sum(sizes[:index])) -> None:
            request.progress((done + position) / sum(sizes))

        frames.append(_FileReader(file, replace(request, progress=progress), tasks).read())
    if not frames:
        raise OptuiError(f"{files[0].name} is empty.")
    tasks.frame = concatenate(frames)
    return tasks


class _FileReader:
    """Reads one file block by block, so that only typed columns pile up. Losses go into `tasks.notes`."""

    def __init__(self, path: Path, request: Request, tasks: Tasks) -> None:
        self._path = path
        self._request = request
        self._tasks = tasks
        self._layout = read_layout(path, request.encoding)
        self._wanted = _wanted_columns(self._layout, request)
        self._ragged = 0
        self._first_ragged = self._last_ragged = ""
        self._unreadable: dict[str, tuple[int, str]] = {}
        self._sampled_starts: list[str] = []

    def read(self) -> pd.DataFrame:
        try:
            chunks = self._read_blocks()
        except UnicodeError:
            raise not_encoded(self._path, self._request.encoding) from None
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise not_encoded(self._path, self._request.encoding) from None
            if "straddl" in str(error):
                raise OptuiError(f"{self._path.name} has a row over 1 MiB, or an unclosed quote.") from None
            raise OptuiError(f"{self._path.name} cannot be read as CSV: {clip(str(error), 200)}") from None
        columns = {field: _to_pandas(field, chunks.pop(field)) for field in self._wanted}
        pa.default_memory_pool().release_unused()
        frame = self._drop_non_tasks(task_frame(columns))
        frame["communication"] = where(frame["core"], "(?i)^(?:HCCL|COMMUNICATION)$")
        if "device" not in columns and (
            folder := re.fullmatch(r"device_(\d+)", self._path.parent.parent.name)
        ):
            frame["device"] = pd.array(np.full(len(frame), int(folder[1])), "Int32")
        self._note_losses()
        self._check_start_times(frame)
        return frame

    def _read_blocks(self) -> dict[str, list[pa.Array]]:
        layout = self._layout
        names = [str(position) for position in range(len(layout.header))]
        types = {
            names[position]: pa.dictionary(pa.int32(), pa.string()) if _is_text(field) else pa.string()
            for field, position in self._wanted.items()
        }
        chunks = {
            field: [self._convert(field, pa.array([], types[names[position]]))]
            for field, position in self._wanted.items()
        }
        if not layout.has_rows:
            return chunks
        with pa.OSFile(bytes(self._path)) as file:
            blocks = arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(
                    block_size=_BLOCK_BYTES,
                    skip_rows=layout.header_line,
                    column_names=names,
                    encoding=self._request.encoding,
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=self._skip_ragged
                ),
                arrow_csv.ConvertOptions(
                    include_columns=list(types),
                    column_types=types,
                    null_values=MISSING_TEXT,
                    strings_can_be_null=True,
                ),
            )
            with blocks, closing(_read_ahead(iter(blocks))) as parsed:
                for number, block in enumerate(parsed, 1):
                    for field, position in self._wanted.items():
                        chunks[field].append(self._convert(field, block[names[position]]))
                    self._request.progress(min(number * _BLOCK_BYTES, file.size()))
        return chunks

    def _skip_ragged(self, row: Any) -> str:
        if row.text.strip(self._layout.delimiter + ' \t"'):
            self._ragged += 1
            self._first_ragged = self._first_ragged or row.text
            self._last_ragged = row.text
        return "skip"

    def _convert(self, field: str, cells: pa.Array) -> pa.Array:
        comma = self._layout.decimal_comma
        if _is_text(field):
            return cells
        if field.startswith(PMU):
            return csv_numbers.floats(cells, comma)
        if field == "start_ns":
            self._sampled_starts += cells.slice(0, 8).drop_null().to_pylist()
            values = csv_numbers.timestamps(cells, comma, self._layout.ns_per_unit[field])
        elif field.endswith("_ns"):
            values = csv_numbers.integers(cells, comma, self._layout.ns_per_unit[field])
        else:
            values = pc.cast(csv_numbers.integers(cells, comma, largest=2**31 - 1), pa.int32())
        if values.null_count > cells.null_count:
            lost = pc.utf8_trim_whitespace(cells.filter(pc.is_null(values))).drop_null()
            if len(lost := lost.filter(pc.invert(pc.is_in(lost, pa.array(MISSING_TEXT))))):
                count, example = self._unreadable.get(field, (0, lost[0].as_py()))
                self._unreadable[field] = (count + len(lost), example)
        return values

    def _drop_non_tasks(self, frame: pd.DataFrame) -> pd.DataFrame:
        untimed, unstarted = frame["duration_ns"].isna(), frame["start_ns"].isna()
        # A sum that someone added under the table has a duration and nothing else of a task.
        sums = unstarted & frame["type"].isna() & frame["core"].isna() & (not unstarted.all())
        if (dropped := untimed | sums).any():
            blank = untimed & unstarted & frame["name"].isna()
            if count := int((dropped & ~blank).sum()):
                first = frame["name"][dropped & ~blank].dropna().head(1).tolist()
                example = f", such as {clip(first[0], 60)!r}" if first else ""
                self._note(f"skipped {plural(count, 'row')} with no valid duration or start{example}.")
            frame = frame[~dropped].reset_index(drop=True)
        frame["duration_ns"] = frame["duration_ns"].to_numpy(np.int64)
        return frame

    def _note_losses(self) -> None:
        header, positions = self._layout.header, self._layout.positions
        last = unterminated_line(self._path, self._request.encoding)
        if last and self._last_ragged.strip() == last:
            self._ragged -= 1
            self._tasks.cut_short = True
            self._note("cut short in its last row, which was skipped. Later tasks are missing.")
        elif last:
            self._note("the last row has no line end. It was read, but the file may be cut short.")
        if self._ragged:
            self._note(
                f"skipped {plural(self._ragged, 'row')} without the header's {len(header)} cells, "
                f"such as {clip(self._first_ragged, 80)!r}."
            )
        for field, (count, example) in self._unreadable.items():
            self._note(
                f"{plural(count, 'cell')} of {header[positions[field]]} held no valid number, "
                f"such as {clip(example, 40)!r}."
            )
        for field, title in _TITLES.items():
            if field not in positions:
                self._note(f"there is no {title} column.")

    def _check_start_times(self, frame: pd.DataFrame) -> None:
        starts = frame["start_ns"].dropna()
        if rounded := next(filter(_ROUNDED.match, self._sampled_starts), None):
            fault = f"start times were rounded to {rounded.strip()}, as a spreadsheet does"
            frame["start_ns"] = pd.array([None], "Int64").repeat(len(frame))
        elif "start_ns" not in self._layout.positions:
            fault = "there is no Start Time(us) column"
        elif len(frame) and starts.empty:
            fault = "no start time could be read"
        elif self._is_coarse(starts.head(1000).to_numpy(np.int64)):
            fault = "start times were rounded to 10 μs or more, as a spreadsheet or Insight's export does"
        else:
            return
        self._note(f"{fault}. Durations and totals hold; the overview needs the original file.")
        self._tasks.timing_fault = self._tasks.notes[-1]

    def _is_coarse(self, starts: Any) -> bool:
        if not len(starts) or (starts % _COARSE_NS).any():
            return False
        # Round starts prove nothing by themselves. Tasks that came to share one do, and so does a
        # 16th digit that is always 0 with no decimals after it, since spreadsheets keep 15.
        collide = len(np.unique(starts)) < 0.9 * len(starts) - 10
        sixteen_digits = all(re.fullmatch(r"\d{16}", cell.strip()) for cell in self._sampled_starts)
        last_digit_lost = sixteen_digits and len(starts) >= 20 and np.gcd.reduce(starts) == _COARSE_NS
        return self._layout.ns_per_unit["start_ns"] > 1000 or collide or last_digit_lost

    def _note(self, text: str) -> None:
        self._tasks.notes.append(f"{self._path.name}: {text}")


def _read_ahead(blocks: Iterator[pa.RecordBatch]) -> Generator[pa.RecordBatch]:
    """Parse the next block while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(next, blocks, None)
        while (block := upcoming.result()) is not None:
            upcoming = pool.submit(next, blocks, None)
            yield block


def _wanted_columns(layout: Layout, request: Request) -> dict[str, int]:
    wanted = {field: position for field, position in layout.positions.items() if request.wants(field)}
    if request.fields is None:
        for position, title in enumerate(layout.header):
            if title and position not in layout.positions.values():
                is_counter = _COUNTER.search(title.lower())
                wanted.setdefault(PMU + title.lower() if is_counter else EXTRA + title, position)
    return wanted


def _is_text(field: str) -> bool:
    return field in TEXT_FIELDS or field.startswith(EXTRA)


def _to_pandas(field: str, chunks: list[pa.Array]) -> Any:
    if _is_text(field):
        column = pa.chunked_array(chunks).unify_dictionaries().combine_chunks()
        values = pc.utf8_trim_whitespace(column.dictionary)
        values = pc.if_else(pc.is_in(values, pa.array(MISSING_TEXT)), None, values)
        if field.endswith("_shapes"):
            values = pc.utf8_trim(values, '"')  # The profiler quotes shapes twice.
        return text_column(column.indices.fill_null(-1).to_numpy(), values)
    column = pa.concat_arrays(chunks)
    if field.startswith(PMU):
        return column.to_numpy(zero_copy_only=False, writable=True)
    missing = column.is_null().to_numpy(zero_copy_only=False)
    return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(zero_copy_only=False, writable=True), missing)
