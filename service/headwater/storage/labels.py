"""The labels that people give a classifier's texts. A text's latest entry is its label."""

import hashlib
import json
import time
import unicodedata
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import sqlalchemy as sa

from headwater.errors import NotFoundError
from headwater.schemas.text import Pair
from headwater.storage.catalog import Catalog
from headwater.storage.database import Database
from headwater.storage.history import record_change
from headwater.storage.ownership import check_model_owner
from headwater.storage.quotas import check_storage_quota
from headwater.storage.schema import labels, models, suggestions
from headwater_models.duplicates import copy_key

Feedback = Callable[[sa.Connection, str, Mapping[str, tuple[str, ...] | None]], None]
"""Runs in a change's transaction, with the model and the labels, if any, that each affected
prediction has afterwards."""

RANDOM = "random"
_PAGE_ROWS = 1000
_later = labels.alias("later")
_IS_CURRENT = ~sa.exists().where(
    _later.c.model == labels.c.model,
    _later.c.text_key == labels.c.text_key,
    _later.c.sequence > labels.c.sequence,
)


def text_key(text: Pair) -> int:
    """Equal for texts that differ only in spacing or Unicode form. Stored, so it never changes."""
    sides = (unicodedata.normalize("NFC", side) for side in text if side is not None)
    return _hash("\n".join(" ".join(side.split()) for side in sides))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


@dataclass(frozen=True)
class NewLabel:
    text: Pair | None
    """None for a prediction whose text was not kept."""
    labels: tuple[str, ...]
    """One for a single-label model, and any number for a multi-label one."""
    prediction_id: str | None = None

    @property
    def key(self) -> int:
        return text_key(self.text) if self.text else _hash(f"\t{self.prediction_id}")


@dataclass(frozen=True)
class StoredLabel:
    id: str
    sequence: int
    """Rises with each of the model's entries."""
    text: Pair | None
    labels: tuple[str, ...]
    created: float
    labeller: str | None
    prediction_id: str | None
    reason: str | None
    """Why the text was suggested. None if it was not."""
    dataset: str | None
    """The data set from which it was suggested."""
    current: bool
    """False once a later entry has replaced it."""

    @property
    def is_random(self) -> bool:
        """Whether the text was drawn at random from its pool, so that a score on it is fair."""
        return self.reason == RANDOM


@dataclass(frozen=True)
class Added:
    ids: list[str]
    replaced: int
    total: int


class Labels:
    def __init__(self, database: Database, catalog: Catalog) -> None:
        self._database = database
        self._catalog = catalog

    def add(
        self,
        model: str,
        items: Sequence[NewLabel],
        labeller: str | None = None,
        *,
        idempotency_key: str | None = None,
        feedback: Feedback | None = None,
    ) -> Added:
        """All or nothing. Entries are only appended, so callers at the same time lose nothing.

        The same items with the same `idempotency_key` get the same ids, and are stored once.
        """
        content = [model, labeller, idempotency_key, [astuple(item) for item in items]]
        seed = _digest(json.dumps(content)) if idempotency_key else uuid.uuid4().hex
        rows: list[dict[str, Any]] = [
            {
                "id": f"lbl_{_digest(f'{seed} {at}')}",
                "text_key": item.key,
                "copy_key": item.text and copy_key(item.text),
                "text": item.text,
                "labels": json.dumps(sorted(set(item.labels))),
                "prediction_id": item.prediction_id,
            }
            for at, item in enumerate(items)
        ]
        ids, keys = [row["id"] for row in rows], [row["copy_key"] for row in rows]
        with self._database.write() as connection:
            check_model_exists(connection, self._catalog, model)
            if any(_among(connection, sa.select(labels.c.id), labels.c.id, ids)):
                return Added(ids, 0, _total(connection, model))
            last = connection.scalar(sa.select(sa.func.max(labels.c.sequence)).where(_of(model)))
            before, offers = _total(connection, model), _offers(connection, model, keys)
            shared = {"model": model, "labeller": labeller, "created": time.time()}
            for sequence, row in enumerate(rows, (last or 0) + 1):
                reason, dataset = offers.get(row["copy_key"], (None, None))
                row |= shared | {"sequence": sequence, "reason": reason, "dataset": dataset}
            connection.execute(labels.insert(), rows)
            check_storage_quota(connection)
            total = _record(connection, "add_labels", model, before, len(rows))
            _tell(feedback, connection, model, rows)
        return Added(ids, len(rows) - (total - before), total)

    def current(self, model: str) -> list[StoredLabel]:
        """Each text's latest label at one moment, in the order in which the texts were first
        labelled. Only labels that have a text."""
        query = _entries(model).where(labels.c.copy_key.is_not(None)).order_by(labels.c.sequence)
        latest = {row.text_key: row for row in self._database.rows(query)}
        return list(map(_stored, latest.values()))

    def newest_first(
        self, model: str, *, before: int | None = None, replaced: bool = False
    ) -> Iterator[StoredLabel]:
        """The entries before a sequence number, read a page at a time."""
        query = _entries(model).order_by(labels.c.sequence.desc()).limit(_PAGE_ROWS)
        query = query if replaced else query.where(_IS_CURRENT)
        while rows := self._database.rows(
            query if before is None else query.where(labels.c.sequence < before)
        ):
            yield from map(_stored, rows)
            before = rows[-1].sequence

    def history(self, model: str, id: str) -> list[StoredLabel]:
        """Every entry for the text of this one, newest first."""
        query = _entries(model).where(_same_text(model, id)).order_by(labels.c.sequence.desc())
        if not (rows := self._database.rows(query)):
            raise _not_found(model, id)
        return list(map(_stored, rows))

    def entry_counts(self, model: str) -> Counter[int]:
        """How often each text has been labelled, by its `copy_key`."""
        query = sa.select(labels.c.copy_key).where(_of(model), labels.c.copy_key.is_not(None))
        return Counter(key for (key,) in self._database.rows(query))

    def counts(self, model: str) -> Counter[str]:
        """How many texts have each label."""
        query = sa.select(labels.c.labels, sa.func.count().label("texts"))
        query = query.where(_of(model), _IS_CURRENT)
        counts: Counter[str] = Counter()
        for row in self._database.rows(query.group_by(labels.c.labels)):
            counts.update(dict.fromkeys(json.loads(row.labels), row.texts))
        return counts

    def total(self, model: str) -> int:
        with self._database.connect() as connection:
            return _total(connection, model)

    def undo(self, model: str, id: str, feedback: Feedback | None = None) -> int:
        """Delete one entry. If it was its text's latest, the one before it counts again."""
        return self._delete(model, labels.c.id == id, feedback, id)

    def delete(self, model: str, id: str, feedback: Feedback | None = None) -> int:
        """Delete this entry's text with all its entries, and return their number."""
        return self._delete(model, _same_text(model, id), feedback, id)

    def delete_all(self, model: str, dataset: str | None, feedback: Feedback | None = None) -> int:
        """Delete every entry, or those of the texts that were suggested from one data set."""
        keys = sa.select(_later.c.text_key).filter_by(model=model, dataset=dataset)
        return self._delete(model, labels.c.text_key.in_(keys) if dataset else sa.true(), feedback)

    def _delete(
        self,
        model: str,
        which: sa.ColumnElement[bool],
        feedback: Feedback | None,
        required_id: str | None = None,
    ) -> int:
        removal = labels.delete().where(_of(model), which)
        with self._database.write() as connection:
            check_model_owner(connection, model)
            before = _total(connection, model)
            result = connection.execute(removal.returning(*labels.c["text_key", "prediction_id"]))
            deleted = [row._asdict() for row in result]
            if deleted:
                _record(connection, "delete_labels", model, before, len(deleted))
            _tell(feedback, connection, model, deleted)
        if required_id and not deleted:
            raise _not_found(model, required_id)
        self._database.erase_deleted()
        return len(deleted)


def check_model_exists(connection: sa.Connection, catalog: Catalog, model: str) -> None:
    """Call in a write transaction, so that no row outlives a model that was deleted just now."""
    live = sa.select(models.c.live_version).filter_by(name=model)
    if not catalog.is_pretrained(model) and connection.scalar(live) is None:
        raise NotFoundError(
            f"Model {model!r} has been deleted.", code="model_not_found", param="name"
        )
    check_model_owner(connection, model)


def _record(connection: sa.Connection, action: str, model: str, was: int, changed: int) -> int:
    """Add the change to the history, as counts alone. Returns the number of labelled texts."""
    total = _total(connection, model)
    before, after = {"total": was}, {"total": total, "changed": changed}
    record_change(connection, action, model=model, before=before, after=after)
    return total


def _of(model: str) -> sa.ColumnElement[bool]:
    return labels.c.model == model


def _same_text(model: str, id: str) -> sa.ColumnElement[bool]:
    return labels.c.text_key.in_(sa.select(_later.c.text_key).filter_by(model=model, id=id))


def _entries(model: str) -> sa.Select[Any]:
    return sa.select(labels, _IS_CURRENT.label("current")).where(_of(model))


def _stored(row: sa.Row[Any]) -> StoredLabel:
    return StoredLabel(
        id=row.id,
        sequence=row.sequence,
        text=row.text and (row.text[0], row.text[1]),
        labels=tuple(json.loads(row.labels)),
        created=row.created,
        labeller=row.labeller,
        prediction_id=row.prediction_id,
        reason=row.reason,
        dataset=row.dataset,
        current=bool(row.current),
    )


def _total(connection: sa.Connection, model: str) -> int:
    texts = sa.func.count(labels.c.text_key.distinct())
    return connection.scalars(sa.select(texts).where(_of(model))).one()


def _offers(
    connection: sa.Connection, model: str, keys: list[int | None]
) -> dict[int, tuple[str | None, str | None]]:
    """The reason for which each of these texts was suggested, and its data set."""
    query = sa.select(*suggestions.c["copy_key", "reason", "dataset"]).filter_by(model=model)
    rows = _among(connection, query, suggestions.c.copy_key, keys)
    return {row.copy_key: (row.reason, row.dataset) for row in rows}


def _tell(
    feedback: Feedback | None, connection: sa.Connection, model: str, changed: list[dict[str, Any]]
) -> None:
    """Pass on the labels that the predictions of the changed entries' texts have now."""
    if feedback is None:
        return
    predictions = sa.select(labels.c.prediction_id).where(_of(model))
    found = _among(connection, predictions, labels.c.text_key, [r["text_key"] for r in changed])
    ids = {row["prediction_id"] for row in changed} | {row.prediction_id for row in found}
    truths: dict[str, tuple[str, ...] | None] = dict.fromkeys(filter(None, ids))
    given = labels.alias("given")
    same = (given.c.model == labels.c.model) & (given.c.text_key == labels.c.text_key)
    query = sa.select(given.c.prediction_id, labels.c.labels).join_from(given, labels, same)
    query = query.where(_of(model), _IS_CURRENT).order_by(labels.c.sequence)
    for row in _among(connection, query, given.c.prediction_id, list(truths)):
        truths[row.prediction_id] = tuple(json.loads(row.labels))
    if truths:
        feedback(connection, model, truths)


def _among(
    connection: sa.Connection,
    query: sa.Select[Any],
    column: sa.ColumnElement[Any],
    values: list[Any],
) -> list[sa.Row[Any]]:
    """The rows whose column has one of the values, of which a statement can take only so many."""
    pages = (values[start : start + _PAGE_ROWS] for start in range(0, len(values), _PAGE_ROWS))
    return [row for page in pages for row in connection.execute(query.where(column.in_(page)))]


def _not_found(model: str, id: str) -> NotFoundError:
    return NotFoundError(
        f"Model {model!r} has no label {id!r}. GET /v1/models/{model}/labels lists them.",
        code="label_not_found",
        param="id",
    )
