"""POST /v1/evaluations"""

from headwater.schemas.classifiers import EvaluationRequest
from headwater.schemas.taggers import SpanFormat


class ModelEvaluationRequest(SpanFormat, EvaluationRequest):
    """The fields for every kind of model. One that the model's kind does not take is refused."""
