"""Runs the application under uvicorn."""

import socket

import uvicorn

from headwater.api.app import create_app
from headwater.api.protocol import HttpProtocol
from headwater.settings import Settings
from headwater.storage.store import Storage


def run_server(settings: Settings, storage: Storage, listener: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the requests in flight and return."""
    config = uvicorn.Config(
        create_app(settings, storage),
        log_config=None,
        access_log=False,
        server_header=False,
        http=HttpProtocol,
        ws="none",
        timeout_keep_alive=75,  # longer than a proxy's or client's, so they close first
        timeout_graceful_shutdown=settings.drain_seconds,
    )
    _Server(config).run([listener])


class _Server(uvicorn.Server):
    """Prints its address once it is listening."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets if sockets and self.started else []:
            host, port, *_ = listener.getsockname()
            name = f"[{host}]" if ":" in host else host
            print(f"Headwater is at http://{name}:{port}", flush=True)
