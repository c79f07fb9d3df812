"""Trains a classifier and publishes it."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter

from headwater.classifiers.kind import CLASSIFIER
from headwater.classifiers.label_checks import label_notices
from headwater.classifiers.promotion import NewVersion, abstain_precision, label_changes, objection
from headwater.classifiers.report import make_report, write_report
from headwater.classifiers.safeguards import (
    check_safeguards,
    held_out_rows,
    inherit_safeguards,
    lost_safeguard,
)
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
from headwater_models.classifier.data.safeguard_rows import needs
from headwater_models.classifier.data.splits import Split, split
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
    live = job.storage.catalog.stored_live(spec.name)
    spec, least_threshold = _inherit_abstention(spec, live)
    request, kept = inherit_safeguards(spec.request, spec.safeguards_off, live)
    spec = spec.model_copy(update={"request": request, "notices": spec.notices + kept})
    with memory_advice():
        data = read_data(spec.request, job.storage, job.settings)
        repeats = {at for positions in data.repeats.values() for at in positions}
        parts = _split(job, spec, data, live).without(repeats)
        check_safeguards(request, data.examples, parts)
        problem = Problem(data.examples, parts, spec.request, choose_device(job.settings.device))
        training = data.examples.take([at for at, role in enumerate(data.roles) if role == "train"])
        notices = label_notices(training, spec.request)
        return _Run(job, spec, data, problem, least_threshold, notices).train()


def _inherit_abstention(
    spec: ClassifierSpec, live: ModelVersion | None
) -> tuple[ClassifierSpec, float]:
    """The spec with the live version's `abstain_precision`, and the lowest threshold to allow.

    On cleaner data a fresh threshold could be 0, and the model would label any off-topic text.
    """
    request = spec.request
    unset = not (request.abstain_precision or spec.abstention_off)
    if not (unset and request.task == "single_label" and live):
        return spec, 0.0
    if not (precision := abstain_precision(live)):
        return spec, 0.0
    message = (
        f"`abstain_precision` is {precision:g}, as in the live version. Set it to null to turn "
        "abstaining off."
    )
    inherited = {
        "request": request.model_copy(update={"abstain_precision": precision}),
        "notices": [*spec.notices, Notice("abstention_kept", message)],
    }
    return spec.model_copy(update=inherited), min(precision, live.record["abstain_below"])


@dataclass(frozen=True)
class _Run:
    job: JobContext
    spec: ClassifierSpec
    data: TrainingData
    problem: Problem
    least_threshold: float
    notices: list[Notice]

    def train(self) -> dict[str, Any]:
        if self.spec.request.method in BASELINES:
            candidate = fit_baseline(self.problem, self._word_table(), self.job)
            return _result(self._publish(candidate, [], FINAL))
        encoder = self._encoder()
        if self._needs_interim() and (share := quick_share(self.data.examples, encoder)):
            small = self._sampled(share)
            held_out = held_out_rows(small.data.examples, small.problem.split)
            if all(need.found >= need.needed for need in needs(self.spec.request, held_out)):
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
            repeats={role: [] for role in whole.repeats},
        )
        message = (
            f"To be ready quickly, this version was made from {len(kept):,} of the "
            f"{len(whole.examples):,} rows. The same job goes on to use them all."
        )
        problem = replace(self.problem, examples=data.examples, split=parts)
        notices = [*self.notices, Notice("sampled", message)]
        return replace(self, data=data, problem=problem, notices=notices)

    def _publish(self, candidate: Candidate, trials: list[Trial], stage: str) -> ModelVersion:
        job, request = self.job, self.spec.request
        calibrated = calibrate(self.problem, candidate, self.spec.base, self.least_threshold)
        with tempfile.TemporaryDirectory(dir=job.scratch) as scratch:
            folder = Path(scratch)
            calibrated.write(folder)
            own_split = bool(request.split_column or request.dev_dataset)
            split_record = SplitRecord.of(
                calibrated, own_split=own_split, test_dataset=bool(request.test_dataset)
            )
            split_record.write(folder)

            new = NewVersion(
                request.name,
                calibrated,
                folder,
                self.spec.abstention_off,
                lambda _: job.report(job.progress.fraction),
                self.spec.safeguards_off,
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
            lost = lost_safeguard(new.calibrated, new.safeguards_off, interim)
            reason = lost or "It improves on this job's first head."
            return Promotion(
                policy=policy, against=interim.version, promoted=not lost, reason=reason
            )
        decision = decide(
            CLASSIFIER, new, catalog, new.name, policy, partial(objection, new, catalog)
        )
        return Promotion(**decision | label_changes(new, catalog))

    def _base_folder(self) -> Path:
        assert self.spec.base is not None
        return self.job.storage.catalog.locate(self.spec.base.source, self.spec.base.revision)

    def _encoder(self) -> Encoder:
        device = self.problem.device
        precision = training_precision(device, allow_bf16=self.job.settings.precision != "fp32")
        encoder = Encoder.load(self._base_folder(), self.spec.request.max_length, precision, device)
        tokenizer = encoder.transformer.tokenizer

        def encode(words: list[str]) -> list[list[int]]:
            return [tokens.ids for tokens in tokenizer.encode_all(words, special=False)]

        texts = self.data.examples.texts[: self.data.own_rows]
        self.notices.extend(vocabulary_notices(texts, encode, tokenizer.size, tokenizer.unknown_id))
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


def _split(
    job: JobContext, spec: ClassifierSpec, data: TrainingData, live: ModelVersion | None
) -> Split:
    """The split is checkpointed: it depends on the live version, which may change meanwhile."""
    if saved := job.load("split"):
        return _SPLIT.validate_json((saved / "split.json").read_bytes())
    record = None
    with suppress(ModelUnavailableError):
        record = SplitRecord.read(job.storage.catalog.folder(live)) if live else None
    earlier, scorable = (record.roles(spec.request), record.scorable()) if record else ({}, {})
    drawn = split(data.examples, data.roles, spec.request, earlier, scorable)

    def write(folder: Path) -> None:
        (folder / "split.json").write_bytes(_SPLIT.dump_json(drawn))

    job.save("split", write)
    return drawn


def _result(version: ModelVersion, **later: Any) -> dict[str, Any]:
    fields = version.record | {"model": version.name, "version": version.version} | later
    return TrainedClassifier.model_validate(fields).model_dump(mode="json")
