"""Uploading a version that was downloaded from another server."""

from typing import Any, Literal

from headwater.schemas.base import Reply, Request
from headwater_models.classifier.description import BaseVersion
from headwater_models.notices import Notice


class UploadOptions(Request):
    promote: Literal["if_better", "always", "never"] = "if_better"
    """Whether the version goes live. A name's first version always does. With `if_better` it stays
    back unless it is no worse than the live version on rows that neither trained on."""
    allow_unverified: bool = False
    """Accept a download from release 0.1, which lists no hashes."""


class Uploaded(Reply):
    """The version as it was on the server that it came from. Unknown for a download from 0.1."""

    model: str | None = None
    """Its name there."""
    version: int | None = None
    """Its number there."""
    created: float | None = None
    """When it was stored there, in seconds since 1970."""
    headwater_version: str | None = None
    """The release that stored it there."""
    promotion: dict[str, Any] | None = None
    """Whether it went live there, and why."""


class UploadedVersion(Reply):
    """The `result` of a job that stored an uploaded version."""

    model: str
    version: int
    kind: str
    metrics: dict[str, Any] | None = None
    """As they were measured when it was trained."""
    encoder: BaseVersion | None = None
    """This server's encoder that a frozen head shares, if there is one."""
    promotion: dict[str, Any]
    """`promoted` says whether it went live here, and `reason` why."""
    uploaded: Uploaded
    notices: list[Notice] = []
