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

from headwater.engine.core_turns import CoreTurns, Turn
from headwater.engine.turns import FairSemaphore, Places
from headwater.errors import InvalidError, OverloadedError
from headwater.settings import MIB, Settings
from headwater.storage.callers import current_caller
from headwater_models.regression.numerics.blocks import watched

T = TypeVar("T")

SHORT_THREADS = 4
SPARE_THREADS = 8  # for other keys, when one has taken the rest
LONG_WAITING = 4  # long tasks running or waiting, per core
SHORT_SECONDS = 0.5  # CPU time after which a task counts as long
YIELD_SECONDS = 0.001


class _Cancelled(BaseException):
    """The caller disconnected or cancelled."""


class AnalysisPool:
    """All work starts at once. Work that proves long must then wait for one of the cores.

    API keys take turns, and one that fills a limit does not shut the others out.
    """

    def __init__(self, settings: Settings) -> None:
        threads = settings.threads * LONG_WAITING + SHORT_THREADS
        self._settings = settings
        self._pool = ThreadPoolExecutor(threads + SPARE_THREADS, "analysis")
        self._threads = FairSemaphore(threads, SPARE_THREADS)
        self._cores = CoreTurns(settings.threads)
        self._admitted, self._reserved, self._long = Places(), Places(), Places()
        self._counting_long = threading.Lock()

    @contextmanager
    def admit(self) -> Iterator[None]:
        if not self._admitted.has_room(self._settings.max_queue):
            raise _overloaded(f"max_queue is {self._settings.max_queue:,}")
        with self._admitted.hold():
            yield

    @contextmanager
    def reserve(self, size: int, held: int = 0) -> Iterator[None]:
        """Reserve bytes of the memory budget, beyond those that the caller has `held` already.

        A small or sole reservation always succeeds. A key that holds little may go a quarter past
        the budget.
        """
        budget = self._settings.memory_budget_mb
        key, total = current_caller.get().name, self._reserved.total
        little = self._reserved.by_key[key] + size <= budget * MIB / 16
        if total > held and size > MIB and total + size > budget * MIB * (1.25 if little else 1):
            raise _overloaded(f"they would pass memory_budget_mb, which is {budget:,}")
        self._reserved.add(key, size)
        try:
            yield
        finally:
            self._reserved.add(key, -size)

    async def run(self, work: Callable[[], T]) -> T:
        """Cancelling stops the work at its next heartbeat."""
        cancelled = threading.Event()
        context = contextvars.copy_context()
        try:
            async with self._threads.hold():
                future = self._pool.submit(context.run, self._supervise, work, cancelled)
                return await asyncio.wrap_future(future)
        finally:
            cancelled.set()

    def _supervise(self, work: Callable[[], T], cancelled: threading.Event) -> T:
        began, yielded = time.thread_time(), time.monotonic()
        turn: Turn | None = None

        def check_cancelled() -> None:
            if cancelled.is_set():
                raise _Cancelled

        def heartbeat() -> None:
            nonlocal yielded, turn
            if time.monotonic() - yielded < YIELD_SECONDS:
                return
            time.sleep(0)  # release the GIL, which a loop of small steps would otherwise keep
            check_cancelled()
            if turn:
                self._cores.share(turn)
            elif time.thread_time() - began > SHORT_SECONDS:
                turn = held.enter_context(self._core(check_cancelled))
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

    @contextmanager
    def _core(self, check_cancelled: Callable[[], None]) -> Iterator[Turn]:
        key = current_caller.get().name
        with self._counting_long:
            if not self._long.has_room(self._settings.threads * LONG_WAITING):
                raise _overloaded("too many of them are long")
            self._long.add(key, 1)
        turn = None
        try:
            yield (turn := self._cores.take(check_cancelled))
        finally:
            if turn:
                self._cores.release(turn)
            with self._counting_long:
                self._long.add(key, -1)


def limit_blas_threads() -> None:
    """The pool already splits rows among threads. BLAS's own would spin, slowing other requests."""
    ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1)


def _overloaded(cause: str) -> OverloadedError:
    return OverloadedError(
        f"The server is busy with other analyses: {cause}. Try again shortly, or send a "
        "regression with `Prefer: respond-async`."
    )
