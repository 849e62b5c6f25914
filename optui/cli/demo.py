"""`optui demo`."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from optui.cli.screen import open_screen, require_terminal, screen_options


@click.command("demo")
@screen_options
def command(**options: Any) -> None:
    """Try optui on synthetic data, with no accelerator.

    Captures of an LLM on four ranks arrive in a temporary folder. You can also tune a synthetic server.
    """
    from optui.demo.player import playing
    from optui.demo.workload import METRIC
    from optui.experiments.job import MeasuredCommand, ServerSetup
    from optui.experiments.limits import Limit
    from optui.tui.options import ExampleServer, WatchOptions

    require_terminal()
    with tempfile.TemporaryDirectory(prefix="optui-demo-") as scratch:
        folder = Path(scratch, "prof")
        job = MeasuredCommand(
            (sys.executable, "-m", "optui.demo.workload"), scratch, (METRIC,), higher_is_better=True
        )
        server = MeasuredCommand(
            (sys.executable, "-m", "optui.demo.server", "--port", "{port}"),
            scratch,
            limits=(Limit.parse("p99_ttft_ms<150"),),
            server=ServerSetup(
                "http://127.0.0.1:{port}", load={"input": "256", "output": "16", "requests": "64"}
            ),
        )
        options["example_server"] = ExampleServer(server, "--max-num-seqs=8,16,32 load.concurrency=12,32,64")
        history = Path(scratch, "history.sqlite")  # Invented figures stay out of the user's own history.
        with playing(folder):
            open_screen(WatchOptions(folder, soc="Ascend910B3", job=job, history=history, **options))
