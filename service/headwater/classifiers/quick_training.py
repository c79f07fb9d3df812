"""Training from label names, and retraining: a head on vectors that are embedded only once."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from headwater.classifiers.frozen_vectors import (
    frozen_vectors,
    kept_vectors,
    pool_of,
)
from headwater.classifiers.training_run import FINAL, NAMES, TrainingRun, job_result
from headwater.embeddings.pools import has_sample
from headwater_models.classifier.data.splits import Split
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.recipes.few_labels import fit_named_head, name_vectors
from headwater_models.classifier.recipes.frozen import fit_head
from headwater_models.classifier.recipes.interim import (
    quick_characters,
)
from headwater_models.classifier.recipes.tuned import FROZEN_SHARE, fine_tune
from headwater_models.notices import Notice
from headwater_models.supervision import Unsupervised
from headwater_models.training.progress import ProgressRange

VOCABULARY_ROWS = 500


def train_on_stored_vectors(run: TrainingRun, encoder: Encoder) -> dict[str, Any]:
    job, spec, problem = run.job, run.spec, run.problem
    pool, catalog = pool_of(spec, encoder, job.storage), job.storage.catalog
    pool_texts = [*pool.at(pool.order[:VOCABULARY_ROWS]).values()] if pool else []
    run.check_vocabulary(encoder, pool_texts or problem.examples.texts)
    names = name_vectors(encoder, run.data.labels, spec.request.descriptions)
    if pool and not has_sample(job.storage.pools, pool):
        _publish_names(run, encoder, names, pool.characters)
    share = FROZEN_SHARE if spec.fine_tunes else 1.0
    kept = kept_vectors(spec, catalog, catalog.stored_live(spec.name))
    embedding = ProgressRange(job, 0, 0.8 * share)
    vectors = frozen_vectors(problem.examples, kept, pool, encoder, job.storage, embedding)
    run, fitting = replace(run, vectors=vectors), ProgressRange(job, 0.8 * share, share)
    if problem.labels:
        frozen, heads = fit_named_head(
            problem, encoder, names, vectors.examples, vectors.unlabelled, fitting
        )
    else:
        frozen, heads = fit_head(problem, encoder, vectors.examples, fitting)
    if not spec.fine_tunes:
        return job_result(run.publish(frozen, [], FINAL))
    run.publish_interim(frozen)
    texts = encoder.windows(problem.examples.texts)
    return run.finish(*fine_tune(problem, encoder, texts, frozen, heads, job))


def _publish_names(run: TrainingRun, encoder: Encoder, names: Tensor, characters: int) -> None:
    """A first version from the names alone, if the texts will take long to embed."""
    request = run.spec.request
    slow = characters > quick_characters(encoder)
    if not (slow and run.needs_interim()) or request.off_topic_rate or request.target:
        return
    none = run.data.examples.take([])
    repeats = {role: list[int]() for role in run.data.repeats}
    data = replace(run.data, examples=none, roles=[], own_rows=0, repeats=repeats)
    problem = replace(
        run.problem,
        examples=none,
        split=Split([], [], [], []),
        options=request.model_copy(update={"fast": False}),
        base_sample=frozenset(),
    )
    message = (
        "To be ready quickly, this version was made from the labels' names alone. The same "
        "job goes on to use the data set."
    )
    run = replace(
        run, data=data, problem=problem, notices=[Notice("names_only", message)], replay=None
    )
    head, _ = fit_named_head(problem, encoder, names, names[:0], names[:0], Unsupervised())
    run.publish(head, [], NAMES)
