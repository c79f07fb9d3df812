"""Base classes for options and results. They import only pydantic, so API schemas can use them."""

from itertools import islice
from typing import Any

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema

MAX_UNKNOWN_FIELDS = 16  # that are reported


class Result(BaseModel):
    """Ignores unknown fields, so that a client can read a newer server."""

    model_config = ConfigDict(
        frozen=True,
        from_attributes=True,
        use_attribute_docstrings=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )


def _set_fail_fast(schema: Any) -> None:
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "tuple", "set", "frozenset", "dict"):
            schema["fail_fast"] = True
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for part in schema:
            _set_fail_fast(part)


class Options(BaseModel):
    """Refuses unknown fields, so that no option is silently ignored.

    pydantic builds an error for every wrong item, which for a million takes seconds and gigabytes.
    So here each list and dictionary stops at its first error, and few unknown fields are reported.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        _set_fail_fast(handler.resolve_ref_schema(schema))
        return schema

    @model_validator(mode="before")
    @classmethod
    def _limit_unknown_fields(cls, data: Any) -> Any:
        fields = cls.__pydantic_fields__
        if not isinstance(data, dict) or len(data) <= len(fields) + MAX_UNKNOWN_FIELDS:
            return data
        known = [*fields, *(field.alias for field in fields.values() if field.alias)]
        unknown = islice((name for name in data if name not in known), MAX_UNKNOWN_FIELDS)
        return {name: data[name] for name in [*known, *unknown] if name in data}
