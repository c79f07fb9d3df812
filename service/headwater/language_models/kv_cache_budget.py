"""Limits the total size of the KV caches of one model's running generations."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from headwater.engine.turns import FairSemaphore, Places
from headwater.errors import OverloadedError

MAX_SEQUENCES = 64


class KVCacheBudget:
    """One request may hold half of the budget, and all large requests together three quarters.

    Keys take turns, and those that hold little may go a quarter past the budget.
    """

    def __init__(self, context: int) -> None:
        self._capacity = min(max(2 * context, 8192), 32768)
        self._waiting = Places()
        self._all = FairSemaphore(self._capacity, self._capacity // 4, self._waiting)
        self._large = FairSemaphore(self._capacity * 3 // 4, waiting=self._waiting)

    def admit(self, max_queue: int) -> None:
        if not self._waiting.has_room(max_queue):
            raise OverloadedError(
                f"{self._waiting.total} generations are waiting for this model, which fills "
                "max_queue. Try again shortly."
            )

    def request_share(self) -> FairSemaphore:
        return FairSemaphore(self._capacity // 2)

    def max_sequences(self, length: int) -> int:
        """How many sequences of this length one request may run at once; at least one."""
        return self._capacity // 2 // self._cost(length)

    def is_large(self, sequences: int, length: int) -> bool:
        return sequences * self._cost(length) > self._capacity // 8

    @asynccontextmanager
    async def reserve(
        self, share: FairSemaphore, sequences: int, length: int, *, large: bool
    ) -> AsyncIterator[None]:
        # Large requests wait in a queue of their own, where they hold up no small one.
        queues = (share, self._large, self._all) if large else (self._all,)
        async with AsyncExitStack() as held:
            for queue in queues:
                await held.enter_async_context(queue.hold(sequences * self._cost(length)))
            yield

    def _cost(self, length: int) -> int:
        return min(max(length, self._capacity // MAX_SEQUENCES), self._capacity // 2)
