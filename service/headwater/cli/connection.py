"""Connects a command to the server, uploads its files, and turns errors into exit codes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from headwater.cli.options import parse_pairs
from headwater.cli.printing import escape, print_notices

if TYPE_CHECKING:
    from headwater.client.calls import Client
    from headwater.schemas.jobs import Job


@contextmanager
def connect(url: str | None) -> Iterator["Client"]:
    from headwater.client.calls import Client
    from headwater.client.errors import HeadwaterError, JobFailedError, UnreachableError

    try:
        with Client(url) as client:
            yield client
    except (HeadwaterError, OSError, ValueError) as error:
        message = " ".join([str(error), *getattr(error, "__notes__", [])])
        typer.echo(f"Error: {escape(message)}", err=True)
        raise typer.Exit({UnreachableError: 3, JobFailedError: 4}.get(type(error), 1)) from None


def dataset_id(client: "Client", data: str, read: list[str] | None) -> str:
    if data.startswith("ds_") and not Path(data).exists():
        return data
    options: dict[str, list[str]] = {}
    for name, value in parse_pairs(read):
        options.setdefault(name, []).append(value)
    dataset = client.upload(data, **options)
    print_notices(dataset.notices)
    return dataset.id


@contextmanager
def uploaded(client: "Client", data: str, read: list[str] | None, keep: bool) -> Iterator[str]:
    """A data set's id. If a file had to be uploaded, it is deleted afterwards, unless `keep`."""
    dataset = dataset_id(client, data, read)
    try:
        yield dataset
    finally:
        if dataset != data and not keep:
            client.delete_dataset(dataset)


def wait_for(client: "Client", job: "Job") -> "Job":
    try:
        return client.wait(job)
    except KeyboardInterrupt:
        typer.echo(f"The job continues. To cancel it: headwater jobs {job.id} --cancel", err=True)
        raise
