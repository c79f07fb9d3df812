"""The command's table of contents. Commands import what they need, so `--help` is instant."""

from typing import Annotated

import typer

from headwater.cli import service
from headwater.version import __version__

app = typer.Typer(
    help="Headwater: train it, serve it, look inside it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its traces could show a key
)
for command in (service.serve, service.worker, service.pull, service.backup, service.restore):
    app.command(rich_help_panel="Run the service")(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the release.")
    ] = False,
) -> None:
    pass
