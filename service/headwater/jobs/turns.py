"""Makes keys take turns in the job queue, by start-time fair queuing.

DBOS starts the job with the lowest priority number, and among equals the oldest. A job's turn is
that number, so the queue runs one job of each key, then a second of each, and so on.
"""

import sqlalchemy as sa

from headwater.schemas.jobs import UNFINISHED
from headwater.storage.schema import jobs


def next_turn(connection: sa.Connection, key: str, short: bool) -> int:
    """The turn that is running now, or the one after this key's latest if that is later."""
    latest = sa.select(jobs.c.turn).filter_by(short=short).order_by(jobs.c.turn.desc()).limit(1)
    started = jobs.c.started.is_not(None)
    current = connection.scalar(latest.where(started)) or 1
    counts = started | jobs.c.status.in_(UNFINISHED)  # one that was cancelled unstarted does not
    own = connection.scalar(latest.where(jobs.c["key"] == key, jobs.c.turn >= current, counts))
    return current if own is None else int(own) + 1
