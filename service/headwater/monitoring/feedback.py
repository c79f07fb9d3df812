"""Feedback on predictions by their ids, and the live accuracy that it gives."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from headwater.errors import NotFoundError
from headwater.monitoring.prediction_ids import PredictionId, read_id
from headwater.monitoring.settings import Monitored, read_monitored
from headwater.monitoring.texts import texts_by_id
from headwater.schemas.text import Pair
from headwater.storage.database import Database
from headwater.storage.traffic_schema import traffic_feedback

# A replica writes what it has recorded within this time, unless it has had to drop it.
WRITTEN_SECONDS = 5
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class PastPrediction:
    id: str
    content: PredictionId
    text: Pair | None
    """None if it was not kept, or has expired or been deleted."""


def find_predictions(
    database: Database, name: str, ids: Sequence[str], *, param: str = "items"
) -> list[PastPrediction]:
    """Each id's prediction. Blocks, for up to 5 s if a replica has yet to write a kept text."""
    if not ids:
        return []
    monitored = read_monitored(database, name)
    contents: dict[str, PredictionId] = {}
    for id in ids:
        if not monitored or not (content := read_id(monitored.secret, id)):
            raise NotFoundError(
                f"Model {name!r} made no prediction with the id {id[:64]!r}. Send the "
                "`prediction_id` of one of its /v1/classify results, which they have while "
                "monitoring is on.",
                code="prediction_not_found",
                param=param,
            )
        contents[id] = content
    assert monitored is not None
    texts = _wait_for_texts(database, monitored, contents)
    return [PastPrediction(id, contents[id], texts.get(id)) for id in ids]


def _wait_for_texts(
    database: Database, monitored: Monitored, contents: dict[str, PredictionId]
) -> dict[str, Pair]:
    began = time.time()
    oldest = monitored.texts_kept_after(began)
    # Capped at the present, in case the clock of the replica that answered is ahead.
    deadlines = {
        id: min(content.created, began) + WRITTEN_SECONDS
        for id, content in contents.items()
        if content.text_kept and content.created > oldest and monitored.settings.keep_text
    }
    texts: dict[str, Pair] = {}
    while deadlines:
        now = time.time()
        texts |= texts_by_id(database, monitored, deadlines)
        if deadlines := {id: due for id, due in deadlines.items() if id not in texts and due > now}:
            time.sleep(_POLL_SECONDS)
    return texts


def record_feedback(
    connection: sa.Connection, name: str, feedback: Iterable[tuple[PastPrediction, Sequence[str]]]
) -> None:
    """Store whether each prediction had the true labels. Later feedback replaces earlier.

    The transaction must hold the global write lock.
    """
    rows = {
        past.id: {
            "id": past.id,
            "model": name,
            "model_version": past.content.version,
            "created": past.content.created,
            "correct": None if past.content.abstained else past.content.gave(labels),
        }
        for past, labels in feedback
    }
    if rows:
        withdraw_feedback(connection, name, rows)
        connection.execute(traffic_feedback.insert(), list(rows.values()))


def withdraw_feedback(connection: sa.Connection, name: str, ids: Collection[str]) -> None:
    if ids:
        removal = traffic_feedback.delete().filter_by(model=name, id=sa.bindparam("prediction"))
        connection.execute(removal, [{"prediction": id} for id in ids])
