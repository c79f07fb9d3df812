"""What a member uses, and the checks of its quotas. Call these in a write transaction."""

import sqlalchemy as sa

from headwater.errors import ForbiddenError, OverloadedError
from headwater.schemas.jobs import UNFINISHED
from headwater.settings import MIB
from headwater.storage.callers import current_caller
from headwater.storage.schema import NOT_A_PART, datasets, jobs, labels, models, versions


def stored_bytes(connection: sa.Connection, owner: str | None) -> int:
    """Of a member's data sets, and of its models' versions and labelled texts."""
    names = sa.select(models.c.name).filter_by(owner=owner)
    text_bytes = sa.func.length(sa.cast(labels.c.text, sa.Text))  # the stored JSON is ASCII
    sums = [
        sa.select(sa.func.sum(datasets.c.size)).where(datasets.c.owner == owner),
        sa.select(sa.func.sum(versions.c.size)).where(versions.c.name.in_(names)),
        sa.select(sa.func.sum(text_bytes)).where(labels.c.model.in_(names)),
    ]
    return sum(int(connection.scalar(query) or 0) for query in sums)


def unfinished_job_count(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> int:
    query = sa.select(sa.func.count()).where(jobs.c.status.in_(UNFINISHED), NOT_A_PART)
    return connection.scalars(query.where(*conditions)).one()


def check_storage_quota(connection: sa.Connection) -> None:
    """Call after the insert, which the error then rolls back."""
    caller = current_caller.get()
    if caller.max_storage_mb is None:
        return
    if (needed := stored_bytes(connection, caller.owner) / MIB) > caller.max_storage_mb:
        raise ForbiddenError(
            f"This needs a quota of {needed:,.3f} MB or more, and this key's max_storage_mb is "
            f"{caller.max_storage_mb:,g}. Delete data sets, versions or labels, or ask an admin to "
            "raise it.",
            code="storage_quota",
        )


def check_job_quota(connection: sa.Connection) -> None:
    """Call before the insert."""
    caller = current_caller.get()
    if caller.max_jobs is None:
        return
    if unfinished_job_count(connection, jobs.c.owner == caller.owner) >= caller.max_jobs:
        raise OverloadedError(
            f"This key has as many unfinished jobs as its max_jobs allows, which is "
            f"{caller.max_jobs:,}. Wait for one to end, or cancel one.",
            code="job_quota",
        )
