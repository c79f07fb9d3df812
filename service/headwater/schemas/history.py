"""The history of changes and deletions."""

from typing import Any, Literal

from headwater.schemas.base import Reply


class HistoryEntry(Reply):
    created: float
    """Seconds since 1970."""
    key: str
    """The name of the key that made the change, or that submitted the job that did."""
    key_id: str | None = None
    """Null unless it was a named key."""
    job: str | None = None
    """The job that made the change, if one did."""
    action: str
    """What was done, such as `promote`, `delete_model`, `add_labels` or `revoke_key`."""
    model: str | None = None
    """The model that it was done to."""
    version: int | None = None
    """The version that went live, or was deleted."""
    subject: str | None = None
    """The id of the key, data set or job that it was done to."""
    before: dict[str, Any] | None = None
    """The values that were replaced or deleted."""
    after: dict[str, Any] | None = None
    """The new values."""


class HistoryPage(Reply):
    object: Literal["list"] = "list"
    data: list[HistoryEntry]
    next_cursor: str | None = None
    """Send it as `cursor` for the next page. Null on the last page."""
