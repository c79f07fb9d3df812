"""Firth's (1993) bias-reduced fit: the likelihood times Jeffreys' prior. It is always finite."""

import numpy as np

from headwater_models.regression.families import Binomial
from headwater_models.regression.numerics.blocks import Floats, blocks
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.solution import Solution

MAX_ITERATIONS = 1000


def leverages(objective: Objective, eta: Floats, root: Floats) -> Floats:
    """The diagonal of the hat matrix, for a family with one output."""
    squares = np.empty(len(eta))
    for rows in blocks(*objective.matrix.shape):
        projected = objective.matrix[rows] @ root
        squares[rows] = np.einsum("ij,ij->i", projected, projected)
    squares *= objective.family.variance(eta)
    return squares if objective.weights is None else squares * objective.weights


def firth(objective: Objective) -> Solution:
    family, matrix = objective.family, objective.matrix
    binomial = isinstance(family, Binomial)
    weights = 1 if objective.weights is None else objective.weights
    theta = objective.start()
    loss, eta, root = _evaluate(objective, theta)
    for iteration in range(1, MAX_ITERATIONS + 1):
        hat = leverages(objective, eta, root)
        skew = 0.5 - family.mean(eta)[:, 0] if binomial else 0.5
        score = (objective.scores(eta)[:, 0] + hat * skew) @ matrix
        # With the leverages held still this is an ordinary fit to `hat` extra cases a row.
        information = family.information(matrix, eta, weights + hat * binomial)
        inverse = objective.inverse_root(eta, information=information)
        step = inverse @ (inverse.T @ score)
        size = np.abs(objective.linear(step) / (1 + np.abs(eta))).max()
        if size < 1e-12:
            return Solution(theta, eta, root, "Firth", iteration)
        step /= max(1, size / 2)
        for _ in range(40):
            trial = _evaluate(objective, theta + step)
            if trial[0] <= loss + 1e-11 * (1 + abs(loss)):
                break
            step /= 2
        theta, (loss, eta, root) = theta + step, trial
    return Solution(theta, eta, root, "Firth", MAX_ITERATIONS, converged=bool(size < 1e-7))


def _evaluate(objective: Objective, theta: Floats) -> tuple[float, Floats, Floats]:
    eta = objective.eta(theta)
    root = objective.inverse_root(eta)
    return objective.loss(theta, eta) + float(np.log(np.abs(np.diag(root))).sum()), eta, root
