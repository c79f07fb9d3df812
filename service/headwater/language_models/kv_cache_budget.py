"""Limits the total size of the KV caches of one model's running generations."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from headwater.errors import OverloadedError

MAX_SEQUENCES = 64


class TokenSemaphore:
    """Callers queue, first in first out, until their tokens fit."""

    def __init__(self, tokens: int) -> None:
        self.waiting = 0
        self._free = tokens
        self._lock = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def hold(self, tokens: int) -> AsyncIterator[None]:
        self.waiting += 1
        try:
            async with self._lock:
                while self._free < tokens:
                    self._freed.clear()
                    await self._freed.wait()
                self._free -= tokens
        finally:
            self.waiting -= 1
        try:
            yield
        finally:
            self._free += tokens
            self._freed.set()


class KVCacheBudget:
    """One request may hold half of the budget, and all large requests together three quarters."""

    def __init__(self, context: int) -> None:
        self._capacity = min(max(2 * context, 8192), 32768)
        self._all = TokenSemaphore(self._capacity)
        self._large = TokenSemaphore(self._capacity * 3 // 4)

    def admit(self, max_queue: int) -> None:
        if (waiting := self._all.waiting + self._large.waiting) >= max_queue:
            raise OverloadedError(
                f"{waiting} generations are waiting for this model, which is max_queue. "
                "Try again shortly."
            )

    def request_share(self) -> TokenSemaphore:
        return TokenSemaphore(self._capacity // 2)

    def max_sequences(self, length: int) -> int:
        """How many sequences of this length one request may run at once; at least one."""
        return self._capacity // 2 // self._cost(length)

    def is_large(self, sequences: int, length: int) -> bool:
        return sequences * self._cost(length) > self._capacity // 8

    @asynccontextmanager
    async def reserve(
        self, share: TokenSemaphore, sequences: int, length: int, *, large: bool
    ) -> AsyncIterator[None]:
        # Large requests wait in a queue of their own, where they hold up no small one.
        queues = (share, self._large, self._all) if large else (self._all,)
        async with AsyncExitStack() as held:
            for queue in queues:
                await held.enter_async_context(queue.hold(sequences * self._cost(length)))
            yield

    def _cost(self, length: int) -> int:
        return min(max(length, self._capacity // MAX_SEQUENCES), self._capacity // 2)
