"""Remembers which texts were offered for labelling, to whom and why, and which were skipped."""

import time
from collections.abc import Collection, Mapping

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from headwater.storage.catalog import Catalog
from headwater.storage.database import Database
from headwater.storage.labels import check_model_exists
from headwater.storage.schema import datasets, suggestions

HELD_SECONDS = 600


class Suggestions:
    """A text is known here only by its `copy_key`."""

    def __init__(self, database: Database, catalog: Catalog) -> None:
        self._database = database
        self._catalog = catalog

    def unavailable(self, model: str, labeller: str | None) -> list[int]:
        """The texts that were skipped, or were offered lately to another labeller."""
        others = suggestions.c.labeller.is_not(None) & (suggestions.c.labeller != labeller)
        held = others & (suggestions.c.offered > time.time() - HELD_SECONDS)
        query = sa.select(suggestions.c.copy_key).filter_by(model=model)
        return [key for (key,) in self._database.rows(query.where(suggestions.c.skipped | held))]

    def offer(
        self,
        model: str,
        reasons: Mapping[int, str],
        dataset: str | None,
        labeller: str | None,
        *,
        again: bool = False,
    ) -> None:
        """A text that is offered `again`, to check its label, keeps the reason that it had."""
        with self._database.write() as connection:
            check_model_exists(connection, self._catalog, model)
            source = connection.scalar(sa.select(datasets.c.id).filter_by(id=dataset))
            shared = {"dataset": source, "labeller": labeller, "offered": time.time()}
            rows = [shared | {"copy_key": key, "reason": why} for key, why in reasons.items()]
            changed = ["labeller", "offered"] + ([] if again else ["reason", "dataset"])
            self._upsert(connection, model, rows, changed)

    def skip(self, model: str, keys: Collection[int], *, skipped: bool) -> int:
        """Returns the number of the model's skipped texts."""
        with self._database.write() as connection:
            check_model_exists(connection, self._catalog, model)
            rows = [{"copy_key": key, "offered": 0.0, "skipped": skipped} for key in set(keys)]
            self._upsert(connection, model, rows, ["skipped"])
            query = sa.select(sa.func.count()).select_from(suggestions)
            return connection.scalars(query.filter_by(model=model, skipped=True)).one()

    def clear_skips(self, model: str) -> None:
        with self._database.write() as connection:
            connection.execute(suggestions.update().filter_by(model=model).values(skipped=False))

    def _upsert(
        self,
        connection: sa.Connection,
        model: str,
        rows: Collection[Mapping[str, object]],
        changed: list[str],
    ) -> None:
        insert = (sqlite if self._database.is_sqlite else postgresql).insert(suggestions)
        statement = insert.on_conflict_do_update(
            index_elements=["model", "copy_key"],
            set_={name: insert.excluded[name] for name in changed},
        )
        if rows:
            connection.execute(statement, [{"model": model, "skipped": False, **r} for r in rows])
