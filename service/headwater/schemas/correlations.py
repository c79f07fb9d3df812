"""Correlation and covariance matrices."""

from typing import Annotated

from pydantic import Field

from headwater.schemas.base import examples
from headwater.schemas.datasets import ColumnName
from headwater.schemas.regressions import FilteredSource
from headwater_models.regression.options import CorrelationOptions


class CorrelationRequest(CorrelationOptions, FilteredSource):
    model_config = examples({"rows": [{"a": a, "b": b} for a, b in enumerate([2, 1, 4, 3, 6])]})

    columns: Annotated[list[ColumnName], Field(min_length=1, max_length=4096)] | None = None
    """By default, every column of numbers."""
