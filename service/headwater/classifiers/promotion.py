"""Compares a new version of a classifier with the live one."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from headwater.classifiers.safeguards import adds_safeguard, lost_safeguard, safeguard_loss
from headwater.engine.kind import Decision
from headwater.errors import ModelUnavailableError
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.tables.table import quoted
from headwater_models.classifier.data.class_sizes import class_sizes
from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.predictor import Predictor
from headwater_models.classifier.promotion import comparison
from headwater_models.classifier.promotion.shared_rows import SharedRows
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.classifier.recipes.calibration import NO_SIGNAL, UNREACHED, Calibrated
from headwater_models.errors import InputError

OTHER_TASK = "The live version does another kind of task, so the two cannot be compared."
WITHDRAWN_SHARE = 0.2


def predictor_of(catalog: Catalog, folder: Path, device: str = "cpu") -> Predictor:
    return Predictor(folder, lambda base: catalog.locate(base.source, base.revision), device)


def abstain_precision(version: ModelVersion) -> float | None:
    precision: float | None = version.record.get("options", {}).get("abstain_precision")
    return precision


@dataclass(frozen=True)
class NewVersion:
    name: str
    calibrated: Calibrated
    folder: Path
    abstention_off: bool
    """Whether the request gave `abstain_precision: null`."""
    report: Callable[[float], None]
    safeguards_off: Collection[str] = ()
    """Those of `off_topic_rate` and `target` that the request gave as null."""
    stored_labels: Examples | None = None
    """The model's stored labels, whether or not this version trained on them."""
    same_options: bool = False
    """Whether it is a retraining with the live version's data and options."""


def compare(new: NewVersion, catalog: Catalog, live_folder: Path) -> Decision:
    problem, description = new.calibrated.problem, new.calibrated.description
    theirs = predictor_of(catalog, live_folder, problem.device)
    if description.task != theirs.description.task or theirs.pairs not in (None, description.pairs):
        return Decision(False, OTHER_TASK)
    live, record = catalog.stored_live(new.name), SplitRecord.read(live_folder)
    if record and new.stored_labels:
        record = record.with_texts(new.stored_labels)
    ours = predictor_of(catalog, new.folder, problem.device)
    rows = SharedRows(new.calibrated, ours, theirs, record, new.report)
    result = _comparison(new, rows, live, record)
    details = asdict(result)
    promoted, reason = details.pop("no_worse"), details.pop("reason")
    if promoted and live and record and _may_forget(new, live, record, result):
        promoted = False
        reason = (
            "Its data lack most of the live version's rows, and those have been deleted, so it "
            "cannot be shown to answer them as well. Add the earlier rows to its data."
        )
    if promoted and (
        loss := safeguard_loss(rows, problem.options, (ours, theirs), live, new.report)
    ):
        promoted, reason = False, loss
    return Decision(promoted, reason, details)


def _comparison(
    new: NewVersion, rows: SharedRows, live: ModelVersion | None, record: SplitRecord | None
) -> comparison.Comparison:
    """Few rows cannot show a small gain, so a version that should be better need not prove it.

    Nor need one that gives up a little accuracy on request, for a safeguard or a fast stage.
    """
    problem, precision = new.calibrated.problem, new.calibrated.problem.options.abstain_precision
    same_abstention = bool(live and precision and precision == abstain_precision(live))
    learnt = problem.examples.take(problem.split.train + problem.split.dev)
    unmeasured = bool(record and not record.scored)
    more_labels = bool(new.same_options and record and _keeps_rows(problem.examples, record))
    faster = bool(new.calibrated.stage and live and not live.record.get("fast"))
    if unmeasured or more_labels or faster or adds_safeguard(new.calibrated, live):
        if result := comparison.compare_leniently(rows, same_abstention=same_abstention):
            return result
        if unmeasured or (more_labels and problem.labels):
            return comparison.Comparison(True, "There are too few labels to compare the two.")
    return comparison.compare(rows, class_sizes(learnt), same_abstention=same_abstention)


def _keeps_rows(examples: Examples, record: SplitRecord) -> bool:
    """Whether these are the live version's training rows, but for a few that were withdrawn."""
    trained = set(record.fingerprints["train"])
    return len(trained - set(examples.fingerprints)) <= WITHDRAWN_SHARE * len(trained)


def objection(new: NewVersion, catalog: Catalog, live: ModelVersion) -> str | None:
    """What the new version loses, which keeps it back whatever it scores."""
    ours, theirs = new.calibrated.description, _description(catalog, live)
    if theirs is None:
        return None
    if ours.task != theirs.task:
        return OTHER_TASK
    if lost := sorted(set(theirs.labels) - set(ours.labels)):
        return f"It lacks {len(lost):,} of the live version's labels: {quoted(lost)}."
    if theirs.abstain_below is not None and ours.abstain_below is None and not new.abstention_off:
        return (
            "The live version abstains when it is unsure, and this one does not. Set "
            "`abstain_precision`, or set it to null to turn that off."
        )
    added = {notice.code for notice in new.calibrated.notices}
    added -= {notice["code"] for notice in live.record.get("notices", [])}
    wanted = new.calibrated.problem.options.abstain_precision or 1
    if UNREACHED in added and wanted <= (abstain_precision(live) or 0):
        return "It does not reach the `abstain_precision` that the live version reaches."
    if NO_SIGNAL in added:
        return "It is not clearly better than guessing on its own held-out rows."
    return lost_safeguard(new.calibrated, new.safeguards_off, live)


def label_changes(new: NewVersion, catalog: Catalog) -> dict[str, list[str]]:
    """The labels that the new version adds to the live one's, and those that it lacks."""
    live = catalog.stored_live(new.name)
    if not live or not (description := _description(catalog, live)):
        return {}
    ours, theirs = set(new.calibrated.description.labels), set(description.labels)
    return {"added_labels": sorted(ours - theirs), "removed_labels": sorted(theirs - ours)}


def _description(catalog: Catalog, version: ModelVersion) -> Description | None:
    """From the version's files or, if they cannot be read, from its record."""
    try:
        return predictor_of(catalog, catalog.folder(version)).description
    except (ModelUnavailableError, InputError):
        fields: dict[str, Any] = {
            name: version.record.get(name) for name in ("task", "labels", "abstain_below")
        }
        return Description(**fields) if fields["task"] and fields["labels"] is not None else None


def _may_forget(
    new: NewVersion, live: ModelVersion, record: SplitRecord, result: comparison.Comparison
) -> bool:
    """Whether the live version's rows are gone, and the new data are no substitute for them.

    They are none if they are far fewer, or if the live version does so much worse on them than on
    its own rows that they must be of another kind.
    """
    examples, trained = new.calibrated.problem.examples, len(record.fingerprints["train"])
    if not record.erased or 2 * sum(record.trained_on(examples)) >= trained:
        return False
    own_score = live.record["metrics"].get("macro_f1") or 0
    same_labels = list(new.calibrated.description.labels) == live.record["labels"]
    unfamiliar = same_labels and (result.live_score or 0) < 0.75 * own_score
    return len(examples) < (2 * trained if unfamiliar else trained / 2)
