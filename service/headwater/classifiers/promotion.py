"""Compares a new version of a classifier with the live one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from headwater.engine.kind import Decision
from headwater.errors import ModelUnavailableError
from headwater.storage.catalog import Catalog
from headwater_models.classifier.inference.predictor import Predictor
from headwater_models.classifier.promotion import comparison
from headwater_models.classifier.promotion.comparison import ComparedVersion
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.classifier.recipes.calibration import NO_SIGNAL, Calibrated


def compared_version(catalog: Catalog, folder: Path, device: str) -> ComparedVersion:
    predictor = Predictor(folder, lambda base: catalog.locate(base.source, base.revision), device)
    return ComparedVersion(predictor, SplitRecord.read(folder))


@dataclass(frozen=True)
class NewVersion:
    name: str
    calibrated: Calibrated
    folder: Path
    report: Callable[[float], None]


def compare(new: NewVersion, catalog: Catalog, live_folder: Path) -> Decision:
    problem = new.calibrated.problem
    ours = compared_version(catalog, new.folder, problem.device)
    theirs = compared_version(catalog, live_folder, problem.device)
    same_task = ours.predictor.description.task == theirs.predictor.description.task
    if not same_task or theirs.predictor.pairs not in (None, ours.predictor.pairs):
        reason = "The live version does another kind of task, so the two cannot be compared."
        return Decision(False, reason)
    result = comparison.compare(ours, theirs, set(problem.examples.fingerprints), new.report)
    if result is None:
        reason = "There is no row that neither version trained on, so they cannot be compared."
        return Decision(False, reason)
    live = catalog.stored_live(new.name)
    live_codes = [notice["code"] for notice in live.record.get("notices", [])] if live else []
    no_signal = any(notice.code == NO_SIGNAL for notice in new.calibrated.notices)
    if result.new_wins and no_signal and NO_SIGNAL not in live_codes:
        reason = "It is not clearly better than guessing on its own held-out rows."
        return Decision(False, reason, vars(result))
    how = "no worse" if result.new_wins else "worse"
    reason = f"It does {how} than the live version on {result.rows:,} rows that neither trained on."
    return Decision(result.new_wins, reason, vars(result))


def label_changes(new: NewVersion, catalog: Catalog) -> dict[str, list[str]]:
    """The labels that the new version adds to the live one's, and those that it lacks."""
    with suppress(ModelUnavailableError):
        if live := catalog.stored_live(new.name):
            predictor = compared_version(catalog, catalog.folder(live), "cpu").predictor
            ours, theirs = set(new.calibrated.description.labels), set(predictor.description.labels)
            return {"added_labels": sorted(ours - theirs), "removed_labels": sorted(theirs - ours)}
    return {}
