"""Every API key in memory, so that checking one needs no database."""

import hashlib
import threading
import time
from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from headwater.errors import UnauthorizedError
from headwater.settings import Settings
from headwater.storage.callers import API_KEY, INFERENCE_KEY, Caller
from headwater.storage.database import Database
from headwater.storage.schema import api_keys, installation

POLL_SECONDS = 0.5


def hash_of(secret: bytes) -> str:
    """A named key is 256 random bits, so its hash needs no salt and need not be slow."""
    return hashlib.sha256(secret).hexdigest()


def caller_of(row: sa.Row[Any]) -> Caller:
    values = {one.name: getattr(row, one.name, None) for one in fields(Caller)}
    named: dict[str, Any] = values | {"models": row.models and frozenset(row.models)}
    return Caller(**named)


def check_active(caller: Caller) -> None:
    if caller.revoked is not None:
        raise UnauthorizedError(
            f"The key {caller.name!r} was revoked at {_utc(caller.revoked)}. Ask an admin for a "
            "new one.",
            code="key_revoked",
        )
    if caller.expires is not None and caller.expires <= time.time():
        raise UnauthorizedError(
            f"The key {caller.name!r} expired at {_utc(caller.expires)}. An admin can extend it. "
            "If no admin key is left, `headwater admin-key` on the server makes one.",
            code="key_expired",
        )


class Keyring:
    """While the database is unreachable, the keys stay as they were last read."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        pairs = (settings.inference_key, INFERENCE_KEY), (settings.api_key, API_KEY)
        self._from_settings = {
            hash_of(secret.get_secret_value().encode()): who for secret, who in pairs if secret
        }
        self._by_hash = self._from_settings
        self._generation = -1
        self._refreshing = threading.Lock()
        self.required = bool(self._from_settings)
        """Whether requests need a key. Revoked and expired keys count, so it never turns false."""
        self.refresh()

    def find(self, secret: bytes) -> Caller | None:
        """The key, even if it is revoked or has expired. Never blocks."""
        return self._by_hash.get(hash_of(secret))

    def refresh(self) -> None:
        with self._refreshing, self._database.connect() as connection:
            generation = connection.scalars(sa.select(installation.c.generation)).one()
            if generation != self._generation:
                named = {row.hash: caller_of(row) for row in connection.execute(api_keys.select())}
                self._by_hash, self._generation = named | self._from_settings, generation
                self.required |= bool(named)


def _utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))
