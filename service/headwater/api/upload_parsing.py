"""Parses and stores uploaded files in threads. Cancelling stops the parse, and stores nothing."""

import asyncio
import contextvars
import math
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from headwater.schemas.datasets import Dataset, ReadOptions
from headwater.settings import MIB, Settings
from headwater.storage.idempotency import current_idempotency
from headwater.storage.store import Storage
from headwater.tables.reader import read_table
from headwater.tables.sources import store_table

# A small file is tried on threads of its own, so that it never waits behind long parses. Its size
# does not show how long it will take, so after QUICK_SECONDS it starts again among the long ones.
QUICK_BYTES = MIB
QUICK_SECONDS = 4.0
_QUICK_THREADS = ThreadPoolExecutor(8, thread_name_prefix="quick-uploads")
# Each parse holds a few hundred megabytes at most, so this bounds the memory of them all.
_LONG_THREADS = ThreadPoolExecutor(4, thread_name_prefix="uploads")


class _StoppedError(Exception):
    """The parse was cancelled, or ran out of time."""


@dataclass(frozen=True)
class Upload:
    path: Path
    options: ReadOptions
    settings: Settings
    storage: Storage
    _cancelled: threading.Event = field(default_factory=threading.Event)

    async def store(self) -> Dataset:
        if self.path.stat().st_size <= QUICK_BYTES:
            try:
                return await self._run(_QUICK_THREADS, QUICK_SECONDS)
            except _StoppedError:
                pass
        return await self._run(_LONG_THREADS, math.inf)

    async def _run(self, threads: ThreadPoolExecutor, seconds: float) -> Dataset:
        future = threads.submit(contextvars.copy_context().run, self._parse_and_store, seconds)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            self._cancelled.set()
            if not current_idempotency.get():  # otherwise a retry can learn the id
                future.add_done_callback(self._delete_if_stored)
            raise

    def _parse_and_store(self, seconds: float) -> Dataset:
        deadline = time.monotonic() + seconds

        def check_cancelled() -> None:
            if self._cancelled.is_set() or time.monotonic() > deadline:
                raise _StoppedError

        with TemporaryDirectory(dir=self.storage.scratch) as name:
            folder = Path(name)
            table = read_table(self.path, self.options, self.settings, folder, check_cancelled)
            if self._cancelled.is_set():
                raise _StoppedError
            # With the same Idempotency-Key, file and options, it has the same id.
            retry = current_idempotency.get()
            id = f"ds_{retry.fingerprint(retry.key)[:20]}" if retry else None
            return store_table(self.storage.datasets, table, folder, name=self.options.name, id=id)

    def _delete_if_stored(self, future: Future[Dataset]) -> None:
        """The client left while the table was being stored, so nobody has its id."""
        if not future.cancelled() and future.exception() is None:
            _QUICK_THREADS.submit(self.storage.datasets.delete, future.result().id)
