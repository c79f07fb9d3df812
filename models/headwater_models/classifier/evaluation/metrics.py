"""Metrics from a model's predictions and the true labels.

`scores` and `targets` are (rows, outputs): probabilities and ones and zeros, or a numeric value.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headwater_models.classifier.data.examples import Examples, Matrix
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.prediction import Verdicts
from headwater_models.classifier.report import (
    CalibrationBin,
    ClassFigures,
    ClassifierRoc,
    Confusion,
    CoverageRow,
    Figures,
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
    """A model's scores with the true targets. Labels that the model lacks get probability 0."""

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

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts.of(self.description, self.scores)

    @cached_property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray((self.verdicts.chosen == self.targets).all(1))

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
        """Accuracy, micro-F1 or Pearson's r, by the task."""
        if self.description.task == "numeric":
            return _numeric(self.scores[:, 0], self.targets[:, 0]).pearson_r
        chosen = self.verdicts.chosen
        return _ratio(2 * (chosen * self.targets).sum(), chosen.sum() + self.targets.sum())


def figures(outcome: Outcome) -> Figures:
    description = outcome.description
    if description.task == "numeric":
        return Figures(metrics=_numeric(outcome.scores[:, 0], outcome.targets[:, 0]))
    scores, targets, right = outcome.scores, outcome.targets, outcome.right
    rows, single = len(scores), description.task == "single_label"
    by_class = _class_figures(outcome)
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
    found = Figures(metrics=metrics, by_class=by_class, micro_roc=micro_roc, calibration=bins)
    if not single:
        return found
    counts = (targets.T @ outcome.verdicts.chosen).astype(int).tolist()
    confusion = Confusion(labels=outcome.labels, counts=counts)
    coverage = [_coverage(outcome, at) for at in sorted({*THRESHOLDS, abstains or 0.0})]
    return found.model_copy(update={"confusion": confusion, "coverage": coverage})


def wilson(successes: Any, trials: Any, z: float = Z_95) -> tuple[Any, Any]:
    """Wilson's score interval. Unlike SciPy's `binomtest`, it takes arrays."""
    center = (successes + z * z / 2) / (trials + z * z)
    half = z * np.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return np.maximum(0.0, center - half), np.minimum(1.0, center + half)


def beats_chance(outcome: Outcome) -> bool:
    """Whether scores rise with the targets by more than two standard errors."""
    scores, targets = outcome.scores, outcome.targets
    products = ((scores - scores.mean(0)) * (targets - targets.mean(0))).sum(1)
    return bool(products.sum() > 2 * math.sqrt(np.square(products).sum()))


def _numeric(values: Matrix, targets: Matrix) -> Metrics:
    from scipy.stats import pearsonr, spearmanr

    varies = np.ptp(values) > 0 and np.ptp(targets) > 0
    pearson = pearsonr(values, targets) if varies else None
    has_interval = pearson and abs(pearson.statistic) < 1 and len(values) > 3
    return Metrics(
        rows=len(values),
        pearson_r=pearson.statistic if pearson else None,
        pearson_r_interval=pearson.confidence_interval() if pearson and has_interval else None,
        spearman_r=spearmanr(values, targets).statistic if varies else None,
        rmse=math.sqrt(np.square(values - targets).mean()),
        mae=np.abs(values - targets).mean(),
        baseline_rmse=targets.std(),
    )


def _class_figures(outcome: Outcome) -> list[ClassFigures]:
    from sklearn.metrics import precision_recall_fscore_support

    true = outcome.targets == 1
    # With one spare column, scikit-learn cannot mistake a single label for a binary target.
    padded = [np.pad(matrix, ((0, 0), (0, 1))) for matrix in (true, outcome.verdicts.chosen)]
    table = np.transpose(precision_recall_fscore_support(*padded, zero_division=np.nan))
    by_class = []
    for at, label in enumerate(outcome.labels):
        values = [None if np.isnan(value) else value for value in table[at]]
        fields = dict(zip(("precision", "recall", "f1", "support"), values, strict=True))
        roc, auc = _roc(outcome.scores[:, at], true[:, at])
        by_class.append(ClassFigures(label=label, auc=auc, roc=roc, **fields))
    return by_class


def _roc(scores: Matrix, true: NDArray[np.bool_]) -> tuple[ClassifierRoc | None, float | None]:
    """The thinned curve, and the area under the full curve."""
    if true.all() or not true.any():
        return None, None
    false_rates, true_rates, auc = thinned_roc(true, scores, ROC_POINTS)
    x, y = false_rates.round(5).tolist(), true_rates.round(5).tolist()
    return ClassifierRoc(false_positive_rate=x, true_positive_rate=y), auc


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
    abstaining = outcome.description.model_copy(update={"abstain_below": threshold})
    answered = Verdicts.of(abstaining, outcome.scores).answered
    precision = _ratio((outcome.right & answered).sum(), answered.sum())
    return CoverageRow(threshold=threshold, coverage=answered.mean(), precision=precision)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return _ratio(sum(defined), len(defined))
