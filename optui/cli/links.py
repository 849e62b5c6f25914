"""`optui links`."""

from pathlib import Path
from typing import Any

import click

from optui.cli.choosing import PATH, capture_options
from optui.cli.opening import chosen_run, showing_progress
from optui.cli.output import emit, format_option


@click.command("links")
@click.argument("path", type=PATH)
@capture_options
@format_option
def command(path: Path, output_format: str, **options: Any) -> None:
    """Show the traffic between each pair of ranks.

    Slow links come first. Only Ascend's profiler records links.
    """
    from optui.api.links import links_of

    run = chosen_run(path, options)
    with showing_progress(run):
        table = links_of(run).table()
    emit(table, output_format)
