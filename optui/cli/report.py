"""`optui report`."""

from pathlib import Path
from typing import Any

import click

from optui.cli.choosing import (
    PATH,
    capture_options,
    emit_view,
    group_option,
    query_from,
    query_options,
    soc_option,
)
from optui.cli.opening import chosen_run, showing_progress
from optui.cli.output import format_option


@click.command("report")
@click.argument("path", type=PATH)
@group_option()
@query_options
@click.option("--pmu", is_flag=True, help="Add the PMU counters to --group computing.")
@soc_option
@capture_options
@format_option
def command(path: Path, pmu: bool, soc: str | None, output_format: str, **options: Any) -> None:
    """Print a table of operators and their time.

    PATH is a profiler's output folder, or one of its files.
    """
    query, run = query_from(options), chosen_run(path, options)
    with showing_progress(run):
        view = run.report(query, with_counters=pmu, soc=soc)
    emit_view(view, query, output_format)
