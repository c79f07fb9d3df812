"""A new version against the live one, on rows that neither trained on."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from headwater_models.classifier.examples import Examples, labels_of
from headwater_models.classifier.ledger import Ledger
from headwater_models.classifier.metrics import HEADLINES, Outcome
from headwater_models.classifier.predictor import Predictor


@dataclass(frozen=True)
class Entrant:
    predictor: Predictor
    ledger: Ledger | None
    """None for an imported model, which is taken to have seen none of the rows."""

    def held_scores(self) -> dict[int, list[float]]:
        if not self.ledger:
            return {}
        scores = (row.scores for row in self.ledger.held)
        return dict(zip(self.ledger.examples.fingerprints, scores, strict=True))

    def barred(self) -> set[int]:
        """The texts that it trained on, but for those that a fold's model answered unseen."""
        trained = self.ledger.fingerprints["train"] if self.ledger else ()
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
class Verdict:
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
    new: Entrant, live: Entrant, new_texts: Collection[int], report: Callable[[float], None]
) -> Verdict | None:
    """None if no row is fair to both. `new_texts` are the fingerprints of all the new data.

    The live version's dev rows count too, so that a model of a few new rows does not win by
    forgetting the rest. Where the new data have the same text, theirs is the label.
    """
    assert new.ledger is not None
    examples, labels = new.ledger.examples, set(new.predictor.description.labels)
    if live.ledger:
        old = live.ledger.examples
        examples += old.take(
            [
                at
                for at, text in enumerate(old.fingerprints)
                if text not in new_texts and labels.issuperset(labels_of(old.truths[at]))
            ]
        )
    barred = new.barred() | live.barred()
    fair = examples.take(
        [at for at, text in enumerate(examples.fingerprints) if text not in barred]
    )
    if not fair:
        return None
    metric = "rmse" if fair.task == "numeric" else HEADLINES[fair.task]
    return Verdict(len(fair), metric, new.score(fair, report), live.score(fair, report))
