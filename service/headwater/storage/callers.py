"""Who the current request or job acts for.

The catalog, the data sets, the job queue and the history read the caller from a context variable,
so a feature needs no access checks of its own. A thread must be given its request's context.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from headwater.errors import ForbiddenError
from headwater.schemas.keys import Role


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    id: str | None = None
    """None unless it is a named key."""
    owner: str | None = None
    """What a member's things are marked with. A key that replaces another keeps its `owner`."""
    models: frozenset[str] | None = None
    expires: float | None = None
    revoked: float | None = None
    requests_per_minute: int | None = None
    max_jobs: int | None = None
    max_storage_mb: float | None = None
    job: str | None = None
    """The job that is acting for the key."""

    def owns(self, owner: str | None) -> bool:
        """Whether it may read, replace and delete a thing. An admin's things have no owner."""
        return self.role == "admin" or (owner is not None and owner == self.owner)

    def may_call(self, model: str, owner: str | None) -> bool:
        if self.role == "member":
            return owner is None or owner == self.owner
        return self.models is None or model in self.models


SERVER = Caller("server", "admin")
COMMAND_LINE = Caller("command-line", "admin")
ANONYMOUS = Caller("anonymous", "admin")  # anyone, on a server that has no key
API_KEY = Caller("HEADWATER_API_KEY", "admin")
INFERENCE_KEY = Caller("HEADWATER_INFERENCE_KEY", "inference")
NOBODY = Caller("none", "inference", models=frozenset())  # a request without a valid key
RESERVED_NAMES = {
    one.name for one in (SERVER, COMMAND_LINE, ANONYMOUS, API_KEY, INFERENCE_KEY, NOBODY)
}

current_caller: ContextVar[Caller] = ContextVar("caller", default=SERVER)


@contextmanager
def acting_as(caller: Caller) -> Iterator[None]:
    token = current_caller.set(caller)
    try:
        yield
    finally:
        current_caller.reset(token)


def unrestricted() -> AbstractContextManager[None]:
    """For the models that the caller's model is built on, which it need not be allowed to call."""
    return acting_as(replace(current_caller.get(), role="admin", models=None))


def owned(owner: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    """`Caller.owns` for the current caller, as a condition on a table's `owner` column."""
    caller = current_caller.get()
    if caller.role == "admin":
        return sa.true()
    return owner == caller.owner if caller.owner else sa.false()


def name_not_owned(name: str) -> ForbiddenError:
    return ForbiddenError(
        f"The name {name!r} belongs to another key. Choose another name.",
        code="not_owner",
        param="name",
    )
