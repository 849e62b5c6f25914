"""optui's own copies of Nsight exports: of a packed one, and of a report that nsys has exported."""

import sqlite3
import threading
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from optui.cache_folder import CacheFolder, cache_key
from optui.errors import OptuiError
from optui.formats import database
from optui.formats.compression import blocks_of
from optui.formats.nsight.schema import READ_TABLES, STRING_COLUMNS, STRINGS
from optui.formats.probe import Probe, stamp
from optui.formats.source import Parser

_LARGEST_BYTES = 20 << 30
_INSTALL_HINT = (
    "Add the bin folder of Nsight Systems to PATH. Its version must be at least as new as the one that "
    "wrote the report."
)
_FINISHING = threading.Lock()


def _folder() -> CacheFolder:
    return CacheFolder("nsight", _LARGEST_BYTES)


def _copy_of(file: Path) -> Path:
    return _folder().path / f"{cache_key(file.resolve(), stamp(file), READ_TABLES, STRING_COLUMNS)}.sqlite"


def _fresh_export_of(report: Path) -> Path:
    return _copy_of(report).with_suffix(".export.sqlite")


def unpacked(packed: Path) -> Path:
    """SQLite cannot read a packed file, so it is unpacked once."""
    copy = _copy_of(packed)
    if not copy.is_file():
        with _folder().writing(copy.name) as draft:
            whole = draft.with_name(packed.stem)
            with whole.open("wb") as file:
                file.writelines(blocks_of(packed))
            _copy_read_tables(whole, draft)
    return copy


def export_of(report: Path, probe: Probe) -> Path | None:
    """The export of a report in optui's folder, if there is one."""
    copy, fresh = _copy_of(report), _fresh_export_of(report)
    # The user ran the command. As soon as nsys has ended, the environment that it copied is removed.
    if probe.stamp(fresh):
        probe.expire()  # The end of nsys moves no time stamp.
        if not is_being_exported(report):
            with suppress(OptuiError, OSError):
                _finish_export(report, succeeded=True)
    probe.stamp(copy)
    return copy if copy.is_file() else None


def is_being_exported(report: Path) -> bool:
    fresh = _fresh_export_of(report)
    if not fresh.exists():
        return False
    import psutil

    return any(
        _output_option(report) in (each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])
    )


def _output_option(report: Path) -> str:
    return f"--output={_fresh_export_of(report)}"


def exporter(report: Path) -> Parser:
    with suppress(OSError):  # nsys then says that it cannot write there.
        _folder().create()
    output = _output_option(report)
    command = ("nsys", "export", "--type=sqlite", "--force-overwrite=true", output, str(report.absolute()))
    return Parser(
        command, ("nsys",), _INSTALL_HINT, writes_into_capture=False, finish=partial(_finish_export, report)
    )


def _finish_export(report: Path, succeeded: bool) -> None:
    copy, fresh = _copy_of(report), _fresh_export_of(report)
    # A scan may see that nsys has ended before the thread that ran it does.
    with _FINISHING:
        try:
            if not succeeded:
                copy.unlink(missing_ok=True)
            elif fresh.exists() or not copy.exists():
                with _folder().writing(copy.name) as draft:
                    _copy_read_tables(fresh, draft)
        finally:
            fresh.unlink(missing_ok=True)


def _copy_read_tables(export: Path, copy: Path) -> None:
    """Copy the tables that optui reads, and the strings that they use. The environment stays behind."""
    try:
        with closing(sqlite3.connect(copy.absolute().as_uri(), uri=True)) as db, db:
            with database.connect(export) as original:
                present = {table: database.columns(original, table) for table in (*READ_TABLES, STRINGS)}
            if not present[STRINGS]:
                raise OptuiError(
                    f"{export.name} has no {STRINGS} table, so it is not a Nsight Systems export."
                )
            db.execute("ATTACH ? AS export", (f"{export.absolute().as_uri()}?immutable=1",))
            for table in READ_TABLES:
                if present[table]:
                    db.execute(f"CREATE TABLE main.{table} AS SELECT * FROM export.{table}")
            db.execute(f"CREATE TABLE main.{STRINGS} (id INTEGER PRIMARY KEY, value TEXT)")
            for table, columns in STRING_COLUMNS.items():
                for column in present[table].intersection(columns):
                    db.execute(
                        f"INSERT OR IGNORE INTO main.{STRINGS} SELECT id, value FROM export.{STRINGS} "
                        f"WHERE id IN (SELECT {column} FROM main.{table})"
                    )
    except sqlite3.Error as error:
        raise OptuiError(f"{export.name} cannot be read as a database: {error}.") from None
