"""The studentised range, for many statistics at once. SciPy's integrates each one separately.

Tukey's p-value is the t test's times a factor from 1 to the number of pairs. Only that factor is
integrated, so that a p-value too small for a double keeps its logarithm.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from headwater_models.regression.numerics.blocks import Floats, blocks

WIDEST_RANGE = 24  # beyond it the factor is the number of pairs, to a double's precision
NODES = 400
NORMAL_DF = 1e12  # stands for infinite degrees of freedom


def log_factor(t: Floats, means: int, df: Floats) -> Floats:
    """log(P(range of `means` > √2 |t|) / P(|T| > |t|)), averaged over the estimated deviation."""
    t, df = np.abs(t), np.minimum(df, NORMAL_DF)
    result = np.empty(len(t))
    for rows in blocks(len(t), NODES):
        size, nu = t[rows, None], df[rows, None]
        reach = 9 / np.sqrt(2 * nu)
        steps = reach - (2 * reach + 24 / nu) * np.linspace(0, 1, NODES)
        log_sd = steps - np.log(np.hypot(1, size / np.sqrt(nu)))  # around the integrand's peak
        z = size * np.exp(log_sd)
        log_weights = nu * (log_sd - np.expm1(2 * log_sd) / 2) + special.log_ndtr(-z)
        factors = np.exp(_known_deviation(means)(np.minimum(math.sqrt(2) * z, WIDEST_RANGE)))
        result[rows] = np.log(np.vecdot(special.softmax(log_weights, axis=1), factors))
    return result


def critical(confidence: float, means: int, df: Floats) -> Floats:
    """The multiples of a standard error that give simultaneous intervals for all pairs."""
    from scipy.optimize.elementwise import find_root

    def excess(t: Floats, nu: Floats) -> Floats:
        log_p = np.log(2 * special.stdtr(nu, -t)) + log_factor(t, means, nu)
        return np.asarray(log_p - math.log(1 - confidence))

    distinct, positions = np.unique(np.minimum(df, NORMAL_DF), return_inverse=True)
    bonferroni = -special.stdtrit(distinct, (1 - confidence) / means**2)
    bracket, tolerances = (0 * distinct, bonferroni), {"xrtol": 1e-11}
    return np.asarray(
        find_root(excess, bracket, args=(distinct,), tolerances=tolerances).x[positions]
    )


@lru_cache(maxsize=64)
def _known_deviation(means: int) -> Callable[[Floats], Floats]:
    """The factor's logarithm as a function of the range, where the deviation is known."""
    from scipy.interpolate import make_interp_spline

    ranges = np.linspace(0, WIDEST_RANGE, 481)
    step, highest = 0.1, np.arange(-90, 210)[:, None] * 0.1  # the largest of the means
    below = special.ndtr(highest)
    with np.errstate(divide="ignore"):
        some_far = -np.expm1((means - 1) * np.log1p(-special.ndtr(highest - ranges) / below))
    density = (
        means * below ** (means - 1) * np.exp(-np.square(highest) / 2) / math.sqrt(2 * math.pi)
    )
    tails = step * (density * some_far).sum(axis=0)
    spline: Callable[[Floats], Floats] = make_interp_spline(
        ranges, np.log(tails / special.erfc(ranges / 2)), k=5
    )
    return spline
