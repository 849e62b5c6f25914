"""`optui gaps`."""

from pathlib import Path
from typing import Any

import click

from optui.cli.choosing import PATH, ROWS_FOR_PEOPLE, capture_options
from optui.cli.opening import chosen_run, showing_progress
from optui.cli.output import emit, format_option


@click.command("gaps")
@click.argument("path", type=PATH)
@click.option("--top", type=click.IntRange(1), help="Keep the N largest rows.")
@capture_options
@format_option
def command(path: Path, top: int | None, output_format: str, **options: Any) -> None:
    """Show why the device is idle, and where in the code.

    Each row is one cause at one place. The rows add up to the free time that `optui overview` shows.
    """
    run = chosen_run(path, options)
    with showing_progress(run):
        causes = run.gaps()
    emit(causes.table(top or (ROWS_FOR_PEOPLE if output_format == "table" else None)), output_format)
