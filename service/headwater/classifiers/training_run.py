"""The state of a training job, and how it calibrates, judges and publishes its versions."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from headwater.classifiers.frozen_vectors import (
    FrozenVectors,
)
from headwater.classifiers.kind import CLASSIFIER
from headwater.classifiers.promotion import NewVersion, label_changes, objection
from headwater.classifiers.replay import repeating_request
from headwater.classifiers.report import make_report, write_report
from headwater.classifiers.safeguards import (
    lost_safeguard,
)
from headwater.classifiers.stored_labels import (
    GivenLabel,
    as_examples,
)
from headwater.classifiers.training_data import (
    ClassifierSpec,
    TrainingData,
)
from headwater.jobs.context import JobContext, Verdict
from headwater.schemas.classifiers import Replay, TrainedClassifier
from headwater.storage.model_version import ModelVersion
from headwater.versions.promotion import decide
from headwater_models.classifier.data.examples import Pair
from headwater_models.classifier.data.vocabulary import vocabulary_notices
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.classifier.recipes.calibration import calibrate
from headwater_models.classifier.recipes.problem import Candidate, Problem
from headwater_models.classifier.report import BaseChoice, Promotion, Summary, Trial
from headwater_models.notices import Notice
from headwater_models.transformer.hardware import training_precision

NAMES, INTERIM, FINAL = "names", "head", "final"


@dataclass(frozen=True)
class TrainingRun:
    job: JobContext
    spec: ClassifierSpec
    data: TrainingData
    problem: Problem
    least_threshold: float
    notices: list[Notice]
    stored: list[GivenLabel]
    """The model's labels, whether or not it trains on them."""
    replay: Replay | None
    """None for a version from the labels' names alone."""
    base_choice: BaseChoice | None = None
    vectors: FrozenVectors | None = None
    """Kept with a frozen head, so that retraining it need not embed its examples again."""

    def finish(self, candidate: Candidate, trials: list[Trial]) -> dict[str, Any]:
        interim = self.job.published(INTERIM)
        whole = interim and interim.record["data"]["train_rows"] == len(self.problem.split.train)
        if interim and whole and candidate.method == "head":
            self.job.seal()
            return job_result(interim, trials=trials)
        return job_result(self.publish(candidate, trials, FINAL))

    def needs_interim(self) -> bool:
        """Under `promote: never`, an interim head would stay live in place of a better model."""
        request = self.spec.request
        wanted = request.method == "auto" and request.promote != "never"
        live = self.job.storage.catalog.stored_live(request.name)
        return wanted and live in (None, self.job.published(NAMES))

    def publish_interim(self, head: Candidate) -> None:
        if self.needs_interim():
            self.publish(head, [], INTERIM)

    def publish(self, candidate: Candidate, trials: list[Trial], stage: str) -> ModelVersion:
        job, request = self.job, self.spec.request

        def heartbeat(_: float = 0) -> None:
            job.report(job.progress.fraction)

        calibrated = calibrate(
            self.problem, candidate, self.spec.base, self.least_threshold, heartbeat
        )
        with tempfile.TemporaryDirectory(dir=job.scratch) as scratch:
            folder = Path(scratch)
            calibrated.write(folder)
            own_split = bool(request.split_column or request.dev_dataset)
            split_record = SplitRecord.of(
                calibrated, own_split=own_split, test_dataset=bool(request.test_dataset)
            )
            split_record.write(folder)
            if self.vectors and candidate.method == "head":
                self.vectors.write(folder, self.problem.examples.texts)

            new = NewVersion(
                request.name,
                calibrated,
                folder,
                self.spec.abstention_off,
                heartbeat,
                self.spec.safeguards_off,
                as_examples(self.stored, self.problem.examples.task),
                bool(self.spec.retraining and self.spec.retraining.same_options),
            )

            def judge() -> Verdict:
                promotion = self._promotion(new)
                report = make_report(
                    self.spec,
                    self.data,
                    calibrated,
                    trials,
                    promotion,
                    self.notices,
                    repeating_request(self.spec, self.replay, stage == FINAL),
                    self.base_choice,
                )
                write_report(folder, report, self.data, calibrated)
                record = report.model_dump(mode="json", include=set(Summary.model_fields))
                return record, promotion.promoted

            return job.publish_with_decision(
                request.name, "classifier", folder, judge, stage=stage, final=stage == FINAL
            )

    def _promotion(self, new: NewVersion) -> Promotion:
        catalog, policy = self.job.storage.catalog, self.spec.request.promote
        interim = self.job.published(INTERIM) or self.job.published(NAMES)
        if interim and interim == catalog.stored_live(new.name):
            lost = lost_safeguard(new.calibrated, new.safeguards_off, interim)
            reason = lost or "It improves on this job's first head."
            return Promotion(
                policy=policy, against=interim.version, promoted=not lost, reason=reason
            )
        decision = decide(
            CLASSIFIER, new, catalog, new.name, policy, partial(objection, new, catalog)
        )
        return Promotion(**decision | label_changes(new, catalog))

    def base_folder(self) -> Path:
        assert self.spec.base is not None
        return self.job.storage.catalog.locate(self.spec.base.source, self.spec.base.revision)

    def encoder(self) -> Encoder:
        return load_encoder(self.job, self.base_folder(), self.problem)

    def check_vocabulary(self, encoder: Encoder, texts: list[Pair]) -> None:
        tokenizer, encode = encoder.transformer.tokenizer, word_pieces(encoder)
        self.notices.extend(vocabulary_notices(texts, encode, tokenizer.size, tokenizer.unknown_id))


def load_encoder(job: JobContext, folder: Path, problem: Problem) -> Encoder:
    precision = training_precision(problem.device, allow_bf16=job.settings.precision != "fp32")
    return Encoder.load(folder, problem.options.max_length, precision, problem.device)


def word_pieces(encoder: Encoder) -> Callable[[list[str]], list[list[int]]]:
    encode = partial(encoder.transformer.tokenizer.encode_all, special=False)
    return lambda words: [tokens.ids for tokens in encode(words)]


def job_result(version: ModelVersion, **later: Any) -> dict[str, Any]:
    fields = version.record | {"model": version.name, "version": version.version} | later
    return TrainedClassifier.model_validate(fields).model_dump(mode="json")
