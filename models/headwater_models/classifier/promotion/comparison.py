"""Compares a new version with the live one, on rows that neither trained on."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from headwater_models.classifier.data.examples import Examples, labels_of
from headwater_models.classifier.evaluation.metrics import HEADLINES, Outcome
from headwater_models.classifier.inference.predictor import Predictor
from headwater_models.classifier.promotion.split_record import SplitRecord


@dataclass(frozen=True)
class ComparedVersion:
    predictor: Predictor
    split_record: SplitRecord | None
    """None for an imported model, which is taken to have seen none of the rows."""

    def held_scores(self) -> dict[int, list[float]]:
        if not self.split_record:
            return {}
        scores = (row.scores for row in self.split_record.held)
        return dict(zip(self.split_record.examples.fingerprints, scores, strict=True))

    def excluded(self) -> set[int]:
        """The texts that it trained on, except those that have a held-out score from a fold."""
        trained = self.split_record.fingerprints["train"] if self.split_record else ()
        return set(trained) - self.held_scores().keys()

    def score(self, examples: Examples, report: Callable[[float], None]) -> float:
        known, prints = self.held_scores(), examples.fingerprints
        new = [at for at, text in enumerate(prints) if text not in known]
        fresh = self.predictor.scores([examples.texts[at] for at in new], report)
        known |= {prints[at]: row for at, row in zip(new, fresh.tolist(), strict=True)}
        scores = np.array([known[text] for text in prints])
        outcome = Outcome.of(self.predictor.description, scores, examples)
        if examples.task == "numeric":
            return float(np.sqrt(outcome.losses.mean()))
        return outcome.headline or 0.0


@dataclass(frozen=True)
class Comparison:
    rows: int
    metric: str
    new_score: float
    live_score: float

    @property
    def new_wins(self) -> bool:
        """A tie goes to the newer data."""
        lead = self.new_score - self.live_score
        return lead <= 0 if self.metric == "rmse" else lead >= 0


def compare(
    new: ComparedVersion,
    live: ComparedVersion,
    new_texts: Collection[int],
    report: Callable[[float], None],
) -> Comparison | None:
    """None if there is no such row. `new_texts` are the fingerprints of all the new data.

    The live version's dev rows count too, so that a model of a few new rows does not win by
    forgetting the rest. Where the new data have the same text, their label is used.
    """
    assert new.split_record is not None
    examples, labels = new.split_record.examples, set(new.predictor.description.labels)
    if live.split_record:
        old = live.split_record.examples
        examples += old.take(
            [
                at
                for at, text in enumerate(old.fingerprints)
                if text not in new_texts and labels.issuperset(labels_of(old.truths[at]))
            ]
        )
    excluded = new.excluded() | live.excluded()
    unseen = examples.take(
        [at for at, text in enumerate(examples.fingerprints) if text not in excluded]
    )
    if not unseen:
        return None
    metric = "rmse" if unseen.task == "numeric" else HEADLINES[unseen.task]
    return Comparison(len(unseen), metric, new.score(unseen, report), live.score(unseen, report))
