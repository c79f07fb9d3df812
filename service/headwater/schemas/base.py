"""Base classes and field types for all requests and replies."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field

from headwater_models.notices import Notice
from headwater_models.records import Options, Result

NAME = r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,63}"

ModelName = Annotated[
    str,
    Field(pattern=f"^{NAME}$", description="Up to 64 letters, digits, `.`, `-` and `_`."),
]
ModelRef = Annotated[
    str,
    Field(
        min_length=1,
        max_length=200,
        description="`name` for a model's live version, or `name@3` for a given one.",
    ),
]
DatasetId = Annotated[
    str, Field(pattern=r"^[\w.-]{1,64}$", description="The `id` from `POST /v1/datasets`.")
]


def examples(*bodies: dict[str, Any]) -> ConfigDict:
    """A pydantic config that shows these example bodies in OpenAPI."""
    return ConfigDict(json_schema_extra={"examples": list(bodies)})


class Request(Options):
    pass


class Reply(Result):
    pass


class ModelReply(Reply):
    """A reply that says which model gave it."""

    model: str
    version: int
    precision: str
    revision: str | None = None
    """The hub commit of a pretrained model."""
    notices: list[Notice] = []


class ErrorDetail(Reply):
    code: str
    """Stable, for programs."""
    message: str
    """The cause and the fix, for people."""
    param: str | None = None
    """The field at fault."""
    type: str


class ErrorReply(Reply):
    error: ErrorDetail
