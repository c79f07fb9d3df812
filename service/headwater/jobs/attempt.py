"""One worker's attempt at a job.

A worker that was presumed dead may resume. So the attempt's number is a fencing token: every write
checks it, and fails once a later attempt has begun or the job has ended.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from headwater.jobs.parts import PARTS_SHARE, delete_parts, finish_part, update_parent
from headwater.schemas.base import ErrorDetail
from headwater.schemas.jobs import UNFINISHED, Progress
from headwater.storage.callers import SERVER, Caller
from headwater.storage.database import Database
from headwater.storage.job_inputs import without_rows
from headwater.storage.keyring import caller_of
from headwater.storage.schema import api_keys, checkpoints, jobs


class AttemptOver(BaseException):
    """The job was cancelled or reassigned. A BaseException, so `except Exception` misses it."""


@dataclass(frozen=True)
class Attempt:
    database: Database
    job_id: str
    number: int
    kind: str
    spec: dict[str, Any]
    served: list[str]
    crashes: int
    """Attempts that crashed since the job last made progress."""
    parent: str | None
    """The job of which this one is a part."""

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
        )
        for row in database.rows(claim.returning(*jobs.c)):
            return cls(
                database,
                job_id,
                row.attempts,
                row.kind,
                row.spec,
                row.served,
                row.crashes,
                row.parent,
            )
        return None

    @property
    def first_fraction(self) -> float:
        return PARTS_SHARE if self.spec.get("parts") and not self.parent else 0

    def caller(self) -> Caller:
        """The key that submitted the job, with its present limits, even if it is revoked."""
        keyed = jobs.outerjoin(api_keys, api_keys.c.id == jobs.c.key_id)
        query = sa.select(jobs.c["key"], api_keys).select_from(keyed)
        for row in self.database.rows(query.where(jobs.c.id == self.job_id)):
            caller = caller_of(row) if row.id else Caller(row.key or SERVER.name, "admin")
            return replace(caller, job=self.job_id)
        raise AttemptOver

    def fence(self, connection: sa.Connection, **values: Any) -> None:
        """Update and lock the job's row, or raise if this attempt no longer owns the job."""
        change = jobs.update().filter_by(id=self.job_id, attempts=self.number, status="running")
        if not connection.execute(change.values(attempts=self.number, **values)).rowcount:
            raise AttemptOver

    def check(self) -> None:
        """Raise if the job was cancelled or reassigned."""
        self._change()

    def report(self, progress: Progress) -> None:
        if not self.parent:
            self._change(progress=progress.model_dump())
            return
        with self.database.write() as connection:
            self.fence(connection, progress=progress.model_dump())
            update_parent(connection, self.parent)

    def seal(self) -> None:
        self._change(sealed=True)

    def succeed(self, result: dict[str, Any], progress: Progress) -> None:
        self._end(status="succeeded", result=result, progress=progress.model_dump())

    def finish_part(self, parent: str, enqueue: Callable[[sa.Connection, str], None]) -> None:
        with self.database.write() as connection:
            self.fence(connection)
            if finish_part(connection, self.job_id, parent):
                enqueue(connection, parent)

    def fail(self, error: ErrorDetail) -> None:
        if not self.parent:
            self._end(status="failed", error=error.model_dump())
            return
        with self.database.write() as connection:
            self.fence(connection)
            update_parent(connection, self.parent)
            delete_parts(connection, self.parent)
            change = jobs.update().filter_by(id=self.parent).values(finished=time.time())
            connection.execute(change.values(status="failed", error=error.model_dump()))

    def release(self) -> None:
        """Return the job to the queue. This does not count as a crash."""
        self._change(status="queued")

    def checkpoint(self, name: str) -> str | None:
        """The artifact last saved under this name."""
        job_id = self.parent or self.job_id
        query = sa.select(checkpoints.c.artifact).filter_by(job_id=job_id, name=name)
        return next((str(row.artifact) for row in self.database.rows(query)), None)

    def replace_checkpoint(self, name: str, artifact: str, fraction: float) -> list[str]:
        """Record a checkpoint, and return the artifact that it replaces, if any."""
        job_id = self.parent or self.job_id
        with self.database.write() as connection:
            saved = sa.select(checkpoints.c.fraction).where(checkpoints.c.job_id == job_id)
            furthest = max(connection.scalars(saved), default=0)
            progressed = fraction > furthest or self.parent  # a part saves only new work
            self.fence(connection, **({"crashes": 0} if progressed else {}))
            removal = checkpoints.delete().filter_by(job_id=job_id, name=name)
            replaced = list(connection.scalars(removal.returning(checkpoints.c.artifact)))
            insert = checkpoints.insert().values(job_id=job_id, name=name, artifact=artifact)
            connection.execute(insert.values(fraction=max(fraction, furthest)))
        return replaced

    def _end(self, **values: Any) -> None:
        spec = without_rows(self.spec)
        self._change(spec=spec, finished=time.time(), **values)
        if spec is not self.spec:
            self.database.erase_deleted()

    def _change(self, **values: Any) -> None:
        with self.database.connect() as connection:
            self.fence(connection, **values)


def has_ended(database: Database, job_id: str) -> bool:
    query = sa.select(jobs.c.id).where(jobs.c.id == job_id, jobs.c.status.in_(UNFINISHED))
    return not database.rows(query)


def delete_ended_checkpoints(database: Database) -> list[str]:
    """Drop the checkpoints of jobs that have ended, and return their artifacts."""
    unfinished = sa.select(jobs.c.id).where(jobs.c.status.in_(UNFINISHED))
    removal = checkpoints.delete().where(checkpoints.c.job_id.not_in(unfinished))
    return [row.artifact for row in database.rows(removal.returning(checkpoints.c.artifact))]
