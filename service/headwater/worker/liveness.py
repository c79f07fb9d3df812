"""Which workers are alive. DBOS does not notice one that is gone for good."""

import shutil
import uuid

import sqlalchemy as sa
from filelock import FileLock, Timeout

from headwater.settings import Settings
from headwater.storage.database import Database
from headwater.storage.schema import workers


class Liveness:
    """A heartbeat in the database, and a file lock in the data folder.

    A silent heartbeat shows any dead or frozen worker, after a while. A free lock shows at once
    that a worker which shared this folder has died.
    """

    def __init__(self, settings: Settings, database: Database) -> None:
        self.id = uuid.uuid4().hex  # fresh at each boot: two workers with one id run a job twice
        self._expiry = settings.worker_expiry_seconds
        self._database = database
        self._folder = settings.data_dir.resolve() / "workers"
        self._lock = FileLock(self._folder / f"{self.id}.lock")
        self._lock.acquire()
        self.scratch = self._folder / self.id
        self.scratch.mkdir()

    def beat(self) -> None:
        now = self._database.clock
        if not self._database.change(
            workers.update().where(workers.c.id == self.id).values(seen=now)
        ):
            self._database.change(workers.insert().values(id=self.id, seen=now))

    def alive(self) -> set[str]:
        for scratch in self._folder.iterdir():
            if scratch.is_dir() and scratch != self.scratch:
                try:
                    with FileLock(scratch.with_suffix(".lock"), blocking=False):
                        self._bury(scratch.name)
                except Timeout:
                    continue
        recent = workers.c.seen > self._database.clock - self._expiry
        rows = self._database.rows(sa.select(workers.c.id).where(recent))
        return {self.id, *(row.id for row in rows)}

    def leave(self) -> None:
        self._bury(self.id)

    def _bury(self, id: str) -> None:
        expired = workers.c.seen < self._database.clock - self._expiry
        self._database.change(workers.delete().where((workers.c.id == id) | expired))
        shutil.rmtree(self._folder / id, ignore_errors=True)
        (self._folder / f"{id}.lock").unlink(missing_ok=True)
