"""Trains a classifier and publishes it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter

from headwater.classifiers.base_choice import choose_base
from headwater.classifiers.bases import base_reference
from headwater.classifiers.label_checks import label_notices
from headwater.classifiers.promotion import abstain_precision
from headwater.classifiers.quick_training import train_on_stored_vectors
from headwater.classifiers.replay import replay_of, replayed_split
from headwater.classifiers.safeguards import (
    check_safeguards,
    held_out_rows,
    inherit_safeguards,
)
from headwater.classifiers.stored_labels import (
    current_labels,
    label_snapshot,
)
from headwater.classifiers.training_data import (
    ClassifierSpec,
    TrainingData,
    read_data,
    vector_lines,
)
from headwater.classifiers.training_run import FINAL, TrainingRun, job_result
from headwater.errors import ModelUnavailableError
from headwater.jobs.cluster import on_cluster
from headwater.jobs.context import JobContext
from headwater.storage.model_version import ModelVersion
from headwater_models.classifier.data import word_vectors
from headwater_models.classifier.data.safeguard_rows import needs
from headwater_models.classifier.data.splits import Split
from headwater_models.classifier.data.vocabulary import vocabulary_notices
from headwater_models.classifier.options import BASELINES
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.classifier.recipes.baselines import WordTable, fit_baseline
from headwater_models.classifier.recipes.interim import (
    fit_quickly,
    quick_share,
    sample,
)
from headwater_models.classifier.recipes.problem import Problem
from headwater_models.classifier.recipes.tuned import fit_transformer
from headwater_models.notices import Notice
from headwater_models.training.train import memory_advice
from headwater_models.transformer.hardware import choose_device

_SPLIT = TypeAdapter(Split)


@on_cluster
def run(job: JobContext) -> dict[str, Any]:
    if published := job.published(FINAL):
        return job_result(published)
    spec = ClassifierSpec.model_validate(job.spec)
    live = job.storage.catalog.stored_live(spec.name)
    spec, least_threshold = _inherit_abstention(spec, live)
    request, kept = inherit_safeguards(spec.request, spec.safeguards_off, live)
    spec = spec.model_copy(update={"request": request, "notices": spec.notices + kept})
    with memory_advice():
        stored = label_snapshot(job, request, bool(spec.retraining))
        data = read_data(request, job.storage, job.settings, stored)
        if request.replay:
            parts, suggested = replayed_split(request, data)
            least_threshold = request.replay.least_abstain_below
        else:
            parts, suggested = _split(job, spec, data, live), data.suggested
        if not data.labels:  # otherwise the unlabelled texts count too, and calibration checks
            check_safeguards(request, data.examples, parts)
        device = choose_device(job.settings.device)
        problem = Problem(data.examples, parts, request, device, data.labels, suggested, data.pairs)
        notices = label_notices(data.training, request)
        if not stored and (stored := current_labels(job.storage, spec.name)):
            message = (
                f"The {len(stored):,} stored labels of this model were not used. "
                f"POST /v1/models/{spec.name}/retrain uses them."
            )
            notices.append(Notice("stored_labels_unused", message))
        replay = replay_of(spec, data, parts, suggested, stored, least_threshold)
        run = TrainingRun(job, spec, data, problem, least_threshold, notices, stored, replay)
        return _train(_with_base(run, live))


def _with_base(run: TrainingRun, live: ModelVersion | None) -> TrainingRun:
    """Settles `base: auto`, and finds the rows that chose the base, now or for the live version."""
    spec, rows = run.spec, list[int]()
    if spec.base_candidates:
        chosen = choose_base(run.job, spec, run.problem)
        request = spec.request.model_copy(update={"base": base_reference(chosen.base)})
        spec, rows = spec.model_copy(update={"base": chosen.base, "request": request}), chosen.rows
        run = replace(run, spec=spec, base_choice=chosen.report)
    elif live and spec.base and spec.base.model_dump() == live.record.get("base"):
        record = _split_record(run.job, live)
        earlier = set(record.base_sample if record else ())
        rows = [at for at, text in enumerate(run.data.examples.fingerprints) if text in earlier]
    return replace(run, problem=replace(run.problem, base_sample=frozenset(rows)))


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


def _train(run: TrainingRun) -> dict[str, Any]:
    if run.spec.request.method in BASELINES:
        candidate = fit_baseline(run.problem, _word_table(run), run.job)
        return job_result(run.publish(candidate, [], FINAL))
    encoder = run.encoder()
    if run.spec.uses_stored_vectors:
        return train_on_stored_vectors(run, encoder)
    run.check_vocabulary(encoder, run.data.examples.texts[: run.data.own_rows])
    if run.needs_interim() and (share := quick_share(run.data.examples, encoder)):
        small = _sampled(run, share)
        held_out = held_out_rows(small.data.examples, small.problem.split)
        if all(need.found >= need.needed for need in needs(run.spec.request, held_out)):
            small.publish_interim(fit_quickly(small.problem, encoder, run.job))
    return run.finish(*fit_transformer(run.problem, encoder, run.job, run.publish_interim))


def _sampled(run: TrainingRun, share: float) -> TrainingRun:
    whole = run.data
    kept, parts = sample(whole.examples, run.problem.split, share)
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
    chose_base = frozenset(place for place, at in enumerate(kept) if at in run.problem.base_sample)
    problem = replace(run.problem, examples=data.examples, split=parts, base_sample=chose_base)
    train, dev, test, *folds = (
        [kept[at] for at in part] for part in (parts.train, parts.dev, parts.test, *parts.folds)
    )
    among_all, suggested = Split(train, dev, test, folds), run.problem.suggested
    replay = replay_of(run.spec, whole, among_all, suggested, run.stored, run.least_threshold)
    notices = [*run.notices, Notice("sampled", message)]
    return replace(run, data=data, problem=problem, notices=notices, replay=replay)


def _word_table(run: TrainingRun) -> WordTable:
    texts = run.data.examples.texts[: run.data.own_rows]
    if dataset := run.spec.request.word_vectors:
        sides = (side for pair in texts for side in pair if side)
        tokenizer, table = word_vectors.read(vector_lines(run.job.storage, dataset), sides)
        words = WordTable(tokenizer, torch.from_numpy(table), unknown_id=0)
    else:
        words = WordTable.of_model(run.base_folder())
    run.notices.extend(vocabulary_notices(texts, words.encode, len(words.table), words.unknown_id))
    return words


def _split(
    job: JobContext, spec: ClassifierSpec, data: TrainingData, live: ModelVersion | None
) -> Split:
    """The split is checkpointed: it depends on the live version, which may change meanwhile."""
    if saved := job.load("split"):
        return data.without_repeats(_SPLIT.validate_json((saved / "split.json").read_bytes()))
    record = _split_record(job, live) if live else None
    earlier, scorable = (record.roles(spec.request), record.scorable()) if record else ({}, {})
    drawn = data.split(spec.request, earlier, scorable)

    def write(folder: Path) -> None:
        (folder / "split.json").write_bytes(_SPLIT.dump_json(drawn))

    job.save("split", write)
    return drawn


def _split_record(job: JobContext, version: ModelVersion) -> SplitRecord | None:
    with suppress(ModelUnavailableError):
        return SplitRecord.read(job.storage.catalog.folder(version))
    return None
