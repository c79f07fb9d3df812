"""Submitting, reading and cancelling jobs.

A job's row is the one truth about it. DBOS carries only its id, to hand it to one worker at a time.
"""

import hashlib
import json
import time
import uuid
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from headwater.errors import ConflictError, NotFoundError, OverloadedError
from headwater.schemas.jobs import UNFINISHED, Job, Status
from headwater.settings import Settings
from headwater.storage.schema import jobs
from headwater.storage.store import Storage

# Queued jobs carry these names. If the workflow's steps ever change, register a second workflow
# beside this one. DBOS's default version is a hash of the code, which an upgrade would strand.
APPLICATION = "headwater"
APPLICATION_VERSION = "1"
QUEUE = "jobs"
WORKFLOW = "run_job"

SHOWN = [jobs.c[name] for name in Job.model_fields]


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
        """Queue a job. If this key came before with what was `sent` now, return the job it made."""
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
        self._dbos.enqueue_in_transaction(
            connection,
            {
                "queue_name": QUEUE,
                "workflow_name": WORKFLOW,
                "workflow_id": id,
                "app_version": APPLICATION_VERSION,
            },
            id,
        )

    def get(self, id: str) -> Job:
        if id.isprintable():
            for row in self._database.rows(sa.select(*SHOWN).where(jobs.c.id == id)):
                # Whoever learns that a job has published can call the model here at once.
                self._storage.catalog.refresh()
                return Job.model_validate(row)
        raise NotFoundError(
            f"There is no job {id[:64]!r}. GET /v1/jobs lists them.", code="job_not_found"
        )

    def cancel(self, id: str) -> Job:
        """A job that has ended, or has published its work, stays as it is."""
        self.get(id)
        self._database.change(
            jobs.update()
            .where(jobs.c.id == id, jobs.c.status.in_(UNFINISHED), ~jobs.c.sealed)
            .values(status="cancelled", finished=time.time())
        )
        return self.get(id)

    def counts(self) -> dict[str, int]:
        query = sa.select(jobs.c.status, sa.func.count().label("jobs")).group_by(jobs.c.status)
        return {row.status: row.jobs for row in self._database.rows(query)}

    def recent(self, status: Status | None, limit: int) -> list[Job]:
        query = sa.select(*SHOWN).order_by(jobs.c.created.desc()).limit(limit)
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
