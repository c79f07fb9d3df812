"""One SQL database, SQLite or PostgreSQL, with the same guarantees on both."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from headwater.errors import ConflictError, DiskFullError, InvalidError, UnavailableError
from headwater.settings import Settings
from headwater.storage.permissions import restrict
from headwater.storage.postgres import IDLE_TIMEOUT, Postgres

WRITE_LOCK = 0x48656164  # an arbitrary id for PostgreSQL's advisory lock
MIN_SQLITE = (3, 35)  # the first with RETURNING
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        timeout = settings.storage_timeout_seconds
        self.postgres = None if self.is_sqlite else Postgres(self.url, timeout)
        self.engine = self.postgres.new_engine() if self.postgres else _sqlite(self.url, timeout)
        self.erase_pending = False

    @property
    def available(self) -> bool:
        """Whether the latest probe found that it accepts reads and writes."""
        return not (self.postgres and self.postgres.monitor.problem)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A transaction."""
        with self.outage_errors(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def outage_errors(self) -> Iterator[None]:
        """Turn connection failures and a full disk into the service's own errors."""
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            if not (isinstance(error, OUTAGES) or getattr(error, "connection_invalidated", False)):
                raise
            cause = str(getattr(error, "orig", ""))
            if "disk is full" in cause or "No space left" in cause:
                raise DiskFullError from error
            state = "is read-only" if "read-only" in cause else "cannot be reached"
            raise UnavailableError(
                f"The database {state}. Loaded models keep answering; try this again later.",
                code="database_unavailable",
            ) from error

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that holds the global write lock, so it may read and then write."""
        with self.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # Set again here, because a pooler such as PgBouncer drops session settings.
                connection.exec_driver_sql(f"SET LOCAL {IDLE_TIMEOUT}")
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(WRITE_LOCK)))
            yield connection

    def rows(self, query: sa.Executable) -> list[sa.Row[Any]]:
        with self.connect() as connection:
            return list(connection.execute(query))

    def change(self, statement: sa.Executable) -> int:
        """Run one statement and return the number of rows that it changed."""
        with self.connect() as connection:
            return connection.execute(statement).rowcount

    def erase_deleted(self, wait_seconds: float = 2) -> None:
        """Empty SQLite's log, which still holds deleted rows. Call it after the commit.

        If a long reader prevents that, `erase_pending` stays true for the cleanup thread to retry.
        """
        if not self.is_sqlite:
            return
        self.erase_pending = False
        deadline = time.monotonic() + wait_seconds
        # A short timeout, because a checkpoint blocks all writers while it waits for a reader.
        with (
            suppress(sqlite3.OperationalError),
            closing(sqlite3.connect(str(self.url.database), timeout=0.02)) as connection,
        ):
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:  # busy
                if time.monotonic() >= deadline:
                    break
                time.sleep(0.05)
            else:
                return
        self.erase_pending = True

    def rewrite(self, tables: Iterable[sa.Table]) -> None:
        """Copy the tables' rows to new pages, since old pages may hold pieces of deleted rows.

        Writers wait meanwhile. SQLite rewrites the whole database.
        """
        with self.outage_errors(), self.engine.connect() as connection:
            run = connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql
            if self.is_sqlite:
                run("VACUUM")
            else:
                connection.detach()  # so that the setting ends with it
                run("SET lock_timeout = '5s'")
                for table in tables:
                    run(f"VACUUM (FULL, ANALYZE) {table.name}")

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
        with self.startup_errors(), self.write() as connection:
            _check_not_foreign(connection)
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, "head")
            except util.CommandError as error:
                raise ConflictError(
                    f"A newer Headwater wrote this database ({error}). Upgrade Headwater.",
                    code="newer_format",
                ) from error
        if self.is_sqlite:
            self._vacuum_once()
        return str(script.ScriptDirectory.from_config(alembic).get_current_head())

    @contextmanager
    def startup_errors(self) -> Iterator[None]:
        """Report the driver's own message, which only the operator sees at start-up."""
        try:
            yield
        except (UnavailableError, sa.exc.DBAPIError) as error:
            cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
            place = self.url.set(query={}).render_as_string(hide_password=True)
            reason = " ".join(str(cause).partition("\nLINE ")[0].split())
            raise UnavailableError(
                f"The database {place.replace('+psycopg', '')} cannot be used: {reason}. Check "
                "HEADWATER_DATABASE_URL, and that its role may create tables and schemas.",
                code="database_unavailable",
            ) from error

    def _vacuum_once(self) -> None:
        """Drop the free pages of a file that was written without `secure_delete`."""
        with suppress(UnavailableError, DiskFullError), self.connect() as connection:
            if not connection.exec_driver_sql("PRAGMA user_version").scalar():
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA user_version = 1")
        self.erase_deleted()


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "headwater.db"))
    text = settings.database_url.get_secret_value()
    with suppress(sa.exc.ArgumentError, ValueError):
        if text.startswith("sqlite:///"):
            return sa.make_url(text)
        if text.startswith(("postgres://", "postgresql://", "postgresql+psycopg://")):
            return sa.make_url(text).set(drivername="postgresql+psycopg")
    raise InvalidError(
        "HEADWATER_DATABASE_URL must be postgresql://ROLE:PASSWORD@HOST:PORT/DATABASE, with any "
        "special characters percent-encoded, or sqlite:///PATH."
    )


def _sqlite(url: sa.URL, timeout: float) -> sa.Engine:
    if sqlite3.sqlite_version_info < MIN_SQLITE:
        raise InvalidError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Headwater needs 3.35 or later. "
            "Use a Python with a newer SQLite, such as uv's or conda's, or set "
            "HEADWATER_DATABASE_URL to a PostgreSQL database."
        )
    engine = sa.create_engine(url, connect_args={"timeout": 2 * timeout}, pool_timeout=2 * timeout)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        for suffix in ("", "-wal", "-shm"):
            restrict(Path(f"{url.database}{suffix}"))
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA secure_delete=ON")  # overwrite deleted rows with zeros

    return engine


def _check_not_foreign(connection: sa.Connection) -> None:
    """Alembic would take another program's schema version for one of ours."""
    has_table = sa.inspect(connection).has_table
    if has_table("alembic_version") and not has_table("installation"):
        version = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if version is not None:
            raise ConflictError(
                f"This database belongs to another program: its table alembic_version holds "
                f"{version!r}, and it has none of Headwater's tables. Point "
                "HEADWATER_DATABASE_URL at a database of its own."
            )
