"""Passes over the rows in cache-sized blocks, between which long work can be watched or stopped."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

BLOCK_CELLS = 2**17

_watcher: ContextVar[Callable[[], None] | None] = ContextVar("watcher", default=None)


@contextmanager
def watched(watcher: Callable[[], None]) -> Iterator[None]:
    """Call `watcher` often during the enclosed work. It raises to stop that work."""
    token = _watcher.set(watcher)
    try:
        # Overflow and 0/0 are expected in places, and come out as null with a notice.
        with np.errstate(all="ignore"):
            yield
    finally:
        _watcher.reset(token)


def heartbeat() -> None:
    if watcher := _watcher.get():
        watcher()


def blocks(rows: int, width: int) -> Iterator[slice]:
    size = max(BLOCK_CELLS // max(width, 1), 2 * width)
    for start in range(0, rows, size):
        heartbeat()
        yield slice(start, min(start + size, rows))
