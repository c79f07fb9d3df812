"""Limits the total size of the KV caches of one model's running generations."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from headwater.errors import OverloadedError

MAX_SEQUENCES = 32


class KVCacheBudget:
    """Generations queue, first in first out, until their tokens fit."""

    def __init__(self, tokens: int) -> None:
        self._capacity = self._free = tokens
        self._lock = asyncio.Lock()
        self._freed = asyncio.Event()
        self._waiting = 0

    @classmethod
    def for_context(cls, context: int) -> "KVCacheBudget":
        return cls(min(max(2 * context, 8192), 32768))

    def admit(self, max_queue: int) -> None:
        if self._waiting >= max_queue:
            raise OverloadedError(
                f"{self._waiting} generations are waiting for this model, which is max_queue. "
                "Try again shortly."
            )

    def max_sequences(self, length: int) -> int:
        """How many sequences of this length fit at once; at least one."""
        return max(1, min(MAX_SEQUENCES, self._capacity // length))

    @asynccontextmanager
    async def reserve(self, sequences: int, length: int) -> AsyncIterator[None]:
        tokens = min(self._capacity, sequences * max(length, self._capacity // MAX_SEQUENCES))
        self._waiting += 1
        try:
            async with self._lock:
                while self._free < tokens:
                    self._freed.clear()
                    await self._freed.wait()
                self._free -= tokens
        finally:
            self._waiting -= 1
        try:
            yield
        finally:
            self._free += tokens
            self._freed.set()
