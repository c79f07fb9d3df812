"""Renaming a data set."""

from pydantic import Field

from headwater.schemas.base import Request, examples


class RenameRequest(Request):
    model_config = examples({"name": "Tickets, March"})

    name: str | None = Field(max_length=255, pattern=r"^[^\x00-\x1f]*$")
    """The new display name. Null removes it."""
