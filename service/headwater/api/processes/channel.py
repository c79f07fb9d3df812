"""Calls between the supervisor and an API process, as lines of JSON on a socket pair."""

import asyncio
import inspect
import logging
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import orjson

Functions = Mapping[str, Callable[..., Any]]

_LONGEST_LINE = 2**28
log = logging.getLogger(__name__)


class Channel:
    """Either end may call the other's functions. They start in the order of their calls."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, functions: Functions
    ) -> None:
        self._writer = writer
        self._functions = functions
        self._numbers = count(1)
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._running: set[asyncio.Task[None]] = set()
        self.closed = asyncio.create_task(self._read(reader))
        """Done once the other process has ended."""

    @classmethod
    async def open(cls, end: socket.socket, functions: Functions) -> "Channel":
        reader, writer = await asyncio.open_unix_connection(sock=end, limit=_LONGEST_LINE)
        return cls(reader, writer, functions)

    def tell(self, function: str, *arguments: object) -> None:
        """Call a function without waiting for it."""
        self._send(0, function, arguments)

    async def ask(self, function: str, *arguments: object, seconds: float | None = None) -> Any:
        """The function's result. None if it fails or takes over `seconds`, or its process ends."""
        if self.closed.done():
            return None
        number = next(self._numbers)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        self._send(number, function, arguments)
        try:
            return await asyncio.wait_for(answer, seconds)
        except TimeoutError:
            return None
        finally:
            del self._answers[number]

    def _send(self, number: int, function: str | None, content: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(orjson.dumps([number, function, content], default=tuple) + b"\n")

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    number, function, content = orjson.loads(await reader.readuntil())
                    if function is None:
                        self._settle(number, content)
                    else:
                        task = asyncio.create_task(self._answer(number, function, content))
                        self._running.add(task)
                        task.add_done_callback(self._running.discard)
        finally:
            self._writer.close()
            for number in self._answers:
                self._settle(number, None)

    def _settle(self, number: int, result: object) -> None:
        if (answer := self._answers.get(number)) and not answer.done():
            answer.set_result(result)

    async def _answer(self, number: int, function: str, arguments: list[Any]) -> None:
        try:
            result = self._functions[function](*arguments)
            result = await result if inspect.isawaitable(result) else result
        except Exception:
            log.exception("A call between processes failed", extra={"function": function})
            result = None
        if number:
            self._send(number, None, result)
