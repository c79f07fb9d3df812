"""Batches waiting work, and runs one batch at a time.

When a batch ends, the next takes the waiting items up to a token budget, with no timer. Long
requests run round robin, one slice at a time, and get half of the time while short ones wait, so
neither starves the other. A batch runs on the model thread, unless its function allows it to be
split between the streams. The scheduling itself runs on the event loop.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from headwater.engine.threads import BatchFunction, ModelThreads
from headwater.errors import OverloadedError, UnavailableError
from headwater_models.streams import Plan

Item = TypeVar("Item")
Result = TypeVar("Result")

# Event-loop iterations to wait after a batch. A generation submits its next step within these, so
# concurrent generations stay in one batch.
_REJOIN_TURNS = 3


@dataclass(eq=False)
class _Work:
    function: BatchFunction
    budget: int
    splittable: bool
    """Whether several threads may call the function at once."""
    items: Sequence[Any]
    costs: list[int]
    waiting: deque[int]
    """The items not yet run, longest first, so that a batch holds similar lengths."""
    future: asyncio.Future[list[Any]]
    results: dict[int, Any] = field(default_factory=dict)


_Batch = dict[_Work, list[int]]


@dataclass
class Totals:
    batches: int = 0
    tokens: int = 0
    busy_seconds: float = 0
    refused: int = 0


class Batcher:
    def __init__(self, plan: Plan, capacity: int) -> None:
        self.totals = Totals()
        self.observe: Callable[[int], None] = lambda tokens: None
        """Called with each batch's tokens."""
        self._capacity = capacity
        self._plan = plan
        self._threads = ModelThreads(plan)
        self._short: deque[_Work] = deque()
        self._long: deque[_Work] = deque()
        self._short_credit = 0.0  # seconds left for short work before the next long slice
        self._driver: asyncio.Task[None] | None = None
        self._preparing = 0
        self._closed = False

    @property
    def queued(self) -> int:
        return len(self._short) + len(self._long)

    def admit(self) -> None:
        waiting = self.queued + self._preparing
        if waiting >= self._capacity:
            self.totals.refused += 1
            raise OverloadedError(
                f"{waiting} requests are waiting for a model, which is max_queue. "
                "Try again shortly, or send more inputs in each request."
            )

    async def prepare(self, function: Callable[[], Result]) -> Result:
        """Run `function` on another thread. Its request holds a place in the queue meanwhile."""
        self._preparing += 1
        try:
            return await asyncio.to_thread(function)
        finally:
            self._preparing -= 1

    async def map(
        self,
        function: Callable[[list[Item]], Iterable[Result]],
        items: Sequence[Item],
        costs: Iterable[int],
        *,
        budget: int | None = None,
        splittable: bool = False,
    ) -> list[Result]:
        if self._closed:
            raise UnavailableError("The server is shutting down. Try again shortly.")
        if not items:
            return []
        tokens = [max(cost, 1) for cost in costs]
        order = deque(sorted(range(len(items)), key=lambda index: -tokens[index]))
        future = asyncio.get_running_loop().create_future()
        budget = budget or self._plan.batch_tokens
        work = _Work(function, budget, splittable, items, tokens, order, future)
        queue = self._short if sum(tokens) <= self._plan.batch_tokens // 4 else self._long
        queue.append(work)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        try:
            return await work.future
        finally:
            if work in queue:  # it was cancelled, or one of its slices has failed
                queue.remove(work)

    async def close(self) -> None:
        self._closed = True
        for work in (*self._short, *self._long):
            work.future.cancel()
        if self._driver:
            await asyncio.wait([self._driver])
        self._threads.close()

    async def _drive(self) -> None:
        while self.queued:
            short = bool(self._short) and (self._short_credit >= 0 or not self._long)
            if batch := self._gather(self._short if short else self._long):
                start = time.perf_counter()
                await self._run(batch)
                seconds = time.perf_counter() - start
                self.totals.busy_seconds += seconds
                if not short:
                    self._short_credit = min(self._short_credit, 0) + seconds
                elif self._long:
                    self._short_credit -= seconds
                # A long request that has had a slice goes to the back of the queue.
                for work in batch:
                    if work in self._long:
                        self._long.remove(work)
                        self._long.append(work)
            for _ in range(_REJOIN_TURNS):
                await asyncio.sleep(0)

    def _gather(self, queue: deque[_Work]) -> _Batch:
        """Items that share the first request's function. One over the budget runs alone."""
        batch: _Batch = {}
        function, remaining = queue[0].function, queue[0].budget
        # Parts are not quite even, and one just past its share would be padded to the next size.
        spare = remaining // 32 if queue[0].splittable else 0
        for work in list(queue):
            if work.future.done():
                queue.remove(work)
            elif remaining > spare and work.function == function:
                # Take the longest items that fit, then fill the batch with the shortest.
                for end, take in ((0, work.waiting.popleft), (-1, work.waiting.pop)):
                    while work.waiting and (
                        not batch or max(work.costs[work.waiting[end]], spare) <= remaining
                    ):
                        remaining -= work.costs[work.waiting[end]]
                        batch.setdefault(work, []).append(take())
                if not work.waiting:
                    queue.remove(work)
        return batch

    async def _run(self, batch: _Batch) -> None:
        first = next(iter(batch))
        places = [(work, index) for work, indices in batch.items() for index in indices]
        items = [work.items[index] for work, index in places]
        costs = [work.costs[index] for work, index in places]
        parts = self._plan.split(costs) if first.splittable else [list(range(len(items)))]
        self.totals.batches += 1
        self.totals.tokens += sum(costs)
        self.observe(sum(costs))
        try:
            results = await self._threads.run(first.function, items, parts)
            answers = list(zip(places, results, strict=True))
        except Exception as error:
            for work, indices in batch.items():
                if work.future.done():
                    continue
                if len(batch) == 1:
                    work.future.set_exception(error)
                else:  # retry each request alone, so that only the faulty one fails
                    await self._run({work: indices})
            return
        for (work, index), result in answers:
            work.results[index] = result
        for work in batch:
            if not work.waiting and not work.future.done():
                work.future.set_result([work.results[index] for index in range(len(work.items))])
