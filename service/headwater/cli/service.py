"""The commands that run the service or work on its storage."""

import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from headwater.cli.team import print_secret
from headwater.errors import HeadwaterError, InvalidError
from headwater.logs import configure_logs

if TYPE_CHECKING:
    from headwater.settings import Settings

DataDir = Annotated[
    Path | None,
    Option(help="Where the database and files live.", show_default="./headwater-data"),
]
Models = Annotated[
    list[str] | None,
    Option(metavar="NAME=SOURCE", help="Serve a folder, HUB_ID or HUB_ID@REVISION. Repeatable."),
]
Offline = Annotated[bool, Option("--offline", help="Never download a model.")]
Threads = Annotated[int | None, Option(help="Threads for models.", show_default="usable cores")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.", show_default="auto")]


def serve(
    host: Annotated[str | None, Option(help="Address.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(help="Port.", show_default="8000")] = None,
    data_dir: DataDir = None,
    no_worker: Annotated[bool, Option("--no-worker", help="Run the API alone.")] = False,
    api_processes: Annotated[
        int | None,
        Option(help="Processes that share the port.", show_default="1"),
    ] = None,
    precision: Annotated[
        Literal["auto", "fp32", "bf16", "int8"] | None,
        Option(help="`auto` keeps language models and attention in fp32.", show_default="auto"),
    ] = None,
    model: Models = None,
    offline: Offline = False,
    threads: Threads = None,
    device: Device = None,
    root_path: Annotated[str | None, Option(help="The path prefix that a proxy adds.")] = None,
    allowed_hosts: Annotated[str | None, Option(help="Host names, comma-separated.")] = None,
    cors_origins: Annotated[str | None, Option(help="Web origins, comma-separated.")] = None,
    allow_unauthenticated: Annotated[
        bool,
        Option(
            "--allow-unauthenticated",
            help="With no key, listen beyond loopback and answer requests that a proxy forwards.",
        ),
    ] = False,
    supervised: Annotated[bool, Option("--supervised", hidden=True)] = False,
) -> None:
    """Run the API and a worker. Every flag is also a HEADWATER_* variable."""
    with _configured(**locals()) as settings:
        from headwater.api.access import check_exposure
        from headwater.cli.api_processes import serve_supervised, supervise
        from headwater.cli.worker_supervisor import supervised_worker
        from headwater.storage.store import Storage

        # uvicorn drains, then raises the signal again; this turns it into an orderly exit.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: sys.exit(0))
        if supervised:
            serve_supervised(settings)
            return
        check_exposure(settings)
        with (
            _bind(settings.host, settings.port) as listener,
            closing(Storage(settings)) as storage,
            nullcontext() if settings.no_worker else supervised_worker(settings.drain_seconds),
        ):
            if settings.api_processes > 1:
                storage.close()  # it was opened to migrate, and to report a fault once
                supervise(settings, listener, storage.scratch)
            else:
                from headwater.api.server import run_server

                run_server(settings, storage, listener)


def worker(
    data_dir: DataDir = None,
    offline: Offline = False,
    threads: Threads = None,
    device: Device = None,
    until_stdin_closes: Annotated[bool, Option("--until-stdin-closes", hidden=True)] = False,
) -> None:
    """Run a worker alone. Any number may share one database and store."""
    with _configured(**locals()) as settings:
        from headwater.worker.process import run_worker

        run_worker(settings, until_stdin_closes=until_stdin_closes)


def pull(
    models: Annotated[
        list[str] | None,
        Argument(help="Built-ins, HUB_ID or HUB_ID@REVISION.", show_default="all the built-ins"),
    ] = None,
) -> None:
    """Download models now, for a server that will run with --offline."""
    with _configured(private=False) as settings:  # its downloads may be for another user
        from headwater.storage import hub

        for name in models or hub.BUILT_INS:
            model = hub.BUILT_INS.get(name) or hub.parse_model_flag(
                name if "=" in name else f"pulled={name}"
            )
            folder = hub.fetch(model.source, model.revision, offline=settings.offline)
            typer.echo(f"{model.source}@{hub.revision_of(model.source, folder)}")


def backup(
    file: Annotated[Path, Argument(help="The archive to write.")], data_dir: DataDir = None
) -> None:
    """Copy the data sets, models, jobs and keys into one archive. The service may keep running."""
    with _configured(data_dir=data_dir) as settings:
        from headwater.backup import write_backup

        typer.echo(f"Wrote {write_backup(settings, file)} to {file}.")


def restore(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="An archive from backup.")],
    data_dir: DataDir = None,
) -> None:
    """Fill an empty database and store, of either kind, from an archive."""
    with _configured(data_dir=data_dir) as settings:
        from headwater.backup import restore_backup

        typer.echo(f"Restored {restore_backup(settings, file)}.")


def admin_key(
    name: Annotated[str, Argument(help="The key's name.")] = "admin",
    replaces: Annotated[str | None, Option(help="The name of a lost admin key, to revoke.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Make an admin key in the database itself, so with no key. The service may keep running."""
    with _configured(data_dir=data_dir) as settings:
        from pydantic import ValidationError

        from headwater.schemas.keys import KeyRequest
        from headwater.storage.callers import COMMAND_LINE, acting_as
        from headwater.storage.store import Storage

        try:
            request = KeyRequest(name=name, role="admin", replaces=replaces)
        except ValidationError:
            raise InvalidError("A key's name is up to 64 letters, digits and `._@+-`.") from None
        with closing(Storage(settings)) as storage, acting_as(COMMAND_LINE):
            print_secret(storage.keys.create(request))
            typer.echo(f"It is for the database {storage.database.url.database}.", err=True)


@contextmanager
def _configured(*, private: bool = True, **flags: object) -> Iterator["Settings"]:
    """Settings from the flags and the environment; expected errors print one line and exit."""
    from pydantic import ValidationError

    from headwater.settings import Settings

    for name, value in flags.items():  # through the environment, so child processes get them
        if value is not None and value is not False:
            text = ",".join(value) if isinstance(value, list) else str(value)
            os.environ[f"HEADWATER_{name.upper()}"] = text
    try:
        settings = Settings()
    except ValidationError as error:
        for found in error.errors():
            typer.echo(f"HEADWATER_{str(found['loc'][0]).upper()}: {found['msg']}", err=True)
        raise typer.Exit(2) from None
    configure_logs(settings.log_level)
    if private:
        os.umask(0o077)  # new files are for their owner alone
    # Libraries read these once, when they are imported.
    for pool in ("OMP", "OPENBLAS", "MKL", "RAYON"):
        os.environ.setdefault(f"{pool}_NUM_THREADS", str(settings.threads))
    os.environ.setdefault("POLARS_MAX_THREADS", str(settings.threads))
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if settings.offline:
        os.environ["HF_HUB_OFFLINE"] = "1"
    try:
        yield settings
    except (HeadwaterError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


def _bind(host: str, port: int) -> socket.socket:
    """Called first, so that a busy port fails before anything else has started."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InvalidError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port or --host."
        ) from error
    return listener
