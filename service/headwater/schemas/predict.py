"""Predictions of a stored regression."""

from headwater.schemas.base import ModelRef, ModelReply, Request, examples
from headwater.schemas.datasets import Rows
from headwater_models.regression.options import Confidence
from headwater_models.regression.results import Prediction


class PredictRequest(Request):
    model_config = examples({"model": "line", "rows": [{"x": 2.5}]})

    model: ModelRef
    rows: Rows
    confidence: Confidence = 0.95
    random_effects: bool = True
    """Mixed fits: add the effects of each row's groups. If false, those columns are not needed."""


class PredictReply(ModelReply):
    results: list[Prediction]
    """One for each row, in order."""
