"""Shares a queue or a limited resource between API keys."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from headwater.storage.callers import current_caller


class Places:
    """Counts what each key has in a queue. It has no lock of its own."""

    def __init__(self) -> None:
        self.total = 0
        self.by_key: Counter[str] = Counter()

    def has_room(self, capacity: int) -> bool:
        """A full queue still takes a request of a key that has less than an equal share of it."""
        if self.total < capacity:
            return True
        own = self.by_key[current_caller.get().name]
        return own < max(capacity // (len(self.by_key) + (not own)), 1)

    def add(self, key: str, amount: int) -> None:
        self.total += amount
        self.by_key[key] += amount
        if not self.by_key[key]:
            del self.by_key[key]

    @contextmanager
    def hold(self) -> Iterator[None]:
        self.add(key := current_caller.get().name, 1)
        try:
            yield
        finally:
            self.add(key, -1)


class FairSemaphore:
    """The waiting key that holds the least goes next. One key's callers keep their order.

    Up to `spare` more is given to keys that hold at most half of that, so that they need not wait
    for a key that has taken all the rest. `waiting` counts the callers that wait.
    """

    def __init__(self, capacity: int, spare: int = 0, waiting: Places | None = None) -> None:
        self._waiting = waiting or Places()
        self._capacity, self._spare = capacity, spare
        self._held = Places()
        self._queues: dict[str, deque[tuple[int, asyncio.Future[None]]]] = {}

    @asynccontextmanager
    async def hold(self, amount: int = 1) -> AsyncIterator[None]:
        key, turn = current_caller.get().name, asyncio.get_running_loop().create_future()
        self._queues.setdefault(key, deque()).append((amount, turn))
        try:
            self._grant()
            with self._waiting.hold():
                await turn
            yield
        finally:
            if not turn.cancelled():
                self._held.add(key, -amount)
            self._grant()

    def _grant(self) -> None:
        held = self._held.by_key
        while self._queues:
            key = min(self._queues, key=held.__getitem__)
            amount, turn = self._queues[key][0]
            if not turn.cancelled():
                spare = self._spare if held[key] + amount <= self._spare // 2 else 0
                if self._held.total + amount > self._capacity + spare:
                    return
                self._held.add(key, amount)
                turn.set_result(None)
            queue = self._queues.pop(key)  # of keys that hold the same, it is now the last
            queue.popleft()
            if queue:
                self._queues[key] = queue
