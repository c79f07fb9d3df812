"""The ROC curve that regressions and classifiers report."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def thinned_roc(
    truth: NDArray[np.bool_], scores: Floats, points: int, weights: Floats | None = None
) -> tuple[Floats, Floats, float]:
    """False and true positive rates at up to `points` thresholds, and the whole curve's area.

    `truth` must hold both outcomes.
    """
    from sklearn.metrics import roc_curve

    false_rates, true_rates, _ = roc_curve(truth, scores, sample_weight=weights)
    kept = np.unique(np.linspace(0, len(true_rates) - 1, points).round().astype(np.intp))
    return false_rates[kept], true_rates[kept], float(np.trapezoid(true_rates, false_rates))
