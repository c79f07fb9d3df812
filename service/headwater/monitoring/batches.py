"""What waits in a replica's memory to be written, and the transaction that writes it."""

import threading
import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from headwater.monitoring.answers import Counts
from headwater.monitoring.settings import Monitored, lock_monitored
from headwater.storage import traffic_schema as tables
from headwater.storage.database import Database
from headwater.storage.schema import installation

# A row of counts stays within one such period, so that a time series can have periods this short.
SHORTEST_PERIOD = 10
# About what Python needs for a request's counts, or for a row without its text.
RECORD_BYTES = 1000

Row = dict[str, Any]


class Sized(Protocol):
    @property
    def bytes(self) -> int: ...


Item = TypeVar("Item", bound=Sized)


class Buffer(Generic[Item]):
    """A queue that refuses what does not fit in its bytes. Any thread may use it."""

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._items: deque[Item] = deque()
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._items)

    def offer(self, item: Item) -> bool:
        with self._lock:
            if item.bytes > self._free:
                return False
            self._free -= item.bytes
            self._items.append(item)
            return True

    def take(self, size: int) -> list[Item]:
        """The oldest items, until they pass `size` bytes."""
        taken = []
        with self._lock:
            while self._items and size > 0:
                taken.append(item := self._items.popleft())
                size -= item.bytes
                self._free += item.bytes
        return taken


@dataclass(frozen=True)
class Entry:
    """What one request adds to a model's traffic."""

    monitored: Monitored
    created: float
    counts: Counts
    texts: Sequence[Row] = ()
    disagreements: Sequence[Row] = ()
    bytes: int = RECORD_BYTES


@dataclass(frozen=True)
class Batch:
    """One model's rows. Writing it twice stores them once, so a failed write can be repeated."""

    name: str
    secret: str
    entries: list[Entry] = field(default_factory=list)
    similarities: list[Row] = field(default_factory=list)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


def write_batch(database: Database, batch: Batch) -> None:
    """Leaves out whatever was deleted while the batch waited: the model, its traffic or texts."""
    with database.connect() as connection:
        monitored = lock_monitored(connection, batch.name)
        if monitored is None or monitored.secret != batch.secret:
            return
        deleted = monitored.traffic_deleted
        entries = [entry for entry in batch.entries if entry.created > deleted]
        _insert(connection, tables.traffic_counts, list(_count_rows(batch, entries)))
        if monitored.settings.keep_text:
            erased = connection.scalars(sa.select(installation.c.erased)).one()
            oldest = max(monitored.texts_kept_after(time.time()), erased)
            texts = [row for entry in entries if entry.created > oldest for row in entry.texts]
            _insert(connection, tables.traffic_texts, texts)
        similarities = [row for row in batch.similarities if row["created"] > deleted]
        _insert(connection, tables.traffic_similarities, similarities)
        disagreements = [row for entry in entries for row in entry.disagreements]
        _insert(connection, tables.traffic_disagreements, disagreements)


def _count_rows(batch: Batch, entries: list[Entry]) -> Iterator[Row]:
    periods: defaultdict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        periods[int(entry.created // SHORTEST_PERIOD)].append(entry)
    for period, members in periods.items():
        counts: Counts = Counter()
        for entry in members:
            counts.update(entry.counts)
        yield {
            "id": f"{batch.id}-{period}",
            "model": batch.name,
            "earliest": min(entry.created for entry in members),
            "latest": max(entry.created for entry in members),
            "span": 0,
            "counts": counts,
            "requests": [(entry.created, entry.counts) for entry in members],
        }


def _insert(connection: sa.Connection, table: sa.Table, rows: list[Row]) -> None:
    if rows:
        insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
        connection.execute(insert(table).on_conflict_do_nothing(), rows)
