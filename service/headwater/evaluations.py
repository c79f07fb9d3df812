"""Hands an evaluation request to the feature that knows its model's kind."""

from typing import TypeVar

from pydantic import BaseModel

from headwater.classifiers import evaluation as classifiers
from headwater.errors import InvalidError
from headwater.language_models import minimal_pairs
from headwater.schemas.classifiers import EvaluationRequest
from headwater.schemas.evaluations import ModelEvaluationRequest
from headwater.schemas.minimal_pairs import MinimalPairsRequest
from headwater.schemas.taggers import TaggerEvaluationRequest
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.taggers import evaluation as taggers

Fields = TypeVar("Fields", bound=BaseModel)


def check_evaluation(
    request: ModelEvaluationRequest, storage: Storage, settings: Settings
) -> tuple[str, BaseModel]:
    """The kind of job to queue, and its spec."""
    version = storage.catalog.describe(storage.catalog.resolve(request.model))
    if version.kind == "classifier":
        fields = _narrowed(request, EvaluationRequest, "classifier")
        return "evaluation", classifiers.check_evaluation(fields, storage, settings)
    if version.kind == "tagger":
        spans = _narrowed(request, TaggerEvaluationRequest, "tagger")
        return "tagger_evaluation", taggers.check_evaluation(spans, storage, settings)
    if version.kind in ("causal_lm", "masked_lm"):
        pairs = _narrowed(request, MinimalPairsRequest, "language model")
        return "minimal_pairs", minimal_pairs.check_evaluation(
            pairs, version.kind, storage, settings
        )
    raise InvalidError(
        f"{version.key} is of kind {version.kind}, and only a classifier, a tagger or a language "
        "model can be evaluated.",
        code="wrong_model_kind",
        param="model",
    )


def _narrowed(request: ModelEvaluationRequest, fields: type[Fields], kind: str) -> Fields:
    for name in request.model_dump(exclude_defaults=True).keys() - fields.model_fields.keys():
        raise InvalidError(
            f"`{name}` does not apply to a {kind}. Leave it out.",
            code="incompatible_options",
            param=name,
        )
    sent = request.model_dump(exclude_unset=True, include=set(fields.model_fields))
    return fields.model_validate(sent)
