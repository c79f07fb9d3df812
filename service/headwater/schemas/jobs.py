"""Jobs, as callers see them."""

from typing import Any, Literal

from headwater.schemas.base import ErrorDetail, Reply

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED: tuple[Status, ...] = ("queued", "running")


class Progress(Reply):
    fraction: float
    """From 0 to 1."""
    epoch: float | None = None
    step: int | None = None
    loss: float | None = None
    eta_seconds: float | None = None


class Job(Reply):
    id: str
    kind: str
    status: Status
    progress: Progress | None = None
    """Null until the job starts."""
    result: dict[str, Any] | None = None
    """For a training job, `{model, version, metrics}`."""
    error: ErrorDetail | None = None
    name: str | None = None
    """The model that the job makes, if it makes one."""
    key: str | None = None
    """The name of the API key that submitted it. Null for a job from release 0.1.x."""
    attempts: int = 0
    """How many times a worker has started the job. More than 1 after a restart or a crash."""
    created: float
    """Seconds since 1970, like `started` and `finished`."""
    started: float | None = None
    finished: float | None = None


class ListedJob(Job):
    omitted: list[str] = []
    """The large fields that are left out of `result`. `GET /v1/jobs/{id}` has them."""


class JobList(Reply):
    object: Literal["list"] = "list"
    data: list[ListedJob]
    next_cursor: str | None = None
    """Send it as `cursor` for the next page. Null on the last page."""
