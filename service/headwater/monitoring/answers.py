"""What monitoring takes from a prediction: each text's answer, and the counts of many answers."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from headwater_models.classifier.inference.prediction import Prediction

CONFIDENCE_BINS = 10
# Confidence is summed in millionths, so that every count is a whole number.
CONFIDENCE_UNIT = 1_000_000

Counts = Counter[str]
"""By keys such as `count` and `label:spam`. Those of several requests are merged by adding."""


class Given(NamedTuple):  # a tuple, since one is made for every text
    """A model's answer for one text."""

    labels: tuple[str, ...]
    """Those that it gave, or would have given but for abstaining. None for a numeric model."""
    prob: float | None
    abstained: str | None
    single: bool
    """Whether the model gives exactly one label."""

    @property
    def shown(self) -> frozenset[str] | None:
        """What a caller would act on. None on abstaining."""
        return None if self.abstained else frozenset(self.labels)

    def stored(self) -> dict[str, Any]:
        """The fields of `schemas.monitoring.Answer`."""
        label = self.labels[0] if self.single and not self.abstained else None
        return {
            "label": label,
            "labels": self.labels,
            "prob": self.prob,
            "abstained": self.abstained,
        }


def answers_of(prediction: Prediction) -> list[Given]:
    names, task = prediction.description.labels, prediction.description.task
    scores, verdicts = prediction.scores, prediction.verdicts
    if task == "numeric":
        return [Given((), None, reason, False) for reason in verdicts.reasons]
    if task == "multi_label":
        rows = zip(verdicts.chosen, scores.max(1).tolist(), verdicts.reasons, strict=True)
        return [
            Given(tuple(names[at] for at in chosen.nonzero()[0]), prob, reason, False)
            for chosen, prob, reason in rows
        ]
    best = zip(verdicts.chosen.argmax(1).tolist(), verdicts.reasons, strict=True)
    return [
        Given((names[at],), scores.item(row, at), reason, True)
        for row, (at, reason) in enumerate(best)
    ]


def count_answers(version: int, answers: Iterable[Given]) -> Counts:
    keys: list[str] = []
    count, confidence = 0, 0.0
    for labels, prob, abstained, _ in answers:
        count += 1
        keys += [f"abstained:{abstained}"] if abstained else [f"label:{one}" for one in labels]
        if prob is not None:
            confidence += prob
            keys.append(f"confidence:{min(int(prob * CONFIDENCE_BINS), CONFIDENCE_BINS - 1)}")
    counts = Counter(keys)
    if count:
        counts["count"] = counts[f"version:{version}"] = count
        counts["confidence"] = round(confidence * CONFIDENCE_UNIT)
    return counts


def under(counts: Counts, group: str) -> dict[str, int]:
    """The counts whose keys are `group:name`, by name and largest first."""
    prefix = f"{group}:"
    return {
        key.removeprefix(prefix): count
        for key, count in counts.most_common()
        if key.startswith(prefix)
    }
