"""Bounds stored traffic: expires texts, drops the oldest rows, and merges old counts."""

import time
import uuid
from collections import Counter, defaultdict
from typing import Any

import sqlalchemy as sa

from headwater.monitoring.answers import Counts
from headwater.monitoring.settings import DAY_SECONDS, Monitored, MonitoredModels, lock_monitored
from headwater.schemas.monitoring import HISTORY_DAYS
from headwater.settings import Settings
from headwater.storage import traffic_schema as tables
from headwater.storage.database import Database

MOST_SIMILARITIES = 20_000
MOST_DISAGREEMENTS = 10_000
MOST_FEEDBACK = 100_000
# Counts that are older than the first number of seconds are merged by the second.
MERGES = ((600, 60), (DAY_SECONDS, 3600))
_TRIM_SECONDS = 30


class Retention:
    """Every replica does this work. Two that do it at once still delete or merge a row once."""

    def __init__(self, database: Database, settings: Settings, models: MonitoredModels) -> None:
        self._database = database
        self._most_texts = settings.max_kept_texts
        self._models = models
        self._trimmed = 0.0

    def enforce(self) -> None:
        now = time.time()
        if due := abs(now - self._trimmed) >= _TRIM_SECONDS:
            self._trimmed = now
        for monitored in self._models.all():
            if monitored.settings.keep_text:
                self.expire_texts(monitored, now)
            if due:
                self.trim(monitored.name, now)

    def expire_texts(self, monitored: Monitored, now: float) -> None:
        texts = tables.traffic_texts

        def expired(monitored: Monitored) -> sa.ColumnElement[bool]:
            oldest = monitored.texts_kept_after(now)
            return (texts.c.model == monitored.name) & (texts.c.created <= oldest)

        if self._database.rows(sa.select(texts.c.id).where(expired(monitored)).limit(1)):
            with self._database.connect() as connection:
                if current := lock_monitored(connection, monitored.name):
                    connection.execute(texts.delete().where(expired(current)))
            self._database.erase_deleted(wait_seconds=0)

    def trim(self, name: str, now: float) -> None:
        oldest = now - HISTORY_DAYS * DAY_SECONDS
        with self._database.connect() as connection:
            if not lock_monitored(connection, name):
                return
            for table, most in [
                (tables.traffic_texts, self._most_texts),
                (tables.traffic_similarities, MOST_SIMILARITIES),
                (tables.traffic_disagreements, MOST_DISAGREEMENTS),
                (tables.traffic_feedback, MOST_FEEDBACK),
            ]:
                _keep_latest(connection, table, name, most, oldest)
            counts = tables.traffic_counts
            connection.execute(
                counts.delete().filter_by(model=name).where(counts.c.latest < oldest)
            )
            for age, span in MERGES:
                _merge_counts(connection, name, (now - age) // span * span, span)


def _keep_latest(
    connection: sa.Connection, table: sa.Table, name: str, most: int, oldest: float
) -> None:
    order = table.c["created", "id"]
    latest = sa.select(*order).filter_by(model=name).order_by(*map(sa.desc, order))
    first_extra = connection.execute(latest.offset(most).limit(1)).first()
    bound = max(tuple(first_extra or ()), (oldest, ""))
    connection.execute(table.delete().filter_by(model=name).where(sa.tuple_(*order) <= bound))


def _merge_counts(connection: sa.Connection, name: str, before: float, span: int) -> None:
    table = tables.traffic_counts
    removal = (
        table.delete().filter_by(model=name).where(table.c.latest < before, table.c.span < span)
    )
    periods: defaultdict[float, list[sa.Row[Any]]] = defaultdict(list)
    for row in connection.execute(removal.returning(*table.c["earliest", "latest", "counts"])):
        periods[row.earliest // span].append(row)
    for rows in periods.values():
        counts: Counts = Counter()
        for row in rows:
            counts.update(row.counts)
        merged = table.insert().values(
            id=uuid.uuid4().hex,
            model=name,
            earliest=min(row.earliest for row in rows),
            latest=max(row.latest for row in rows),
            span=span,
            counts=counts,
        )
        connection.execute(merged)
