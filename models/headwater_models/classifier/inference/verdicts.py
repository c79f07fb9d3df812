"""From probabilities to answers: the one place where a version's thresholds are applied."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from headwater_models.classifier.data.examples import Matrix
from headwater_models.classifier.description import Description

Flags = NDArray[np.bool_]
Reason = Literal["unsure", "off_topic"]


@dataclass(frozen=True)
class Verdicts:
    chosen: Flags
    """(texts, labels): the likeliest label, or each label that reaches a multi-label threshold.
    A target's label is chosen exactly where it reaches its own threshold."""
    unsure: Flags
    off_topic: Flags
    """(texts,), as is `unsure`. A text may be both."""

    @property
    def answered(self) -> Flags:
        return ~(self.unsure | self.off_topic)

    @property
    def reasons(self) -> list[Reason | None]:
        """Why the model abstains on each text. None where it answers."""
        both = zip(self.off_topic.tolist(), self.unsure.tolist(), strict=True)
        return ["off_topic" if away else "unsure" if unsure else None for away, unsure in both]

    @classmethod
    def of(
        cls, description: Description, scores: Matrix, similarity: Matrix | None = None
    ) -> "Verdicts":
        """Without each text's `similarity` to the training texts, none is off topic."""
        off_topic = np.zeros(len(scores), dtype=bool)
        if (rule := description.off_topic) and similarity is not None:
            off_topic = topic_scores(scores, similarity, rule.prob_weight) < rule.threshold
        if description.task == "multi_label":
            return cls(_several(description, scores), np.zeros_like(off_topic), off_topic)
        best, unsure = _one(description, scores)
        return cls(best[:, None] == np.arange(scores.shape[1]), unsure, off_topic)


def topic_scores(scores: Matrix, similarity: Matrix, prob_weight: float) -> Matrix:
    """The lower a text's score, the likelier it is to be off topic."""
    return np.asarray(similarity + prob_weight * scores.max(1))


def _several(description: Description, scores: Matrix) -> Flags:
    chosen = scores >= description.label_threshold
    if target := description.target:
        column = description.labels.index(target.label)
        chosen[:, column] = scores[:, column] >= target.threshold
    return chosen


def _one(description: Description, scores: Matrix) -> tuple[NDArray[np.intp], Flags]:
    """Each text's label, and whether the model is too unsure to give it."""
    best, least = scores.argmax(1), description.abstain_below or -np.inf
    if not (target := description.target):
        return best, scores.max(1) < least
    column = description.labels.index(target.label)
    reached = scores[:, column] >= target.threshold
    withheld = (best == column) & ~reached
    others = scores[withheld]
    others[:, column] = -1
    best[withheld], best[reached] = others.argmax(1), column
    unsure = (scores[np.arange(len(best)), best] < least) & ~reached
    # Of two labels, the other is the answer. Among more, the runner-up would be a guess.
    return best, (unsure | withheld) if len(description.labels) > 2 else unsure
