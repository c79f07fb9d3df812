"""Tracks which workers are alive, since DBOS does not detect one that never restarts."""

import shutil
import uuid
from contextlib import suppress

import sqlalchemy as sa
from filelock import FileLock, Timeout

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

    def beat(self) -> None:
        now = self._database.clock
        update = workers.update().where(workers.c.id == self.id).values(seen=now)
        if not self._database.change(update):
            self._database.change(workers.insert().values(id=self.id, seen=now))

    def alive(self) -> set[str]:
        for scratch in self._folder.iterdir():
            if scratch.is_dir() and scratch != self.scratch:
                with suppress(Timeout), FileLock(scratch.with_suffix(".lock"), blocking=False):
                    self.deregister(scratch.name)
        recent = workers.c.seen > self._database.clock - self._expiry
        rows = self._database.rows(sa.select(workers.c.id).where(recent))
        return {self.id, *(row.id for row in rows)}

    def deregister(self, id: str) -> None:
        expired = workers.c.seen < self._database.clock - self._expiry
        self._database.change(workers.delete().where((workers.c.id == id) | expired))
        shutil.rmtree(self._folder / id, ignore_errors=True)
        (self._folder / f"{id}.lock").unlink(missing_ok=True)
