"""The command that saves a version, plain or in another library's format."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from headwater.cli.connection import connect
from headwater.cli.options import Url
from headwater_models.export.formats import Format


def download(
    model: Annotated[str, Argument(help="NAME or NAME@VERSION.")],
    file: Annotated[Path, Argument(help="The zip to write.", dir_okay=False)],
    format: Annotated[
        Format | None, Option(help="Export it for this library.", show_default="Headwater's own")
    ] = None,
    url: Url = None,
) -> None:
    """Save a version as a zip, or export it to run without Headwater."""
    with connect(url) as client:
        client.download_model(model, file, format=format)
