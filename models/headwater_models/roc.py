"""The ROC curve that regressions and classifiers report."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class RocCurve:
    false_rates: Floats
    true_rates: Floats
    thresholds: Floats
    """The lowest score that counts as positive at each point. The first is infinite."""
    area: float
    """Of the whole curve, before it was thinned."""


def roc_points(
    truth: NDArray[np.bool_], scores: Floats, points: int, weights: Floats | None = None
) -> RocCurve:
    """The curve at up to `points` thresholds. `truth` must hold both outcomes."""
    from sklearn.metrics import roc_curve

    false_rates, true_rates, thresholds = roc_curve(truth, scores, sample_weight=weights)
    kept = np.unique(np.linspace(0, len(true_rates) - 1, points).round().astype(np.intp))
    area = float(np.trapezoid(true_rates, false_rates))
    return RocCurve(false_rates[kept], true_rates[kept], thresholds[kept], area)
