"""Threads for analyses, so that a long one stalls neither the event loop nor a short one."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from headwater.errors import InvalidError, OverloadedError
from headwater.settings import MIB, Settings
from headwater_models.regression.numerics.blocks import watched

T = TypeVar("T")

SHORT_THREADS = 4
LONG_WAITING = 4  # for each core
SHORT_SECONDS = 0.5  # of its own thread's time, after which work counts as long
YIELD_SECONDS = 0.001


class _Abandoned(BaseException):
    """The caller has gone."""


class AnalysisPool:
    """All work starts at once. Work that proves long must then wait for one of the cores."""

    def __init__(self, settings: Settings) -> None:
        long_places = settings.threads * LONG_WAITING
        self._settings = settings
        self._pool = ThreadPoolExecutor(long_places + SHORT_THREADS, "analysis")
        self._places = threading.Semaphore(long_places)
        self._cores = threading.Semaphore(settings.threads)
        self._admitted = 0
        self._reserved = 0
        # Passes over the rows are shared among threads already. On narrow blocks NumPy's own
        # threads gain little, and spin while they wait, at the cost of every other request.
        ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1)

    @contextmanager
    def admit(self) -> Iterator[None]:
        if self._admitted >= self._settings.max_queue:
            raise _overloaded(f"max_queue is {self._settings.max_queue:,}")
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1

    @contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """Hold bytes of the memory budget. Small claims, and one claim alone, always pass."""
        budget = self._settings.memory_budget_mb
        if self._reserved and size > MIB and self._reserved + size > budget * MIB:
            raise _overloaded(f"they would pass memory_budget_mb, which is {budget:,}")
        self._reserved += size
        try:
            yield
        finally:
            self._reserved -= size

    async def run(self, work: Callable[[], T]) -> T:
        """Cancelling stops the work at its next heartbeat."""
        abandoned = threading.Event()
        try:
            return await asyncio.wrap_future(self._pool.submit(self._supervise, work, abandoned))
        finally:
            abandoned.set()

    def _supervise(self, work: Callable[[], T], abandoned: threading.Event) -> T:
        began, yielded, long = time.thread_time(), time.monotonic(), False

        def heartbeat() -> None:
            nonlocal yielded, long
            if time.monotonic() - yielded < YIELD_SECONDS:
                return
            time.sleep(0)  # hands over the GIL, which a loop of small steps would otherwise hog
            if abandoned.is_set():
                raise _Abandoned
            if not long and time.thread_time() - began > SHORT_SECONDS:
                long = True
                self._take_core(held, abandoned)
            yielded = time.monotonic()

        with ExitStack() as held:
            return compute(work, heartbeat, self._settings.threads)

    def _take_core(self, held: ExitStack, abandoned: threading.Event) -> None:
        if not self._places.acquire(blocking=False):
            raise _overloaded("too many of them are long")
        held.callback(self._places.release)
        while not self._cores.acquire(timeout=0.1):
            if abandoned.is_set():
                raise _Abandoned
        held.callback(self._cores.release)


def compute(work: Callable[[], T], heartbeat: Callable[[], None], threads: int = 1) -> T:
    try:
        with watched(heartbeat, threads):
            return work()
    except np.linalg.LinAlgError as error:
        raise InvalidError(
            "The arithmetic broke down, because the data spans too many orders of magnitude. "
            "Look for extreme values or weights, lower a degree, or add a larger penalty.",
            code="numerical_breakdown",
        ) from error


def _overloaded(cause: str) -> OverloadedError:
    return OverloadedError(
        f"The server is busy with other analyses: {cause}. Try again shortly, or send a "
        "regression with `Prefer: respond-async`."
    )
