"""Two classes, or successes out of trials, with the logit or the probit link."""

import math

import numpy as np
from scipy import special

from headwater_models.regression.families.base import Family
from headwater_models.regression.families.counts import poisson_deviance, poisson_saturated
from headwater_models.regression.families.links import LOGIT, PROBIT
from headwater_models.regression.numerics.blocks import Floats


class Binomial(Family):
    """With no classes, `y` is the share of successes, and the weights include the trials."""

    max_classes = 2
    has_firth = True
    option = "event"
    ratio: str | None = "odds_ratio"
    link = LOGIT

    def __init__(self, classes: int, alpha: float = 0) -> None:
        super().__init__(classes, alpha)
        self.binary = classes > 0
        if self.binary:
            self.loss_name, self.loss_scale = "log_loss", 0.5

    def mean(self, eta: Floats) -> Floats:
        return self.link.cdf(eta)

    def probabilities(self, eta: Floats) -> Floats:
        return self.link.cdf(np.column_stack([-eta, eta])) + 0 * eta  # NaN where eta overflowed

    def variance(self, eta: Floats) -> Floats:
        odds: Floats = np.exp(-np.abs(eta[:, 0]))
        return odds / np.square(1 + odds)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        if not self.binary:  # as a sum of two terms that are never negative, so neither cancels
            success, failure = self.link.log_cdf(eta[:, 0]), self.link.log_cdf(-eta[:, 0])
            return poisson_deviance(y, success) + poisson_deviance(1 - y, failure)
        margin = (2 * y - 1) * eta[:, 0]
        if not self.canonical:
            return -2 * self.link.log_cdf(margin)
        # Unlike SciPy's log_expit, NumPy's exp is vectorised.
        return np.asarray(2 * (np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0)))

    def null(self, y: Floats, weights: Floats | None, offset: Floats | None) -> Floats:
        shares = np.array([np.average(side, weights=weights) for side in (y, 1 - y)])
        shares[shares == 0] = 0.5  # a fold with one class has no maximum, and needs only a start
        rarer = self.link.quantile(shares.min(keepdims=True) / shares.sum())
        return rarer if shares[0] < shares[1] else -rarer

    def residual(self, y: Floats, eta: Floats) -> Floats:
        if self.binary and self.canonical:
            sign = 2 * y[:, None] - 1
            return np.asarray(sign / (1 + np.exp(sign * eta)))  # y - p would cancel as p nears y
        return y[:, None] * self.mean(-eta) - (1 - y[:, None]) * self.mean(eta)

    def margins(self, y: Floats, eta: Floats) -> Floats:
        return np.asarray(np.trunc(2 * y[:, None] - 1) * eta)  # 0 where both outcomes occurred

    def firth_terms(self, eta: Floats) -> tuple[Floats | float, float]:
        return 0.5 - self.mean(eta)[:, 0], 1


class Probit(Binomial):
    canonical = has_firth = False
    steepness, ratio, link = 2.0, None, PROBIT

    def variance(self, eta: Floats) -> Floats:
        return np.asarray(self.probabilities(eta).prod(axis=1))

    def mean_slope(self, eta: Floats) -> Floats:
        return np.exp(self.link.log_density(eta[:, 0]))

    def score(self, y: Floats, eta: Floats) -> Floats:
        return y[:, None] * _inverse_mills(eta) - (1 - y[:, None]) * _inverse_mills(-eta)

    def curvature(self, eta: Floats) -> Floats:
        return _inverse_mills(eta[:, 0]) * _inverse_mills(-eta[:, 0])

    def observed_curvature(self, y: Floats, eta: Floats) -> Floats:
        up, down = _inverse_mills(eta[:, 0]), _inverse_mills(-eta[:, 0])
        return np.maximum(y * up * (up + eta[:, 0]) + (1 - y) * down * (down - eta[:, 0]), 0)


def binomial_saturated(successes: Floats, trials: Floats) -> Floats:
    """Each row's log-likelihood at its own share of successes, with the binomial coefficient."""
    both = poisson_saturated(successes) + poisson_saturated(trials - successes)
    return both - poisson_saturated(trials)


def _inverse_mills(x: Floats) -> Floats:
    """The normal density over the normal distribution function."""
    return np.asarray(math.sqrt(2 / math.pi) / special.erfcx(-x / math.sqrt(2)))
