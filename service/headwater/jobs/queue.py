"""Submitting, reading and cancelling jobs.

All of a job's state is in its row. DBOS holds only the id, and gives it to one worker at a time.
"""

import hashlib
import json
import time
import uuid
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from headwater.errors import ConflictError, NotFoundError, OverloadedError
from headwater.schemas.jobs import UNFINISHED, Job, Status
from headwater.settings import Settings
from headwater.storage.schema import jobs
from headwater.storage.store import Storage

# These names are stored with queued jobs. The version is fixed because DBOS's default, a hash of
# the code, would leave jobs unclaimed after an upgrade. If the workflow's steps change, add a
# migration that queues the unfinished jobs again.
APPLICATION = "headwater"
APPLICATION_VERSION = "1"
QUEUE = "jobs"
WORKFLOW = "run_job"
ENQUEUE = EnqueueOptions(queue_name=QUEUE, workflow_name=WORKFLOW, app_version=APPLICATION_VERSION)

PUBLIC_COLUMNS = [jobs.c[name] for name in Job.model_fields]


class JobQueue:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._max_jobs = settings.max_jobs
        self._storage = storage
        self._database = storage.database
        with storage.setup_lock:
            DBOS.migrate(self._database.url.render_as_string(hide_password=False))
        self._dbos = DBOSClient(
            system_database_engine=self._database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def submit(
        self, kind: str, spec: dict[str, Any], idempotency_key: str | None = None, sent: Any = None
    ) -> Job:
        """Queue a job, or return the earlier one with this idempotency key and `sent` request."""
        fingerprint = hashlib.sha256(json.dumps([kind, sent], sort_keys=True).encode()).hexdigest()
        name = spec.get("name")
        with self._database.write() as connection:
            if idempotency_key is not None:
                query = jobs.select().where(jobs.c.idempotency_key == idempotency_key)
                if earlier := connection.execute(query).first():
                    return _replayed(earlier, fingerprint)
            waiting = sa.select(sa.func.count()).where(jobs.c.status.in_(UNFINISHED))
            if connection.scalars(waiting).one() >= self._max_jobs:
                raise OverloadedError(
                    f"{self._max_jobs} jobs are waiting, which is the limit max_jobs. Try again "
                    "later, cancel some, or raise HEADWATER_MAX_JOBS.",
                    code="max_jobs",
                )
            job = Job(
                id=f"job_{uuid.uuid4().hex[:20]}",
                kind=kind,
                name=name if name and name.isprintable() else None,
                status="queued",
                created=time.time(),
            )
            connection.execute(
                jobs.insert().values(
                    **job.model_dump(),
                    spec=spec,
                    served=self._storage.catalog.flags(),
                    idempotency_key=idempotency_key,
                    fingerprint=fingerprint,
                    crashes=0,
                    sealed=False,
                )
            )
            self.enqueue(connection, job.id)
        return job

    def enqueue(self, connection: sa.Connection, id: str) -> None:
        self._dbos.enqueue_in_transaction(connection, {**ENQUEUE, "workflow_id": id}, id)

    def get(self, id: str) -> Job:
        if id.isprintable():
            for row in self._database.rows(sa.select(*PUBLIC_COLUMNS).where(jobs.c.id == id)):
                # So that a caller who sees the job succeed can use its model on this replica.
                self._storage.catalog.refresh()
                return Job.model_validate(row)
        raise NotFoundError(
            f"There is no job {id[:64]!r}. GET /v1/jobs lists them.", code="job_not_found"
        )

    def cancel(self, id: str) -> Job:
        """A job that has ended, or has published its work, stays as it is."""
        cancellable = jobs.c.id == self.get(id).id, jobs.c.status.in_(UNFINISHED), ~jobs.c.sealed
        change = jobs.update().where(*cancellable)
        self._database.change(change.values(status="cancelled", finished=time.time()))
        return self.get(id)

    def counts(self) -> dict[str, int]:
        query = sa.select(jobs.c.status, sa.func.count().label("jobs")).group_by(jobs.c.status)
        return {row.status: row.jobs for row in self._database.rows(query)}

    def recent(self, status: Status | None, limit: int) -> list[Job]:
        query = sa.select(*PUBLIC_COLUMNS).order_by(jobs.c.created.desc()).limit(limit)
        rows = self._database.rows(query.where(jobs.c.status == status) if status else query)
        return [Job.model_validate(row) for row in rows]


def _replayed(earlier: sa.Row[Any], fingerprint: str) -> Job:
    if earlier.fingerprint != fingerprint:
        raise ConflictError(
            f"This Idempotency-Key made job {earlier.id} from a different request. Use a new key "
            "for a new request.",
            code="idempotency_key_reused",
            param="Idempotency-Key",
        )
    return Job.model_validate(earlier)
