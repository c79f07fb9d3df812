"""The command that copies a version to another server."""

from typing import Annotated, Literal

from typer import Argument, Option

from headwater.cli.connection import connect, wait_for
from headwater.cli.options import Json, Url, Wait
from headwater.cli.printing import print_job


def push(
    model: Annotated[str, Argument(help="`name` for the live version, or `name@3`.")],
    to: Annotated[str, Argument(help="The URL of the server that gets it.")],
    name: Annotated[str | None, Option(help="Its name there.", show_default="the same")] = None,
    promote: Annotated[
        Literal["if_better", "always", "never"], Option(help="Whether it goes live there.")
    ] = "if_better",
    to_key: Annotated[
        str | None,
        Option(
            help="That server's key.", envvar="HEADWATER_TO_KEY", show_default="HEADWATER_API_KEY"
        ),
    ] = None,
    allow_unverified: Annotated[
        bool, Option("--allow-unverified", help="Accept a download from release 0.1.")
    ] = False,
    wait: Wait = True,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Download a version from this server, and upload it to another."""
    from headwater.client.calls import Client

    with connect(url) as source, Client(to, api_key=to_key) as target:
        options = {"promote": promote, "allow_unverified": allow_unverified}
        job = source.push(model, target, name, wait=False, **options)
        print_job(wait_for(target, job) if wait else job, as_json)
