"""Tracks which workers are alive, since DBOS does not detect one that never restarts."""

import math
import shutil
import time
import uuid
from contextlib import suppress

import sqlalchemy as sa
from filelock import FileLock, Timeout

from headwater.errors import HeadwaterError
from headwater.settings import Settings
from headwater.storage.database import Database
from headwater.storage.schema import workers


class Liveness:
    """A heartbeat in the database, and a file lock in the data folder.

    An expired heartbeat reveals any dead or frozen worker, after a delay. A released lock reveals
    at once that a worker which shared this folder has died.
    """

    def __init__(self, settings: Settings, database: Database) -> None:
        self.id = uuid.uuid4().hex  # new at each start: workers that share an id run a job twice
        self._expiry = settings.worker_expiry_seconds
        self._database = database
        self._folder = settings.data_dir.resolve() / "workers"
        self._lock = FileLock(self._folder / f"{self.id}.lock")
        self._lock.acquire()
        self.scratch = self._folder / self.id
        self.scratch.mkdir()
        self._last_beat = -math.inf
        self._beating_since = math.inf

    def beat(self) -> None:
        now = self._database.clock
        update = workers.update().where(workers.c.id == self.id).values(seen=now)
        try:
            if not self._database.change(update):
                self._database.change(workers.insert().values(id=self.id, seen=now))
        except HeadwaterError:
            self._last_beat = -math.inf
            raise
        if not self._beating():
            self._beating_since = time.monotonic()
        self._last_beat = time.monotonic()

    def alive(self) -> set[str]:
        """The workers that are not known to be dead.

        An outage stops every heartbeat. So none counts as expired until this worker's own has
        been getting through for a whole expiry period, in which the others could reconnect.
        """
        for scratch in self._folder.iterdir():
            if scratch.is_dir() and scratch != self.scratch:
                with suppress(Timeout), FileLock(scratch.with_suffix(".lock"), blocking=False):
                    self.deregister(scratch.name)
        rows = self._database.rows(sa.select(workers, self._database.clock.label("now")))
        expired = {row.id for row in rows if row.seen < row.now - self._expiry}
        if not self._beating() or time.monotonic() - self._beating_since < self._expiry:
            expired = set()
        elif expired:
            cutoff = rows[0].now - self._expiry
            self._database.change(workers.delete().where(workers.c.seen < cutoff))
        return {self.id} | {row.id for row in rows} - expired

    def deregister(self, id: str) -> None:
        self._database.change(workers.delete().filter_by(id=id))
        shutil.rmtree(self._folder / id, ignore_errors=True)
        (self._folder / f"{id}.lock").unlink(missing_ok=True)

    def _beating(self) -> bool:
        return time.monotonic() - self._last_beat < self._expiry / 2
