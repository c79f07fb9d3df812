"""The deviance of a linear mixed model, ML or REML, minimised over β and the error variance."""

import itertools
import math

import numpy as np

from headwater_models.regression.mixed.factor import factorize
from headwater_models.regression.mixed.parameters import (
    Evaluation,
    Point,
    diagonal_blocks,
    explained,
    level_sums,
)
from headwater_models.regression.mixed.structure import Structure
from headwater_models.regression.numerics.blocks import Floats, blocks
from headwater_models.regression.numerics.factorization import gram, householder, invert_triangle

CANCELLED = 1e-5  # a sum of squares that falls to this share is computed again from the rows


class LinearDeviance:
    """`columns` holds X and then y, orthogonal under the weights. An evaluation reads no row."""

    def __init__(
        self, structure: Structure, columns: Floats, weights: Floats, df: float, reml: bool
    ) -> None:
        self.structure, self.columns, self.weights = structure, columns, weights
        self.df, self.reml = df, reml
        self.products = structure.products(weights)
        self.crossed = np.column_stack([structure.transposed @ (weights * c) for c in columns.T])
        self.gram = gram(columns, weights)

    def __call__(self, point: Point) -> Evaluation:
        structure, roots = self.structure, point.roots
        factor = factorize(structure, self.products, roots)
        projected = structure.times([root.T for root in roots], self.crossed)
        solved = factor.solve(projected)
        triangle = self._triangle(self.gram - projected.T @ solved, solved, roots)
        inverse = invert_triangle(triangle[:-1, :-1])
        beta, dispersion = inverse @ triangle[:-1, -1], float(triangle[-1, -1] ** 2 / self.df)
        deviance = factor.log_determinant + self.df * (1 + math.log(2 * math.pi * dispersion))
        slopes = solved[:, :-1]
        modes = solved[:, -1] - slopes @ beta

        standard, absorbed = modes / math.sqrt(dispersion), slopes @ inverse
        directions = point.directions(structure, standard)
        through_beta, through_scale = absorbed.T @ directions, standard @ directions
        information = directions.T @ (directions - factor.solve(directions))
        information -= through_beta.T @ through_beta
        information -= np.outer(through_scale, through_scale) / self.df

        conditional = diagonal_blocks(structure, factor.inverse(overwrite=True))
        expected = [explained(blocks) for blocks in conditional]
        if self.reml:
            deviance += 2 * float(np.log(np.abs(np.diag(triangle)[:-1])).sum())
            for total, part in zip(
                expected, level_sums(structure, absorbed, absorbed), strict=True
            ):
                total -= part
        return Evaluation(
            point,
            deviance,
            expected,
            level_sums(structure, standard[:, None], standard[:, None]),
            np.zeros(0),
            information,
            beta,
            inverse * math.sqrt(dispersion),
            dispersion,
            modes,
            slopes,
            conditional,
        )

    def _triangle(self, reduced: Floats, solved: Floats, roots: list[Floats]) -> Floats:
        """R with RᵀR = `reduced`, the Gram matrix of the columns under the marginal covariance."""
        norms = np.sqrt(np.diag(self.gram))
        if np.linalg.eigvalsh(reduced / norms / norms[:, None])[0] > CANCELLED:
            return np.asarray(np.linalg.cholesky(reduced, upper=True), np.float64)
        residuals = self.columns - self.structure.design @ self.structure.times(roots, solved)
        residuals *= np.sqrt(self.weights)[:, None]
        parts = ((part[rows] for rows in blocks(*part.shape)) for part in (residuals, solved))
        return householder(itertools.chain.from_iterable(parts), len(reduced))
