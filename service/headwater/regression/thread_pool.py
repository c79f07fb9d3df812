"""The regressions' threads, in which long work blocks neither the event loop nor short work."""

import asyncio
import contextvars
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
LONG_WAITING = 4  # long tasks running or waiting, per core
SHORT_SECONDS = 0.5  # CPU time after which a task counts as long
YIELD_SECONDS = 0.001


class _Cancelled(BaseException):
    """The caller disconnected or cancelled."""


class AnalysisPool:
    """All work starts at once. Work that proves long must then wait for one of the cores."""

    def __init__(self, settings: Settings) -> None:
        long_slots = settings.threads * LONG_WAITING
        self._settings = settings
        self._pool = ThreadPoolExecutor(long_slots + SHORT_THREADS, "analysis")
        self._long_slots = threading.Semaphore(long_slots)
        self._cores = threading.Semaphore(settings.threads)
        self._admitted = 0
        self._reserved = 0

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
    def reserve(self, size: int, held: int = 0) -> Iterator[None]:
        """Reserve bytes of the memory budget, beyond those that the caller has `held` already.

        A small or sole reservation always succeeds.
        """
        budget = self._settings.memory_budget_mb
        if self._reserved > held and size > MIB and self._reserved + size > budget * MIB:
            raise _overloaded(f"they would pass memory_budget_mb, which is {budget:,}")
        self._reserved += size
        try:
            yield
        finally:
            self._reserved -= size

    async def run(self, work: Callable[[], T]) -> T:
        """Cancelling stops the work at its next heartbeat."""
        cancelled = threading.Event()
        future = self._pool.submit(contextvars.copy_context().run, self._supervise, work, cancelled)
        try:
            return await asyncio.wrap_future(future)
        finally:
            cancelled.set()

    def _supervise(self, work: Callable[[], T], cancelled: threading.Event) -> T:
        began, yielded, long = time.thread_time(), time.monotonic(), False

        def heartbeat() -> None:
            nonlocal yielded, long
            if time.monotonic() - yielded < YIELD_SECONDS:
                return
            time.sleep(0)  # release the GIL, which a loop of small steps would otherwise keep
            if cancelled.is_set():
                raise _Cancelled
            if not long and time.thread_time() - began > SHORT_SECONDS:
                long = True
                self._take_core(held, cancelled)
            yielded = time.monotonic()

        try:
            with ExitStack() as held, watched(heartbeat, self._settings.threads):
                return work()
        except np.linalg.LinAlgError as error:
            raise InvalidError(
                "The arithmetic broke down, because the data spans too many orders of magnitude. "
                "Look for extreme values or weights, lower a degree, or add a larger penalty.",
                code="numerical_breakdown",
            ) from error

    def _take_core(self, held: ExitStack, cancelled: threading.Event) -> None:
        if not self._long_slots.acquire(blocking=False):
            raise _overloaded("too many of them are long")
        held.callback(self._long_slots.release)
        while not self._cores.acquire(timeout=0.1):
            if cancelled.is_set():
                raise _Cancelled
        held.callback(self._cores.release)


def limit_blas_threads() -> None:
    """The pool already splits rows among threads. BLAS's own would spin, slowing other requests."""
    ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1)


def _overloaded(cause: str) -> OverloadedError:
    return OverloadedError(
        f"The server is busy with other analyses: {cause}. Try again shortly, or send a "
        "regression with `Prefer: respond-async`."
    )
