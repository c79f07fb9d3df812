"""Trains a language model and publishes it."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from headwater.jobs.context import JobContext, Verdict
from headwater.language_models.promotion import NewVersion, read_seen, write_seen
from headwater.language_models.report import make_report
from headwater.language_models.training_data import LanguageSpec, read_text
from headwater.schemas.language_models import (
    LanguageModelSummary,
    LanguagePromotion,
    TrainedLanguageModel,
)
from headwater.storage.model_version import ModelVersion
from headwater.versions.promotion import decide
from headwater.versions.reports import REPORT
from headwater_models.language.recipes.corpus import fingerprints
from headwater_models.language.recipes.evaluation import Evaluator
from headwater_models.language.recipes.fitting import fit
from headwater_models.training.progress import ProgressRange
from headwater_models.training.train import memory_advice
from headwater_models.transformer.hardware import choose_device

STAGE = "final"


def run(job: JobContext) -> dict[str, Any]:
    version = job.published(STAGE)
    if version is None:
        with memory_advice(), tempfile.TemporaryDirectory(dir=job.scratch) as folder:
            version = _train(job, LanguageSpec.model_validate(job.spec), Path(folder))
    fields = version.record | {"model": version.name, "version": version.version}
    return TrainedLanguageModel.model_validate(fields).model_dump(mode="json")


def _train(job: JobContext, spec: LanguageSpec, folder: Path) -> ModelVersion:
    request, catalog = spec.request, job.storage.catalog
    device = choose_device(job.settings.device)
    job.report(0)
    text = read_text(request, job.storage)
    corpus = text.corpus
    base = catalog.locate(spec.base.source, spec.base.revision) if spec.base else None
    trained = 0.7 if base else 0.9  # a large model takes long to test
    result = fit(corpus, request, folder, ProgressRange(job, 0, trained), base=base, device=device)

    seen = fingerprints([*corpus.train, *corpus.dev])
    if base:  # a fine-tuned version has also seen its base's training text
        seen = np.union1d(seen, read_seen(base))
    write_seen(folder, seen)
    evaluator = Evaluator.open(folder, device)
    tested = (trained + 1) / 2 if corpus.pairs else 0.98
    metrics = evaluator.metrics(corpus.test, ProgressRange(job, trained, tested).report)
    if corpus.pairs and corpus.test:
        metrics = evaluator.with_bleu(metrics, corpus.test, ProgressRange(job, tested, 0.98).report)
    new = NewVersion(
        corpus, evaluator, metrics, seen, device, ProgressRange(job, 0.98, 0.99).report
    )

    def compare() -> Verdict:
        kind = job.kinds()[spec.kind]
        promotion = LanguagePromotion(**decide(kind, new, catalog, spec.name, request.promote))
        report = make_report(spec, text, result, metrics, promotion, seen)
        (folder / REPORT).write_text(report.model_dump_json(), encoding="utf-8")
        record = report.model_dump(mode="json", include=set(LanguageModelSummary.model_fields))
        return record, promotion.promoted

    return job.publish_judged(spec.name, spec.kind, folder, compare, stage=STAGE)
