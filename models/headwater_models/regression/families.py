"""The regression families: each one's likelihood, and which options and statistics apply to it.

`eta` is the linear predictor, of shape (rows, outputs). Classes are coded from 0, the reference.
To add a family, write its class here and add its name to `options.FamilyName`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from headwater_models.regression.numerics.blocks import Floats, Mask, blocks
from headwater_models.regression.numerics.factorization import gram, weighted_blocks

IMPOSSIBLE = 800.0  # exp(-800) is exactly 0


FAMILIES: dict[str, type["Family"]] = {}


class Family(ABC):
    """`score`, `curvature` and `mean_slope` default to those of a canonical link."""

    loss_name = "mean_deviance"
    loss_scale = 1.0  # the reported loss divided by the mean deviance
    linear = False  # fitted by least squares, with an estimated error variance
    counts = False  # the response is a count
    max_classes = 0  # 0 for a numeric response
    per_class = False  # each class but the reference has its own coefficients
    has_firth = False  # implements `firth_terms`
    option: str | None = None  # which of `event`, `reference` and `exposure` applies
    ratio: str | None = None  # the field that reports exp(coefficient)

    def __init_subclass__(cls, name: str) -> None:
        FAMILIES[name] = cls

    def __init__(self, classes: int) -> None:
        self.outputs = classes - 1 if self.per_class else 1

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
        return gram(matrix, _times(self.curvature(eta), weights))

    def information_rows(
        self, matrix: Floats, eta: Floats, weights: Floats | None
    ) -> Iterator[Floats]:
        """Blocks whose Gram matrices add up to the information, for QR."""
        return weighted_blocks(matrix, _times(self.curvature(eta), weights))

    def margins(self, y: Floats, eta: Floats) -> Floats:
        """How strongly `eta` rules out each outcome that a row did not have. Linear in `eta`."""
        return np.zeros_like(eta)

    def barrier(self, y: Floats, excluded: Mask) -> Floats:
        """An offset that makes the outcomes marked among the `margins` impossible."""
        return IMPOSSIBLE * self.margins(y, np.ones(excluded.shape)) * excluded


class Gaussian(Family, name="gaussian"):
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


class Binomial(Family, name="binomial"):
    loss_name, loss_scale = "log_loss", 0.5
    max_classes = 2
    has_firth = True
    option, ratio = "event", "odds_ratio"

    def mean(self, eta: Floats) -> Floats:
        return np.asarray(special.expit(eta))

    def variance(self, eta: Floats) -> Floats:
        odds: Floats = np.exp(-np.abs(eta[:, 0]))
        return odds / np.square(1 + odds)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        margin = (2 * y - 1) * eta[:, 0]  # unlike SciPy's log_expit, NumPy's exp is vectorised
        return np.asarray(2 * (np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0)))

    def null(self, y: Floats, weights: Floats | None, offset: Floats | None) -> Floats:
        return _log_odds(y, weights, 2)

    def residual(self, y: Floats, eta: Floats) -> Floats:
        sign = 2 * y[:, None] - 1
        return np.asarray(sign / (1 + np.exp(sign * eta)))  # y - p would cancel as p nears y

    def margins(self, y: Floats, eta: Floats) -> Floats:
        return (2 * y[:, None] - 1) * eta

    def firth_terms(self, eta: Floats) -> tuple[Floats | float, float]:
        return 0.5 - self.mean(eta)[:, 0], 1


class Poisson(Family, name="poisson"):
    counts = has_firth = True
    option, ratio = "exposure", "rate_ratio"

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def variance(self, eta: Floats) -> Floats:
        return np.exp(eta[:, 0])

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        gap = eta[:, 0] - np.log(np.where(y > 0, y, 1))
        return np.where(y > 0, 2 * y * (np.expm1(gap) - gap), 2 * np.exp(gap))

    def null(self, y: Floats, weights: Floats | None, offset: Floats | None) -> Floats:
        exposure = 1 if offset is None else np.average(np.exp(offset[:, 0]), weights=weights)
        return np.array([np.log(max(np.average(y, weights=weights), 1e-300) / exposure)])

    def saturated(self, y: Floats) -> Floats:
        large = np.maximum(y, 1e4)  # above this, Stirling's series avoids cancellation
        stirling = -0.5 * np.log(2 * math.pi * large) - 1 / (12 * large)
        exact = special.xlogy(y, y) - y - special.gammaln(y + 1)
        return np.asarray(np.where(y < 1e4, exact, stirling))

    def margins(self, y: Floats, eta: Floats) -> Floats:
        return np.where(y[:, None] == 0, -eta, 0)

    def firth_terms(self, eta: Floats) -> tuple[Floats | float, float]:
        return 0.5, 0


class Multinomial(Family, name="multinomial"):
    loss_name, loss_scale = "log_loss", 0.5
    max_classes = 100
    per_class = True
    option, ratio = "reference", "odds_ratio"

    def mean(self, eta: Floats) -> Floats:
        return self.probabilities(eta)[:, 1:]

    def variance(self, eta: Floats) -> Floats:
        return np.full(len(eta), 0.5)  # Böhning 1992

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        margins = self.margins(y, eta)
        least = margins.min(axis=1)
        return np.asarray(2 * (np.log(np.exp(least[:, None] - margins).sum(axis=1)) - least))

    def null(self, y: Floats, weights: Floats | None, offset: Floats | None) -> Floats:
        return _log_odds(y, weights, self.outputs + 1)

    def residual(self, y: Floats, eta: Floats) -> Floats:
        own = y[:, None] == np.arange(self.outputs + 1)
        others = np.where(own, 0, self.probabilities(eta))
        return np.where(own, others.sum(axis=1, keepdims=True), -others)[:, 1:]

    def information(self, matrix: Floats, eta: Floats, weights: Floats | None) -> Floats:
        count, width = matrix.shape
        probs = self.probabilities(eta)
        total = np.zeros((self.outputs * width,) * 2)
        for rows in blocks(count, len(total)):
            roots = _times(np.ones(rows.stop - rows.start), weights, rows) ** 0.5
            spread = _outer(probs[rows, 1:] * roots[:, None], matrix[rows])
            total -= spread.T @ spread
        for k in range(1, self.outputs + 1):
            others = probs[:, :k].sum(axis=1) + probs[:, k + 1 :].sum(axis=1)
            own = slice((k - 1) * width, k * width)
            total[own, own] = gram(matrix, _times(probs[:, k] * others, weights))
        return total

    def information_rows(
        self, matrix: Floats, eta: Floats, weights: Floats | None
    ) -> Iterator[Floats]:
        # diag(p) - ppᵀ = Σ p_k (e_k - p)(e_k - p)ᵀ
        for rows in blocks(len(matrix), self.outputs * matrix.shape[1]):
            for k, prob in enumerate(self.probabilities(eta[rows]).T):
                roots = np.sqrt(_times(prob, weights, rows))[:, None]
                yield _outer(self.residual(np.full(len(prob), k), eta[rows]) * roots, matrix[rows])

    def margins(self, y: Floats, eta: Floats) -> Floats:
        logits = np.column_stack([np.zeros(len(eta)), eta])
        return np.asarray(np.take_along_axis(logits, y.astype(np.intp)[:, None], axis=1) - logits)

    def barrier(self, y: Floats, excluded: Mask) -> Floats:
        return np.asarray(IMPOSSIBLE * excluded[:, :1] - IMPOSSIBLE * excluded[:, 1:])


def families_that(test: Callable[[type[Family]], object], joiner: str = "and") -> str:
    """The names of the families that pass `test`, for a message."""
    return f" {joiner} ".join(name for name, family in FAMILIES.items() if test(family))


def _log_odds(y: Floats, weights: Floats | None, classes: int) -> Floats:
    counts = np.bincount(y.astype(np.intp), weights, classes)
    logs: Floats = np.log(np.where(counts > 0, counts, counts[counts > 0].min() / 2))
    return np.asarray(logs[1:] - logs[0])


def _times(values: Floats, weights: Floats | None, rows: slice = slice(None)) -> Floats:
    return values if weights is None else values * weights[rows]


def _outer(left: Floats, right: Floats) -> Floats:
    """Row by row: (rows, a) and (rows, b) to (rows, a * b)."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
