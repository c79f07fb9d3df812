"""Evaluates any tagger on a data set of texts and spans."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from headwater.errors import InvalidError
from headwater.jobs.context import JobContext
from headwater.schemas.taggers import SpanGroup, TaggerEvaluation, TaggerEvaluationRequest
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.tables.groups import group_positions
from headwater.tables.sources import open_dataset
from headwater.taggers.promotion import answered
from headwater.taggers.row_reader import read_rows, with_model_labels
from headwater_models.notices import Notice
from headwater_models.tagger.model import Tagger, stored_labels
from headwater_models.tagger.scores import figures, metrics
from headwater_models.tagger.spans import TaggedText
from headwater_models.tagger.splits import SeenKeys
from headwater_models.training.train import memory_advice
from headwater_models.transformer.hardware import choose_device


class TaggerEvaluationSpec(BaseModel):
    """A queued job. Its request names a version."""

    format: Literal[1] = 1
    request: TaggerEvaluationRequest


@dataclass(frozen=True)
class _Prepared:
    folder: Path
    examples: list[TaggedText]
    """The rows to score."""
    trained_rows: int | None
    groups: dict[str | None, list[int]]
    """The positions of the examples for each value of `by`."""
    sha256: str | None
    notices: list[Notice]


def check_evaluation(
    request: TaggerEvaluationRequest, storage: Storage, settings: Settings
) -> TaggerEvaluationSpec:
    request = request.model_copy(update={"model": storage.catalog.resolve(request.model).key})
    _prepare(request, storage, settings)
    return TaggerEvaluationSpec(request=request)


def run(job: JobContext) -> dict[str, Any]:
    request = TaggerEvaluationSpec.model_validate(job.spec).request
    version = job.storage.catalog.resolve(request.model)
    prepared = _prepare(request, job.storage, job.settings)
    with memory_advice():
        tagger = Tagger.load(prepared.folder, choose_device(job.settings.device))
        rows = answered(tagger, prepared.examples, job.report)
    found, mistakes = figures(rows)
    groups = prepared.groups.items()
    return TaggerEvaluation(
        **dict(found),
        model=version.name,
        version=version.version,
        dataset=request.dataset,
        sha256=prepared.sha256,
        mistakes=mistakes,
        groups=[SpanGroup(value=v, metrics=metrics([rows[at] for at in own])) for v, own in groups],
        trained_rows=prepared.trained_rows,
        notices=prepared.notices,
    ).model_dump(mode="json")


def _prepare(request: TaggerEvaluationRequest, storage: Storage, settings: Settings) -> _Prepared:
    folder = storage.catalog.folder(storage.catalog.resolve(request.model))
    table = open_dataset(storage.datasets, request.dataset)
    rows = read_rows(table, request, settings, "dataset")
    rows = with_model_labels(rows, stored_labels(folder), "dataset")
    trained, examples, notices = SeenKeys.read(folder).trained, rows.examples, list(rows.notices)
    unseen = [example for example in examples if example.key not in trained]
    if repeats := len(examples) - len(unseen):
        fate = "scored too" if request.include_trained else "not scored"
        message = f"This version trained on {repeats:,} of these rows, which were {fate}."
        notices.append(Notice("training_overlap", message))
    examples = examples if request.include_trained else unseen
    if not any(example.spans for example in examples):
        raise InvalidError(
            f"{request.model} trained on every one of these rows that has a span. Give other "
            "rows, read the scores in its report, or set `include_trained` to score them anyway.",
            code="no_unseen_rows",
            param="include_trained",
        )
    rows_read = [example.row - 1 for example in examples]
    groups = group_positions(table.labels(request.by, "by").gather(rows_read)) if request.by else {}
    return _Prepared(folder, examples, repeats if trained else None, groups, table.sha256, notices)
