"""Named API keys, and what a caller is told about its own."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field, field_validator

from headwater.schemas.base import ModelName, Reply, Request, examples
from headwater_models.notices import Notice

Role = Literal["inference", "member", "admin"]
ROLE_OF_FIELD = {"models": "inference", "max_jobs": "member", "max_storage_mb": "member"}
KEY_NAME = r"^\w([\w .@+-]{0,62}[\w.])?$"
LAST_SECOND = 253_402_300_799  # of the year 9999


class KeyChanges(Request):
    """Null removes a limit."""

    model_config = examples({"requests_per_minute": 600})

    models: list[ModelName] | None = Field(None, min_length=1, max_length=1000)
    """For an inference key: the only models that it may call and list, in any version."""
    expires: Annotated[float, Field(le=LAST_SECOND)] | datetime | None = None
    """When the key stops working: seconds since 1970, or ISO 8601, in UTC unless it has a zone."""
    requests_per_minute: int | None = Field(None, ge=1, le=10**9)
    """Its rate limit on each replica. A minute's requests may come at once."""
    max_jobs: int | None = Field(None, ge=1, le=10**9)
    """For a member: how many of its jobs may be queued or running at once."""
    max_storage_mb: float | None = Field(None, gt=0, le=10**12)
    """For a member: the size of its data sets, versions and labels together, in MiB."""

    @field_validator("expires")
    @classmethod
    def _as_seconds(cls, value: float | datetime | None) -> float | None:
        if not isinstance(value, datetime):
            return value
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()


class KeyRequest(KeyChanges):
    model_config = examples({"name": "helpdesk", "role": "inference", "models": ["sentiment"]})

    name: str = Field(pattern=KEY_NAME)
    """Up to 64 letters, digits, spaces and `._@+-`. The history and the metrics show it."""
    role: Role
    """`inference` calls models. `member` also uploads and trains, and manages what it made.
    `admin` does everything."""
    replaces: str | None = Field(None, min_length=1, max_length=64)
    """The id or name of a key of this role, such as a lost one. That key is revoked, and this one
    takes over what it made, and any limits that this request leaves out."""


class _Access(Reply):
    name: str
    """The name that the history and the metrics show."""
    role: Role
    """`inference`, `member` or `admin`."""
    models: list[str] | None = None
    """The only models that it may call. Null if there is no such list."""
    expires: float | None = None
    """Seconds since 1970. Null, here and below, if there is no such limit."""
    requests_per_minute: int | None = None
    """Its rate limit on each replica."""
    max_jobs: int | None = None
    """How many of its jobs may be queued or running at once."""
    max_storage_mb: float | None = None
    """The most that it may store, in MiB."""


class Key(_Access):
    id: str
    """Never used again, unlike the name."""
    status: Literal["active", "expired", "revoked"]
    """Only an active key is accepted."""
    created: float
    """Seconds since 1970."""
    revoked: float | None = None
    """When it was revoked."""


class NewKey(Key):
    key: str = Field(repr=False)
    """The secret, for `Authorization: Bearer KEY`. It is never shown again."""
    notices: list[Notice] = []
    """What else changed, such as that the server now needs a key."""


class KeyUsage(Reply):
    jobs: int
    """Queued or running."""
    storage_bytes: int
    """What counts towards `max_storage_mb`."""
    datasets: list[str]
    """The ids of its data sets."""
    models: list[str]
    """The names of its models."""


class KeyDetail(Key):
    usage: KeyUsage | None = None
    """What a member has made. Null for other roles."""


class KeyList(Reply):
    object: Literal["list"] = "list"
    data: list[Key]


class Identity(_Access):
    id: str | None = None
    """Null unless the caller has a named key."""
    key_required: bool
    """False on a server that has no key, where every caller is an admin named `anonymous`."""
    usage: KeyUsage | None = None
    """What a member has made. Null for other roles, and while the database is unreachable."""
