"""Finds and deletes the stored labels, and the kept texts of traffic, that hold the string."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from headwater.erasures.matching import Search
from headwater.schemas.erasures import LISTED, ErasedTexts
from headwater.schemas.text import Pair
from headwater.storage.database import Database
from headwater.storage.schema import labels, suggestions
from headwater.storage.traffic_schema import traffic_texts

_PAGE_ROWS = 2000


@dataclass(frozen=True)
class KeptTexts:
    """Those of one table."""

    table: sa.Table
    ids: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By model, like `searched`."""
    searched: Counter[str] = field(default_factory=Counter)
    texts: set[Pair] = field(default_factory=set)

    @property
    def summary(self) -> list[ErasedTexts]:
        return [
            ErasedTexts(model=model, count=len(ids), ids=ids[:LISTED])
            for model, ids in sorted(self.ids.items())
        ]

    def delete(self, connection: sa.Connection) -> None:
        if ids := [{"erased": id} for ids in self.ids.values() for id in ids]:
            connection.execute(self.table.delete().filter_by(id=sa.bindparam("erased")), ids)


def find_labels(database: Database, search: Search, heartbeat: Callable[[], None]) -> KeptTexts:
    """If a class's name holds the string, all the entries of a text with that class go."""
    found, keys = KeptTexts(labels), set[tuple[str, int]]()
    for row in _rows(database, labels, ["text", "labels", "text_key"], heartbeat):
        found.searched[row.model] += 1
        if any(map(search.is_in, [*(row.text or ()), *json.loads(row.labels)])):
            keys.add((row.model, row.text_key))
            found.texts.update([(row.text[0], row.text[1])] if row.text else [])
    for row in _rows(database, labels, ["text_key"], heartbeat) if keys else ():
        if (row.model, row.text_key) in keys:
            found.ids[row.model].append(row.id)
    return found


def find_traffic(database: Database, search: Search, heartbeat: Callable[[], None]) -> KeptTexts:
    found = KeptTexts(traffic_texts)
    for row in _rows(database, traffic_texts, ["text", "text_pair"], heartbeat):
        found.searched[row.model] += 1
        if search.is_in(row.text) or search.is_in(row.text_pair):
            found.ids[row.model].append(row.id)
            found.texts.add((row.text, row.text_pair))
    return found


def delete_traces(connection: sa.Connection, search: Search, copy_keys: list[int]) -> None:
    """Forget that the texts were suggested, and any labeller whose name holds the string."""
    if keys := [{"erased": key} for key in copy_keys]:
        for model in connection.scalars(sa.select(suggestions.c.model).distinct()).all():
            removal = suggestions.delete().filter_by(model=model, copy_key=sa.bindparam("erased"))
            connection.execute(removal, keys)
    for table in (labels, suggestions):
        names = connection.scalars(sa.select(table.c.labeller).distinct()).all()
        for name in filter(search.is_in, names):
            connection.execute(table.update().filter_by(labeller=name).values(labeller=None))


def _rows(
    database: Database, table: sa.Table, columns: list[str], heartbeat: Callable[[], None]
) -> Iterator[sa.Row[Any]]:
    query = sa.select(*table.c["id", "model", *columns]).order_by(table.c.id).limit(_PAGE_ROWS)
    last = ""
    while rows := database.rows(query.where(table.c.id > last)):
        yield from rows
        last = rows[-1].id
        heartbeat()
