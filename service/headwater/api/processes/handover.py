"""Passes accepted connections from the supervisor to the API processes, in turn.

If the processes accepted from one socket themselves, a burst of long-lived connections would mostly
go to whichever woke first. SO_REUSEPORT does not spread them on macOS.
"""

import asyncio
import os
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress

# A process that is stalled holds up no more connections than this.
_MOST_UNCONFIRMED = 16


class Sender:
    """Keeps each connection open until the process confirms it, so another can take it instead."""

    def __init__(self, end: socket.socket, give_back: Callable[[socket.socket], None]) -> None:
        self._end = end
        self._give_back = give_back
        self._unconfirmed: deque[socket.socket] = deque()
        end.setblocking(False)
        asyncio.get_running_loop().add_reader(end, self._read_confirmations)

    def offer(self, connection: socket.socket) -> bool:
        """Whether the socket was sent. If so, the caller must not use or close it."""
        if len(self._unconfirmed) >= _MOST_UNCONFIRMED:
            return False
        try:
            socket.send_fds(self._end, [b"s"], [connection.fileno()])
        except OSError:
            return False
        self._unconfirmed.append(connection)
        return True

    def close(self) -> None:
        if self._end.fileno() >= 0:
            asyncio.get_running_loop().remove_reader(self._end)
            self._end.close()
        while self._unconfirmed:
            self._give_back(self._unconfirmed.popleft())

    def _read_confirmations(self) -> None:
        confirmations = b""
        with suppress(ConnectionError):
            confirmations = self._end.recv(_MOST_UNCONFIRMED)
        for _ in confirmations:
            self._unconfirmed.popleft().close()
        if not confirmations:
            self.close()


def receive_socket(end: socket.socket) -> socket.socket | None:
    """The next socket, or None if this process has too many files open to take it.

    Raises ConnectionError once the supervisor has ended.
    """
    message, descriptors, *_ = socket.recv_fds(end, 1, 1)
    if not message:
        raise ConnectionResetError
    end.send(b"k")
    if not descriptors:
        return None
    os.set_inheritable(descriptors[0], False)
    return socket.socket(fileno=descriptors[0])
