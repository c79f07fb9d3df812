"""Submitting, reading and cancelling jobs.

All of a job's state is in its row. DBOS holds only the id, and gives it to one worker at a time.
To a member, another key's job does not exist.
"""

import time
import uuid
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus

from headwater.errors import ConflictError, NotFoundError, OverloadedError
from headwater.jobs.attempt import delete_ended_checkpoints
from headwater.jobs.parts import add_parts, delete_parts, has_parts
from headwater.jobs.turns import next_turn
from headwater.schemas.jobs import UNFINISHED, Job
from headwater.settings import Settings
from headwater.storage.callers import SERVER, current_caller, owned
from headwater.storage.datasets import dataset_not_found
from headwater.storage.history import record_change
from headwater.storage.idempotency import Idempotency, key_reused
from headwater.storage.job_inputs import INPUT, JobInputs, attach_files, without_rows
from headwater.storage.ownership import check_may_publish
from headwater.storage.quotas import check_job_quota, check_storage_quota, unfinished_job_count
from headwater.storage.schema import NOT_A_PART, checkpoints, datasets, jobs, versions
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
        idempotency: Idempotency | None = None,
        *,
        short: bool = False,
        files: Path | None = None,
    ) -> Job:
        """Queue a job for the caller, or return the one that the same request queued earlier.

        A `short` job is expected to take seconds, and waits only for other short ones. `files` is a
        folder that the job gets from `load(INPUT)`, and that is deleted when it ends.
        """
        if files is None:
            return self._submit(kind, spec, idempotency, short, {})
        artifacts = self._storage.artifacts
        artifact = artifacts.put(files)
        try:
            return self._submit(kind, spec, idempotency, short, {INPUT: artifact})
        finally:  # the request may have been refused, or have been a retry
            if not self._database.rows(checkpoints.select().filter_by(artifact=artifact)):
                artifacts.discard(artifact)

    def _submit(
        self,
        kind: str,
        spec: dict[str, Any],
        idempotency: Idempotency | None,
        short: bool,
        artifacts: dict[str, str],
    ) -> Job:
        fingerprint = idempotency.fingerprint(kind) if idempotency else ""
        caller, name = current_caller.get(), spec.get("name")
        name = name if name and name.isprintable() else None
        with self._database.write() as connection:
            if idempotency:
                query = jobs.select().where(jobs.c.idempotency_key == idempotency.key)
                if earlier := connection.execute(query).first():
                    if earlier.fingerprint != fingerprint:
                        raise key_reused(f"job {earlier.id}")
                    return Job.model_validate(earlier)
            self._check_room(connection, caller.name)
            self._check_inputs(connection, JobInputs.of(spec))
            if name:
                check_may_publish(connection, name)
                check_storage_quota(connection)
            insert = jobs.insert().values(
                id=f"job_{uuid.uuid4().hex[:20]}",
                kind=kind,
                name=name,
                status="queued",
                created=time.time(),
                spec=spec,
                served=self._storage.catalog.flags(),
                idempotency_key=idempotency and idempotency.key,
                fingerprint=fingerprint,
                attempts=0,
                crashes=0,
                sealed=False,
                short=short,
                owner=caller.owner,
                key=caller.name,
                key_id=caller.id,
                turn=next_turn(connection, caller.name, short),
            )
            job = Job.model_validate(connection.execute(insert.returning(*PUBLIC_COLUMNS)).one())
            attach_files(connection, job.id, artifacts)
            for id in add_parts(connection, job.id) or [job.id]:
                self.enqueue(connection, id)
        return job

    def _check_room(self, connection: sa.Connection, key: str) -> None:
        """A key with no unfinished job may always queue one, so no key can shut the others out."""
        check_job_quota(connection)
        full = unfinished_job_count(connection) >= self._max_jobs
        if full and unfinished_job_count(connection, sa.func.coalesce(jobs.c["key"], key) == key):
            raise OverloadedError(
                f"{self._max_jobs} jobs are waiting, which is the limit max_jobs. Try again "
                "later, cancel some, or raise HEADWATER_MAX_JOBS.",
                code="max_jobs",
            )

    def _check_inputs(self, connection: sa.Connection, inputs: JobInputs) -> None:
        """Refuse a data set or model that the caller may not use, or that was deleted just now."""
        visible = sa.select(datasets.c.id).where(owned(datasets.c.owner))
        for field, id in inputs.datasets.items():
            if not connection.scalar(visible.filter_by(id=id)):
                raise dataset_not_found(id, field)
        if base := inputs.models.get("base"):
            self._storage.catalog.check_base(base)
        for field, reference in inputs.models.items():
            name, _, number = reference.partition("@")
            if number and not self._storage.catalog.is_pretrained(name):
                stored = connection.scalars(sa.select(versions.c.version).filter_by(name=name))
                if number not in map(str, stored.all()):
                    raise NotFoundError(
                        f"There is no model {reference!r}.", code="model_not_found", param=field
                    )

    def enqueue(self, connection: sa.Connection, id: str) -> None:
        """The job's row must have been written. A job with parts is queued after the last one."""
        query = sa.select(*jobs.c["short", "turn"]).where(jobs.c.id == id, ~has_parts())
        if not (row := connection.execute(query).first()):
            return
        short, turn = row
        options = EnqueueOptions(
            queue_name=SHORT_QUEUE if short else QUEUE,
            workflow_name=WORKFLOW,
            app_version=APPLICATION_VERSION,
            workflow_id=id,
            priority=max(turn, 1),  # a job from before there were turns has 0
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
            for row in self._database.rows(visible_jobs().where(jobs.c.id == id)):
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
            with self._database.write() as connection:
                connection.execute(change.values(status="cancelled", finished=time.time()))
                delete_parts(connection, id)
            self._storage.artifacts.discard(*delete_ended_checkpoints(self._database))
            self._database.erase_deleted()
        return self.get(id)

    def delete(self, id: str) -> None:
        """Delete the record of a job that has ended. What it made stays."""
        if (job := self.get(id)).status in UNFINISHED:
            raise ConflictError(
                f"Job {id} has not ended. Wait for it, or cancel it first.", code="job_unfinished"
            )
        removal = jobs.delete().filter_by(id=id).returning(jobs.c.owner)
        with self._database.write() as connection:
            for owner in connection.scalars(removal).all():
                before = {"kind": job.kind, "status": job.status}
                record_change(connection, "delete_job", subject=id, before=before, owner=owner)
        self._database.erase_deleted()

    def delete_ended_before(self, cutoff: float) -> None:
        with self._database.write() as connection:
            if count := connection.execute(jobs.delete().where(jobs.c.finished < cutoff)).rowcount:
                record_change(connection, "delete_old_jobs", before={"jobs": count})
        if count:
            self._database.erase_deleted()

    def unfinished(self) -> list[str]:
        """The ids of the jobs and parts that need a worker, oldest first."""
        query = sa.select(jobs.c.id).where(jobs.c.status.in_(UNFINISHED), ~has_parts())
        return [row.id for row in self._database.rows(query.order_by(jobs.c.created))]

    def has_short_job(self) -> bool:
        query = sa.select(jobs.c.id).where(jobs.c.status.in_(UNFINISHED), jobs.c.short)
        return bool(self._database.rows(query.limit(1)))

    def unfinished_with(self, kind: str, field: str, value: str) -> Job | None:
        """The oldest unfinished job of a kind whose spec has this value in a field."""
        query = visible_jobs().where(jobs.c.kind == kind, jobs.c.status.in_(UNFINISHED))
        rows = self._database.rows(query.add_columns(jobs.c.spec).order_by(jobs.c.created))
        return next((Job.model_validate(r) for r in rows if r.spec.get(field) == value), None)

    def counts(self) -> dict[str, int]:
        query = sa.select(jobs.c.status, sa.func.count().label("jobs")).group_by(jobs.c.status)
        return {row.status: row.jobs for row in self._database.rows(query.where(NOT_A_PART))}

    def counts_by_key(self) -> list[tuple[str, str, int]]:
        """The key's name, the status and the number, of unfinished jobs."""
        groups = jobs.c["key", "status"]
        query = sa.select(*groups, sa.func.count().label("jobs")).group_by(*groups)
        rows = self._database.rows(query.where(jobs.c.status.in_(UNFINISHED), NOT_A_PART))
        return [(row.key or SERVER.name, row.status, row.jobs) for row in rows]


def visible_jobs() -> sa.Select[Any]:
    return sa.select(*PUBLIC_COLUMNS).where(owned(jobs.c.owner), NOT_A_PART)
