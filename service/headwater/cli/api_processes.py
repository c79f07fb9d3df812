"""`serve --api-processes`: starts the supervisor, and each process that it runs."""

import asyncio
import os
import shutil
import socket
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from headwater.api.processes.handover import receive_socket
from headwater.api.processes.supervisor import Supervisor
from headwater.settings import Settings
from headwater.storage.store import Storage


def supervise(settings: Settings, listener: socket.socket, scratch: Path) -> None:
    with TemporaryDirectory(prefix="weights-", dir=scratch, ignore_cleanup_errors=True) as weights:
        environment = {**os.environ, **shares(settings), "HEADWATER_SHARED_WEIGHTS": weights}
        if not asyncio.run(Supervisor(settings, environment, Path(weights)).run(listener)):
            raise typer.Exit(1)


def shares(settings: Settings) -> dict[str, str]:
    """The variables that give one process its part of the server's cores and limits."""
    count = settings.api_processes
    threads = max(settings.threads // count, 1)
    divided = {
        "HEADWATER_THREADS": threads,
        "HEADWATER_MAX_QUEUE": -(-settings.max_queue // count),
        "HEADWATER_MAX_BUFFERED_BYTES": -(-settings.max_buffered_bytes // count),
        "HEADWATER_TRAFFIC_BUFFER_MB": settings.traffic_buffer_mb / count,
    }
    for name, value in os.environ.items():  # the libraries' pools, unless they were set apart
        if name.endswith(("_NUM_THREADS", "_MAX_THREADS")) and value == str(settings.threads):
            divided[name] = threads
    return {name: str(value) for name, value in divided.items()}


def serve_supervised(settings: Settings) -> None:
    from headwater.api.server import run_supervised

    connections = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    parent = os.getppid()
    try:
        channel = receive_socket(connections)
    except ConnectionError:
        return
    assert channel is not None
    try:
        with closing(Storage(settings)) as storage:
            run_supervised(settings, storage, connections, channel)
    finally:
        if os.getppid() != parent and settings.shared_weights:  # the supervisor was killed
            shutil.rmtree(settings.shared_weights, ignore_errors=True)
