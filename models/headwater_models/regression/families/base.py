"""What every family provides, and the gaussian family."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy import special

from headwater_models.regression.numerics.blocks import Floats, Mask
from headwater_models.regression.numerics.factorization import gram, weighted_blocks

IMPOSSIBLE = 800.0  # exp(-800) is exactly 0


class Family(ABC):
    """`score`, `curvature` and `mean_slope` default to those of a canonical link."""

    loss_name = "mean_deviance"
    loss_scale = 1.0  # the reported loss divided by the mean deviance
    linear = False  # fitted by least squares, with an estimated error variance
    quasi = False  # has no likelihood, and estimates a dispersion from Pearson's χ²
    canonical = True  # the observed information is the expected one
    counts = False  # the response is a count
    max_classes = 0  # 0 for a numeric response
    per_class = False  # each class but the reference has its own coefficients
    ordered = False  # the classes share their coefficients, and have thresholds between them
    one_mean = True  # a row has one fitted mean, and so one residual and one leverage
    has_alpha = False  # `alpha` is estimated with the coefficients
    has_firth = False  # implements `firth_terms`
    steepness = 1.0  # how fast an outcome's probability nears 0 along `eta`, against a logit's
    option: str | None = None  # which of `event`, `reference`, `order` and `exposure` applies
    ratio: str | None = None  # the field that reports exp(coefficient)

    def __init__(self, classes: int, alpha: float = 0) -> None:
        self.outputs = classes - 1 if self.per_class else 1  # sets of coefficients
        self.width = 1 if self.one_mean else classes - 1  # columns of `eta`
        self.alpha = alpha  # a negative binomial's variance is μ + alpha μ²

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """(rows, outputs)."""

    @abstractmethod
    def variance(self, eta: Floats) -> Floats:
        """(rows,). With several outputs, a bound on the curvature."""

    @abstractmethod
    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """(rows,)."""

    @abstractmethod
    def null(self, y: Floats, weights: Floats | None, offset: Floats | None) -> Floats:
        """The intercepts of the intercept-only model, (outputs,)."""

    def residual(self, y: Floats, eta: Floats) -> Floats:
        return y[:, None] - self.mean(eta)

    def score(self, y: Floats, eta: Floats) -> Floats:
        """The derivative of each row's log-likelihood in `eta`, (rows, outputs)."""
        return self.residual(y, eta)

    def curvature(self, eta: Floats) -> Floats:
        """Each row's Fisher information about `eta`, (rows,)."""
        return self.variance(eta)

    def observed_curvature(self, y: Floats, eta: Floats) -> Floats:
        """Minus the second derivative of each row's log-likelihood in `eta`, (rows,)."""
        return self.curvature(eta)

    def mean_slope(self, eta: Floats) -> Floats:
        """The derivative of the mean in `eta`, (rows,)."""
        return self.variance(eta)

    def probabilities(self, eta: Floats) -> Floats:
        """(rows, classes), the reference first. Only for a response with classes."""
        return np.asarray(special.softmax(np.column_stack([np.zeros(len(eta)), eta]), axis=1))

    def firth_terms(self, eta: Floats) -> tuple[Floats | float, float]:
        """What Firth's penalty adds to a row's score and to its weight, per unit of leverage."""
        raise NotImplementedError

    def saturated(self, y: Floats) -> Floats:
        """Each row's log-likelihood at a deviance of zero."""
        return np.zeros_like(y)

    def information(self, matrix: Floats, eta: Floats, weights: Floats | None) -> Floats:
        return gram(matrix, weighted(self.curvature(eta), weights))

    def information_rows(
        self, matrix: Floats, eta: Floats, weights: Floats | None
    ) -> Iterator[Floats]:
        """Blocks whose Gram matrices add up to the information, for QR."""
        return weighted_blocks(matrix, weighted(self.curvature(eta), weights))

    def margins(self, y: Floats, eta: Floats) -> Floats:
        """How strongly `eta` rules out each outcome that a row did not have. Linear in `eta`."""
        return np.zeros_like(eta)

    def barrier(self, y: Floats, excluded: Mask) -> Floats:
        """An offset that makes the outcomes marked among the `margins` impossible."""
        return IMPOSSIBLE * self.margins(y, np.ones(excluded.shape)) * excluded


class Gaussian(Family):
    loss_name = "mse"
    linear = True

    def mean(self, eta: Floats) -> Floats:
        return eta

    def variance(self, eta: Floats) -> Floats:
        return np.ones(len(eta))

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return np.square(y - eta[:, 0])

    def null(self, y: Floats, weights: Floats | None, offset: Floats | None) -> Floats:
        return np.array([np.average(y, weights=weights)])


def log_odds(y: Floats, weights: Floats | None, classes: int) -> Floats:
    counts = np.bincount(y.astype(np.intp), weights, classes)
    logs: Floats = np.log(np.where(counts > 0, counts, counts[counts > 0].min() / 2))
    return np.asarray(logs[1:] - logs[0])


def weighted(values: Floats, weights: Floats | None, rows: slice = slice(None)) -> Floats:
    return values if weights is None else values * weights[rows]
