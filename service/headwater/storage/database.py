"""One SQL database, SQLite or PostgreSQL, with the same guarantees on both."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from headwater.errors import ConflictError, DiskFullError, InvalidError, UnavailableError
from headwater.settings import Settings

WRITE_LOCK = 0x48656164  # an arbitrary id for PostgreSQL's advisory lock


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            self.engine = sa.create_engine(self.url, connect_args={"timeout": 10})
            sa.event.listen(self.engine, "connect", _use_wal)
        else:
            self.engine = sa.create_engine(
                self.url,
                pool_pre_ping=True,
                pool_timeout=10,
                connect_args={"connect_timeout": 3, "tcp_user_timeout": 10_000},
            )

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A transaction. Connection failures and a full disk raise the service's own errors."""
        try:
            with self.engine.begin() as connection:
                yield connection
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
            cause = getattr(error, "orig", None)
            if "disk is full" in str(cause) or "No space left" in str(cause):
                raise DiskFullError from error
            raise UnavailableError(
                "The database cannot be reached. Loaded models keep answering; try this again "
                "when it is back.",
                code="database_unavailable",
            ) from error

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that holds the global write lock, so it may read and then write."""
        with self.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # The timeout frees the lock if this process freezes while it holds it.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '20s'")
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(WRITE_LOCK)))
            yield connection

    def rows(self, query: sa.Executable) -> list[sa.Row[Any]]:
        with self.connect() as connection:
            return list(connection.execute(query))

    def change(self, statement: sa.Executable) -> int:
        """Run one statement and return the number of rows that it changed."""
        with self.connect() as connection:
            return connection.execute(statement).rowcount

    @property
    def clock(self) -> sa.ColumnElement[float]:
        """Unix time on the database's clock, which is the same for every machine."""
        seconds = (
            "(julianday('now') - 2440587.5) * 86400"
            if self.is_sqlite
            else "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"
        )
        return sa.literal_column(f"({seconds})", sa.Double)

    def migrate(self) -> str:
        """Bring the schema up to date, in one transaction, and return its version."""
        from alembic import command, config, script, util

        alembic = config.Config()
        folder = Path(__file__).with_name("migrations")
        alembic.set_main_option("script_location", str(folder).replace("%", "%%"))
        with self.write() as connection:
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, "head")
            except util.CommandError as error:
                raise ConflictError(
                    f"A newer Headwater wrote this database ({error}). Upgrade Headwater.",
                    code="newer_format",
                ) from error
        return str(script.ScriptDirectory.from_config(alembic).get_current_head())


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "headwater.db"))
    text = settings.database_url.get_secret_value()
    if text.startswith("sqlite:///"):
        return sa.make_url(text)
    if text.startswith(("postgres://", "postgresql://", "postgresql+psycopg://")):
        return sa.make_url(text).set(drivername="postgresql+psycopg")
    raise InvalidError("HEADWATER_DATABASE_URL must start with postgresql:// or sqlite:///.")


def _use_wal(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
