"""Which thread work runs on, and with how many cores.

Each thread that runs a parallel torch operator gets an OpenMP thread pool, and keeps it until it
ends. Once those pools have more threads than there are cores, GNU OpenMP sleeps between operators
instead of spinning, which makes one sentence's pass 50% slower. So only the model thread keeps
one: streams of one core need none, and wider streams end before the model thread runs.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import torch

from headwater.storage.callers import current_caller
from headwater_models.streams import Plan, use_threads

Result = TypeVar("Result")
BatchFunction = Callable[[list[Any]], Iterable[Any]]

# Below this, handing text to another thread takes longer than the work on it.
INLINE_CHARACTERS = 2000
_CALL_CHARACTERS = 20
_LARGE_CHARACTERS = 50_000
_THREADS_PER_KEY = min(32, (os.cpu_count() or 1) + 4) // 2  # half of asyncio's
_threads_of_keys: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()
_large_tasks: set[asyncio.Future[Any]] = set()

others_active: ContextVar[bool] = ContextVar("others_active", default=False)
"""Whether other keys were sending short requests when this request began."""


def work_of(texts: Iterable[str | tuple[str, str | None]]) -> int:
    """The cost of tokenizing these texts or pairs, in characters."""
    parts = (part for text in texts for part in ([text] if isinstance(text, str) else text))
    return sum(len(part) + _CALL_CHARACTERS for part in parts if part is not None)


async def off_loop(characters: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function`, on another thread if `characters` is enough to stall the event loop."""
    if characters <= INLINE_CHARACTERS:
        return function(*arguments)
    return await in_thread(characters, function, *arguments)


async def in_thread(characters: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """`asyncio.to_thread`, of whose threads one API key cannot take all.

    While other keys are active, a key's large tasks run one at a time, and at a low priority.
    """
    loop, large = asyncio.get_running_loop(), characters > _LARGE_CHARACTERS and others_active.get()
    semaphore = _threads_of_keys.setdefault(
        (loop, current_caller.get().name, large),
        asyncio.Semaphore(1 if large else _THREADS_PER_KEY),
    )
    await semaphore.acquire()
    call = partial(copy_context().run, function, *arguments)
    running = loop.run_in_executor(_LOW_PRIORITY_THREADS if large else None, call)

    def finish(_: object) -> None:
        """A thread cannot be stopped, so its place stays taken even if the caller has left."""
        semaphore.release()
        if not running.cancelled():
            running.exception()  # or asyncio would log that nobody read it
        if large:
            _large_tasks.discard(running)
            set_switch_interval()

    running.add_done_callback(finish)
    if large:
        _large_tasks.add(running)
        set_switch_interval()
    return await asyncio.shield(running)


def set_switch_interval() -> None:
    """The model thread reacquires the GIL after each of a pass's 200 operators. By default it
    would wait up to 5 ms each time for a thread that is reading texts or building a reply."""
    sys.setswitchinterval(0.0001 if _large_tasks else 0.0005)


def _lower_priority() -> None:
    if sys.platform == "linux":  # elsewhere a priority is the whole process's
        os.nice(19)


_LOW_PRIORITY_THREADS = ThreadPoolExecutor(_THREADS_PER_KEY, "large-inputs", _lower_priority)


def use_one_thread() -> None:
    """Run torch serially in this thread and in new ones, unless they call `use_threads`."""
    torch.set_num_threads(1)


class ModelThreads:
    """The model thread, which has all the cores, and the streams, which divide them."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._model = ThreadPoolExecutor(1, "model", use_threads, (plan.threads,))
        self._streams: ThreadPoolExecutor | None = None

    async def run(
        self, function: BatchFunction, items: list[Any], parts: list[list[int]]
    ) -> list[Any]:
        """Each item's result. One part runs on the model thread, and several on a stream each."""
        if len(parts) == 1:
            self._end_stream_pools()
            return await _submit(self._model, function, items)
        plan = self._plan
        self._streams = self._streams or ThreadPoolExecutor(
            plan.streams, "stream", use_threads, (plan.stream_threads,)
        )
        calls = [_submit(self._streams, function, [items[at] for at in part]) for part in parts]
        results: dict[int, Any] = {}
        # Wait for every part even if one fails, so that no stream runs beside the next batch.
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
        for part, outcome in zip(parts, outcomes, strict=True):
            if isinstance(outcome, BaseException):
                raise outcome
            results.update(zip(part, outcome, strict=True))
        return [results[at] for at in range(len(items))]

    def close(self) -> None:
        self._model.shutdown()
        if self._streams:
            self._streams.shutdown()

    def _end_stream_pools(self) -> None:
        if self._streams and self._plan.stream_threads > 1:
            self._streams.shutdown(wait=False)
            self._streams = None


def _submit(
    threads: ThreadPoolExecutor, function: BatchFunction, items: list[Any]
) -> asyncio.Future[list[Any]]:
    return asyncio.wrap_future(threads.submit(lambda: list(function(items))))
