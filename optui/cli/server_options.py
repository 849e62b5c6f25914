"""The options that describe a server and its load."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from optui.cli.output import Callback

if TYPE_CHECKING:
    from optui.serving.address import Certificates

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

load_option = click.option(
    "--load",
    metavar="SPEC",
    help="The requests to send, as input=512,output=128,concurrency=8,requests=64. It also takes rate=, "
    "model=, vocabulary=, prompts=FILE and timeout=.",
)
switch_option = click.option(
    "--switch",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="To capture MindIE, give the file that its SERVICE_PROF_CONFIG_PATH names.",
)
running_server_option = click.option(
    "--server", metavar="URL", help="Also read the /metrics of the server that is running at this URL."
)


def certificate_options(callback: Callback) -> Callback:
    ca = click.option("--ca", type=_FILE, help="Trust this certificate authority for HTTPS.")
    cert = click.option("--cert", type=_FILE, help="Show this client certificate, with its key, for HTTPS.")
    return ca(cert(callback))


def server_options(callback: Callback) -> Callback:
    options = (
        click.option(
            "--serve", metavar="URL", help="The command is a server at this URL. {port} is a free port."
        ),
        click.option("--ready", metavar="URL", help="Where to ask for health, if it is not at /health."),
        click.option(
            "--start-timeout", type=float, metavar="S", help="Fail a server that takes longer to start."
        ),
        load_option,
        click.option("--client", metavar="COMMAND", help="Run your own load client. {url} is the server."),
        click.option("--profile", is_flag=True, help="At the end, profile the baseline and the best arm."),
        certificate_options,
    )
    for option in reversed(options):
        callback = option(callback)
    return callback


def certificates(ca: Path | None, cert: Path | None) -> Certificates:
    from optui.serving.address import Certificates

    return Certificates(str(ca.absolute()) if ca else None, str(cert.absolute()) if cert else None)
