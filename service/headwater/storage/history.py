"""The record of who changed or deleted what."""

import time
from collections.abc import Mapping

import sqlalchemy as sa

from headwater.schemas.history import HistoryEntry, HistoryPage
from headwater.storage.callers import current_caller, owned
from headwater.storage.database import Database
from headwater.storage.schema import history, models


def record_change(
    connection: sa.Connection,
    action: str,
    *,
    model: str | None = None,
    version: int | None = None,
    subject: str | None = None,
    before: Mapping[str, object] | None = None,
    after: Mapping[str, object] | None = None,
    owner: str | None = None,
) -> None:
    """Add an entry for the current caller, in the `Database.write` that makes the change.

    Entries are never erased. So pass only ids, numbers, settings and the names of models and keys:
    no text, label, file name or secret. The model's owner, or else `owner`, may read the entry.
    """
    caller = current_caller.get()
    last = connection.scalar(sa.select(sa.func.max(history.c.sequence))) or 0
    if model:
        owner = connection.scalar(sa.select(models.c.owner).filter_by(name=model))
    connection.execute(
        history.insert().values(
            sequence=last + 1,
            created=time.time(),
            key=caller.name,
            key_id=caller.id,
            job=caller.job,
            action=action,
            model_name=model,
            model_version=version,
            subject=subject,
            before=before,
            after=after,
            owner=owner,
        )
    )


def page_of_history(
    database: Database, model: str | None, key: str | None, limit: int, cursor: str | None
) -> HistoryPage:
    """Newest first."""
    named = history.c.model_name.label("model"), history.c.model_version.label("version")
    query = sa.select(history, *named).where(owned(history.c.owner))
    if model:
        query = query.where(history.c.model_name == model)
    if key:
        query = query.where(history.c["key"] == key)
    if cursor:
        query = query.where(history.c.sequence < int(cursor))
    rows = database.rows(query.order_by(history.c.sequence.desc()).limit(limit + 1))
    return HistoryPage(
        data=[HistoryEntry.model_validate(row) for row in rows[:limit]],
        next_cursor=str(rows[limit - 1].sequence) if len(rows) > limit else None,
    )
