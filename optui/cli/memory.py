"""`optui memory`."""

from pathlib import Path
from typing import Any

import click

from optui.cli.choosing import PATH, capture_options
from optui.cli.opening import chosen_run, showing_progress
from optui.cli.output import emit, format_option


@click.command("memory")
@click.argument("path", type=PATH)
@click.option(
    "--owners",
    is_flag=True,
    help="List the operators and source lines that hold the framework's memory at its peak.",
)
@capture_options
@format_option
def command(path: Path, owners: bool, output_format: str, **options: Any) -> None:
    """Show peak memory, leaks and failed allocations.

    Each row is one memory pool, with its peak, its growth for each step, and any request that ran out
    of memory.
    """
    from optui.api.memory import owners_of, pools_of

    run = chosen_run(path, options)
    with showing_progress(run):
        table = owners_of(run) if owners else pools_of(run)
    emit(table, output_format)
