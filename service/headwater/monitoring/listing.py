"""Pages of kept texts and of a shadow version's disagreements, newest first."""

from collections.abc import Sequence

import sqlalchemy as sa

from headwater.monitoring.operations import live_classifier, shadow_of
from headwater.monitoring.prediction_ids import ID
from headwater.monitoring.settings import Monitored, read_monitored
from headwater.monitoring.texts import Only, is_kept, kept_texts
from headwater.schemas.monitoring import Disagreement, DisagreementList, KeptText, KeptTextList
from headwater.storage.database import Database
from headwater.storage.store import Storage
from headwater.storage.traffic_schema import traffic_disagreements, traffic_texts

# The last prediction's time and id, so that a cursor stays valid when its row is deleted.
CURSOR = rf"^[0-9]{{1,12}}\.[0-9]{{1,20}}-{ID}$"


def page_of_texts(
    storage: Storage, name: str, only: Only | None, limit: int, cursor: str | None
) -> KeptTextList:
    live_classifier(storage.catalog, name)
    found = kept_texts(storage.database, name, limit + 1, only, _after(traffic_texts, cursor))
    return KeptTextList(data=found[:limit], next_cursor=_next_cursor(found, limit))


def page_of_disagreements(
    storage: Storage, name: str, limit: int, cursor: str | None
) -> DisagreementList:
    live_classifier(storage.catalog, name)
    monitored = read_monitored(storage.database, name)
    if not (monitored and shadow_of(storage.catalog, name, monitored.settings)):
        return DisagreementList(data=[])
    condition = _after(traffic_disagreements, cursor)
    found = disagreements(storage.database, monitored, limit + 1, condition)
    return DisagreementList(data=found[:limit], next_cursor=_next_cursor(found, limit))


def disagreements(
    database: Database, monitored: Monitored, limit: int, condition: sa.ColumnElement[bool]
) -> list[Disagreement]:
    """The latest of the present shadow version."""
    table, texts = traffic_disagreements, traffic_texts
    query = (
        sa.select(table.c.id.label("prediction_id"), *table.c["created", "served", "shadow"])
        .add_columns(*texts.c["text", "text_pair"])
        .outerjoin_from(table, texts, (table.c.id == texts.c.id) & is_kept(monitored))
        .where(table.c.model == monitored.name, table.c.version == monitored.settings.shadow)
        .where(condition)
        .order_by(table.c.created.desc(), table.c.id.desc())
        .limit(limit)
    )
    return list(map(Disagreement.model_validate, database.rows(query)))


def _after(table: sa.Table, cursor: str | None) -> sa.ColumnElement[bool]:
    if cursor is None:
        return sa.true()
    created, _, id = cursor.partition("-")
    return sa.tuple_(table.c.created, table.c.id) < (float(created), id)


def _next_cursor(found: Sequence[KeptText | Disagreement], limit: int) -> str | None:
    if len(found) <= limit:
        return None
    return f"{found[limit - 1].created!r}-{found[limit - 1].prediction_id}"
