"""Trains a tagger and publishes it."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from headwater.jobs.cluster import on_cluster
from headwater.jobs.context import JobContext, Verdict
from headwater.schemas.classifiers import SplitRows
from headwater.schemas.taggers import TaggerData, TaggerPromotion, TaggerReport, TaggerSummary
from headwater.storage.model_version import ModelVersion
from headwater.taggers.kind import TAGGER
from headwater.taggers.promotion import NewVersion, answered, lost_labels
from headwater.taggers.training_data import TaggerSpec, live_keys, read_data
from headwater.versions.promotion import decide
from headwater.versions.reports import MISTAKES, REPORT, SPLITS
from headwater_models.notices import Notice
from headwater_models.tagger.fitting import fit
from headwater_models.tagger.model import Tagger
from headwater_models.tagger.report import SpanMetrics, SpanMistake
from headwater_models.tagger.scores import figures
from headwater_models.tagger.spans import labels_in
from headwater_models.tagger.splits import SeenKeys, write_record
from headwater_models.training.progress import ProgressRange
from headwater_models.training.train import memory_advice
from headwater_models.transformer.hardware import choose_device

STAGE = "final"
FEW_SPANS = 30


@on_cluster
def run(job: JobContext) -> dict[str, Any]:
    if (version := job.published(STAGE)) is None:
        with memory_advice(), tempfile.TemporaryDirectory(dir=job.scratch) as folder:
            version = _train(job, TaggerSpec.model_validate(job.spec), Path(folder))
    summary = TaggerSummary.model_validate(version.record).model_dump(mode="json")
    return {"model": version.name, "version": version.version} | summary


def _train(job: JobContext, spec: TaggerSpec, folder: Path) -> ModelVersion:
    request, catalog, device = spec.request, job.storage.catalog, choose_device(job.settings.device)
    job.report(0)
    base = catalog.locate(spec.base.source, spec.base.revision)
    base_keys = SeenKeys.read(base)
    data = read_data(request, job.storage, job.settings, _first_live_keys(job, spec), base_keys)
    split = data.split
    fitted = fit(split, request, base, folder, ProgressRange(job, 0, 0.92), device)

    tagger = Tagger.load(folder, device)
    dev = answered(tagger, split.dev, ProgressRange(job, 0.92, 0.94).report)
    test = answered(tagger, split.test, ProgressRange(job, 0.94, 0.97).report)
    found, mistakes = figures(test or dev)
    keys, labels = write_record(folder, split, base_keys), labels_in(split.train)
    (folder / MISTAKES).write_bytes(TypeAdapter(list[SpanMistake]).dump_json(mistakes))
    own_dev = [] if request.dev_dataset else [example.row for example in split.dev]
    rows = SplitRows(train=[example.row for example in split.train], dev=own_dev, test=[], folds=[])
    (folder / SPLITS).write_text(rows.model_dump_json())
    new = NewVersion(tagger, labels, keys, dev, test, device, partial(job.report, 0.97))

    def judge() -> Verdict:
        objection = partial(lost_labels, new, catalog)
        decision = decide(TAGGER, new, catalog, spec.name, request.promote, objection)
        report = TaggerReport(
            **dict(found),
            labels=labels,
            base=spec.base,
            data=TaggerData(
                dataset=request.dataset,
                sha256=data.sha256,
                train_rows=len(split.train),
                dev_rows=len(dev),
                test_rows=len(test),
            ),
            options=fitted.options.model_dump(mode="json", exclude={"replay"}),
            measured_on="test" if test else "dev",
            promotion=TaggerPromotion(**decision),
            notices=[*data.notices, *fitted.notices, *_score_notices(found.metrics)],
            history=fitted.history,
        )
        (folder / REPORT).write_text(report.model_dump_json(), encoding="utf-8")
        record = report.model_dump(mode="json", include=set(TaggerSummary.model_fields))
        return record, report.promotion.promoted

    return job.publish_with_decision(spec.name, TAGGER.name, folder, judge, stage=STAGE)


def _first_live_keys(job: JobContext, spec: TaggerSpec) -> SeenKeys:
    """Checkpointed: the split depends on them, and the live version may change between attempts."""
    if saved := job.load("live_keys"):
        return SeenKeys.model_validate_json((saved / "keys.json").read_bytes())
    keys = live_keys(job.storage.catalog, spec.name)

    def write(folder: Path) -> None:
        (folder / "keys.json").write_text(keys.model_dump_json())

    job.save("live_keys", write)
    return keys


def _score_notices(metrics: SpanMetrics) -> list[Notice]:
    if not metrics.f1:
        message = (
            "This version found none of the held-out spans. Add rows, check their offsets, or "
            "raise `epochs`."
        )
        return [Notice("nothing_found", message)]
    message = f"The scores rest on {metrics.support} held-out spans, so they are rough."
    return [Notice("few_spans", message)] if metrics.support < FEW_SPANS else []
