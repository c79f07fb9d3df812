"""Chooses a version's reference vectors, and measures how similar unseen texts are to them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from headwater_models.classifier.data.examples import Examples, Matrix, labels_of
from headwater_models.classifier.data.safeguard_rows import rows_for_rate
from headwater_models.classifier.inference.reference import NEIGHBORS, Reference, similarity, unit
from headwater_models.classifier.recipes.problem import Candidate, Problem

REFERENCE_TEXTS, OFF_TOPIC_REFERENCE_TEXTS = 4096, 8192
UNLABELLED_SAMPLE = 2048  # their similarities are computed again at each retraining
ENOUGH_ORDINARY = 100

Vectors = Callable[[list[int]], Tensor]  # of the examples at these positions


@dataclass(frozen=True)
class Neighbors:
    vectors: Tensor
    held_out: Matrix
    test: Matrix
    """The similarity of each held-out row, and of each test row."""
    typical_scores: Matrix
    typical: Matrix
    """The model's scores for unseen texts that stand for new on-topic ones, and their similarity:
    the held-out rows, or the unlabelled texts where those are more."""

    @property
    def reference(self) -> Reference:
        order = np.argsort(self.typical)
        return Reference(self.vectors, self.typical[order], self.typical_scores.argmax(1)[order])


def find_neighbors(
    problem: Problem, candidate: Candidate, scores_of: Callable[[Tensor], Matrix]
) -> Neighbors | None:
    """`scores_of` calibrates the candidate's outputs. None for a baseline, and without texts."""
    split, pool, vectors = problem.split, candidate.unlabelled, candidate.vectors
    rows = candidate.held_out.rows
    if pool is not None and len(pool) > max(len(rows), NEIGHBORS):
        return _with_unlabelled(problem, candidate, pool, scores_of)
    if vectors is None or not rows:
        return None
    reference = _reference(problem, vectors, split.train)
    if not split.folds:
        held_out = similarity(vectors(rows), reference)
    elif candidate.fold_similarity:
        held_out = np.concatenate(candidate.fold_similarity)
    else:
        folds = candidate.held_out.folds
        held_out = np.concatenate([fold_similarity(problem, vectors, fold) for fold in folds])
    rate = problem.options.off_topic_rate
    places = typical_rows(problem, rows, max(ENOUGH_ORDINARY, rows_for_rate(rate) if rate else 0))
    scores = scores_of(candidate.held_out.outputs[places])
    test = similarity(vectors(split.test), reference)
    return Neighbors(reference, held_out, test, scores, held_out[places])


def fold_similarity(problem: Problem, vectors: Vectors, fold: list[int]) -> Matrix:
    """The similarity of a fold's rows to the other folds."""
    others = sorted(set(problem.split.train) - set(fold))
    return similarity(vectors(fold), _reference(problem, vectors, others))


def typical_rows(problem: Problem, rows: list[int], enough: int) -> list[int]:
    """The places in `rows` of each distinct text. Rows that were suggested for being hard are left
    out, if `enough` others remain."""
    examples = problem.examples
    distinct = {(examples.keys[at], examples.truths[at]): place for place, at in enumerate(rows)}
    places = sorted(distinct.values())
    ordinary = [place for place in places if rows[place] not in problem.suggested]
    return ordinary if len(ordinary) >= enough else places


def _with_unlabelled(
    problem: Problem, candidate: Candidate, pool: Tensor, scores_of: Callable[[Tensor], Matrix]
) -> Neighbors:
    """The reference is the labelled and unlabelled texts together, in proportion."""
    train, vectors, size = problem.split.train, candidate.vectors, _size(problem)
    order = torch.randperm(len(pool), generator=torch.Generator().manual_seed(0))
    share = size * len(pool) // (len(pool) + len(train))
    pool = pool[order[: max(share, UNLABELLED_SAMPLE)]]
    kept = _sample(problem.examples, train, size - len(pool))
    reference = _as_stored(torch.cat([pool, vectors(kept)]) if vectors and kept else pool)
    sample = pool[:UNLABELLED_SAMPLE]
    typical = similarity(sample, reference, skip_nearest=True)

    def of_rows(rows: list[int]) -> Matrix:
        if not (vectors and rows):
            return np.empty(0)
        own, inside = vectors(rows), np.isin(rows, kept)
        found = similarity(own, reference)
        found[inside] = similarity(own[torch.from_numpy(inside)], reference, skip_nearest=True)
        return found

    held_out, test = of_rows(candidate.held_out.rows), of_rows(problem.split.test)
    return Neighbors(reference, held_out, test, scores_of(candidate.head(sample)), typical)


def _reference(problem: Problem, vectors: Vectors, rows: list[int]) -> Tensor:
    return _as_stored(vectors(_sample(problem.examples, rows, _size(problem))))


def _size(problem: Problem) -> int:
    """Every version stores a reference, so it is smaller where only drift is measured on it."""
    return OFF_TOPIC_REFERENCE_TEXTS if problem.options.off_topic_rate else REFERENCE_TEXTS


def _as_stored(vectors: Tensor) -> Tensor:
    """Rounded as in the file, so that thresholds are chosen on the served similarities."""
    return unit(vectors).half().float()


def _sample(examples: Examples, rows: list[int], size: int) -> list[int]:
    """Distinct texts: first a few of every class, then each class in proportion to its size."""
    classes: defaultdict[str, list[int]] = defaultdict(list)
    for _, at in sorted({examples.keys[at]: at for at in rows}.items()):  # keys are hashes
        classes[min(labels_of(examples.truths[at]), default="")].append(at)
    ranked = [
        (rank > NEIGHBORS, rank / len(members), at)
        for members in classes.values()
        for rank, at in enumerate(members)
    ]
    return [at for *_, at in sorted(ranked)[:size]]
