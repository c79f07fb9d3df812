"""Firth's (1993) bias-reduced fit: the likelihood times Jeffreys' prior. It is always finite."""

import numpy as np

from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.solution import Solution

MAX_ITERATIONS = 1000


def firth(objective: Objective) -> Solution:
    family, matrix = objective.family, objective.matrix
    theta = objective.start()
    loss, eta, root = _evaluate(objective, theta)
    for iteration in range(1, MAX_ITERATIONS + 1):
        hat = objective.leverages(eta, root)
        extra_score, extra_weight = family.firth_terms(eta)
        score = (objective.scores(eta)[:, 0] + hat * extra_score) @ matrix
        # With the leverages held fixed, this is an ordinary fit with pseudo-observations added.
        information = family.information(matrix, eta, objective.row_weights + hat * extra_weight)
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
