"""Evaluates any classifier on a labelled data set."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from headwater.classifiers.promotion import compared_version
from headwater.classifiers.row_reader import PAIR_COLUMN, RowReader
from headwater.classifiers.training_data import unknown_label_notices
from headwater.errors import InvalidError
from headwater.schemas.classifiers import Evaluation, EvaluationRequest, Group
from headwater.settings import Settings
from headwater.storage.model_version import ModelVersion
from headwater.storage.store import Storage
from headwater.tables.sources import open_dataset
from headwater.tables.table import quoted
from headwater_models.classifier.data.examples import Examples, labels_of
from headwater_models.classifier.evaluation.metrics import Outcome, figures
from headwater_models.classifier.promotion.comparison import ComparedVersion
from headwater_models.notices import Notice
from headwater_models.transformer.hardware import choose_device

MAX_GROUPS = 500


class EvaluationSpec(BaseModel):
    """A queued job. Its request names a version, and the pair column if there is one."""

    format: Literal[1] = 1
    request: EvaluationRequest


@dataclass(frozen=True)
class _Prepared:
    version: ModelVersion
    model: ComparedVersion
    examples: Examples
    groups: dict[str | None, list[int]]
    sha256: str | None
    notices: list[Notice]


def check_evaluation(
    request: EvaluationRequest, storage: Storage, settings: Settings
) -> EvaluationSpec:
    version = storage.catalog.describe(storage.catalog.resolve(request.model))
    if version.kind != "classifier":
        raise InvalidError(
            f"{version.key} is of kind {version.kind}, and only a classifier can be evaluated.",
            code="wrong_model_kind",
            param="model",
        )
    resolved = {"model": version.key}
    folder = storage.catalog.folder(version)
    pairs = compared_version(storage.catalog, folder, "cpu").predictor.pairs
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


def evaluate(
    request: EvaluationRequest,
    storage: Storage,
    settings: Settings,
    report: Callable[[float], None],
) -> Evaluation:
    prepared = _prepare(request, storage, settings)
    examples, predictor = prepared.examples, prepared.model.predictor
    split_record = prepared.model.split_record
    outcome = Outcome.of(predictor.description, predictor.scores(examples.texts, report), examples)
    trained = set(split_record.fingerprints["train"] if split_record else ())
    unseen = [at for at, text in enumerate(examples.fingerprints) if text not in trained]
    seen, notices = len(examples) - len(unseen), prepared.notices
    if seen:
        message = f"This version trained on {seen:,} of these {len(examples):,} rows."
        notices = [*notices, Notice("training_overlap", message)]
    return Evaluation(
        **dict(figures(outcome)),
        model=prepared.version.name,
        version=prepared.version.version,
        dataset=request.dataset,
        sha256=prepared.sha256,
        groups=[
            Group(value=value, metrics=figures(outcome.take(rows)).metrics)
            for value, rows in prepared.groups.items()
        ],
        trained_rows=seen if split_record else None,
        untrained=figures(outcome.take(unseen)).metrics if seen and unseen else None,
        notices=notices,
    )


def _prepare(request: EvaluationRequest, storage: Storage, settings: Settings) -> _Prepared:
    version = storage.catalog.resolve(request.model)
    device = choose_device(settings.device)
    model = compared_version(storage.catalog, storage.catalog.folder(version), device)
    description = model.predictor.description
    table = open_dataset(storage.datasets, request.dataset)
    examples, notices = RowReader(table, request, settings).read(description.task)
    if description.task != "numeric":
        examples = _match_labels(examples, description.labels, request.label_map)
        notices += unknown_label_notices(examples, description.labels, "label_map")
    groups: defaultdict[str | None, list[int]] = defaultdict(list)
    if request.by:
        values = table.labels(request.by, "by").to_list()
        for at, row in enumerate(examples.rows):
            groups[values[row - 1]].append(at)
    if len(groups) > MAX_GROUPS:
        raise InvalidError(
            f"Column {quoted([request.by or ''])} has {len(groups):,} values, and the limit is "
            f"{MAX_GROUPS}. Group by a coarser one.",
            code="too_many_groups",
            param="by",
        )
    largest_first = dict(sorted(groups.items(), key=lambda group: -len(group[1])))
    return _Prepared(version, model, examples, largest_first, table.sha256, notices)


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
