"""Trains a classifier and publishes it."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter

from headwater.classifiers.kind import CLASSIFIER
from headwater.classifiers.promotion import NewVersion, label_changes
from headwater.classifiers.report import make_report, write_report
from headwater.classifiers.training_data import (
    ClassifierSpec,
    TrainingData,
    read_data,
    vector_lines,
)
from headwater.errors import ModelUnavailableError
from headwater.jobs.context import JobContext, Verdict
from headwater.schemas.classifiers import TrainedClassifier
from headwater.storage.model_version import ModelVersion
from headwater.versions.promotion import decide
from headwater_models.classifier.data import word_vectors
from headwater_models.classifier.data.splits import Role, Split, split
from headwater_models.classifier.data.vocabulary import vocabulary_notices
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.options import BASELINES
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.classifier.recipes.baselines import WordTable, fit_baseline
from headwater_models.classifier.recipes.calibration import calibrate
from headwater_models.classifier.recipes.interim import fit_quickly, quick_share, sample
from headwater_models.classifier.recipes.problem import Candidate, Problem
from headwater_models.classifier.recipes.tuned import fit_transformer
from headwater_models.classifier.report import Promotion, Summary, Trial
from headwater_models.notices import Notice
from headwater_models.training.train import memory_advice
from headwater_models.transformer.hardware import choose_device, training_precision

INTERIM, FINAL = "head", "final"
_SPLIT = TypeAdapter(Split)


def run(job: JobContext) -> dict[str, Any]:
    if published := job.published(FINAL):
        return _result(published)
    spec = ClassifierSpec.model_validate(job.spec)
    with memory_advice():
        data = read_data(spec.request, job.storage, job.settings)
        device = choose_device(job.settings.device)
        problem = Problem(data.examples, _split(job, spec, data), spec.request, device)
        return _Run(job, spec, data, problem).train()


@dataclass(frozen=True)
class _Run:
    job: JobContext
    spec: ClassifierSpec
    data: TrainingData
    problem: Problem
    notices: list[Notice] = field(default_factory=list)

    def train(self) -> dict[str, Any]:
        if self.spec.request.method in BASELINES:
            candidate = fit_baseline(self.problem, self._word_table(), self.job)
            return _result(self._publish(candidate, [], FINAL))
        encoder = self._encoder()
        if self._needs_interim() and (share := quick_share(self.data.examples, encoder)):
            small = self._sampled(share)
            small._publish_interim(fit_quickly(small.problem, encoder, self.job))
        candidate, trials = fit_transformer(self.problem, encoder, self.job, self._publish_interim)
        interim = self.job.published(INTERIM)
        whole = interim and interim.record["data"]["train_rows"] == len(self.problem.split.train)
        if interim and whole and candidate.method == "head":
            self.job.seal()
            return _result(interim, trials=trials)
        return _result(self._publish(candidate, trials, FINAL))

    def _needs_interim(self) -> bool:
        """Under `promote: never`, an interim head would stay live in place of a better model."""
        request = self.spec.request
        wanted = request.method == "auto" and request.promote != "never"
        return wanted and not self.job.storage.catalog.stored_live(request.name)

    def _publish_interim(self, head: Candidate) -> None:
        if self._needs_interim():
            self._publish(head, [], INTERIM)

    def _sampled(self, share: float) -> "_Run":
        whole = self.data
        kept, parts = sample(whole.examples, self.problem.split, share)
        data = replace(
            whole,
            examples=whole.examples.take(kept),
            roles=[whole.roles[at] for at in kept],
            own_rows=sum(at < whole.own_rows for at in kept),
        )
        message = (
            f"To be ready quickly, this version was made from {len(kept):,} of the "
            f"{len(whole.examples):,} rows. The same job goes on to use them all."
        )
        problem = replace(self.problem, examples=data.examples, split=parts)
        return _Run(self.job, self.spec, data, problem, [*self.notices, Notice("sampled", message)])

    def _publish(self, candidate: Candidate, trials: list[Trial], stage: str) -> ModelVersion:
        job, request = self.job, self.spec.request
        calibrated = calibrate(self.problem, candidate, self.spec.base)
        with tempfile.TemporaryDirectory(dir=job.scratch) as scratch:
            folder = Path(scratch)
            calibrated.write(folder)
            own_split = bool(request.split_column or request.dev_dataset)
            split_record = SplitRecord.of(
                calibrated, own_split=own_split, test_dataset=bool(request.test_dataset)
            )
            split_record.write(folder)

            new = NewVersion(
                request.name, calibrated, folder, lambda _: job.report(job.progress.fraction)
            )

            def judge() -> Verdict:
                promotion = self._promotion(new)
                report = make_report(
                    self.spec, self.data, calibrated, trials, promotion, self.notices
                )
                write_report(folder, report, self.data, calibrated)
                record = report.model_dump(mode="json", include=set(Summary.model_fields))
                return record, promotion.promoted

            return job.publish_judged(
                request.name, "classifier", folder, judge, stage=stage, final=stage == FINAL
            )

    def _promotion(self, new: NewVersion) -> Promotion:
        catalog, policy = self.job.storage.catalog, self.spec.request.promote
        interim = self.job.published(INTERIM)
        if interim and interim == catalog.stored_live(new.name):
            reason = "It improves on this job's first head."
            return Promotion(policy=policy, against=interim.version, promoted=True, reason=reason)
        decision = decide(CLASSIFIER, new, catalog, new.name, policy)
        return Promotion(**decision | label_changes(new, catalog))

    def _base_folder(self) -> Path:
        assert self.spec.base is not None
        return self.job.storage.catalog.locate(self.spec.base.source, self.spec.base.revision)

    def _encoder(self) -> Encoder:
        device = self.problem.device
        precision = training_precision(device, allow_bf16=self.job.settings.precision != "fp32")
        encoder = Encoder.load(self._base_folder(), self.spec.request.max_length, precision, device)
        tokenizer = encoder.transformer.tokenizer
        self.notices.extend(
            vocabulary_notices(
                self.data.examples.texts[: self.data.own_rows],
                lambda words: [tokens.ids for tokens in tokenizer.encode_all(words, special=False)],
                tokenizer.size,
                tokenizer.unknown_id,
            )
        )
        return encoder

    def _word_table(self) -> WordTable:
        texts = self.data.examples.texts[: self.data.own_rows]
        if dataset := self.spec.request.word_vectors:
            sides = (side for pair in texts for side in pair if side)
            tokenizer, table = word_vectors.read(vector_lines(self.job.storage, dataset), sides)
            words = WordTable(tokenizer, torch.from_numpy(table), unknown_id=0)
        else:
            words = WordTable.of_model(self._base_folder())
        self.notices.extend(
            vocabulary_notices(texts, words.encode, len(words.table), words.unknown_id)
        )
        return words


def _split(job: JobContext, spec: ClassifierSpec, data: TrainingData) -> Split:
    """The split is checkpointed: it depends on the live version, which may change meanwhile."""
    if saved := job.load("split"):
        return _SPLIT.validate_json((saved / "split.json").read_bytes())
    earlier: dict[int, Role] = {}
    with suppress(ModelUnavailableError):
        live = job.storage.catalog.stored_live(spec.name)
        if live and (split_record := SplitRecord.read(job.storage.catalog.folder(live))):
            earlier = split_record.roles(spec.request)
    drawn = split(data.examples, data.roles, spec.request, earlier)

    def write(folder: Path) -> None:
        (folder / "split.json").write_bytes(_SPLIT.dump_json(drawn))

    job.save("split", write)
    return drawn


def _result(version: ModelVersion, **later: Any) -> dict[str, Any]:
    fields = version.record | {"model": version.name, "version": version.version} | later
    return TrainedClassifier.model_validate(fields).model_dump(mode="json")
