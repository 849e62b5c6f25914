"""`optui tune`."""

from typing import Any

import click

from optui.cli.measuring import COMMAND_LAST, MeasuringOptions, measure, measuring_options, resume
from optui.cli.setting_options import chosen_settings, vary_option


@click.command("tune", context_settings=COMMAND_LAST)
@vary_option
@click.option(
    "--space", metavar="NAME", help="Search the usual settings of vllm, vllm-ascend, sglang or mindie."
)
@click.option(
    "--budget", type=click.IntRange(min=1), help="Measure this many combinations, chosen by Optuna."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed of that choice.")
@click.option("--fresh", is_flag=True, help="Start over, even if the same sweep was interrupted.")
@measuring_options
def command(
    vary: tuple[str, ...],
    space: str | None,
    budget: int | None,
    seed: int,
    fresh: bool,
    assignments: tuple[str, ...],
    removals: tuple[str, ...],
    presets: tuple[str, ...],
    **values: Any,
) -> None:
    """Find the best combination of settings for a command or a server.

    --set, --unset and --preset apply to every arm, the baseline too. The same command line goes on with
    an interrupted sweep.
    """
    from optui.experiments.space import parse_sweep

    options = MeasuringOptions(**values)
    if options.resume is not None:
        resume(options, options.resume)
        return
    baseline, cautions = chosen_settings(assignments, removals, presets)
    sweep = parse_sweep(vary, space, baseline, budget)
    measure(options, cautions, fresh=fresh, baseline=baseline, seed=seed, **sweep._asdict())
