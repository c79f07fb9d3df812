"""Passes over rows in cache-sized blocks, with a callback between blocks that can cancel work."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_CELLS = 2**16
PARALLEL_CELLS = 2**20  # less work than this is not worth a thread
STRIPES = 8  # fixed, so that no sum depends on the number of threads

_watcher: ContextVar[Callable[[], None] | None] = ContextVar("watcher", default=None)
_threads = ContextVar("threads", default=1)


@contextmanager
def watched(watcher: Callable[[], None], threads: int = 1) -> Iterator[None]:
    """Call `watcher` at each `heartbeat` of the enclosed work. It cancels the work by raising."""
    tokens = _watcher.set(watcher), _threads.set(threads)
    try:
        # Overflow and 0/0 are expected in places, and come out as null with a notice.
        with np.errstate(all="ignore"):
            yield
    finally:
        _watcher.reset(tokens[0])
        _threads.reset(tokens[1])


def heartbeat() -> None:
    if watcher := _watcher.get():
        watcher()


def blocks(rows: int, width: int) -> Iterator[slice]:
    size = max(BLOCK_CELLS // max(width, 1), 2 * width)
    for start in range(0, rows, size):
        heartbeat()
        yield slice(start, min(start + size, rows))


def by_stripes(function: Callable[[slice], Result], rows: int, width: int) -> list[Result]:
    """Map `function` over a few contiguous slices that cover all rows."""
    if rows * width < PARALLEL_CELLS:
        return [function(slice(0, rows))]
    stripes = [slice(k * rows // STRIPES, (k + 1) * rows // STRIPES) for k in range(STRIPES)]
    return each(function, stripes, rows * width)


def each(function: Callable[[Item], Result], items: Sequence[Item], cells: int) -> list[Result]:
    """Map `function` over `items`, in several threads if the work has many `cells`."""
    results: dict[int, Result] = {}
    pending, failed = iter(range(len(items))), threading.Event()

    def drain() -> None:
        for index in pending:
            heartbeat()
            results[index] = function(items[index])

    def stop_if_failed() -> None:
        if failed.is_set():
            raise CancelledError

    def drain_in_thread() -> None:
        with watched(stop_if_failed):
            drain()

    extra_threads = min(_threads.get(), STRIPES, len(items)) - 1 if cells >= PARALLEL_CELLS else 0
    with ThreadPoolExecutor(max(extra_threads, 1), "analysis") as pool:
        futures = [pool.submit(drain_in_thread) for _ in range(extra_threads)]
        try:
            drain()
        except BaseException:
            failed.set()
            raise
    for future in futures:
        future.result()
    return [results[index] for index in range(len(items))]
