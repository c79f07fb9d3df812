"""Jobs that several workers share.

A job whose spec lists `parts` gets a hidden job for each, whose spec also has the index `part`.
Parts are queued, retried and fenced as any job is, and save their work as the parent's checkpoints.
A part's row is deleted when it ends, and the last one queues the parent. So no worker ever waits.
A hidden job of another kind is an invitation (see `invitations`), for which no parent is queued.
Call these functions in a write transaction.
"""

import time

import sqlalchemy as sa

from headwater.schemas.jobs import Progress
from headwater.storage.schema import jobs

PARTS_SHARE = 0.98  # of the parent's progress; the rest is its own work


def add_parts(connection: sa.Connection, parent: str) -> list[str]:
    """Each part takes a turn of its own, so that other keys' jobs can run between them."""
    row = dict(connection.execute(jobs.select().filter_by(id=parent)).one()._mapping)
    ids = [f"{parent}_part_{index}" for index in range(len(row["spec"].get("parts", ())))]
    for index, id in enumerate(ids):
        own = {"id": id, "spec": row["spec"] | {"part": index}, "turn": row["turn"] + index}
        connection.execute(
            jobs.insert().values(row | own | {"parent": parent, "idempotency_key": None})
        )
    return ids


def has_parts() -> sa.Exists:
    """A condition on `jobs`: it is waiting for parts."""
    part = jobs.alias()
    return sa.exists().where(part.c.parent == jobs.c.id, part.c.kind == jobs.c.kind)


def delete_parts(connection: sa.Connection, parent: str) -> None:
    """A part that is running stops at its next report."""
    connection.execute(jobs.delete().filter_by(parent=parent))


def update_parent(connection: sa.Connection, parent: str) -> None:
    """Show the parts' progress, and the most attempts that one has had, as the parent's."""
    row = connection.execute(jobs.select().filter_by(id=parent)).one()
    if not row.spec.get("parts"):
        return
    parts = connection.execute(sa.select(*jobs.c["progress", "attempts"]).filter_by(parent=parent))
    left, attempts = 0.0, max(row.attempts, 1)
    for part in parts:
        left += 1 - (part.progress or {}).get("fraction", 0)
        attempts = max(attempts, part.attempts)
    now = time.time()
    started = row.started or now
    earlier = (row.progress or {}).get("fraction", 0)
    fraction = max(PARTS_SHARE * (1 - left / len(row.spec["parts"])), earlier)
    eta = (now - started) * (1 - fraction) / fraction if fraction else None
    progress = Progress(fraction=fraction, eta_seconds=eta).model_dump()
    change = jobs.update().filter_by(id=parent)
    connection.execute(
        change.values(status="running", started=started, progress=progress, attempts=attempts)
    )


def finish_part(connection: sa.Connection, id: str, parent: str) -> bool:
    """Returns whether it was the last, in which case the caller must queue the parent."""
    spec = connection.scalar(jobs.delete().filter_by(id=id).returning(jobs.c.spec))
    if not (spec and spec.get("parts")):
        return False
    update_parent(connection, parent)
    # The parent's own first attempt is not a retry, so it must not raise the count.
    ready = jobs.update().where(jobs.c.id == parent, ~has_parts())
    values = {"status": "queued", "attempts": jobs.c.attempts - 1}
    return bool(connection.execute(ready.values(values)).rowcount)
