"""Reads the texts that monitoring has kept. An expired text is never returned."""

import time
from collections.abc import Collection
from typing import Any, Literal

import sqlalchemy as sa

from headwater.monitoring.settings import Monitored, read_monitored
from headwater.schemas.monitoring import KeptText
from headwater.schemas.text import Pair
from headwater.storage.database import Database
from headwater.storage.traffic_schema import traffic_similarities, traffic_texts

_IDS_AT_ONCE = 10_000  # SQLite takes 32,766 parameters

Only = Literal["unfamiliar", "abstained"]


def is_kept(monitored: Monitored) -> sa.ColumnElement[bool]:
    """The condition for a row of `traffic_texts` to be the model's and not to have expired."""
    oldest = monitored.texts_kept_after(time.time())
    return (traffic_texts.c.model == monitored.name) & (traffic_texts.c.created > oldest)


def texts_by_id(database: Database, monitored: Monitored, ids: Collection[str]) -> dict[str, Pair]:
    query = sa.select(*traffic_texts.c["id", "text", "text_pair"]).where(is_kept(monitored))
    listed = list(ids)
    return {
        row.id: (row.text, row.text_pair)
        for at in range(0, len(listed), _IDS_AT_ONCE)
        for row in database.rows(
            query.where(traffic_texts.c.id.in_(listed[at : at + _IDS_AT_ONCE]))
        )
    }


def kept_texts(
    database: Database,
    name: str,
    limit: int,
    only: Only | None = None,
    condition: sa.ColumnElement[bool] | None = None,
) -> list[KeptText]:
    """The latest kept texts, newest first. A text that was sent twice is listed twice."""
    if (monitored := read_monitored(database, name)) is None:
        return []
    texts, similarities = traffic_texts, traffic_similarities
    query = (
        sa.select(texts, similarities.c.unfamiliar)
        .outerjoin_from(texts, similarities, texts.c.id == similarities.c.id)
        .where(is_kept(monitored), sa.true() if condition is None else condition)
        .order_by(texts.c.created.desc(), texts.c.id.desc())
        .limit(limit)
    )
    if only == "unfamiliar":
        query = query.where(similarities.c.unfamiliar)
    elif only == "abstained":
        query = query.where(texts.c.abstained)
    return [_kept_text(row) for row in database.rows(query)]


def _kept_text(row: sa.Row[Any]) -> KeptText:
    return KeptText(
        **row.answer,
        prediction_id=row.id,
        created=row.created,
        version=row.model_version,
        text=row.text,
        text_pair=row.text_pair,
        unfamiliar=row.unfamiliar,
    )
