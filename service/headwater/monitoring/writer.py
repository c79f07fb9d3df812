"""Holds recorded traffic in a bounded buffer, and writes it in batches from a thread."""

import logging
import threading
import time
from collections import Counter, deque

from headwater.engine.runtime import Runtime
from headwater.errors import HeadwaterError
from headwater.monitoring.answers import Counts
from headwater.monitoring.batches import RECORD_BYTES, Batch, Buffer, Entry, write_batch
from headwater.monitoring.late_vectors import LateVectors
from headwater.monitoring.settings import Monitored, MonitoredModels
from headwater.monitoring.similarities import Backlog
from headwater.schemas.monitoring import LARGEST_WINDOW

TICK_SECONDS = 0.25
# A replica is busy if its model thread worked for over this share of the last tick. It then writes
# less often, and compares fewer texts with the training texts.
_BUSY_SHARE = 0.5
_BUSY_WRITE_SECONDS = 2
_BUSY_COMPARISONS = 100
_BATCH_BYTES = 5000 * RECORD_BYTES
log = logging.getLogger(__name__)


class Writer:
    def __init__(self, runtime: Runtime, models: MonitoredModels, capacity: int) -> None:
        self.recorded: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()
        """Both by model, since start-up."""
        self.late_vectors = LateVectors(runtime)
        self._runtime = runtime
        self._models = models
        self._capacity = capacity
        self._buffer: Buffer[Entry] = Buffer(capacity)
        self._backlogs: dict[str, Backlog] = {}
        self._losses: dict[str, Entry] = {}
        self._losing = threading.Lock()
        self._unwritten: deque[Batch] = deque()
        self._writing = threading.Lock()
        self._written = self._ticked = time.monotonic()
        self._busy_seconds = 0.0
        runtime.storage.catalog.on_erasure.add(self._backlogs.clear)

    def add(self, entry: Entry) -> None:
        if not self._buffer.offer(entry):
            self.lose(entry.monitored, entry.counts)

    def lose(self, monitored: Monitored, counts: Counts) -> None:
        """Count predictions as dropped. That count is itself written once there is a database."""
        lost = Counter(total=counts["total"], dropped=counts["count"] + counts["dropped"])
        with self._losing:
            self.dropped[monitored.name] += counts["count"]
            if earlier := self._losses.get(monitored.name):
                lost.update(earlier.counts)
            self._losses[monitored.name] = Entry(monitored, time.time(), lost)

    def backlog(self, monitored: Monitored) -> Backlog:
        backlog = self._backlogs.get(monitored.name)
        if backlog is None or not backlog.serves(monitored):
            backlog = self._backlogs[monitored.name] = Backlog(
                monitored, self._runtime.storage.catalog, self.late_vectors
            )
        return backlog

    def tick(self) -> None:
        now, worked = time.monotonic(), self._runtime.batcher.totals.busy_seconds
        busy = worked - self._busy_seconds > _BUSY_SHARE * (now - self._ticked)
        self._ticked, self._busy_seconds = now, worked
        if not (busy or self._runtime.batcher.queued):
            self._write(None)
        elif now - self._written >= _BUSY_WRITE_SECONDS:
            self._write(_BUSY_COMPARISONS)

    def catch_up(self) -> None:
        self._write(LARGEST_WINDOW)

    def _write(self, comparisons: int | None) -> None:
        """Raises if the database is unavailable. The same batches are then tried again."""
        with self._writing:
            self._write_batches()
            self._written = time.monotonic()
            with self._losing:
                entries, self._losses = list(self._losses.values()), {}
            self._queue(entries + self._buffer.take(_BATCH_BYTES), comparisons, compare=True)
            self._write_batches()
            # Only as much as the buffer holds, so that a steady flow cannot keep a caller here.
            for _ in range(self._capacity // _BATCH_BYTES):
                if not (entries := self._buffer.take(_BATCH_BYTES)):
                    break
                self._queue(entries, None, compare=False)
                self._write_batches()

    def _queue(self, entries: list[Entry], comparisons: int | None, *, compare: bool) -> None:
        batches: dict[tuple[str, str], Batch] = {}

        def batch(name: str, secret: str) -> Batch:
            if (name, secret) not in batches:
                self._unwritten.append(batches.setdefault((name, secret), Batch(name, secret)))
            return batches[name, secret]

        for entry in entries:
            batch(entry.monitored.name, entry.monitored.secret).entries.append(entry)
        for name, backlog in list(self._backlogs.items()) if compare else ():
            if rows := list(backlog.compare(comparisons)):
                batch(name, backlog.monitored.secret).similarities.extend(rows)
            elif not ((monitored := self._models.get(name)) and monitored.settings.sample):
                self._backlogs.pop(name, None)

    def _write_batches(self) -> None:
        while self._unwritten:
            batch = self._unwritten[0]
            try:
                write_batch(self._runtime.storage.database, batch)
                self.recorded[batch.name] += sum(entry.counts["count"] for entry in batch.entries)
            except HeadwaterError:
                raise
            except Exception as error:  # its message may quote a text, so that is not logged
                log.error("Traffic was not written", extra={"error": type(error).__name__})
                for entry in batch.entries:
                    self.lose(entry.monitored, entry.counts)
            self._unwritten.popleft()
