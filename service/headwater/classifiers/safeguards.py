"""Keeps `off_topic_rate` and `target` through retraining, and checks that the data allow them."""

from collections.abc import Callable, Collection, Sequence

from headwater.errors import InvalidError
from headwater.schemas.classifiers import ClassifierRequest
from headwater.storage.model_version import ModelVersion
from headwater.tables.table import quoted
from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.data.safeguard_rows import needs
from headwater_models.classifier.data.splits import Split
from headwater_models.classifier.inference.predictor import Predictor
from headwater_models.classifier.options import BASELINES, Options
from headwater_models.classifier.promotion.safeguard_losses import off_topic_loss, target_loss
from headwater_models.classifier.promotion.shared_rows import SharedRows
from headwater_models.classifier.recipes.calibration import Calibrated
from headwater_models.notices import Notice

SAFEGUARDS = ("off_topic_rate", "target")


def turned_off(request: ClassifierRequest) -> list[str]:
    """The safeguards that the request gives as null, rather than leaving them out."""
    given = (name for name in SAFEGUARDS if name in request.model_fields_set)
    return [name for name in given if getattr(request, name) is None]


def safeguards_of(version: ModelVersion | None) -> Options:
    options = version.record.get("options", {}) if version else {}
    return Options.model_validate({name: options.get(name) for name in SAFEGUARDS})


def inherit_safeguards(
    request: ClassifierRequest, off: Collection[str], live: ModelVersion | None
) -> tuple[ClassifierRequest, list[Notice]]:
    """The request with the live version's safeguards, except those that it sets or turns `off`."""
    theirs = safeguards_of(live)
    unset = (name for name in SAFEGUARDS if name not in off and not getattr(request, name))
    kept = {name: value for name in unset if (value := getattr(theirs, name))}
    notices = [
        Notice(f"{name}_kept", f"`{name}` is the live version's. Set it to null to turn it off.")
        for name in kept
    ]
    return request.model_copy(update=kept), notices


def check_safeguards(
    request: ClassifierRequest,
    examples: Examples,
    split: Split,
    labels: Sequence[str] = (),
    unlabelled: int = 0,
) -> None:
    """`labels` are those that the request names, and `unlabelled` counts its unlabelled texts."""
    trained = examples.take(split.train).labels
    if request.off_topic_rate and request.method in BASELINES:
        cause = f"`method: {request.method}` has no sentence vectors to tell what is off topic by"
        raise _refusal("off_topic_rate", cause, "Use another method")
    if request.off_topic_rate and request.method == "finetune" and split.folds:
        cause = (
            "These data would be cross-validated, and an off-topic threshold from the folds' "
            "fine-tuned encoders does not hold for the final one"
        )
        raise _refusal("off_topic_rate", cause, "Give a `dev_fraction`, use `method: head`")
    if target := request.target:
        if examples.task == "numeric":
            raise _refusal("target", "A numeric task has no labels", "Set another `task`")
        if target.label not in (known := labels or trained):
            cause = f"The target's label {quoted([target.label])} is not one of {quoted(known)}"
            raise _refusal("target", cause, "Name one of those", "unknown_label")
        if target.recall and target.recall + (request.off_topic_rate or 0) >= 1:
            cause = f"`off_topic_rate` turns away too many texts for a recall of {target.recall:g}"
            raise _refusal("target", cause, "Lower one of the two")
    held_out = held_out_rows(examples, split)
    for need in needs(request, held_out, unlabelled):
        if need.found < need.needed:
            advice = "Add rows" if split.folds or not split.dev else "Add dev rows, use `folds`"
            raise need.refusal(f"{advice}, ask for less, or set `{need.option}` to null.")
    missing = sorted(set(labels) - set(trained))
    if request.off_topic_rate and missing and unlabelled <= len(held_out):
        cause = f"No text shows what is on topic for {quoted(missing)}"
        raise _refusal("off_topic_rate", cause, "Add rows or unlabelled texts", "too_few_rows")


def held_out_rows(examples: Examples, split: Split) -> Examples:
    return examples.take([*split.dev, *(at for fold in split.folds for at in fold)])


def lost_safeguard(new: Calibrated, off: Collection[str], live: ModelVersion) -> str | None:
    """Why the new version protects its users less than the live one does."""
    ours, theirs = new.problem.options, safeguards_of(live)
    for name in SAFEGUARDS:
        if getattr(theirs, name) and not getattr(ours, name) and name not in off:
            return f"It lacks the live version's `{name}`. Set it, or set it to null."
    if new.target and not new.target.met and not _missed_target(live):
        return "It does not reach its `target` on held-out rows."
    return None


def adds_safeguard(new: Calibrated, live: ModelVersion | None) -> bool:
    """Whether the new version has a safeguard that the live one lacks, sets otherwise or misses."""
    ours, theirs = new.problem.options, safeguards_of(live)
    changed = any(getattr(ours, name) not in (None, getattr(theirs, name)) for name in SAFEGUARDS)
    return changed or bool(new.target and new.target.met and live and _missed_target(live))


def safeguard_loss(
    rows: SharedRows,
    options: Options,
    predictors: tuple[Predictor, Predictor],
    live: ModelVersion | None,
    report: Callable[[float], None],
) -> str | None:
    """How the new version, the first of `predictors`, does clearly worse under its safeguards."""
    (ours, theirs), rate = predictors, options.off_topic_rate
    target = options.target if options.target == safeguards_of(live).target else None
    if not (rate or target) or not (paired := rows.unseen()):
        return None
    loss = off_topic_loss(paired, ours, rate, report) if rate else None
    return loss or (target_loss(paired, ours, theirs, target) if target else None)


def _missed_target(version: ModelVersion) -> bool:
    return not (version.record.get("target") or {}).get("met", True)


def _refusal(option: str, cause: str, fix: str, code: str = "invalid_input") -> InvalidError:
    return InvalidError(f"{cause}. {fix}, or set `{option}` to null.", code=code, param=option)
