"""Trains a classifier and publishes it."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor

from headwater.classifiers.frozen_vectors import (
    FrozenVectors,
    frozen_vectors,
    kept_vectors,
    pool_of,
)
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
from headwater.classifiers.stored_labels import (
    GivenLabel,
    as_examples,
    current_labels,
    label_snapshot,
)
from headwater.classifiers.training_data import (
    ClassifierSpec,
    TrainingData,
    read_data,
    vector_lines,
)
from headwater.embeddings.pools import has_sample
from headwater.errors import ModelUnavailableError
from headwater.jobs.context import JobContext, Verdict
from headwater.schemas.classifiers import TrainedClassifier
from headwater.storage.model_version import ModelVersion
from headwater.versions.promotion import decide
from headwater_models.classifier.data import word_vectors
from headwater_models.classifier.data.examples import Pair
from headwater_models.classifier.data.safeguard_rows import needs
from headwater_models.classifier.data.splits import Split
from headwater_models.classifier.data.vocabulary import vocabulary_notices
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.options import BASELINES
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.classifier.recipes.baselines import WordTable, fit_baseline
from headwater_models.classifier.recipes.calibration import calibrate
from headwater_models.classifier.recipes.few_labels import fit_named_head, name_vectors
from headwater_models.classifier.recipes.frozen import fit_head
from headwater_models.classifier.recipes.interim import (
    fit_quickly,
    quick_characters,
    quick_share,
    sample,
)
from headwater_models.classifier.recipes.problem import Candidate, Problem
from headwater_models.classifier.recipes.tuned import FROZEN_SHARE, fine_tune, fit_transformer
from headwater_models.classifier.report import Promotion, Summary, Trial
from headwater_models.notices import Notice
from headwater_models.supervision import Unsupervised
from headwater_models.training.progress import ProgressRange
from headwater_models.training.train import memory_advice
from headwater_models.transformer.hardware import choose_device, training_precision

NAMES, INTERIM, FINAL = "names", "head", "final"
VOCABULARY_ROWS = 500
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
        stored = label_snapshot(job, spec.name) if spec.retraining else []
        data = read_data(request, job.storage, job.settings, stored)
        parts, device = _split(job, spec, data, live), choose_device(job.settings.device)
        if not data.labels:  # otherwise the unlabelled texts count too, and calibration checks
            check_safeguards(request, data.examples, parts)
        problem = Problem(
            data.examples, parts, request, device, data.labels, data.suggested, data.pairs
        )
        notices = label_notices(data.training, request)
        if not spec.retraining and (stored := current_labels(job.storage, spec.name)):
            message = (
                f"The {len(stored):,} stored labels of this model were not used. "
                f"POST /v1/models/{spec.name}/retrain uses them."
            )
            notices.append(Notice("stored_labels_unused", message))
        return _Run(job, spec, data, problem, least_threshold, notices, stored).train()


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
    stored: list[GivenLabel]
    vectors: FrozenVectors | None = None
    """Kept with a frozen head, so that retraining it need not embed its examples again."""

    def train(self) -> dict[str, Any]:
        if self.spec.request.method in BASELINES:
            candidate = fit_baseline(self.problem, self._word_table(), self.job)
            return _result(self._publish(candidate, [], FINAL))
        encoder = self._encoder()
        if self.data.labels or (self.spec.retraining and not self.spec.fine_tunes):
            return self._train_on_stored_vectors(encoder)
        self._check_vocabulary(encoder, self.data.examples.texts[: self.data.own_rows])
        if self._needs_interim() and (share := quick_share(self.data.examples, encoder)):
            small = self._sampled(share)
            held_out = held_out_rows(small.data.examples, small.problem.split)
            if all(need.found >= need.needed for need in needs(self.spec.request, held_out)):
                small._publish_interim(fit_quickly(small.problem, encoder, self.job))
        return self._finish(
            *fit_transformer(self.problem, encoder, self.job, self._publish_interim)
        )

    def _train_on_stored_vectors(self, encoder: Encoder) -> dict[str, Any]:
        job, spec, problem = self.job, self.spec, self.problem
        pool, catalog = pool_of(spec, encoder, job.storage), job.storage.catalog
        pool_texts = [*pool.at(pool.order[:VOCABULARY_ROWS]).values()] if pool else []
        self._check_vocabulary(encoder, pool_texts or problem.examples.texts)
        names = name_vectors(encoder, self.data.labels, spec.request.descriptions)
        if pool and not has_sample(job.storage.pools, pool):
            self._publish_names(encoder, names, pool.characters)
        share = FROZEN_SHARE if spec.fine_tunes else 1.0
        kept = kept_vectors(spec, catalog, catalog.stored_live(spec.name))
        embedding = ProgressRange(job, 0, 0.8 * share)
        vectors = frozen_vectors(problem.examples, kept, pool, encoder, job.storage, embedding)
        run, fitting = replace(self, vectors=vectors), ProgressRange(job, 0.8 * share, share)
        if problem.labels:
            frozen, heads = fit_named_head(
                problem, encoder, names, vectors.examples, vectors.unlabelled, fitting
            )
        else:
            frozen, heads = fit_head(problem, encoder, vectors.examples, fitting)
        if not spec.fine_tunes:
            return _result(run._publish(frozen, [], FINAL))
        run._publish_interim(frozen)
        texts = encoder.windows(problem.examples.texts)
        return run._finish(*fine_tune(problem, encoder, texts, frozen, heads, job))

    def _publish_names(self, encoder: Encoder, names: Tensor, characters: int) -> None:
        """A first version from the names alone, if the texts will take long to embed."""
        request = self.spec.request
        slow = characters > quick_characters(encoder)
        if not (slow and self._needs_interim()) or request.off_topic_rate or request.target:
            return
        none, repeats = (
            self.data.examples.take([]),
            {role: list[int]() for role in self.data.repeats},
        )
        data = replace(self.data, examples=none, roles=[], own_rows=0, repeats=repeats)
        problem = replace(self.problem, examples=none, split=Split([], [], [], []))
        message = (
            "To be ready quickly, this version was made from the labels' names alone. The same "
            "job goes on to use the data set."
        )
        run = replace(self, data=data, problem=problem, notices=[Notice("names_only", message)])
        head, _ = fit_named_head(problem, encoder, names, names[:0], names[:0], Unsupervised())
        run._publish(head, [], NAMES)

    def _finish(self, candidate: Candidate, trials: list[Trial]) -> dict[str, Any]:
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
        live = self.job.storage.catalog.stored_live(request.name)
        return wanted and live in (None, self.job.published(NAMES))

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
            if self.vectors and candidate.method == "head":
                self.vectors.write(folder, self.problem.examples.texts)

            new = NewVersion(
                request.name,
                calibrated,
                folder,
                self.spec.abstention_off,
                lambda _: job.report(job.progress.fraction),
                self.spec.safeguards_off,
                as_examples(self.stored, self.problem.examples.task),
                bool(self.spec.retraining and self.spec.retraining.same_options),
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

    def _base_folder(self) -> Path:
        assert self.spec.base is not None
        return self.job.storage.catalog.locate(self.spec.base.source, self.spec.base.revision)

    def _encoder(self) -> Encoder:
        device = self.problem.device
        precision = training_precision(device, allow_bf16=self.job.settings.precision != "fp32")
        return Encoder.load(self._base_folder(), self.spec.request.max_length, precision, device)

    def _check_vocabulary(self, encoder: Encoder, texts: list[Pair]) -> None:
        tokenizer = encoder.transformer.tokenizer

        def encode(words: list[str]) -> list[list[int]]:
            return [tokens.ids for tokens in tokenizer.encode_all(words, special=False)]

        self.notices.extend(vocabulary_notices(texts, encode, tokenizer.size, tokenizer.unknown_id))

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
        return data.without_repeats(_SPLIT.validate_json((saved / "split.json").read_bytes()))
    record = None
    with suppress(ModelUnavailableError):
        record = SplitRecord.read(job.storage.catalog.folder(live)) if live else None
    earlier, scorable = (record.roles(spec.request), record.scorable()) if record else ({}, {})
    drawn = data.split(spec.request, earlier, scorable)

    def write(folder: Path) -> None:
        (folder / "split.json").write_bytes(_SPLIT.dump_json(drawn))

    job.save("split", write)
    return drawn


def _result(version: ModelVersion, **later: Any) -> dict[str, Any]:
    fields = version.record | {"model": version.name, "version": version.version} | later
    return TrainedClassifier.model_validate(fields).model_dump(mode="json")
