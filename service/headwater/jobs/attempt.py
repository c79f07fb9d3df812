"""One worker's turn at a job.

A worker that was given up for dead may wake and carry on. So every write names its attempt, and
fails once a later attempt has begun or the job has ended.
"""

import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from headwater.schemas.base import ErrorDetail
from headwater.schemas.jobs import UNFINISHED, Progress
from headwater.storage.database import Database
from headwater.storage.schema import checkpoints, jobs


class AttemptOver(BaseException):
    """The job was cancelled, or is another worker's now. Not an Exception, so nothing eats it."""


@dataclass(frozen=True)
class Attempt:
    database: Database
    job_id: str
    number: int
    kind: str
    spec: dict[str, Any]
    served: list[str]
    crashes: int
    """Attempts that died since the job last got further."""

    @classmethod
    def begin(cls, database: Database, job_id: str) -> "Attempt | None":
        """Take the job over from any earlier attempt. None if it has ended."""
        claim = (
            jobs.update()
            .where(jobs.c.id == job_id, jobs.c.status.in_(UNFINISHED))
            .values(
                status="running",
                attempts=jobs.c.attempts + 1,
                crashes=jobs.c.crashes + sa.case((jobs.c.status == "running", 1), else_=0),
                started=sa.func.coalesce(jobs.c.started, time.time()),
            )
            .returning(jobs.c.attempts, jobs.c.kind, jobs.c.spec, jobs.c.served, jobs.c.crashes)
        )
        for row in database.rows(claim):
            return cls(database, job_id, row.attempts, row.kind, row.spec, row.served, row.crashes)
        return None

    def fence(self, connection: sa.Connection, **values: Any) -> None:
        """Change the job's row, and hold it to the end of the transaction."""
        mine = (jobs.c.id == self.job_id, jobs.c.attempts == self.number)
        change = jobs.update().where(*mine, jobs.c.status == "running")
        if not connection.execute(change.values(attempts=self.number, **values)).rowcount:
            raise AttemptOver

    def report(self, progress: Progress) -> None:
        self._change(progress=progress.model_dump())

    def seal(self) -> None:
        self._change(sealed=True)

    def succeed(self, result: dict[str, Any], progress: Progress) -> None:
        self._change(
            status="succeeded", result=result, progress=progress.model_dump(), finished=time.time()
        )

    def fail(self, error: ErrorDetail) -> None:
        self._change(status="failed", error=error.model_dump(), finished=time.time())

    def release(self) -> None:
        """Hand the job back unfinished. This does not count as a crash."""
        self._change(status="queued")

    def checkpoint(self, name: str) -> str | None:
        """The artifact last saved under this name."""
        query = sa.select(checkpoints.c.artifact).where(*self._checkpoint_key(name))
        return next((str(row.artifact) for row in self.database.rows(query)), None)

    def replace_checkpoint(self, name: str, artifact: str, fraction: float) -> list[str]:
        """Record a checkpoint, and return the artifact that it replaces, if any."""
        with self.database.write() as connection:
            furthest = connection.scalar(
                sa.select(sa.func.max(checkpoints.c.fraction)).where(
                    checkpoints.c.job_id == self.job_id
                )
            )
            self.fence(connection, **({"crashes": 0} if fraction > (furthest or 0) else {}))
            removal = checkpoints.delete().where(*self._checkpoint_key(name))
            replaced = list(connection.scalars(removal.returning(checkpoints.c.artifact)))
            connection.execute(
                checkpoints.insert().values(
                    job_id=self.job_id,
                    name=name,
                    artifact=artifact,
                    fraction=max(fraction, furthest or 0),
                )
            )
        return replaced

    def _checkpoint_key(self, name: str) -> tuple[sa.ColumnElement[bool], ...]:
        return checkpoints.c.job_id == self.job_id, checkpoints.c.name == name

    def _change(self, **values: Any) -> None:
        with self.database.connect() as connection:
            self.fence(connection, **values)


def has_ended(database: Database, job_id: str) -> bool:
    query = sa.select(jobs.c.id).where(jobs.c.id == job_id, jobs.c.status.in_(UNFINISHED))
    return not database.rows(query)


def forget_ended_checkpoints(database: Database) -> list[str]:
    """Drop the checkpoints of jobs that have ended, and return their artifacts."""
    unfinished = sa.select(jobs.c.id).where(jobs.c.status.in_(UNFINISHED))
    removal = checkpoints.delete().where(checkpoints.c.job_id.not_in(unfinished))
    return [row.artifact for row in database.rows(removal.returning(checkpoints.c.artifact))]
