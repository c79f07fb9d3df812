"""Decision thresholds, chosen on held-out rows."""

import numpy as np

from headwater_models.classifier.evaluation.metrics import Outcome, wilson

# With fewer rows, a tuned label threshold would overfit.
ROWS_TO_TUNE = 100


def abstention_threshold(outcome: Outcome, precision: float) -> tuple[float, bool]:
    """The lowest threshold that reaches `precision` (or else the closest), and whether it does.

    It must reach it by one standard error: a threshold that only just passed here would usually
    fall short on new rows.
    """
    confidence = outcome.scores.max(1)
    order = np.argsort(-confidence, kind="stable")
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
