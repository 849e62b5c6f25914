"""`optui overview`."""

from pathlib import Path
from typing import Any

import click

from optui.cli.choosing import PATH, capture_options
from optui.cli.opening import chosen_run, showing_progress
from optui.cli.output import emit, format_option


@click.command("overview")
@click.argument("path", type=PATH)
@capture_options
@format_option
def command(path: Path, output_format: str, **options: Any) -> None:
    """Show where the time of each step goes.

    Each rank's steps are split into computing, communication and free time, in which the device is idle.
    """
    run = chosen_run(path, options)
    with showing_progress(run):
        table = run.overview()
    emit(table, output_format)
