"""PostgreSQL connections that give up on a server that has stopped answering.

No libpq or server setting does this: a frozen server's kernel still acknowledges packets, and
`statement_timeout` is enforced by the server itself.
"""

import math
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg import errors
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus

from headwater.storage.monitor import Monitor, Problem

T = TypeVar("T")
POLL_SECONDS = 0.1
PROBE_SECONDS = 0.5
# Frees the locks of a client that freezes inside a transaction.
IDLE_TIMEOUT = "idle_in_transaction_session_timeout = '20s'"
# How long a statement may be silent while probes succeed. It may be waiting for such a lock.
STATEMENT_SECONDS = 30


class Postgres:
    def __init__(self, url: sa.URL, timeout: float) -> None:
        self._url = url
        self._timeout = timeout
        self._probe_connection: _Connection | None = None
        self.monitor = Monitor("database", self._probe, PROBE_SECONDS)
        self._arguments = dict(url.get_dialect()().create_connect_args(url)[1])

    def new_engine(self) -> sa.Engine:
        engine = sa.create_engine(self._url, pool_pre_ping=True, pool_timeout=2 * self._timeout)
        sa.event.listen(engine, "do_connect", self._connect_for_pool)
        return engine

    def watch(self, stop: threading.Event) -> None:
        self.monitor.run(stop)
        self._close_probe()

    def _close_probe(self) -> None:
        if self._probe_connection:
            self._probe_connection.close()

    def _connect_for_pool(
        self, _dialect: object, _record: object, _args: object, arguments: dict[str, Any]
    ) -> "_Connection":
        timeouts = self.monitor.timeouts
        if self.monitor.hung:
            raise errors.ConnectionTimeout("the server does not answer")
        connection = self._connect(arguments, max(STATEMENT_SECONDS, self._timeout))
        # After a hang the server may be at another address, so older connections are dropped.
        connection.is_stale = lambda: self.monitor.timeouts != timeouts
        connection.execute(f"SET {IDLE_TIMEOUT}")
        connection.commit()
        return connection

    def _connect(self, arguments: dict[str, Any], silence: float) -> "_Connection":
        timeouts = {"connect_timeout": math.ceil(self._timeout), "tcp_user_timeout": 10_000}
        arguments = timeouts | arguments
        connection = _Connection.connect(**arguments)
        connection.timeout = silence
        return connection

    def _probe(self) -> Problem | None:
        try:
            if self._probe_connection is None or self._probe_connection.closed:
                self._probe_connection = self._connect(self._arguments, self._timeout)
                self._probe_connection.autocommit = True
            cursor = self._probe_connection.execute("SHOW transaction_read_only", prepare=False)
            if cursor.fetchone() == ("off",):
                return None
            problem = Problem("the server is read-only")
        except psycopg.Error as error:
            problem = Problem(str(error).strip(), isinstance(error, errors.ConnectionTimeout))
        self._close_probe()  # a new connection may reach a new primary
        return problem


class _Connection(psycopg.Connection[Any]):
    """Closes itself on errors that need a reconnect. SQLAlchemy and DBOS then see a disconnect."""

    timeout = math.inf
    is_stale: Callable[[], bool] = staticmethod(lambda: False)

    def wait(
        self, gen: PQGen[T], interval: float = POLL_SECONDS, timeout: float | None = None
    ) -> T:
        try:
            return super().wait(self._with_timeout(gen, interval), interval, timeout)
        except (
            errors.ConnectionTimeout,
            errors.ReadOnlySqlTransaction,  # as on a primary that a failover has demoted
            errors.IdleInTransactionSessionTimeout,
        ):
            self.pgconn.finish()
            raise

    def _with_timeout(self, operation: PQGen[T], interval: float) -> PQGen[T]:
        # Counted in empty polls, not by the clock, so that a pause of this process is no timeout.
        silence = 0.0
        try:
            state = next(operation)
            while not self.is_stale() and silence < self.timeout:
                ready = yield state
                # A connection that only listens for notifications is silent, but not active.
                waiting = not ready and self.pgconn.transaction_status == TransactionStatus.ACTIVE
                silence = silence + interval if waiting else 0
                state = operation.send(ready)
        except StopIteration as finished:
            result: T = finished.value
            return result
        raise errors.ConnectionTimeout("the server does not answer")
