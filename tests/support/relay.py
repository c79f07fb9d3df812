"""A TCP relay on loopback, which stands for a server's address."""

import select
import socket
import threading
from contextlib import ExitStack, suppress


class Relay:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._sockets = ExitStack()
        self._listener = self._sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = self._listener.getsockname()[1]
        self._moves = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def move(self):
        """Open connections go silent without being closed. New ones work."""
        self._moves += 1

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._sockets.enter_context(self._listener.accept()[0])
                threading.Thread(target=self._copy, args=[client], daemon=True).start()

    def _copy(self, client):
        moves = self._moves
        with suppress(OSError, ValueError), socket.create_connection(self._target) as server:
            while moves == self._moves:
                for source in select.select([client, server], [], [], 0.05)[0]:
                    if not (data := source.recv(2**16)):
                        return client.close()
                    (server if source is client else client).sendall(data)
        return None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._sockets.close()
