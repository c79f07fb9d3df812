"""Adds to uvicorn's HTTP protocol a deadline and a size limit for headers. uvicorn has neither.

It also puts two entries in a request's scope, which spare each request a task and a timer:
`connection_closed`, a future, and once the whole body has arrived, its unread `body_bytes`.
"""

import asyncio
from typing import Any, cast

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from headwater.api.receiving import MIN_PROGRESS_BYTES, SMALL_REQUEST_BYTES, BufferBudget

MAX_HEADER_BYTES = 2**17  # the URL included


class _ReplyTransport:
    """Sends a reply's headers together with its body, which halves the system calls and packets."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.is_closing = transport.is_closing
        self._transport = transport
        self._head: bytes | None = None  # empty once it is sent

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
            asyncio.get_running_loop().call_soon(self._flush)  # a stream's body may come later
        elif self._head and len(data) <= SMALL_REQUEST_BYTES:
            self._head += data
            self._flush()
        else:
            self._flush()
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self.is_closing():
            self._transport.write(self._head)
        self._head = b""


class HttpProtocol(HttpToolsProtocol):
    """Times the two phases in which no route is reading: before a request's headers are complete,
    and while the rest of a refused request's body is discarded. `stream_body` times the rest."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        app: Any = self.config.app
        self._timeout: float = app.state.settings.read_timeout_seconds
        self._budget: BufferBudget = app.state.buffers
        self._timer: asyncio.TimerHandle | None = None
        self._header_bytes = self._discarded_bytes = 0
        self._closed: asyncio.Future[None] = self.loop.create_future()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._reset_header_bytes()
        super().connection_lost(exc)
        self._closed.set_result(None)

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)  # reset if `data` ends the headers, or holds body
        super().data_received(data)
        if self.transport.is_closing():
            return
        if self._header_bytes > MAX_HEADER_BYTES:
            self.send_400_response("The URL and headers are over 128 KiB.")
        elif self._header_bytes and not self._budget.reserve(self, self._header_bytes):
            self.transport.close()
        elif self._no_route_running() and not (self._timer or self.timeout_keep_alive_task):
            self._start_timer()

    def on_headers_complete(self) -> None:
        self._stop_timer()
        self._reset_header_bytes()
        cast(Scope, self.scope)["connection_closed"] = self._closed
        super().on_headers_complete()
        if self.cycle is not None:
            self.cycle.transport = cast(asyncio.Transport, _ReplyTransport(self.transport))

    def on_body(self, body: bytes) -> None:
        self._reset_header_bytes()
        if self._no_route_running():  # many clients read the reply only after sending everything
            self._discarded_bytes += len(body)
            if self._discarded_bytes >= MIN_PROGRESS_BYTES:
                self._start_timer()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._reset_header_bytes()
        if self._no_route_running():  # the connection is idle now
            self._stop_timer()
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )
        else:
            cast(Scope, self.scope)["body_bytes"] = len(self.cycle.body)
            if not self.pipeline:  # a large body pauses reading, which would hide a disconnect
                self.flow.resume_reading()
        super().on_message_complete()

    def on_message_begin(self) -> None:
        self._unset_keepalive_if_required()  # it may follow a discarded body in the same packet
        super().on_message_begin()

    def _no_route_running(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _reset_header_bytes(self) -> None:
        self._header_bytes = 0
        self._budget.release(self)

    def _start_timer(self) -> None:
        self._stop_timer()
        self._discarded_bytes = 0
        self._timer = self.loop.call_later(self._timeout, self.transport.close)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
