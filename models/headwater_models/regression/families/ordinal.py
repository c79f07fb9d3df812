"""Ordered classes with a cumulative link: the probability of a class above k is F(eta[:, k])."""

import numpy as np

from headwater_models.regression.families.base import IMPOSSIBLE, Family
from headwater_models.regression.families.links import LOGIT, PROBIT
from headwater_models.regression.numerics.blocks import Floats, Mask


class Ordinal(Family):
    """A row of class c has the probability F(upper) - F(lower), of eta[c - 1] and eta[c]."""

    loss_name, loss_scale = "log_loss", 0.5
    max_classes = 100
    ordered, one_mean = True, False
    option = "order"
    ratio: str | None = "odds_ratio"
    link = LOGIT

    def mean(self, eta: Floats) -> Floats:
        return self.link.cdf(eta)

    def variance(self, eta: Floats) -> Floats:
        return np.full(len(eta), 0.5)

    def probabilities(self, eta: Floats) -> Floats:
        padded = _padded(eta)
        high, low = _in_lower_tail(padded[:, :-1], padded[:, 1:])
        return self.link.cdf(high) - self.link.cdf(low)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return -2 * self._log_probability(*_sides(y, eta))

    def null(self, y: Floats, weights: Floats | None, offset: Floats | None) -> Floats:
        counts = np.bincount(y.astype(np.intp), weights)
        return -self.link.quantile(np.cumsum(counts)[:-1] / counts.sum())

    def residual(self, y: Floats, eta: Floats) -> Floats:
        return np.asarray((y[:, None] > np.arange(eta.shape[1])) - self.mean(eta))

    def score(self, y: Floats, eta: Floats) -> Floats:
        upper, lower = self._slopes(*_sides(y, eta))
        return _spread(y, upper, -lower, eta.shape[1])

    def curvature_roots(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Two vectors for each row, whose outer products add up to its observed information."""
        sides = _sides(y, eta)
        upper, lower = self._slopes(*sides)
        bends = [self.link.density_slope(np.nan_to_num(side)) for side in sides]
        first = np.sqrt(np.maximum(upper * (upper - bends[0]), 0))  # a 2 x 2 Cholesky factor
        cross = np.where(first > 0, -upper * lower / first, 0)
        last = np.sqrt(np.maximum(lower * (lower + bends[1]) - np.square(cross), 0))
        return _spread(y, first, cross, eta.shape[1]), _spread(y, 0 * last, last, eta.shape[1])

    def margins(self, y: Floats, eta: Floats) -> Floats:
        upper, lower = _sides(y, eta)
        return np.asarray(np.nan_to_num(np.column_stack([upper, -lower]), posinf=0))

    def barrier(self, y: Floats, excluded: Mask) -> Floats:
        upper, lower = np.where(excluded, IMPOSSIBLE, 0).T
        return _spread(y, upper, -lower, self.width)

    def _log_probability(self, upper: Floats, lower: Floats) -> Floats:
        """NaN where the thresholds are out of order, which makes a solver shorten its step."""
        high, low = map(self.link.log_cdf, _in_lower_tail(upper, lower))
        gap = low - high
        return high + np.where(gap < -1, np.log1p(-np.exp(gap)), np.log(-np.expm1(gap)))

    def _slopes(self, upper: Floats, lower: Floats) -> tuple[Floats, Floats]:
        """The density at each side, over the class's probability."""
        own, density = self._log_probability(upper, lower), self.link.log_density
        return np.exp(density(upper) - own), np.exp(density(lower) - own)


class OrdinalProbit(Ordinal):
    steepness, ratio, link = 2.0, None, PROBIT


def _padded(eta: Floats) -> Floats:
    return np.pad(eta, ((0, 0), (1, 1)), constant_values=(np.inf, -np.inf))


def _sides(y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    rows, classes = np.arange(len(y)), y.astype(np.intp)
    upper = np.where(classes > 0, eta[rows, classes - 1], np.inf)
    last = eta.shape[1]
    return upper, np.where(classes < last, eta[rows, np.minimum(classes, last - 1)], -np.inf)


def _spread(y: Floats, upper: Floats, lower: Floats, width: int) -> Floats:
    """The inverse of `_sides`, with 0 in each row's other columns."""
    rows, classes = np.arange(len(y)), y.astype(np.intp)
    padded = np.zeros((len(y), width + 2))
    padded[rows, classes], padded[rows, classes + 1] = upper, lower
    return padded[:, 1:-1]


def _in_lower_tail(upper: Floats, lower: Floats) -> tuple[Floats, Floats]:
    """An interval of the same probability, mirrored where F would be too near 1 to subtract."""
    mirrored = upper > -lower
    return np.where(mirrored, -lower, upper), np.where(mirrored, -upper, lower)
