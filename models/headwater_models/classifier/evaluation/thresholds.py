"""Decision thresholds, chosen on held-out rows."""

import math

import numpy as np

from headwater_models.classifier.data.examples import Matrix
from headwater_models.classifier.data.safeguard_rows import RISK
from headwater_models.classifier.evaluation.metrics import Outcome, wilson
from headwater_models.classifier.evaluation.rates import exact_interval
from headwater_models.classifier.options import Target
from headwater_models.classifier.report import Interval

# With fewer rows, a tuned label threshold would overfit.
ROWS_TO_TUNE = 100


def abstention_threshold(outcome: Outcome, precision: float) -> tuple[float, bool]:
    """The lowest threshold that reaches `precision` (or else the closest), and whether it does.

    It must reach it by one standard error: a threshold that only just passed here would usually
    fall short on new rows. Rows that the version's other thresholds decide do not count.
    """
    confidence, undecided = outcome.scores[outcome.verdicts.chosen], outcome.verdicts.answered
    if target := outcome.description.target:
        undecided &= ~outcome.given(target.label)
    if not undecided.any():
        return 0.0, False
    order = np.flatnonzero(undecided)[np.argsort(-confidence[undecided], kind="stable")]
    confidence, hits = confidence[order], outcome.right[order].cumsum()
    ends = np.flatnonzero(np.diff(confidence, append=-1.0))  # equal probabilities go together
    bounds = wilson(hits[ends], ends + 1, z=1)[0]
    reached = bool(bounds.max() >= precision)
    last = ends[bounds >= min(precision, bounds.max())][-1]
    if last == len(order) - 1:
        return 0.0, reached
    return float(confidence[last] + confidence[last + 1]) / 2, reached


def label_threshold(outcome: Outcome) -> float:
    """The one threshold, for all labels, with the best micro-F1.

    For calibrated probabilities that is half the best F1 (Lipton et al. 2014), which varies far
    less between samples than the threshold found by search.
    """
    scores, targets = outcome.scores.ravel(), outcome.targets.ravel()
    if len(outcome.scores) < ROWS_TO_TUNE or not targets.any():
        return 0.5
    hits = targets[np.argsort(-scores)].cumsum()
    best = (2 * hits / (np.arange(1, len(hits) + 1) + targets.sum())).max()
    return round(float(best) / 2, 2)


def off_topic_threshold(scores: Matrix, rate: float) -> tuple[float, Interval]:
    """The score below which on average at most `rate` of new texts fall, and that share's interval.

    Whatever the scores' distribution, the share below the k-th lowest of n is Beta(k, n + 1 - k).
    A standard error is kept to spare, or else half of all models would exceed the rate.
    """
    from scipy.special import betaincinv

    rows = len(scores)
    rank = max(1, math.floor(rate * (rows + 1) - math.sqrt(rows * rate * (1 - rate))))
    lower, upper = betaincinv(rank, rows + 1 - rank, [RISK, 1 - RISK]).tolist()
    return float(np.sort(scores)[rank - 1]), (lower, upper)


def target_threshold(outcome: Outcome, target: Target) -> tuple[float, bool]:
    """The cheapest threshold that meets the target (or else the closest), and whether it does.

    It must meet it with 95% confidence, as in Tong, Feng and Li (2018). The cost is in missed rows,
    or for a recall in false positives. Of equally cheap thresholds, the most usual one is taken.
    """
    true, on_topic = outcome.has(target.label), ~outcome.verdicts.off_topic
    probs = outcome.scores[on_topic, outcome.labels.index(target.label)]
    levels, places = np.unique(-probs, return_inverse=True)
    # Entry i is for the thresholds in (edges[i + 1], edges[i]], which i distinct levels reach.
    edges = np.r_[np.nextafter(1, 2), -levels, -np.inf]
    given = np.r_[0, np.bincount(places).cumsum()]
    hits = np.r_[0, np.bincount(places, true[on_topic]).cumsum()]
    if target.measure == "false_positive_rate":
        spare = target.value - exact_interval(given - hits, (~true).sum())[1]
    else:
        rows = given if target.measure == "precision" else true.sum()
        spare = exact_interval(hits, rows)[0] - target.value
    met = bool(spare.max() >= 0)
    cost = np.where(spare >= min(0, spare.max()), given - hits if target.recall else -hits, np.inf)

    usual, upper, lower = outcome.description.label_threshold, edges[:-1], edges[1:]
    between = np.maximum((upper + lower.clip(0)) / 2, np.nextafter(lower, 2))
    thresholds = np.where((lower < usual) & (usual <= upper), usual, between)[cost == cost.min()]
    threshold = float(thresholds[np.abs(thresholds - usual).argmin()])
    # Where the rows show no such precision, calibrated probabilities are the best guide.
    return max(threshold, 0 if met else target.precision or 0), met
