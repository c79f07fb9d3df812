"""Each model's monitoring settings, as the database holds them."""

import threading
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from headwater.schemas.monitoring import MonitoringRequest
from headwater.storage.database import Database
from headwater.storage.traffic_schema import monitoring

DAY_SECONDS = 86_400
OFF = MonitoringRequest(sample=0)


@dataclass(frozen=True)
class Monitored:
    """A model for which monitoring is on, or once was."""

    name: str
    secret: str
    settings: MonitoringRequest
    traffic_deleted: float
    texts_deleted: float

    @classmethod
    def of(cls, row: sa.Row[Any]) -> "Monitored":
        settings = MonitoringRequest.model_validate(row.settings)
        return cls(row.model, row.secret, settings, row.traffic_deleted, row.texts_deleted)

    def texts_kept_after(self, now: float) -> float:
        """Any text from before this time has expired or been deleted."""
        return max(self.texts_deleted, now - self.settings.keep_days * DAY_SECONDS)


def read_monitored(database: Database, name: str) -> Monitored | None:
    rows = database.rows(monitoring.select().filter_by(model=name))
    return Monitored.of(rows[0]) if rows else None


def lock_monitored(connection: sa.Connection, name: str) -> Monitored | None:
    """The model's settings, which cannot change or be deleted until the transaction ends.

    Replicas do not wait for each other here, nor for the global write lock on PostgreSQL.
    """
    if connection.dialect.name == "sqlite" and not _in_transaction(connection):
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    query = monitoring.select().filter_by(model=name).with_for_update(read=True)
    row = connection.execute(query).first()
    return Monitored.of(row) if row else None


def _in_transaction(connection: sa.Connection) -> bool:
    driver: Any = connection.connection.driver_connection
    return bool(driver.in_transaction)


class MonitoredModels:
    """Every model's settings, kept in memory so that a prediction needs no database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._models: dict[str, Monitored] = {}
        self._refreshing = threading.Lock()
        self.refresh()

    def get(self, name: str) -> Monitored | None:
        return self._models.get(name)

    def all(self) -> list[Monitored]:
        return list(self._models.values())

    def refresh(self) -> None:
        """Blocks."""
        with self._refreshing:
            rows = self._database.rows(monitoring.select())
            self._models = {row.model: Monitored.of(row) for row in rows}
