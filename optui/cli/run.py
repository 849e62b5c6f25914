"""`optui run`."""

from typing import Any

import click

from optui.cli.measuring import COMMAND_LAST, MeasuringOptions, measure, measuring_options, resume
from optui.cli.setting_options import chosen_settings


@click.command("run", context_settings=COMMAND_LAST)
@measuring_options
def command(
    assignments: tuple[str, ...], removals: tuple[str, ...], presets: tuple[str, ...], **values: Any
) -> None:
    """Measure whether new settings help a command.

    optui runs COMMAND several times with the settings, and several times without them as the baseline.
    Each set of settings is an arm, and each run is a trial. A trial has its own output folder, whose path
    is in $OPTUI_PROF_DIR and replaces {out} in the command.
    """
    options = MeasuringOptions(**values)
    if options.resume is not None:
        resume(options, options.resume)
        return
    settings, cautions = chosen_settings(assignments, removals, presets)
    measure(options, cautions, arms=(settings,) if settings else ())
