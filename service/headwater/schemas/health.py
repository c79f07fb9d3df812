"""Replies of the probes."""

from typing import Literal

from headwater.schemas.base import Reply, examples


class Health(Reply):
    model_config = examples({"status": "alive", "version": "0.1.0"})

    status: Literal["alive"] = "alive"
    version: str
    """Headwater's release."""


class Readiness(Reply):
    model_config = examples(
        {"status": "ready", "database": True, "store": True, "failed_models": {}}
    )

    status: Literal["ready", "degraded"]
    database: bool
    """Whether the database accepts reads and writes."""
    store: bool
    """Whether the file store answers."""
    failed_models: dict[str, str] | None
    """Why each model that failed to load did so. Null unless the caller may use models."""
