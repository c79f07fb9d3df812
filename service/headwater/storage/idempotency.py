"""The current request's `Idempotency-Key`, by which a retry finds what the first request stored."""

import hashlib
import json
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from headwater.errors import ConflictError
from headwater.storage.callers import current_caller


@dataclass(frozen=True)
class Idempotency:
    header: str
    sent: Any
    """The request, as JSON values."""

    @property
    def key(self) -> str:
        """Each named API key has keys of its own. No header can hold the separator."""
        caller = current_caller.get()
        return f"{caller.owner or caller.id}\n{self.header}" if caller.id else self.header

    def fingerprint(self, kind: str) -> str:
        """Stored, so it never changes."""
        return hashlib.sha256(json.dumps([kind, self.sent], sort_keys=True).encode()).hexdigest()


current_idempotency: ContextVar[Idempotency | None] = ContextVar("idempotency", default=None)


def key_reused(made: str) -> ConflictError:
    return ConflictError(
        f"This Idempotency-Key made {made} from a different request. Use a new key for a new "
        "request.",
        code="idempotency_key_reused",
        param="Idempotency-Key",
    )
