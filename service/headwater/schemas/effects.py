"""The effects of a stored regression."""

from typing import Annotated

from pydantic import Field

from headwater.schemas.base import DatasetId, ModelRef, ModelReply, Request, examples
from headwater.schemas.datasets import Rows
from headwater.schemas.regressions import Condition
from headwater_models.regression.effects.records import EffectOptions, Effects
from headwater_models.regression.options import ReportFormat


class EffectsRequest(EffectOptions, Request):
    model_config = examples(
        {"model": "line", "kind": "means", "variable": "x", "at": {"x": [1, 5]}}
    )

    model: ModelRef
    dataset: DatasetId | None = None
    """For slopes, if the fit's own data set is gone: the same table, uploaded again."""
    rows: Rows | None = None
    """For slopes of a fit of inline rows: those rows again."""
    where: Annotated[list[Condition], Field(max_length=64)] | None = None
    """The fit's own filter again, if it was erased with the data set."""
    report: ReportFormat | None = None
    """Add the effects as a table in this format."""


class EffectsReply(Effects, ModelReply):
    report: str | None = None
    """The table that `report` asked for."""
