"""Trains a language model and publishes it."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from headwater.jobs.cluster import on_cluster
from headwater.jobs.context import JobContext, Verdict
from headwater.language_models.promotion import (
    NewVersion,
    read_seen,
    recorded_objection,
    write_seen,
)
from headwater.language_models.report import make_report, objective
from headwater.language_models.training_data import LanguageSpec, read_test_text, read_text
from headwater.schemas.language_models import (
    LanguageModelSummary,
    LanguagePromotion,
    TrainedLanguageModel,
)
from headwater.storage.model_version import ModelVersion
from headwater.versions.promotion import decide
from headwater.versions.reports import REPORT
from headwater_models.language.recipes.evaluation import Evaluator
from headwater_models.language.recipes.fitting import fit
from headwater_models.language.recipes.overlap import fingerprints
from headwater_models.training.progress import ProgressRange
from headwater_models.training.train import memory_advice
from headwater_models.transformer.hardware import choose_device

STAGE = "final"


@on_cluster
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
    base = catalog.locate(spec.base.source, spec.base.revision) if spec.base else None
    trained = 0.7 if base else 0.85  # a large model takes long to test
    base_lines = read_seen(base)
    text = read_text(request, job.storage, base_lines, ProgressRange(job, 0, 0.05).report)
    corpus = text.corpus
    lines = fingerprints([*corpus.train, *corpus.dev], ProgressRange(job, 0.05, 0.08).report)
    write_seen(folder, np.union1d(lines, base_lines))
    training = ProgressRange(job, 0.08, trained)
    result = fit(corpus, request, folder, training, base=base, device=device)

    evaluator = Evaluator.open(folder, device)
    tested = (trained + 0.95) / 2 if corpus.pairs else 0.95
    evaluation = evaluator.evaluate(corpus.test, ProgressRange(job, trained, tested).report)
    metrics = evaluation.metrics
    if corpus.pairs and corpus.test:
        metrics = evaluator.with_bleu(metrics, corpus.test, ProgressRange(job, tested, 0.95).report)
    earlier, comparing = partial(read_test_text, job.storage), ProgressRange(job, 0.95, 0.99).report
    new = NewVersion(corpus, evaluator, evaluation, lines, base_lines, earlier, device, comparing)

    def compare() -> Verdict:
        kind = job.kinds()[spec.kind]
        objection = partial(recorded_objection, objective(spec), metrics.bits_per_byte, catalog)
        decided = decide(kind, new, catalog, spec.name, request.promote, objection)
        promotion = LanguagePromotion(**decided)
        report = make_report(spec, text, result, metrics, promotion)
        (folder / REPORT).write_text(report.model_dump_json(), encoding="utf-8")
        record = report.model_dump(mode="json", include=set(LanguageModelSummary.model_fields))
        return record, promotion.promoted

    return job.publish_with_decision(spec.name, spec.kind, folder, compare, stage=STAGE)
