"""Parsing a task table's wanted columns, on a thread that runs ahead of the reader."""

import re
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from optui.errors import OptuiError
from optui.readers.csv_layout import Layout, not_encoded, read_layout
from optui.readers.fields import EXTRA, MISSING_TEXT, PMU, TEXT_FIELDS, Request
from optui.text import clip

_BLOCK_BYTES = 1 << 20
_BLOCKS_AT_ONCE = 8
_COLUMNS_AHEAD = 140  # Bounds the memory of what is parsed and not yet taken.
_COUNTER = re.compile(r"_time\(us\)|_ratio|cycles|_rate|_bw|_fops|utilization|memory_bound|^ai[cv]_")


class Blocks:
    """Parsing starts at once. Iterating gives tables of text cells, with a column for each wanted field."""

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.encoding = path, request.encoding
        self.layout = read_layout(path, request.encoding)
        self._wanted = _wanted_columns(self.layout, request)
        self.types = {
            field: pa.dictionary(pa.int32(), pa.string()) if is_text(field) else pa.string()
            for field in self._wanted
        }
        self.ragged = 0
        self.first_ragged = self.last_ragged = ""
        self._progress, self._size = request.progress, path.stat().st_size
        self._pool, self._tables = ThreadPoolExecutor(1), self._parse()
        ahead = max(2, _COLUMNS_AHEAD // len(self._wanted))
        self._upcoming = deque(self._pool.submit(self._next_table) for _ in range(ahead))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._tables.close()

    def __iter__(self) -> Iterator[pa.Table]:
        done = 0
        while (table := self._upcoming.popleft().result()) is not None:
            self._upcoming.append(self._pool.submit(self._next_table))
            yield table
            done += _BLOCKS_AT_ONCE * _BLOCK_BYTES
            self._progress(min(1, done / self._size))

    def _next_table(self) -> pa.Table | None:
        try:
            return next(self._tables, None)
        except UnicodeError:
            raise not_encoded(self.path, self.encoding) from None
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise not_encoded(self.path, self.encoding) from None
            if "straddl" in str(error):
                raise OptuiError(f"{self.path.name} has a row over 1 MiB, or an unclosed quote.") from None
            raise OptuiError(f"{self.path.name} cannot be read as CSV: {clip(str(error), 200)}") from None

    def _parse(self) -> Generator[pa.Table]:
        layout = self.layout
        if not layout.has_rows:
            return
        types = {str(position): self.types[field] for field, position in self._wanted.items()}
        with pa.OSFile(bytes(self.path)) as file:
            blocks = arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(
                    block_size=_BLOCK_BYTES,
                    skip_rows=layout.header_line,
                    column_names=[str(position) for position in range(len(layout.header))],
                    encoding=self.encoding,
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
            with blocks:
                while batches := list(islice(blocks, _BLOCKS_AT_ONCE)):
                    yield pa.Table.from_batches(batches).rename_columns(list(self._wanted))

    def _skip_ragged(self, row: Any) -> str:
        if row.text.strip(self.layout.delimiter + ' \t"'):
            self.ragged += 1
            self.first_ragged = self.first_ragged or row.text
            self.last_ragged = row.text
        return "skip"


def _wanted_columns(layout: Layout, request: Request) -> dict[str, int]:
    wanted = {field: position for field, position in layout.positions.items() if request.wants(field)}
    if request.fields is None:
        for position, title in enumerate(layout.header):
            if title and position not in layout.positions.values():
                is_counter = _COUNTER.search(title.lower())
                wanted.setdefault(PMU + title.lower() if is_counter else EXTRA + title, position)
    return wanted


def is_text(field: str) -> bool:
    return field in TEXT_FIELDS or field.startswith(EXTRA)
