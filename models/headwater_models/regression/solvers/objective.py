"""What every solver minimises: half the weighted deviance, plus any ridge penalty."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from headwater_models.regression.families import Family
from headwater_models.regression.numerics.blocks import Floats, Indices, blocks, by_stripes
from headwater_models.regression.numerics.factorization import (
    SAFE_INFLATION,
    gram,
    householder,
    invert_triangle,
    safe_cholesky,
    weighted_blocks,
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
    unit: float = 1  # of `y`, in the response's units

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

    def null_eta(self) -> Floats:
        eta = np.zeros((len(self.y), self.family.width))
        if self.intercept:
            eta += self.family.null(self.y, self.weights, self.offset)
        return eta if self.offset is None else eta + self.offset

    def coefficients(self, theta: Floats) -> Floats:
        """(columns, outputs)."""
        outputs = self.family.outputs
        return theta[: outputs * self.matrix.shape[1]].reshape(outputs, -1).T

    def gaps(self, theta: Floats) -> Floats:
        """The parameters, or rows of a matrix, after the coefficients. An ordinal fit has some."""
        return theta[self.family.outputs * self.matrix.shape[1] :]

    def for_new_rows(self, products: Floats, theta: Floats, y: Floats) -> Floats:
        """Other rows' `eta`, from their matrix's product with the coefficients."""
        return products

    def linear(self, theta: Floats) -> Floats:
        columns = self.coefficients(theta)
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

    def score_columns(self, scores: Floats, rows: slice = slice(None)) -> Iterator[Floats]:
        """For each parameter, the rows' derivatives in it, from their derivatives in `eta`."""
        return (score * column for score in scores.T for column in self.matrix[rows].T)

    def summed_scores(self, scores: Floats, rows: slice) -> Floats:
        """The sum of each of `score_columns`."""
        return (scores.T @ self.matrix[rows]).ravel()

    def gradient(self, theta: Floats, eta: Floats) -> Floats:
        def score(rows: slice) -> Floats:
            return self.summed_scores(self.scores(eta, rows), rows)

        penalty = self.penalty_root.T @ (self.penalty_root @ theta)
        return np.asarray(penalty - sum(by_stripes(score, *self.matrix.shape)))

    def leverages(self, eta: Floats, root: Floats) -> Floats:
        """The diagonal of the hat matrix, for a family with one output."""
        squares = np.empty(len(eta))
        for rows in blocks(*self.matrix.shape):
            projected = self.matrix[rows] @ root
            squares[rows] = np.einsum("ij,ij->i", projected, projected)
        return squares * self.family.curvature(eta) * self.row_weights

    def information(self, eta: Floats, *, observed: bool = False) -> Floats:
        if observed and not self.family.canonical:
            return gram(self.matrix, self.family.observed_curvature(self.y, eta) * self.row_weights)
        return self.family.information(self.matrix, eta, self.weights)

    def information_rows(self, eta: Floats, *, observed: bool = False) -> Iterator[Floats]:
        """Blocks whose Gram matrices add up to the information, for QR."""
        if observed and not self.family.canonical:
            curvatures = self.family.observed_curvature(self.y, eta)
            return weighted_blocks(self.matrix, curvatures * self.row_weights)
        return self.family.information_rows(self.matrix, eta, self.weights)

    def rows_left(self, barrier: Floats) -> Iterator[Floats]:
        """Blocks that span the directions in which the outcomes not ruled out are informative."""
        return self.family.information_rows(self.matrix, barrier, None)

    def inverse_root(
        self,
        eta: Floats,
        span: Floats | None = None,
        information: Floats | None = None,
        *,
        observed: bool = False,
    ) -> Floats:
        """F with FFᵀ the inverse Hessian, among the directions of `span` if given."""
        if information is None:
            information = self.information(eta, observed=observed)
        hessian = information if self.shrinkage is None else information + self.penalty_matrix
        within = hessian if span is None else span.T @ hessian @ span
        if factors := safe_cholesky(within, 100 * SAFE_INFLATION):
            inverse = factors[1]
        else:
            rows = self.information_rows(eta, observed=observed)
            parts = itertools.chain([self.penalty_root], rows)
            root = householder((p if span is None else p @ span for p in parts), len(within))
            inverse = invert_triangle(root)
            if not np.isfinite(inverse).all():
                raise np.linalg.LinAlgError("The Hessian is singular.")
        return inverse if span is None else span @ inverse
