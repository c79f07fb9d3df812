"""Base classes for options and results. They import only pydantic, so API schemas can use them."""

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    """Ignores unknown fields, so that a client can read a newer server."""

    model_config = ConfigDict(
        frozen=True,
        from_attributes=True,
        use_attribute_docstrings=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class Options(BaseModel):
    """Refuses unknown fields, so that no option is silently ignored."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )
