"""Whether a new version of a classifier goes live."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from headwater.errors import ModelUnavailableError
from headwater.schemas.classifiers import ClassifierRequest
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater_models.classifier.inference.predictor import Predictor
from headwater_models.classifier.promotion.comparison import ComparedVersion, compare
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.classifier.recipes.finishing import NO_SIGNAL, Finished
from headwater_models.classifier.report import Promotion


def compared_version(catalog: Catalog, folder: Path, device: str) -> ComparedVersion:
    predictor = Predictor(folder, lambda base: catalog.locate(base.source, base.revision), device)
    return ComparedVersion(predictor, SplitRecord.read(folder))


def decide(
    request: ClassifierRequest,
    finished: Finished,
    folder: Path,
    catalog: Catalog,
    interim: ModelVersion | None,
    report: Callable[[float], None],
) -> Promotion:
    """`folder` holds the new version. `interim` is the head that the same job published first."""
    live, facts = catalog.stored_live(request.name), dict[str, Any](policy=request.promote)
    if live is None:
        return Promotion(**facts, promoted=True, reason="It is the name's first version.")
    facts["against"] = live.version
    if interim and live.version == interim.version:
        return Promotion(**facts, promoted=True, reason="It improves on this job's first head.")
    try:
        rival = compared_version(catalog, catalog.folder(live), finished.problem.device)
        new, old = set(finished.description.labels), set(rival.predictor.description.labels)
        facts |= {"added_labels": sorted(new - old), "removed_labels": sorted(old - new)}
        if request.promote == "if_better":
            own = compared_version(catalog, folder, finished.problem.device)
            texts = set(finished.problem.examples.fingerprints)
            said_of_live = [notice["code"] for notice in live.record.get("notices", [])]
            guesses = any(notice.code == NO_SIGNAL for notice in finished.notices)
            doubtful = guesses and NO_SIGNAL not in said_of_live
            return _judge(own, rival, texts, doubtful, facts, report)
    except ModelUnavailableError:
        if request.promote == "if_better":
            return Promotion(**facts, promoted=True, reason="The live version cannot be loaded.")
    reason = f"The request said `promote: {request.promote}`."
    return Promotion(**facts, promoted=request.promote == "always", reason=reason)


def _judge(
    new: ComparedVersion,
    live: ComparedVersion,
    texts: Collection[int],
    doubtful: bool,
    facts: dict[str, Any],
    report: Callable[[float], None],
) -> Promotion:
    ours, theirs = new.predictor, live.predictor
    if ours.description.task != theirs.description.task or theirs.pairs not in (None, ours.pairs):
        reason = "The live version does another kind of task, so the two cannot be compared."
        return Promotion(**facts, promoted=False, reason=reason)
    verdict = compare(new, live, texts, report)
    if verdict is None:
        reason = "There is no row that neither version trained on, so they cannot be compared."
        return Promotion(**facts, promoted=False, reason=reason)
    how = "no worse" if verdict.new_wins else "worse"
    reason = (
        f"It does {how} than the live version on {verdict.rows:,} rows that neither trained on."
    )
    if verdict.new_wins and doubtful:
        reason = "It is not clearly better than guessing on its own held-out rows."
    return Promotion(
        **facts, **vars(verdict), promoted=verdict.new_wins and not doubtful, reason=reason
    )
