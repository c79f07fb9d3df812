"""Submitting, reading and cancelling jobs.

All of a job's state is in its row. DBOS holds only the id, and gives it to one worker at a time.
"""

import hashlib
import json
import time
import uuid
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus

from headwater.errors import ConflictError, NotFoundError, OverloadedError
from headwater.jobs.attempt import delete_ended_checkpoints
from headwater.schemas.jobs import UNFINISHED, Job
from headwater.settings import Settings
from headwater.storage.datasets import dataset_not_found
from headwater.storage.job_inputs import JobInputs, without_rows
from headwater.storage.schema import datasets, jobs, versions
from headwater.storage.store import Storage

# These names are stored with queued jobs. The version is fixed because DBOS's default, a hash of
# the code, would leave jobs unclaimed after an upgrade. If the workflow's steps change, add a
# migration that queues the unfinished jobs again.
APPLICATION = "headwater"
APPLICATION_VERSION = "1"
QUEUE, SHORT_QUEUE = "jobs", "short_jobs"
WORKFLOW = "run_job"

PUBLIC_COLUMNS = [jobs.c[name] for name in Job.model_fields]


class JobQueue:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._max_jobs = settings.max_jobs
        self._storage = storage
        self._database = storage.database
        with storage.setup_lock, self._database.startup_errors():
            DBOS.migrate(self._database.url.render_as_string(hide_password=False))
        self._dbos = DBOSClient(
            system_database_engine=self._database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def submit(
        self,
        kind: str,
        spec: dict[str, Any],
        idempotency_key: str | None = None,
        sent: Any = None,
        *,
        short: bool = False,
    ) -> Job:
        """Queue a job, or return the earlier one with this idempotency key and `sent` request.

        A `short` job is expected to take seconds, and waits only for other short ones.
        """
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
            self._check_inputs(connection, JobInputs.of(spec))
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
                    short=short,
                )
            )
            self.enqueue(connection, job.id)
        return job

    def _check_inputs(self, connection: sa.Connection, inputs: JobInputs) -> None:
        """Refuse a job whose data set or model was deleted after the request was checked."""
        for field, id in inputs.datasets.items():
            if not connection.scalar(sa.select(datasets.c.id).filter_by(id=id)):
                raise dataset_not_found(id, field)
        for field, reference in inputs.models.items():
            name, _, number = reference.partition("@")
            if number and not self._storage.catalog.is_pretrained(name):
                stored = connection.scalars(sa.select(versions.c.version).filter_by(name=name))
                if number not in map(str, stored.all()):
                    raise NotFoundError(
                        f"There is no model {reference!r}.", code="model_not_found", param=field
                    )

    def enqueue(self, connection: sa.Connection, id: str) -> None:
        """The job's row must have been written."""
        short = connection.scalar(sa.select(jobs.c.short).filter_by(id=id))
        options = EnqueueOptions(
            queue_name=SHORT_QUEUE if short else QUEUE,
            workflow_name=WORKFLOW,
            app_version=APPLICATION_VERSION,
            workflow_id=id,
        )
        self._dbos.enqueue_in_transaction(connection, options, id)

    def requeue(self, id: str) -> None:
        self.delete_workflows([id])
        with self._database.write() as connection:
            self.enqueue(connection, id)

    def workflows(
        self, statuses: list[str], *, id: str | None = None, limit: int | None = None
    ) -> list[WorkflowStatus]:
        with self._database.outage_errors():
            return self._dbos.list_workflows(
                workflow_ids=[id] if id else None,
                status=statuses,
                name=WORKFLOW,
                limit=limit,
                load_input=False,
                load_output=False,
            )

    def delete_workflows(self, ids: list[str]) -> None:
        with self._database.outage_errors():
            self._dbos.delete_workflows(ids)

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
        self.get(id)
        cancellable = jobs.c.id == id, jobs.c.status.in_(UNFINISHED), ~jobs.c.sealed
        for (spec,) in self._database.rows(sa.select(jobs.c.spec).where(*cancellable)):
            change = jobs.update().where(*cancellable).values(spec=without_rows(spec))
            self._database.change(change.values(status="cancelled", finished=time.time()))
            self._storage.artifacts.discard(*delete_ended_checkpoints(self._database))
            self._database.erase_deleted()
        return self.get(id)

    def delete(self, id: str) -> None:
        """Delete the record of a job that has ended. What it made stays."""
        if self.get(id).status in UNFINISHED:
            raise ConflictError(
                f"Job {id} has not ended. Wait for it, or cancel it first.", code="job_unfinished"
            )
        self._database.change(jobs.delete().filter_by(id=id))
        self._database.erase_deleted()

    def delete_ended_before(self, cutoff: float) -> None:
        if self._database.change(jobs.delete().where(jobs.c.finished < cutoff)):
            self._database.erase_deleted()

    def unfinished(self) -> list[str]:
        """Ids, oldest first."""
        query = sa.select(jobs.c.id).where(jobs.c.status.in_(UNFINISHED)).order_by(jobs.c.created)
        return [row.id for row in self._database.rows(query)]

    def has_short_job(self) -> bool:
        query = sa.select(jobs.c.id).where(jobs.c.status.in_(UNFINISHED), jobs.c.short)
        return bool(self._database.rows(query.limit(1)))

    def unfinished_with(self, kind: str, field: str, value: str) -> Job | None:
        """The oldest unfinished job of a kind whose spec has this value in a field."""
        query = sa.select(*PUBLIC_COLUMNS).where(jobs.c.kind == kind, jobs.c.status.in_(UNFINISHED))
        rows = self._database.rows(query.add_columns(jobs.c.spec).order_by(jobs.c.created))
        return next((Job.model_validate(r) for r in rows if r.spec.get(field) == value), None)

    def counts(self) -> dict[str, int]:
        query = sa.select(jobs.c.status, sa.func.count().label("jobs")).group_by(jobs.c.status)
        return {row.status: row.jobs for row in self._database.rows(query)}


def _replayed(earlier: sa.Row[Any], fingerprint: str) -> Job:
    if earlier.fingerprint != fingerprint:
        raise ConflictError(
            f"This Idempotency-Key made job {earlier.id} from a different request. Use a new key "
            "for a new request.",
            code="idempotency_key_reused",
            param="Idempotency-Key",
        )
    return Job.model_validate(earlier)
