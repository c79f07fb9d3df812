"""Laplace's approximation to the deviance of a generalised linear mixed model, and its gradient.

It is the deviance at the modes of u, plus |u|² and log det A. As in lme4, the weights in that
determinant are the expected information, which is the observed one only under a canonical link.
"""

import numpy as np

from headwater_models.regression.mixed.factor import Factorization, factorize, transform
from headwater_models.regression.mixed.parameters import (
    FLOOR,
    Evaluation,
    Point,
    diagonal_blocks,
    explained,
    level_sums,
)
from headwater_models.regression.mixed.structure import Structure
from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.numerics.factorization import gram, invert_triangle
from headwater_models.regression.solvers.objective import Objective

MAX_ITERATIONS = 100
TOLERANCE = 1e-10  # of a change in the linear predictor
NEAR = 0.3  # a step so small that the weights hardly change, and their factor can be used again


class LaplaceDeviance:
    """Each evaluation starts from the effects that the last one found."""

    def __init__(self, structure: Structure, objective: Objective) -> None:
        self.structure, self.objective = structure, objective
        self.effects = np.zeros((structure.size, 1))

    def __call__(self, point: Point) -> Evaluation:
        structure, objective, roots = self.structure, self.objective, point.roots
        transposed, matrix = [root.T for root in roots], objective.matrix
        modes, eta, factor = self._modes(point)
        weights = observed_weights(objective, eta)
        crossed = np.column_stack([structure.transposed @ (weights * c) for c in matrix.T])
        slopes = factor.solve(structure.times(transposed, crossed))
        residuals = matrix - structure.design @ structure.times(roots, slopes)
        beta_information = gram(residuals, weights) + slopes.T @ slopes
        beta_root = invert_triangle(
            np.asarray(np.linalg.cholesky(beta_information, upper=True), float)
        )

        directions = point.directions(structure, modes[:, 0])
        across = slopes.T @ directions
        own = directions.T @ (directions - factor.solve(directions))
        own += across.T @ beta_root @ (beta_root.T @ across)
        information = np.block([[own, 2 * across.T], [2 * across, 2 * beta_information]])

        fisher = factor
        if not objective.family.canonical:
            fisher = factorize(
                structure, structure.products(expected_weights(objective, eta)), roots
            )
        inverse = fisher.inverse(overwrite=fisher is not factor)
        leverages = structure.quadratic_forms(transform(structure, inverse, transposed))
        # The determinant moves with the weights, and so with the modes.
        pull = (leverages * _weight_slopes(objective, eta))[:, None]
        shift = factor.solve(structure.times(transposed, structure.transposed @ pull))
        conditional = diagonal_blocks(structure, inverse)
        return Evaluation(
            point,
            self._penalized(modes, eta) + fisher.log_determinant,
            [explained(blocks) for blocks in conditional],
            level_sums(structure, modes - shift, modes),
            (residuals.T @ (pull - 2 * objective.scores(eta)) - 2 * slopes.T @ modes)[:, 0],
            information,
            point.beta,
            beta_root,
            1,
            modes[:, 0],
            slopes,
            conditional,
        )

    def _modes(self, point: Point) -> tuple[Floats, Floats, Factorization]:
        """u by Newton's method, the linear predictor there, and the factor of the Hessian."""
        structure, objective, roots = self.structure, self.objective, point.roots
        transposed = [root.T for root in roots]
        modes, eta = self._start(point)
        value, previous = self._penalized(modes, eta), np.inf
        factor, reuses = None, 0
        for _ in range(MAX_ITERATIONS):
            if factor is None:
                products = structure.products(observed_weights(objective, eta))
                factor, reuses = factorize(structure, products, roots), 0
            scores = structure.times(transposed, structure.transposed @ objective.scores(eta))
            step = factor.solve(scores - modes)
            change = structure.design @ structure.times(roots, step)
            size = float(np.abs(change).max())
            if not reuses and (size < TOLERANCE or previous / 2 < size < 1e-6):
                self.effects = structure.times(roots, modes + step)
                return modes + step, eta + change, factor
            for _ in range(60):
                trial = self._penalized(modes + step, eta + change)
                if trial <= value + 1e-10 * (1 + value) or size < 1e-6:
                    break
                step, change = step / 2, change / 2
            else:
                break
            modes, eta, value = modes + step, eta + change, trial
            slow = reuses and size > previous / 3
            previous, reuses = size, reuses + 1
            if slow or not TOLERANCE < size < NEAR:
                factor = None
        raise np.linalg.LinAlgError("The modes of the random effects were not found.")

    def _start(self, point: Point) -> tuple[Floats, Floats]:
        structure, fixed = self.structure, self.objective.eta(point.beta)
        inverses = [
            (c.axes * c.sds / (np.square(c.sds) + 100 * FLOOR)).T for c in point.covariances
        ]
        modes = structure.times(inverses, self.effects)
        eta = fixed + structure.design @ structure.times(point.roots, modes)
        if self._penalized(modes, eta) < self.objective.deviance(fixed):
            return modes, eta
        return np.zeros_like(modes), fixed

    def _penalized(self, modes: Floats, eta: Floats) -> float:
        return self.objective.deviance(eta) + float(np.square(modes).sum())


def expected_weights(objective: Objective, eta: Floats) -> Floats:
    return objective.family.curvature(eta) * objective.row_weights


def observed_weights(objective: Objective, eta: Floats) -> Floats:
    return objective.family.observed_curvature(objective.y, eta) * objective.row_weights


def _weight_slopes(objective: Objective, eta: Floats) -> Floats:
    """The derivative of each row's expected weight in its linear predictor, to nine digits."""
    step = 2.0**-14
    above, below = (expected_weights(objective, eta + change) for change in (step, -step))
    return (above - below) / (2 * step)
