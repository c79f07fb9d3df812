"""Tail probabilities as logarithms.

SciPy gives every tail above 1e-280. Its `logsf` for t, F and χ² is -inf once the tail underflows,
so smaller tails come from continued fractions.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

from scipy import special

from headwater_models.regression.results import Test

SMALLEST = sys.float_info.min
TRUSTED = 1e-280


def reported(log_p: float) -> dict[str, Any]:
    """The fields `p_value` and `log10_p` of a natural logarithm."""
    if not math.isfinite(log_p):
        return {}
    return {"p_value": max(math.exp(log_p), SMALLEST), "log10_p": log_p / math.log(10) + 0.0}


def log_two_sided(statistic: float, df: float | None) -> float:
    """The log of the two-sided p-value of t, or of z if `df` is None."""
    if df is None:
        return min(math.log(2) + float(special.log_ndtr(-abs(statistic))), 0)
    return log_f(statistic * statistic, 1, df)


def critical(confidence: float, df: float | None) -> float:
    tail = (1 - confidence) / 2
    return -float(special.ndtri(tail) if df is None else special.stdtrit(df, tail))


def f_test(statistic: float, df: int, denominator: float) -> Test:
    statistic = max(statistic, 0)
    p = reported(log_f(statistic, df, denominator))
    return Test(distribution="F", statistic=statistic, df=df, df_denominator=denominator, **p)


def chi2_test(statistic: float, df: int) -> Test:
    statistic = max(statistic, 0)
    p = reported(log_chi2(statistic, df))
    return Test(distribution="chi2", statistic=statistic, df=df, **p)


def log_f(statistic: float, df: int, denominator: float) -> float:
    if not math.isfinite(statistic) or not denominator > 0:
        return math.nan
    if (p := float(special.fdtrc(df, denominator, statistic))) > TRUSTED:
        return math.log(p)
    a, b, ratio = denominator / 2, df / 2, statistic / denominator * df
    x = 1 / (1 + ratio)

    def part(k: int) -> tuple[float, float]:  # DLMF 8.17.22
        m = k // 2
        top = -(a + m) * (a + b + m) if k % 2 else m * (b - m)
        return top * x / ((a + k - 1) * (a + k)), 1

    front = -a * math.log1p(ratio) - b * math.log1p(1 / ratio) - float(special.betaln(a, b))
    return front - math.log(a * _continued_fraction(1, part))


def log_chi2(statistic: float, df: int) -> float:
    if not math.isfinite(statistic):
        return math.nan
    if (p := float(special.chdtrc(df, statistic))) > TRUSTED:
        return math.log(p)
    a, x = df / 2, statistic / 2
    fraction = _continued_fraction(x + 1 - a, lambda k: (-k * (k - a), x + 2 * k + 1 - a))
    return a * math.log(x) - x - math.lgamma(a) - math.log(fraction)


def _continued_fraction(first: float, part: Callable[[int], tuple[float, float]]) -> float:
    """first + a1 / (b1 + a2 / (b2 + ...)) by Lentz's method, where part(k) is (ak, bk)."""
    value, c, d = first, first, 0.0
    for k in range(1, 10_000):
        a, b = part(k)
        d, c = 1 / (b + a * d or 1e-300), b + a / c or 1e-300
        value *= c * d
        if abs(c * d - 1) < 1e-15 and k % 2:
            break
    return value
