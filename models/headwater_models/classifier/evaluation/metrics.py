"""Figures from predictions and the truth.

`scores` and `targets` are (rows, outputs): probabilities and ones and zeros, or a numeric value.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headwater_models.classifier.data.examples import Examples, Matrix
from headwater_models.classifier.description import Description
from headwater_models.classifier.report import (
    CalibrationBin,
    ClassFigures,
    ClassifierRoc,
    Confusion,
    CoverageRow,
    Figures,
    Interval,
    Metrics,
)
from headwater_models.roc import thinned_roc

Z_95 = 1.959963984540054
BINS = 10
ROC_POINTS = 100
THRESHOLDS = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
SMALLEST_PROB = 1e-15
HEADLINES = {"single_label": "accuracy", "multi_label": "micro_f1", "numeric": "pearson_r"}


@dataclass(frozen=True)
class Outcome:
    """A model's answers beside the truth. Labels that only the truth has get probability 0."""

    description: Description
    labels: list[str]
    scores: Matrix
    targets: Matrix

    @classmethod
    def of(cls, description: Description, scores: NDArray[Any], examples: Examples) -> "Outcome":
        unknown = sorted(set(examples.labels) - set(description.labels))
        labels = [*description.labels, *unknown]
        padded = np.pad(scores.astype(np.float64), ((0, 0), (0, len(unknown))))
        return cls(description, labels, padded, examples.targets(labels))

    def take(self, rows: Sequence[int]) -> "Outcome":
        return Outcome(self.description, self.labels, self.scores[rows], self.targets[rows])

    @property
    def chosen(self) -> NDArray[np.bool_]:
        if self.description.task == "multi_label":
            return self.scores >= self.description.label_threshold
        chosen: NDArray[np.bool_] = self.scores.argmax(1)[:, None] == np.arange(len(self.labels))
        return chosen

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray((self.chosen == self.targets).all(1))

    @property
    def losses(self) -> Matrix:
        """Each row's log loss, or its squared error."""
        if self.description.task == "numeric":
            return np.asarray(np.square(self.scores - self.targets).sum(1))
        likelihoods = np.where(self.targets == 1, self.scores, 1.0)
        if self.description.task == "multi_label":
            likelihoods = np.where(self.targets == 1, self.scores, 1 - self.scores)
        return np.asarray(-np.log(likelihoods.clip(SMALLEST_PROB)).sum(1))

    @property
    def headline(self) -> float | None:
        """The one figure that `HEADLINES` names for the task."""
        if self.description.task == "numeric":
            return correlation(self.scores[:, 0], self.targets[:, 0])
        chosen = self.chosen
        return _ratio(2 * (chosen * self.targets).sum(), chosen.sum() + self.targets.sum())


def figures(outcome: Outcome) -> Figures:
    description = outcome.description
    if description.task == "numeric":
        return Figures(metrics=_numeric(outcome.scores[:, 0], outcome.targets[:, 0]))
    scores, targets, chosen, right = outcome.scores, outcome.targets, outcome.chosen, outcome.right
    rows, single = len(scores), description.task == "single_label"
    by_class = [
        _class_figures(label, scores[:, at], targets[:, at] == 1, chosen[:, at])
        for at, label in enumerate(outcome.labels)
    ]
    bins = _bins(scores.max(1), right) if single else _bins(scores.ravel(), targets.ravel())
    gaps = sum(part.rows * abs(part.mean_prob - part.frequency) for part in bins)
    abstains = description.abstain_below
    answered = None if abstains is None else _coverage(outcome, abstains)
    micro_roc, micro_auc = _roc(scores.ravel(), targets.ravel() == 1)
    metrics = Metrics(
        rows=rows,
        accuracy=right.mean(),
        accuracy_interval=wilson(int(right.sum()), rows),
        majority_baseline=max(Counter(map(bytes, np.packbits(targets == 1, 1))).values()) / rows,
        macro_f1=_mean([part.f1 for part in by_class]),
        micro_f1=outcome.headline,
        auc=_mean([part.auc for part in by_class]),
        micro_auc=micro_auc,
        log_loss=outcome.losses.mean(),
        calibration_error=gaps / sum(part.rows for part in bins),
        coverage=answered.coverage if answered else None,
        answered_accuracy=answered.precision if answered else None,
    )
    if not single:
        return Figures(metrics=metrics, by_class=by_class, micro_roc=micro_roc, calibration=bins)
    counts = (targets.T @ chosen).astype(int).tolist()
    return Figures(
        metrics=metrics,
        by_class=by_class,
        micro_roc=micro_roc,
        confusion=Confusion(labels=outcome.labels, counts=counts),
        calibration=bins,
        coverage=[_coverage(outcome, at) for at in sorted({*THRESHOLDS, abstains or 0.0})],
    )


def wilson(successes: int, trials: int, z: float = Z_95) -> Interval:
    center = (successes + z * z / 2) / (trials + z * z)
    half = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return max(0.0, center - half), min(1.0, center + half)


def correlation(first: Matrix, second: Matrix) -> float | None:
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    return float(np.corrcoef(first, second)[0, 1])


def beats_chance(outcome: Outcome) -> bool:
    """Whether scores rise with the targets by more than two standard errors."""
    scores, targets = outcome.scores, outcome.targets
    products = ((scores - scores.mean(0)) * (targets - targets.mean(0))).sum(1)
    return bool(products.sum() > 2 * math.sqrt(np.square(products).sum()))


def _numeric(values: Matrix, targets: Matrix) -> Metrics:
    from scipy.stats import rankdata

    r, interval = correlation(values, targets), None
    if r is not None and abs(r) < 1 and len(values) > 3:
        half = Z_95 / math.sqrt(len(values) - 3)
        interval = math.tanh(math.atanh(r) - half), math.tanh(math.atanh(r) + half)
    return Metrics(
        rows=len(values),
        pearson_r=r,
        pearson_r_interval=interval,
        spearman_r=correlation(rankdata(values), rankdata(targets)),
        rmse=math.sqrt(np.square(values - targets).mean()),
        mae=np.abs(values - targets).mean(),
        baseline_rmse=targets.std(),
    )


def _class_figures(
    label: str, scores: Matrix, true: NDArray[np.bool_], chosen: NDArray[np.bool_]
) -> ClassFigures:
    hits, (roc, auc) = (true & chosen).sum(), _roc(scores, true)
    return ClassFigures(
        label=label,
        support=int(true.sum()),
        precision=_ratio(hits, chosen.sum()),
        recall=_ratio(hits, true.sum()),
        f1=_ratio(2 * hits, true.sum() + chosen.sum()),
        auc=auc,
        roc=roc,
    )


def _roc(scores: Matrix, true: NDArray[np.bool_]) -> tuple[ClassifierRoc | None, float | None]:
    """The curve, thinned, and the area under all of it."""
    if true.all() or not true.any():
        return None, None
    false_rates, true_rates, auc = thinned_roc(true, scores, ROC_POINTS)
    roc = ClassifierRoc(
        false_positive_rate=false_rates.round(5).tolist(),
        true_positive_rate=true_rates.round(5).tolist(),
    )
    return roc, auc


def _bins(probs: Matrix, happened: NDArray[Any]) -> list[CalibrationBin]:
    places = np.minimum((probs * BINS).astype(int), BINS - 1)
    members = [places == place for place in np.unique(places)]
    return [
        CalibrationBin(
            rows=int(at.sum()), mean_prob=probs[at].mean(), frequency=happened[at].mean()
        )
        for at in members
    ]


def _coverage(outcome: Outcome, threshold: float) -> CoverageRow:
    answered = outcome.scores.max(1) >= threshold
    precision = _ratio((outcome.right & answered).sum(), answered.sum())
    return CoverageRow(threshold=threshold, coverage=answered.mean(), precision=precision)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return _ratio(sum(defined), len(defined))
