"""What every solver minimises: half the weighted deviance, plus any ridge penalty."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from headwater_models.regression.families import Family
from headwater_models.regression.numerics.blocks import Floats, Indices, blocks, by_stripes
from headwater_models.regression.numerics.factorization import (
    SAFE_INFLATION,
    householder,
    invert_triangle,
    safe_cholesky,
)


@dataclass(frozen=True)
class Objective:
    """Parameters `theta` are flat: one output's coefficients, then the next one's."""

    matrix: Floats  # (rows, columns)
    y: Floats
    family: Family
    intercept: bool  # whether the first column is constant
    weights: Floats | None = None
    offset: Floats | None = None  # (rows, outputs)
    shrinkage: Floats | None = None  # (columns,): the penalty is Σ (shrinkage · theta)²

    @property
    def size(self) -> int:
        return int(self.matrix.shape[1]) * self.family.outputs

    @cached_property
    def total_weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @cached_property
    def penalty_root(self) -> Floats:
        """A with penalty |A theta|².

        Classes are penalised about their mean, so that the reference class makes no difference.
        """
        if self.shrinkage is None:
            return np.zeros((0, self.size))
        outputs = self.family.outputs
        coupling = np.eye(outputs) - (self.family.outputs > 1) / (outputs + 1)
        return np.asarray(np.kron(np.linalg.cholesky(coupling).T, np.diag(self.shrinkage)))

    @cached_property
    def penalty_matrix(self) -> Floats:
        return self.penalty_root.T @ self.penalty_root

    def take(self, rows: Indices | slice) -> "Objective":
        return replace(
            self,
            matrix=self.matrix[rows],
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            offset=None if self.offset is None else self.offset[rows],
        )

    def start(self) -> Floats:
        """The null model."""
        theta = np.zeros((self.family.outputs, self.matrix.shape[1]))
        if self.intercept:
            theta[:, 0] = self.family.null(self.y, self.weights, self.offset) / self.matrix[0, 0]
        return theta.ravel()

    def linear(self, theta: Floats) -> Floats:
        columns = theta.reshape(self.family.outputs, -1).T
        parts = by_stripes(lambda rows: self.matrix[rows] @ columns, *self.matrix.shape)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def eta(self, theta: Floats) -> Floats:
        return self.linear(theta) if self.offset is None else self.linear(theta) + self.offset

    def deviance(self, eta: Floats) -> float:
        return self.total(self.family.deviance(self.y, eta))

    def total(self, values: Floats) -> float:
        return float(values.sum() if self.weights is None else values @ self.weights)

    def centered_squares(self, values: Floats) -> float:
        """The weighted sum of squares about the weighted mean."""
        return self.total(np.square(values - np.average(values, weights=self.weights)))

    def loss(self, theta: Floats, eta: Floats) -> float:
        return (self.deviance(eta) + float(np.square(self.penalty_root @ theta).sum())) / 2

    def scores(self, eta: Floats, rows: slice = slice(None)) -> Floats:
        """The weighted derivatives of the log-likelihood in `eta`, (rows, outputs)."""
        score = self.family.score(self.y[rows], eta[rows])
        return score if self.weights is None else score * self.weights[rows, None]

    def gradient(self, theta: Floats, eta: Floats) -> Floats:
        def score(rows: slice) -> Floats:
            return (self.scores(eta, rows).T @ self.matrix[rows]).ravel()

        penalty = self.penalty_root.T @ (self.penalty_root @ theta)
        return np.asarray(penalty - sum(by_stripes(score, *self.matrix.shape)))

    def leverages(self, eta: Floats, root: Floats) -> Floats:
        """The diagonal of the hat matrix, for a family with one output."""
        squares = np.empty(len(eta))
        for rows in blocks(*self.matrix.shape):
            projected = self.matrix[rows] @ root
            squares[rows] = np.einsum("ij,ij->i", projected, projected)
        return squares * self.family.curvature(eta) * self.row_weights

    def inverse_root(
        self, eta: Floats, span: Floats | None = None, information: Floats | None = None
    ) -> Floats:
        """F with FFᵀ the inverse Hessian, among the directions of `span` if given."""
        if information is None:
            information = self.family.information(self.matrix, eta, self.weights)
        hessian = information if self.shrinkage is None else information + self.penalty_matrix
        within = hessian if span is None else span.T @ hessian @ span
        if factors := safe_cholesky(within, 100 * SAFE_INFLATION):
            inverse = factors[1]
        else:
            rows = self.family.information_rows(self.matrix, eta, self.weights)
            parts = itertools.chain([self.penalty_root], rows)
            root = householder((p if span is None else p @ span for p in parts), len(within))
            inverse = invert_triangle(root)
            if not np.isfinite(inverse).all():
                raise np.linalg.LinAlgError("The Hessian is singular.")
        return inverse if span is None else span @ inverse
