"""POST /v1/evaluations"""

from headwater.schemas.classifiers import EvaluationRequest
from headwater.schemas.minimal_pairs import PairOptions
from headwater.schemas.taggers import SpanFormat


class ModelEvaluationRequest(PairOptions, SpanFormat, EvaluationRequest):
    """The fields for every kind of model. One that the model's kind does not take is refused."""
