"""Metrics from a model's predictions and the true labels.

`scores` and `targets` are (rows, outputs): probabilities and booleans, or a numeric value.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headwater_models.classifier.data.examples import Examples, Matrix
from headwater_models.classifier.description import Description
from headwater_models.classifier.evaluation.rates import label_rates
from headwater_models.classifier.inference.verdicts import Flags, Verdicts
from headwater_models.classifier.report import (
    CalibrationBin,
    ClassFigures,
    ClassifierRoc,
    Confusion,
    CoverageRow,
    Figures,
    LabelRates,
    Metrics,
)
from headwater_models.roc import roc_points

Z_95 = 1.959963984540054
BINS = 10
ROC_POINTS = 100
THRESHOLDS = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
SMALLEST_PROB = 1e-15
CELLS_AT_ONCE = 2**19

Curve = tuple[ClassifierRoc | None, float | None]  # a thinned ROC curve, and the full one's area


@dataclass(frozen=True)
class Outcome:
    """A model's scores with the true targets. Labels that the model lacks get probability 0."""

    description: Description
    labels: list[str]
    scores: Matrix
    targets: NDArray[Any]
    similarity: Matrix | None = None
    """Each row's similarity to the training texts. Without it, no row is off topic."""
    fast: Flags | None = None
    """Whether a fast stage answered each row."""

    @classmethod
    def of(
        cls,
        description: Description,
        scores: Matrix,
        examples: Examples,
        similarity: Matrix | None = None,
        fast: Flags | None = None,
    ) -> "Outcome":
        unknown = sorted(set(examples.labels) - set(description.labels))
        labels = [*description.labels, *unknown]
        padded = np.pad(scores, ((0, 0), (0, len(unknown)))) if unknown else scores
        return cls(description, labels, padded, examples.targets(labels), similarity, fast)

    def take(self, rows: Sequence[int] | slice) -> "Outcome":
        similarity = None if self.similarity is None else self.similarity[rows]
        fast = None if self.fast is None else self.fast[rows]
        scores, targets = self.scores[rows], self.targets[rows]
        return Outcome(self.description, self.labels, scores, targets, similarity, fast)

    def under(self, **thresholds: object) -> "Outcome":
        """The outcome if these fields of the description were different."""
        return replace(self, description=self.description.model_copy(update=thresholds))

    def slices(self) -> Iterator["Outcome"]:
        """Views of a few rows at a time, for work that needs temporary matrices."""
        step = max(1, CELLS_AT_ONCE // self.scores.shape[1])
        return (self.take(slice(at, at + step)) for at in range(0, len(self.scores), step))

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts.of(self.description, self.scores, self.similarity)

    def given(self, label: str) -> Flags:
        """Whether each row is served with this label."""
        return self.verdicts.chosen[:, self.labels.index(label)] & self.verdicts.answered

    def has(self, label: str) -> Flags:
        return np.asarray(self.targets[:, self.labels.index(label)] == 1)

    def rates(self, label: str) -> LabelRates:
        return label_rates(label, self.given(label), self.has(label))

    @cached_property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray((self.verdicts.chosen == self.targets).all(1))

    @property
    def losses(self) -> Matrix:
        """Each row's log loss, or its squared error."""
        if self.description.task == "numeric":
            return np.asarray(np.square(self.scores - self.targets).sum(1))
        multi, losses = self.description.task == "multi_label", []
        for part in self.slices():
            likelihoods = np.where(part.targets, part.scores, 1 - part.scores if multi else 1.0)
            losses.append(-np.log(likelihoods.clip(SMALLEST_PROB)).sum(1))
        return np.concatenate(losses)

    @property
    def headline(self) -> float | None:
        """Accuracy, micro-F1 or Pearson's r, by the task."""
        if self.description.task == "numeric":
            return _numeric(self.scores[:, 0], self.targets[:, 0]).pearson_r
        chosen = self.verdicts.chosen
        return _ratio(2 * self.targets[chosen].sum(), chosen.sum() + self.targets.sum())

    @cached_property
    def class_table(self) -> Matrix:
        """Each label's precision, recall, F1 and support. NaN where undefined."""
        from scipy.sparse import csr_array
        from sklearn.metrics import precision_recall_fscore_support

        true, chosen = csr_array(self.targets, dtype=bool), csr_array(self.verdicts.chosen)
        # With one spare column, scikit-learn cannot mistake a single label for a binary target.
        for matrix in (true, chosen):
            matrix.resize(len(self.scores), len(self.labels) + 1)
        table = precision_recall_fscore_support(true, chosen, zero_division=np.nan)
        return np.transpose(table)[:-1]

    @cached_property
    def class_curves(self) -> list[Curve]:
        return [
            _roc(self.scores[:, at], self.targets[:, at] == 1) for at in range(len(self.labels))
        ]

    @cached_property
    def micro_curve(self) -> Curve:
        """Over every pair of a row and a label, without sorting them all.

        The negatives between two neighbouring positives' scores are one weighted point.
        """
        levels, positives = np.unique(self.scores[self.targets == 1], return_counts=True)
        negatives = np.zeros(2 * len(levels) + 1)  # below the lowest level, at it, above it, ...
        for part in self.slices():
            scores = part.scores[part.targets == 0]
            places = levels.searchsorted(scores, "left") + levels.searchsorted(scores, "right")
            negatives += np.bincount(places, minlength=len(negatives))
        ranks = np.arange(len(negatives), dtype=np.float64)
        weights = np.r_[negatives, positives]
        true, kept = np.arange(len(weights)) >= len(negatives), weights > 0
        # The lowest probability of each rank: 0, the lowest level, just above it, ...
        lowest = np.r_[0.0, np.column_stack([levels, np.nextafter(levels, 2)]).ravel()]
        return _roc(np.r_[ranks, ranks[1::2]][kept], true[kept], weights[kept], lowest)

    @cached_property
    def calibration(self) -> list[CalibrationBin]:
        """Of the likeliest label's probability or, for several labels a row, of them all."""
        totals = np.zeros((3, BINS))
        for part in self.slices():
            probs, happened = part.scores.ravel(), part.targets.ravel()
            if self.description.task == "single_label":
                probs, happened = part.scores.max(1), part.under(target=None).right
            places = np.minimum((probs * BINS).astype(int), BINS - 1)
            totals += [np.bincount(places, weights, BINS) for weights in (None, probs, happened)]
        return [
            CalibrationBin(rows=rows, mean_prob=probs / rows, frequency=happened / rows)
            for rows, probs, happened in totals.T
            if rows
        ]


def metrics(outcome: Outcome) -> Metrics:
    description, rows = outcome.description, len(outcome.scores)
    off_topic = float(outcome.verdicts.off_topic.mean()) if description.off_topic else None
    if description.task == "numeric":
        numeric = _numeric(outcome.scores[:, 0], outcome.targets[:, 0])
        return numeric.model_copy(update={"off_topic_rate": off_topic})
    right, bins = outcome.right, outcome.calibration
    gaps = sum(part.rows * abs(part.mean_prob - part.frequency) for part in bins)
    least = description.abstain_below
    abstains = least is not None or description.safeguarded
    answered = _coverage(outcome, least or 0.0) if abstains else None
    label_sets = Counter(map(bytes, np.packbits(outcome.targets == 1, 1)))
    return Metrics(
        rows=rows,
        accuracy=right.mean(),
        accuracy_interval=wilson(int(right.sum()), rows),
        majority_baseline=max(label_sets.values()) / rows,
        macro_f1=_mean([_defined(f1) for f1 in outcome.class_table[:, 2]]),
        micro_f1=outcome.headline,
        auc=_mean([auc for _, auc in outcome.class_curves]),
        micro_auc=outcome.micro_curve[1],
        log_loss=outcome.losses.mean(),
        calibration_error=gaps / sum(part.rows for part in bins),
        coverage=answered.coverage if answered else None,
        answered_accuracy=answered.precision if answered else None,
        off_topic_rate=off_topic,
        fast_share=None if outcome.fast is None else outcome.fast.mean(),
    )


def figures(outcome: Outcome) -> Figures:
    description = outcome.description
    if description.task == "numeric":
        return Figures(metrics=metrics(outcome))
    found = Figures(
        metrics=metrics(outcome),
        by_class=[_class_figures(outcome, at) for at in range(len(outcome.labels))],
        micro_roc=outcome.micro_curve[0],
        calibration=outcome.calibration,
        target=outcome.rates(description.target.label) if description.target else None,
    )
    if description.task == "multi_label":
        return found
    counts = np.zeros((len(outcome.labels),) * 2, dtype=int)
    np.add.at(counts, (outcome.targets.argmax(1), outcome.verdicts.chosen.argmax(1)), 1)
    confusion = Confusion(labels=outcome.labels, counts=counts.tolist())
    thresholds = sorted({*THRESHOLDS, description.abstain_below or 0.0})
    coverage = [_coverage(outcome, threshold) for threshold in thresholds]
    return found.model_copy(update={"confusion": confusion, "coverage": coverage})


def wilson(successes: Any, trials: Any, z: float = Z_95) -> tuple[Any, Any]:
    """Wilson's score interval. Unlike SciPy's `binomtest`, it takes arrays."""
    center = (successes + z * z / 2) / (trials + z * z)
    half = z * np.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return np.maximum(0.0, center - half), np.minimum(1.0, center + half)


def beats_chance(outcome: Outcome) -> bool:
    """Whether the scores' ranks rise with the targets by more than two standard errors.

    The standard error is that of shuffling the rows. For two classes this is the Mann-Whitney test.
    """
    from scipy.stats import rankdata

    ranks = rankdata(outcome.scores, axis=0) - (len(outcome.scores) + 1) / 2
    targets = outcome.targets - outcome.targets.mean(0)
    variance = np.vdot(ranks.T @ ranks, targets.T @ targets) / max(1, len(ranks) - 1)
    return bool(np.vdot(ranks, targets) > 2 * math.sqrt(max(variance, 0)))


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


def _class_figures(outcome: Outcome, at: int) -> ClassFigures:
    precision, recall, f1, support = outcome.class_table[at]
    roc, auc = outcome.class_curves[at]
    return ClassFigures(
        label=outcome.labels[at],
        support=support,
        precision=_defined(precision),
        recall=_defined(recall),
        f1=_defined(f1),
        auc=auc,
        roc=roc,
    )


def _roc(
    scores: Matrix, true: Flags, weights: Matrix | None = None, probs: Matrix | None = None
) -> Curve:
    """If the scores are ranks, `probs` has the probability of each."""
    if true.all() or not true.any():
        return None, None
    curve = roc_points(true, scores, ROC_POINTS, weights)
    finite = curve.thresholds[1:]
    thinned = ClassifierRoc(
        false_positive_rate=curve.false_rates.round(5).tolist(),
        true_positive_rate=curve.true_rates.round(5).tolist(),
        thresholds=[None, *(finite if probs is None else probs[finite.astype(int)]).tolist()],
    )
    return thinned, curve.area


def _coverage(outcome: Outcome, threshold: float) -> CoverageRow:
    answered = outcome.under(abstain_below=threshold).verdicts.answered
    precision = _ratio((outcome.right & answered).sum(), answered.sum())
    return CoverageRow(threshold=threshold, coverage=answered.mean(), precision=precision)


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else value


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return _ratio(sum(defined), len(defined))
