"""Batches waiting work, and runs one batch at a time.

When a batch ends, the next takes the waiting items up to a token budget, with no timer. It is for
the API key that has had the least time, and other keys' work for the same model joins it. Within a
key, long requests run round robin, one slice at a time, and get half of the time while short ones
wait, so neither starves the other. A batch runs on the model thread, unless its function allows it
to be split between the streams. The scheduling itself runs on the event loop.

While other keys are sending short requests, a key's slow batch is paused for them. That needs one
of the two functions to be stateless, so batches that have state are kept small instead.
"""

import asyncio
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeVar

from headwater.engine.pausing import pausable
from headwater.engine.threads import BatchFunction, ModelThreads, in_thread
from headwater.engine.turns import Places
from headwater.errors import OverloadedError, UnavailableError
from headwater.storage.callers import SERVER, current_caller
from headwater_models.streams import Plan

Item = TypeVar("Item")
Result = TypeVar("Result")

# Event-loop iterations to wait after a batch. A generation submits its next step within these, so
# concurrent generations stay in one batch.
_REJOIN_TURNS = 3
# For this long after a key's short request, the other keys' batches make way for the next one.
_ACTIVE_SECONDS = 10
# A key that has had this much more time than the one whose turn it is adds little to its batch.
_AHEAD_SECONDS = 0.02
# A batch that is quicker than this is not worth pausing.
_SLOW_SECONDS = 0.025
_LONGEST_WAIT_SECONDS = 0.01


@dataclass(eq=False)
class _Account:
    """One key's waiting work, and the time that it has had."""

    short: deque["_Work"] = field(default_factory=deque)
    long: deque["_Work"] = field(default_factory=deque)
    short_credit: float = 0
    """The seconds left for its short work before its next long slice."""
    seconds: float = 0
    """Raised to the other keys' when it returns, so that an idle key saves up no time."""
    last_batch_seconds: float = 0
    """Its share of the last batch that was its turn."""


@dataclass(eq=False)
class _Work:
    key: str
    queue: deque["_Work"] | None
    """None once it has left its queue."""
    function: BatchFunction
    budget: int
    splittable: bool
    """Whether several threads may call the function at once."""
    stateless: bool
    """Whether the function may run while any other is paused, and be paused for any other."""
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
    seconds_by_key: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


class Batcher:
    def __init__(self, plan: Plan, capacity: int) -> None:
        self.totals = Totals()
        self.observe: Callable[[int], None] = lambda tokens: None
        """Called with each batch's tokens."""
        self.slice_tokens = max(plan.batch_tokens // 16, 1)
        """A key's part of a batch that has state, while other keys are active."""
        self._capacity = capacity
        self._plan = plan
        self._threads = ModelThreads(plan)
        self._overtaking_threads: ModelThreads | None = None
        self._last_overtaken = -math.inf
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)
        self._queued, self._places = Places(), Places()  # places also count `prepare`
        self._turn_seconds = 0.0  # the time that the latest turn's key had had before it
        self._last_short: deque[tuple[str, float]] = deque(maxlen=2)  # of the last two keys
        self._short_requests = 0  # waiting or running
        self._no_short_requests = threading.Event()
        self._no_short_requests.set()
        self._changed = asyncio.Event()
        self._driver: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def queued(self) -> int:
        return self._queued.total

    def others_active(self, key: str) -> bool:
        """Whether another key has sent a short request lately."""
        latest = max((at for other, at in self._last_short if other != key), default=-math.inf)
        return time.monotonic() - latest < _ACTIVE_SECONDS

    def wait_for_short_work(self) -> None:
        """For a thread that prepares a large input: a pass would wait for it to release the GIL
        after each operator. The wait is bounded, so that the large input still advances."""
        self._no_short_requests.wait(_LONGEST_WAIT_SECONDS)

    def admit(self) -> None:
        if not self._places.has_room(self._capacity):
            self.totals.refused += 1
            raise OverloadedError(
                f"{self._places.total} requests are waiting for a model, which fills max_queue. "
                "Try again shortly, or send more inputs in each request."
            )

    async def prepare(self, function: Callable[[], Result], characters: int = 0) -> Result:
        """Run `function` on another thread. Its request holds a place in the queue meanwhile."""
        with self._places.hold():
            return await in_thread(characters, function)

    async def map(
        self,
        function: Callable[[list[Item]], Iterable[Result]],
        items: Sequence[Item],
        costs: Iterable[int],
        *,
        budget: int | None = None,
        splittable: bool = False,
        stateless: bool = False,
    ) -> list[Result]:
        if self._closed:
            raise UnavailableError("The server is shutting down. Try again shortly.")
        if not items:
            return []
        tokens = [max(cost, 1) for cost in costs]
        order = deque(sorted(range(len(items)), key=lambda index: -tokens[index]))
        future = asyncio.get_running_loop().create_future()
        key, short = current_caller.get().name, sum(tokens) <= self._plan.batch_tokens // 4
        account, budget = self._accounts[key], budget or self._plan.batch_tokens
        account.seconds = max(account.seconds, self._turn_seconds)
        queue = account.short if short else account.long
        work = _Work(
            key, queue, function, budget, splittable, stateless, items, tokens, order, future
        )
        queue.append(work)
        for places in (self._queued, self._places):
            places.add(key, 1)
        if short and key != SERVER.name:  # the server's own work, a shadow's, can wait
            if self._last_short and self._last_short[-1][0] == key:
                self._last_short.pop()
            self._last_short.append((key, time.monotonic()))
            self._changed.set()
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        self._count_short(int(short))
        try:
            return await work.future
        finally:
            self._count_short(-int(short))
            self._dequeue(work)  # if it was cancelled, or one of its slices has failed

    async def close(self) -> None:
        self._closed = True
        for account in self._accounts.values():
            for work in (*account.short, *account.long):
                work.future.cancel()
        if self._driver:
            await asyncio.wait([self._driver])
        self._threads.close()
        self._end_overtaking_threads()

    def _count_short(self, change: int) -> None:
        self._short_requests += change
        if self._short_requests:
            self._no_short_requests.clear()
        elif change:
            self._no_short_requests.set()

    def _dequeue(self, work: _Work) -> None:
        if work.queue is not None:
            work.queue.remove(work)
            work.queue = None
            for places in (self._queued, self._places):
                places.add(work.key, -1)

    def _in_turn(self) -> list[_Account]:
        """The accounts that have work waiting, least time first."""
        waiting = (self._accounts[key] for key in self._queued.by_key)
        return sorted(waiting, key=attrgetter("seconds"))

    async def _drive(self) -> None:
        while accounts := self._in_turn():
            account = accounts[0]
            self._turn_seconds = max(self._turn_seconds, account.seconds)
            short = bool(account.short) and (account.short_credit >= 0 or not account.long)
            if batch := self._gather(accounts, short=short):
                key = next(iter(batch)).key
                large = not short or _tokens_by_key(batch)[key] > self.slice_tokens
                slow = large or account.last_batch_seconds > _SLOW_SECONDS
                if time.monotonic() - self._last_overtaken > _ACTIVE_SECONDS:
                    self._end_overtaking_threads()
                if slow and self.others_active(key):
                    seconds = await self._run_with_pauses(batch, account)
                else:
                    seconds = await self._timed_run(batch, self._threads)
                self._charge(batch, seconds, short=short)
            await _let_callers_rejoin()

    def _gather(self, accounts: list[_Account], *, short: bool) -> _Batch:
        """Items that share the first request's function. One over the budget runs alone.

        The first account takes what it can. Each of the others then adds no more than that, or
        than a slice if it is not ahead, so that it slows the batch little.
        """
        batch: _Batch = {}
        queues = [account.short if short else account.long for account in accounts]
        first = queues[0][0]
        # Parts are not quite even, and one just past its share would be padded to the next size.
        spare = first.budget // 32 if first.splittable else 0
        sliced = not first.stateless and self.others_active(first.key)
        limit = self.slice_tokens if sliced else first.budget
        used = own = self._take(queues[0], first.function, batch, limit, spare)
        for account, queue in zip(accounts[1:], queues[1:], strict=True) if batch else ():
            ahead = account.seconds - accounts[0].seconds > _AHEAD_SECONDS
            limit = min(own if ahead else max(own, self.slice_tokens), first.budget - used)
            used += self._take(queue, first.function, batch, limit, 0)
        return batch

    def _take(
        self, queue: deque[_Work], function: BatchFunction, batch: _Batch, limit: int, spare: int
    ) -> int:
        """Move up to `limit` tokens into the batch, or to within `spare` of it. Returns them."""
        remaining = limit
        for work in list(queue):
            if work.future.done():
                self._dequeue(work)
            elif (remaining > spare or not batch) and work.function == function:
                # Take the longest items that fit, then fill the batch with the shortest.
                for end, take in ((0, work.waiting.popleft), (-1, work.waiting.pop)):
                    while work.waiting and (
                        not batch or max(work.costs[work.waiting[end]], spare) <= remaining
                    ):
                        remaining -= work.costs[work.waiting[end]]
                        batch.setdefault(work, []).append(take())
                if not work.waiting:
                    self._dequeue(work)
        return limit - remaining

    def _charge(self, batch: _Batch, seconds: float, *, short: bool) -> None:
        """Divide a batch's time among its keys, by their tokens."""
        tokens = _tokens_by_key(batch)
        for work in batch:
            if not short and work.queue is not None:  # it has had a slice, so it goes to the back
                work.queue.remove(work)
                work.queue.append(work)
        self.totals.busy_seconds += seconds
        per_token = seconds / sum(tokens.values())
        for key, count in tokens.items():
            account, share = self._accounts[key], count * per_token
            account.seconds += share
            if key == next(iter(batch)).key:
                account.last_batch_seconds = share
            self.totals.seconds_by_key[key] += share
            if not short:
                account.short_credit = min(account.short_credit, 0) + share
            elif account.long:
                account.short_credit -= share

    async def _run_with_pauses(self, batch: _Batch, owner: _Account) -> float:
        """Run a batch, letting keys that have had less time overtake it. Returns its own time."""
        may_run, stateless = threading.Event(), next(iter(batch)).stateless
        may_run.set()
        start, paused_seconds = time.perf_counter(), 0.0
        running = asyncio.create_task(self._run(batch, self._threads, may_run))
        running.add_done_callback(lambda _: self._changed.set())
        while not running.done():
            had = owner.seconds + time.perf_counter() - start - paused_seconds
            able = [
                account
                for account in self._in_turn()
                if account is not owner
                and account.short
                and (stateless or account.short[0].stateless)
            ]
            if not able or able[0].seconds > had:
                may_run.set()
                self._changed.clear()
                loop = asyncio.get_running_loop()
                due = able and loop.call_later(able[0].seconds - had + 0.001, self._changed.set)
                await self._changed.wait()
                if due:
                    due.cancel()
            elif overtaking := self._gather(able, short=True):
                may_run.clear()
                self._last_overtaken = time.monotonic()
                self._overtaking_threads = self._overtaking_threads or ModelThreads(self._plan)
                seconds = await self._timed_run(overtaking, self._overtaking_threads)
                self._charge(overtaking, seconds, short=True)
                paused_seconds += seconds
                await _let_callers_rejoin()
        await running
        return time.perf_counter() - start - paused_seconds

    def _end_overtaking_threads(self) -> None:
        """A second OpenMP pool slows the first, so it is kept only while it may be needed."""
        if self._overtaking_threads:
            self._overtaking_threads.close()
            self._overtaking_threads = None

    async def _timed_run(self, batch: _Batch, threads: ModelThreads) -> float:
        start = time.perf_counter()
        await self._run(batch, threads)
        return time.perf_counter() - start

    async def _run(
        self, batch: _Batch, threads: ModelThreads, may_run: threading.Event | None = None
    ) -> None:
        first = next(iter(batch))
        places = [(work, index) for work, indices in batch.items() for index in indices]
        items = [work.items[index] for work, index in places]
        costs = [work.costs[index] for work, index in places]
        parts = self._plan.split(costs) if first.splittable else [list(range(len(items)))]
        self.totals.batches += 1
        self.totals.tokens += sum(costs)
        self.observe(sum(costs))
        try:
            function = pausable(first.function, may_run) if may_run else first.function
            results = await threads.run(function, items, parts)
            answers = list(zip(places, results, strict=True))
        except Exception as error:
            for work, indices in batch.items():
                if work.future.done():
                    continue
                if len(batch) == 1:
                    work.future.set_exception(error)
                else:  # retry each request alone, so that only the faulty one fails
                    await self._run({work: indices}, threads, may_run)
            return
        for (work, index), result in answers:
            work.results[index] = result
        for work in batch:
            if not work.waiting and not work.future.done():
                work.future.set_result([work.results[index] for index in range(len(work.items))])


def _tokens_by_key(batch: _Batch) -> dict[str, int]:
    tokens: defaultdict[str, int] = defaultdict(int)
    for work, indices in batch.items():
        tokens[work.key] += sum(map(work.costs.__getitem__, indices))
    return tokens


async def _let_callers_rejoin() -> None:
    for _ in range(_REJOIN_TURNS):
        await asyncio.sleep(0)
