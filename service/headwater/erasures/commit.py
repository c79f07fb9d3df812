"""Makes a plan's changes in one transaction, so that a crash leaves all of them or none."""

import uuid
from collections.abc import Iterable

import sqlalchemy as sa

from headwater.erasures.job_records import OTHER_JOBS
from headwater.erasures.kept_texts import delete_traces
from headwater.erasures.plan import Plan
from headwater.erasures.versions import datasets_of
from headwater.schemas.erasures import Erasure
from headwater.storage.catalog import stored_version
from headwater.storage.datasets import delete_dependents
from headwater.storage.history import record_change
from headwater.storage.job_inputs import attach_files
from headwater.storage.schema import datasets, history, installation, jobs, versions
from headwater.storage.traffic_schema import monitoring

ACTION = "erase_texts"
OLD = "old-"  # begins the names under which the job holds replaced files until they are gone


class OutdatedError(Exception):
    """Something that the plan depends on has changed since it was made."""


def apply(connection: sa.Connection, plan: Plan, began: float) -> None:
    """`began` is the time before which a replica may no longer write the texts that it holds."""
    # Waits for any replica that is writing traffic, which then sees the new time.
    connection.execute(monitoring.update().values(texts_deleted=monitoring.c.texts_deleted))
    latest = connection.scalars(sa.select(installation.c.erased)).one()
    connection.execute(installation.update().values(erased=max(began, latest + 0.001)))

    for row in connection.execute(versions.select()).all() if plan.changes else ():
        uses_changed = not plan.changes.keys().isdisjoint(datasets_of(stored_version(row)).values())
        if uses_changed and row.artifact not in plan.seen:  # its row numbers would go unrepaired
            raise OutdatedError
    replaced = []
    for table, replacements in [
        (datasets, list(plan.datasets.values())),
        (versions, plan.versions),
    ]:
        for one in replacements:
            statement = table.update().values(one.values) if one.values else table.delete()
            if not connection.execute(
                statement.where(table.c.artifact == one.old_artifact)
            ).rowcount:
                raise OutdatedError
            replaced.append(one.old_artifact)
    for id in plan.datasets:
        replaced += delete_dependents(connection, id, rows_only=bool(plan.datasets[id].values))
    plan.labels.delete(connection)
    plan.traffic.delete(connection)
    delete_traces(connection, plan.search, plan.found.examples.keys)
    replaced += _change_jobs(connection, plan)
    attach_files(connection, plan.job.id, {OLD + uuid.uuid4().hex: key for key in replaced})


def _change_jobs(connection: sa.Connection, plan: Plan) -> Iterable[str]:
    """Each job is read again, since it may have started or ended after the plan was made."""
    plan.jobs, replaced = [], list[str]()
    for id in connection.scalars(OTHER_JOBS).all():
        if id not in plan.finished_jobs:
            job = connection.execute(jobs.select().filter_by(id=id).with_for_update()).one()
            if change := plan.job_eraser.change(job):
                plan.jobs.append(change)
                replaced += change.apply(connection)
    return replaced


def record(connection: sa.Connection, job_id: str, total: Erasure, *, first: bool) -> None:
    """An erasure has one entry in the history, however many searches it takes."""
    counts = {
        "texts": total.texts,
        "datasets": len(total.datasets),
        "versions": len(total.versions),
    }
    if first:
        record_change(connection, ACTION, subject=job_id, after=counts)
    else:
        entry = history.update().filter_by(action=ACTION, subject=job_id)
        connection.execute(entry.values(after=counts))
