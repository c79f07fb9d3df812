"""Finds and checks a request's base, or the candidates of `base: auto`."""

from fnmatch import fnmatchcase

from headwater.classifiers.training_data import BaseCandidate, TrainingData
from headwater.errors import ForbiddenError, InvalidError, ModelUnavailableError
from headwater.schemas.classifiers import ClassifierRequest
from headwater.settings import Settings
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater_models.card import read_card
from headwater_models.classifier.description import BaseVersion
from headwater_models.transformer.geometry import usable_context

E5, MPNET = "intfloat/e5-small-v2", "sentence-transformers/all-mpnet-base-v2"
# The only hub ids that `base` may be. Like the built-ins, they are pinned to commits.
_REVISIONS = {
    E5: "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    MPNET: "e8c3b32edf5434bc2275fc9bab85f82640a19130",
}
# Each default candidate's layers × width², relative to MiniLM's.
_DEFAULT_WORK = {"minilm": 1, E5: 2, MPNET: 8, "multilingual": 2}
ROWS_TO_CHOOSE = 40


def base_reference(base: BaseVersion) -> str:
    """The value of `base` that names this very version."""
    return base.name if base.name in _REVISIONS else f"{base.name}@{base.version}"


def find_base(
    reference: str,
    max_length: int | None,
    catalog: Catalog,
    settings: Settings,
    param: str = "base",
) -> BaseVersion:
    if reference not in _REVISIONS:
        version = catalog.describe(catalog.resolve(reference, param=param))
        catalog.check_base(reference)
    elif any(fnmatchcase(reference, pattern) for pattern in settings.import_allow):
        version = ModelVersion(reference, 1, "encoder", reference, _REVISIONS[reference])
    else:
        message = f"HEADWATER_IMPORT_ALLOW does not allow {reference}. Add it, or use another base."
        raise ForbiddenError(message, code="import_not_allowed", param=param)
    # A built-in is a transformer, and is not downloaded just to be checked.
    is_local = version.artifact or max_length or version.kind == "regression"
    is_local = is_local or version.source.startswith("/")
    folder = catalog.folder(version) if is_local else None
    card = read_card(folder) if folder else None
    if card and card["architecture"] != "transformer":
        raise InvalidError(
            f"{version.key} is not a pretrained transformer (it is a {card['architecture']} model "
            "made here), so it cannot be a base. Choose an encoder or a decoder, such as `minilm`, "
            "`bert` or `gpt2`.",
            code="wrong_model_kind",
            param=param,
        )
    if folder and max_length:
        from transformers import AutoConfig

        context = usable_context(AutoConfig.from_pretrained(folder, trust_remote_code=False))
        if max_length > context:
            raise InvalidError(
                f"{version.key} reads at most {context:,} tokens at once. Lower `max_length`; "
                "longer texts are pooled over windows.",
                code="context_length_exceeded",
                param="max_length",
            )
    return BaseVersion.model_validate(version)


def find_candidates(
    request: ClassifierRequest, data: TrainingData, catalog: Catalog, settings: Settings
) -> list[BaseCandidate]:
    training = data.training
    if len(set(training.keys)) < ROWS_TO_CHOOSE or len(set(training.truths)) < 2:
        raise InvalidError(
            f"`base: auto` needs at least {ROWS_TO_CHOOSE} labelled training texts, of two classes "
            "or more, to compare encoders on. Until then use `minilm`, or `multilingual` for texts "
            "that are not in English.",
            code="too_few_rows",
            param="base",
        )
    candidates, defaults = [], {} if request.base_candidates else _DEFAULT_WORK
    for name in dict.fromkeys(request.base_candidates or defaults):
        candidate = BaseCandidate(name=name, work=defaults.get(name))
        try:
            base = find_base(name, None, catalog, settings, "base_candidates")
            candidates.append(candidate.model_copy(update={"base": base}))
        except (ForbiddenError, ModelUnavailableError) as error:
            candidates.append(candidate.model_copy(update={"refusal": error.message}))
    return candidates
