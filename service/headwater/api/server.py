"""Runs the application under uvicorn, alone or as one of a supervisor's processes."""

import asyncio
import socket
from contextlib import suppress
from functools import partial

import uvicorn

from headwater.api.app import create_app
from headwater.api.processes.handover import receive_socket
from headwater.api.processes.process import SoleProcess, SupervisedProcess
from headwater.api.processes.supervisor import announce_address
from headwater.api.protocol import HttpProtocol
from headwater.settings import Settings
from headwater.storage.store import Storage


def run_server(settings: Settings, storage: Storage, listener: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the requests in flight and return."""
    _Server(_config(settings, storage, SoleProcess)).run([listener])


def run_supervised(
    settings: Settings, storage: Storage, connections: socket.socket, channel: socket.socket
) -> None:
    """Serve the connections that the supervisor passes, until SIGTERM or the supervisor's end."""
    _SupervisedServer(_config(settings, storage, SupervisedProcess), connections, channel).run([])


def _config(settings: Settings, storage: Storage, kind: type[SoleProcess]) -> uvicorn.Config:
    app = create_app(settings, storage)
    app.state.process = kind(app.state)
    return uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,  # nothing reads the client's address or the scheme
        http=HttpProtocol,
        ws="none",
        timeout_keep_alive=75,  # longer than a proxy's or client's, so they close first
        timeout_graceful_shutdown=settings.drain_seconds,
    )


class _Server(uvicorn.Server):
    """Prints its address once it is listening."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets if sockets and self.started else []:
            announce_address(listener)


class _SupervisedServer(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, connections: socket.socket, channel: socket.socket
    ) -> None:
        super().__init__(config)
        self._connections, self._channel = connections, channel

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        process = self.config.app.state.process  # type: ignore[union-attr]
        self._joined = asyncio.create_task(process.join(self._channel))
        self._joined.add_done_callback(lambda _: setattr(self, "should_exit", True))
        asyncio.get_running_loop().add_reader(self._connections.fileno(), self._take_connection)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stop_taking()
        await super().shutdown(sockets)

    def _take_connection(self) -> None:
        try:
            connection = receive_socket(self._connections)
        except ConnectionError:
            self._stop_taking()
            return
        if connection:
            task = asyncio.create_task(self._serve_connection(connection))
            self.server_state.tasks.add(task)
            task.add_done_callback(self.server_state.tasks.discard)

    async def _serve_connection(self, connection: socket.socket) -> None:
        protocol = partial(HttpProtocol, self.config, self.server_state, self.lifespan.state)
        with suppress(OSError):  # the client has left
            await asyncio.get_running_loop().connect_accepted_socket(protocol, connection)

    def _stop_taking(self) -> None:
        """The supervisor then gives the other processes what it has sent to this one."""
        asyncio.get_running_loop().remove_reader(self._connections.fileno())
        with suppress(OSError):
            self._connections.shutdown(socket.SHUT_RDWR)
