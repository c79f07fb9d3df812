"""Statistics of values that each stand for `counts` equal cases. None means one case each."""

import numpy as np

from headwater_models.regression.numerics.blocks import Floats


def total(values: Floats, counts: Floats | None) -> float:
    return float(values.sum() if counts is None else values @ counts)


def quantiles(values: Floats, counts: Floats | None, shares: Floats) -> Floats:
    """Interpolated between order statistics, as by R and NumPy, whose `quantile` is slower."""
    if counts is None:
        ordered, ends = np.sort(values), np.arange(1.0, len(values) + 1)
    else:
        order = np.argsort(values)
        ordered, ends = values[order], np.cumsum(counts[order])
    ranks = shares * (ends[-1] - 1)
    low, high = (ordered[np.searchsorted(ends, f(ranks), "right")] for f in (np.floor, np.ceil))
    return np.asarray(low + (ranks % 1) * (high - low))


def mean_and_deviation(values: Floats, counts: Floats | None) -> tuple[float, float]:
    """The deviation has the divisor n - 1. No square overflows, and a constant's is exactly 0."""
    first, span = float(values[0]), float(values.max() - values.min())
    if not span:
        return first, 0
    cases = len(values) if counts is None else counts.sum()
    unit = (values - first) / span
    mean = total(unit, counts) / cases
    variance = total(np.square(unit - mean), counts) / (cases - 1)
    return float(first + mean * span), float(np.sqrt(variance) * span)
