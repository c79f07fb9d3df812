"""Limits on requests that are still arriving, and cancellation when a client disconnects."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from starlette.requests import ClientDisconnect, Request

from headwater.errors import RequestTimeoutError
from headwater.settings import Limit, Settings

MIN_PROGRESS_BYTES = 256  # of a body, in each period of read_timeout_seconds
SMALL_REQUEST_BYTES = 2**16


@dataclass
class BufferBudget:
    """Counts the bytes that unparsed requests hold in memory. Used only on the event loop."""

    limit: int
    total: int = 0
    _sizes: dict[object, int] = field(default_factory=dict)

    def reserve(self, owner: object, size: int) -> bool:
        """Set the size of `owner`'s buffer, if it fits. A request that is alone always fits."""
        others = self.total - self._sizes.get(owner, 0)
        # Large requests cannot use the last eighth, so they never shut out small ones.
        limit = self.limit if size <= SMALL_REQUEST_BYTES else self.limit * 7 // 8
        if others and others + size > limit:
            return False
        self._sizes[owner], self.total = size, others + size
        return True

    def release(self, owner: object) -> None:
        self.total -= self._sizes.pop(owner, 0)


async def stream_body(request: Request, settings: Settings, limit: Limit) -> AsyncIterator[bytes]:
    """The body's chunks, within a size limit and the read timeout."""
    settings.enforce(limit, int(request.headers.get("content-length", 0)))
    received = last_progress = 0
    seconds_left, more = settings.read_timeout_seconds, True
    while more:
        started = time.monotonic()  # only time spent waiting for the client counts
        try:
            async with asyncio.timeout(seconds_left):
                message = await request.receive()
        except TimeoutError:
            raise RequestTimeoutError(
                f"The body stopped arriving after {received:,} bytes. Check its Content-Length. "
                "For a slow sender, raise HEADWATER_READ_TIMEOUT_SECONDS, which is "
                f"{settings.read_timeout_seconds:g}."
            ) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, more = message.get("body", b""), message.get("more_body", False)
        received += len(chunk)
        settings.enforce(limit, received)
        seconds_left -= time.monotonic() - started
        if received - last_progress >= MIN_PROGRESS_BYTES:
            seconds_left, last_progress = settings.read_timeout_seconds, received
        yield chunk


class cancel_on_disconnect:
    """Cancel the block, and raise ClientDisconnect, if the client leaves. Read the body first."""

    def __init__(self, request: Request) -> None:
        self._closed: asyncio.Future[None] = request.scope["connection_closed"]
        self._task = asyncio.current_task()
        self._cancelled = False

    async def __aenter__(self) -> None:
        self._closed.add_done_callback(self._cancel)

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._closed.remove_done_callback(self._cancel)
        task, self._task = self._task, None  # the callback may be scheduled already
        if self._cancelled and task and not task.uncancel() and kind is asyncio.CancelledError:
            raise ClientDisconnect from None

    def _cancel(self, _: object) -> None:
        if self._task:
            self._cancelled = self._task.cancel()
