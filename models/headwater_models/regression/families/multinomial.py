"""Unordered classes, each with its own log odds against the reference."""

from collections.abc import Iterator

import numpy as np

from headwater_models.regression.families.base import IMPOSSIBLE, Family, log_odds, weighted
from headwater_models.regression.numerics.blocks import Floats, Mask, blocks
from headwater_models.regression.numerics.factorization import gram


class Multinomial(Family):
    loss_name, loss_scale = "log_loss", 0.5
    max_classes = 100
    per_class, one_mean = True, False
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
        return log_odds(y, weights, self.outputs + 1)

    def residual(self, y: Floats, eta: Floats) -> Floats:
        own = y[:, None] == np.arange(self.outputs + 1)
        others = np.where(own, 0, self.probabilities(eta))
        return np.where(own, others.sum(axis=1, keepdims=True), -others)[:, 1:]

    def information(self, matrix: Floats, eta: Floats, weights: Floats | None) -> Floats:
        count, width = matrix.shape
        probs = self.probabilities(eta)
        total = np.zeros((self.outputs * width,) * 2)
        for rows in blocks(count, len(total)):
            roots = weighted(np.ones(rows.stop - rows.start), weights, rows) ** 0.5
            spread = _outer(probs[rows, 1:] * roots[:, None], matrix[rows])
            total -= spread.T @ spread
        for k in range(1, self.outputs + 1):
            others = probs[:, :k].sum(axis=1) + probs[:, k + 1 :].sum(axis=1)
            own = slice((k - 1) * width, k * width)
            total[own, own] = gram(matrix, weighted(probs[:, k] * others, weights))
        return total

    def information_rows(
        self, matrix: Floats, eta: Floats, weights: Floats | None
    ) -> Iterator[Floats]:
        # diag(p) - ppᵀ = Σ p_k (e_k - p)(e_k - p)ᵀ
        for rows in blocks(len(matrix), self.outputs * matrix.shape[1]):
            for k, prob in enumerate(self.probabilities(eta[rows]).T):
                roots = np.sqrt(weighted(prob, weights, rows))[:, None]
                yield _outer(self.residual(np.full(len(prob), k), eta[rows]) * roots, matrix[rows])

    def margins(self, y: Floats, eta: Floats) -> Floats:
        logits = np.column_stack([np.zeros(len(eta)), eta])
        return np.asarray(np.take_along_axis(logits, y.astype(np.intp)[:, None], axis=1) - logits)

    def barrier(self, y: Floats, excluded: Mask) -> Floats:
        return np.asarray(IMPOSSIBLE * excluded[:, :1] - IMPOSSIBLE * excluded[:, 1:])


def _outer(left: Floats, right: Floats) -> Floats:
    """Row by row: (rows, a) and (rows, b) to (rows, a * b)."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
