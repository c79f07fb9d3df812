"""Counts with the log link: Poisson, quasi-Poisson and negative binomial."""

import math

import numpy as np
from scipy import special

from headwater_models.regression.families.base import Family
from headwater_models.regression.numerics.blocks import Floats


class Poisson(Family):
    counts = has_firth = True
    option, ratio = "exposure", "rate_ratio"

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def variance(self, eta: Floats) -> Floats:
        return np.exp(eta[:, 0])

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return poisson_deviance(y, eta[:, 0])

    def null(self, y: Floats, weights: Floats | None, offset: Floats | None) -> Floats:
        exposure = 1 if offset is None else np.average(np.exp(offset[:, 0]), weights=weights)
        return np.array([np.log(max(np.average(y, weights=weights), 1e-300) / exposure)])

    def saturated(self, y: Floats) -> Floats:
        return poisson_saturated(y)

    def margins(self, y: Floats, eta: Floats) -> Floats:
        return np.where(y[:, None] == 0, -eta, 0)

    def firth_terms(self, eta: Floats) -> tuple[Floats | float, float]:
        return 0.5, 0


class QuasiPoisson(Poisson):
    quasi, has_firth = True, False

    def saturated(self, y: Floats) -> Floats:
        return np.full_like(y, np.nan)


class NegativeBinomial(Poisson):
    """`alpha` is 1 / θ. At 0 this is the Poisson family, and with an offset `null` is a start."""

    has_alpha = True
    canonical = has_firth = False

    def mean_slope(self, eta: Floats) -> Floats:
        return np.exp(eta[:, 0])

    def variance(self, eta: Floats) -> Floats:
        return self.mean_slope(eta) * self._excess(eta)

    def score(self, y: Floats, eta: Floats) -> Floats:
        return self.residual(y, eta) / self._excess(eta)[:, None]

    def curvature(self, eta: Floats) -> Floats:
        return self.mean_slope(eta) / self._excess(eta)

    def observed_curvature(self, y: Floats, eta: Floats) -> Floats:
        return self.curvature(eta) * (1 + self.alpha * y) / self._excess(eta)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        if not self.alpha:
            return super().deviance(y, eta)
        theta, mean = 1 / self.alpha, np.exp(eta[:, 0])
        odds = log_ratio(y * (mean + theta), mean * (y + theta), theta * (y - mean))
        shrunk = log_ratio(y + theta, mean + theta, y - mean)
        return np.asarray(2 * (np.where(y > 0, y * odds, 0) - theta * shrunk))

    def saturated(self, y: Floats) -> Floats:
        if not self.alpha:
            return super().saturated(y)
        theta = np.full(1, 1 / self.alpha)
        gammas = _stirling_error(y + theta) - _stirling_error(theta)
        return np.asarray(super().saturated(y) - np.log1p(y / theta) / 2 + gammas)

    def _excess(self, eta: Floats) -> Floats:
        """The variance over the mean."""
        return 1 + self.alpha * np.exp(eta[:, 0])


def poisson_deviance(y: Floats, log_mean: Floats) -> Floats:
    gap = log_mean - np.log(np.where(y > 0, y, 1))
    return np.where(y > 0, 2 * y * (np.expm1(gap) - gap), 2 * np.exp(gap))


def poisson_saturated(y: Floats) -> Floats:
    large = np.maximum(y, 1e4)  # above this, Stirling's series avoids cancellation
    stirling = -0.5 * np.log(2 * math.pi * large) - 1 / (12 * large)
    exact = special.xlogy(y, y) - y - special.gammaln(y + 1)
    return np.asarray(np.where(y < 1e4, exact, stirling))


def log_ratio(top: Floats, bottom: Floats, difference: Floats) -> Floats:
    """log(top / bottom), given top - bottom, which keeps its digits where the two are close."""
    change = difference / bottom
    return np.where(change > -0.5, np.log1p(change), np.log(top / bottom))


def _stirling_error(x: Floats) -> Floats:
    """log Γ(x) minus Stirling's formula."""
    series = (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    exact = special.gammaln(x) - (x - 0.5) * np.log(x) + x - math.log(2 * math.pi) / 2
    return np.asarray(np.where(x > 30, series, exact))
