"""Evaluates any classifier on a labelled data set."""

from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from headwater.classifiers.label_checks import unknown_label_notices
from headwater.classifiers.promotion import predictor_of
from headwater.classifiers.row_reader import PAIR_COLUMN, RowReader
from headwater.errors import InvalidError
from headwater.jobs.context import JobContext
from headwater.schemas.classifiers import Evaluation, EvaluationRequest, Group
from headwater.settings import Settings
from headwater.storage.model_version import ModelVersion
from headwater.storage.store import Storage
from headwater.tables.groups import group_positions
from headwater.tables.sources import open_dataset
from headwater.tables.table import Table
from headwater_models.classifier.data.examples import Examples, labels_of
from headwater_models.classifier.evaluation.metrics import Outcome, figures, metrics
from headwater_models.classifier.inference.predictor import Predictor
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.notices import Notice
from headwater_models.transformer.hardware import choose_device

MAX_SCORES = 100_000_000  # rows × labels; each takes about 12 bytes


class EvaluationSpec(BaseModel):
    """A queued job. Its request names a version, and the pair column if there is one."""

    format: Literal[1, 2] = 2
    """Format 1, of 0.1.x, scores trained rows too."""
    request: EvaluationRequest


@dataclass(frozen=True)
class _Prepared:
    version: ModelVersion
    predictor: Predictor
    examples: Examples
    """The rows to score."""
    unseen: list[int]
    """Among all the rows, the positions of those that the version did not train on."""
    trained_rows: int | None
    groups: dict[str | None, list[int]]
    sha256: str | None
    notices: list[Notice]


def check_evaluation(
    request: EvaluationRequest, storage: Storage, settings: Settings
) -> EvaluationSpec:
    version = storage.catalog.resolve(request.model)
    others = [storage.catalog.resolve(one, param="unseen_by").key for one in request.unseen_by]
    for other in others:  # the count of rows would tell which texts it trained on
        storage.catalog.check_owner(other, "unseen_by")
    resolved: dict[str, object] = {"model": version.key, "unseen_by": others}
    folder = storage.catalog.folder(version)
    pairs = predictor_of(storage.catalog, folder).pairs
    if "text_pair_column" not in request.model_fields_set:
        present = PAIR_COLUMN in open_dataset(storage.datasets, request.dataset).names
        if pairs or (present and pairs is None):
            resolved["text_pair_column"] = PAIR_COLUMN
    elif pairs not in (None, bool(request.text_pair_column)):
        raise InvalidError(
            f"{version.key} was trained on {'pairs' if pairs else 'single texts'}. "
            f"{'Set' if pairs else 'Leave out'} `text_pair_column`.",
            code="pair_mismatch",
            param="text_pair_column",
        )
    request = request.model_copy(update=resolved)
    _prepare(request, storage, settings)
    return EvaluationSpec(request=request)


def evaluate(request: EvaluationRequest, job: JobContext) -> Evaluation:
    prepared, report = _prepare(request, job.storage, job.settings), job.report
    examples, predictor, unseen = prepared.examples, prepared.predictor, prepared.unseen
    given = predictor.outputs(examples.texts, report)
    outcome = Outcome.of(
        predictor.description, given.scores, examples, given.similarity, given.fast
    )
    found, untrained = figures(outcome), None
    if prepared.trained_rows and unseen:
        untrained = metrics(outcome.take(unseen)) if request.include_trained else found.metrics
    groups = []
    for value, rows in prepared.groups.items():
        groups.append(Group(value=value, metrics=metrics(outcome.take(rows))))
        report(1.0)
    return Evaluation(
        **dict(found),
        model=prepared.version.name,
        version=prepared.version.version,
        dataset=request.dataset,
        sha256=prepared.sha256,
        groups=groups,
        trained_rows=prepared.trained_rows,
        untrained=untrained,
        notices=prepared.notices,
    )


def _prepare(request: EvaluationRequest, storage: Storage, settings: Settings) -> _Prepared:
    version = storage.catalog.resolve(request.model)
    folder = storage.catalog.folder(version)
    predictor = predictor_of(storage.catalog, folder, choose_device(settings.device))
    predictor = replace(predictor, fast=request.fast)
    description = predictor.description
    table = open_dataset(storage.datasets, request.dataset)
    known = {*description.labels, *request.label_map}
    examples, notices = RowReader(table, request, settings).read(description.task, known)
    if description.task != "numeric":
        examples = _match_labels(examples, description.labels, request.label_map)
        notices += unknown_label_notices(examples, description.labels, "label_map")
    _check_size(len(examples), len({*description.labels, *examples.labels}))

    examples = _unseen_by_others(request, examples, storage, notices)
    unseen, trained_rows = list(range(len(examples))), None
    if record := SplitRecord.read(folder):
        unseen = [at for at, trained in enumerate(record.trained_on(examples)) if not trained]
        trained_rows = len(examples) - len(unseen)
    if not unseen and not request.include_trained:
        raise InvalidError(
            f"{version.key} trained on all {len(examples):,} of these rows, so none can be scored "
            "as unseen. Give other rows, read its held-out scores in its report, or set "
            "`include_trained` to score them anyway.",
            code="no_unseen_rows",
            param="include_trained",
        )
    if trained_rows:
        message = (
            f"This version trained on {trained_rows:,} of these {len(examples):,} rows, which were "
            f"{'scored too' if request.include_trained else 'not scored'}."
        )
        notices.append(Notice("training_overlap", message))
        examples = examples if request.include_trained else examples.take(unseen)
    groups = _groups(request, table, examples)
    return _Prepared(
        version, predictor, examples, unseen, trained_rows, groups, table.sha256, notices
    )


def _unseen_by_others(
    request: EvaluationRequest, examples: Examples, storage: Storage, notices: list[Notice]
) -> Examples:
    seen: set[int] = set()
    for reference in request.unseen_by:
        version = storage.catalog.resolve(reference, param="unseen_by")
        if version.artifact and (record := SplitRecord.read(storage.catalog.folder(version))):
            seen.update(at for at, trained in enumerate(record.trained_on(examples)) if trained)
    if not seen:
        return examples
    message = f"The versions of `unseen_by` trained on {len(seen):,} of the {len(examples):,} rows"
    if len(seen) == len(examples):
        raise InvalidError(f"{message}. Give other rows.", code="no_unseen_rows", param="unseen_by")
    notices.append(Notice("seen_by_others", f"{message}, which were not scored."))
    return examples.take([at for at in range(len(examples)) if at not in seen])


def _check_size(rows: int, labels: int) -> None:
    if rows * labels > MAX_SCORES:
        raise InvalidError(
            f"{rows:,} rows of {labels:,} labels are {rows * labels:,} probabilities, and an "
            f"evaluation holds at most {MAX_SCORES:,}. Evaluate {MAX_SCORES // labels:,} rows or "
            "fewer.",
            code="too_many_scores",
            param="dataset",
        )


def _groups(
    request: EvaluationRequest, table: Table, examples: Examples
) -> dict[str | None, list[int]]:
    """The positions of the examples for each value of `by`, largest group first."""
    rows = [row - 1 for row in examples.rows]
    return group_positions(table.labels(request.by, "by").gather(rows)) if request.by else {}


def _match_labels(examples: Examples, known: tuple[str, ...], mapped: dict[str, str]) -> Examples:
    """Match labels to the model's by `label_map`, or else ignoring case, as for `POSITIVE`."""
    folded = {label.casefold(): label for label in known}
    spelling = {
        label: mapped.get(label)
        or (label if label in known else folded.get(label.casefold(), label))
        for label in examples.labels
    }
    truths = [tuple(spelling[label] for label in labels_of(truth)) for truth in examples.truths]
    return replace(examples, truths=list(truths))
