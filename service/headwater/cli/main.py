"""The `headwater` command. Each subcommand imports what it needs, so `--help` is fast."""

from typing import Annotated

import typer

from headwater.cli import (
    download,
    effects,
    erasures,
    labelling,
    monitoring,
    push,
    remote,
    service,
    taggers,
    team,
)
from headwater.version import __version__

app = typer.Typer(
    help="Headwater: train it, serve it, look inside it.",
    epilog="Exit codes: 0 done, 1 refused, 2 bad usage, 3 no server, 4 job failed or cancelled.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its traces could show a key
)
for command in (service.serve, service.worker, service.pull, service.backup, service.restore):
    app.command(rich_help_panel="Run the service")(command)
for call in (remote.train, remote.classify, remote.fit, remote.next_, remote.jobs, remote.models):
    app.command(call.__name__.rstrip("_"), rich_help_panel="Call a running server")(call)
for analysis in (effects.effects, effects.table):
    app.command(rich_help_panel="Call a running server")(analysis)
app.command(rich_help_panel="Call a running server")(download.download)
for tagging in (taggers.train_tagger, taggers.tag):
    app.command(rich_help_panel="Call a running server")(tagging)
for step in (
    labelling.label,
    labelling.suggest,
    labelling.labels,
    remote.retrain,
    monitoring.monitor,
    monitoring.traffic,
):
    app.command(rich_help_panel="Label and watch a classifier")(step)
app.add_typer(team.keys, name="keys", rich_help_panel="Share the server")
for shared in (team.history, service.admin_key, erasures.erase, push.push):
    app.command(rich_help_panel="Share the server")(shared)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the release.")] = False,
) -> None:
    if version:
        typer.echo(__version__)
        raise typer.Exit
