"""Estimates a negative binomial's θ by maximum likelihood, in turns with the coefficients."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import special

from headwater_models.regression.families.counts import NegativeBinomial, log_ratio
from headwater_models.regression.numerics.blocks import Floats, heartbeat
from headwater_models.regression.solvers.newton import newton
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.solution import Solution

MAX_TURNS = 100
LEAST_LOG_THETA = -30.0
POISSON = 1e8  # a θ of this many times the mean count adds nothing to a Poisson variance

Solver = Callable[[Objective, Floats | None], Solution]


def maximize(
    objective: Objective,
    start: Floats | None = None,
    *,
    rough: bool = False,
    solve: Solver | None = None,
) -> tuple[Objective, Solution]:
    """Solve, by default with Newton's method. The objective comes back with its family's alpha."""
    solve = solve or (lambda objective, start: newton(objective, start, rough=rough))
    solution = solve(objective, start)
    if not objective.family.has_alpha:
        return objective, solution
    iterations, tolerance = solution.iterations, 1e-3 if rough else 1e-10
    for _ in range(MAX_TURNS):
        updated = _with_best_alpha(objective, solution.eta)
        old, new = objective.family.alpha, updated.family.alpha
        if abs(new - old) <= tolerance * (new + 1 / _typical_count(objective)):
            return objective, replace(solution, iterations=iterations)
        objective = updated
        solution = solve(objective, solution.theta if solution.converged else None)
        iterations += solution.iterations
    return objective, replace(solution, iterations=iterations, converged=False, root=None)


def null_model(objective: Objective, *, own_alpha: bool) -> tuple[Objective, Floats]:
    """The objective and `eta` without predictors. With `own_alpha`, θ is estimated again."""
    if not objective.family.has_alpha:
        return objective, objective.null_eta()
    if not objective.intercept:
        eta = objective.null_eta()
        return (_with_best_alpha(objective, eta) if own_alpha else objective), eta
    null = replace(objective, matrix=np.ones((len(objective.y), 1)), shrinkage=None)
    null, solution = maximize(null) if own_alpha else (null, newton(null))
    return replace(objective, family=null.family), solution.eta


def theta_std_error(objective: Objective, eta: Floats) -> float:
    """From the observed information at fixed means, as in MASS's `glm.nb`."""
    score, theta, step = _theta_score(objective, eta), 1 / objective.family.alpha, 1e-4
    below, above = (score(math.log(theta * (1 + sign * step))) for sign in (-1, 1))
    return float(np.sqrt(np.divide(2 * step * theta, below - above)))


def _typical_count(objective: Objective) -> float:
    return max(objective.total(objective.y) / objective.total_weight, 1)


def _with_best_alpha(objective: Objective, eta: Floats) -> Objective:
    from scipy.optimize import brentq

    score, most = _theta_score(objective, eta), math.log(POISSON * _typical_count(objective))
    if not score(most) < 0:  # the likelihood rises all the way to the Poisson family
        return replace(objective, family=NegativeBinomial(0))
    low = high = min(-math.log(objective.family.alpha or 1), most)
    while score(low) < 0 and low > LEAST_LOG_THETA:
        low, high = low - 1, low
    while score(high) > 0:
        low, high = high, min(high + 1, most)
    log_theta = brentq(score, low, high, xtol=1e-12) if score(low) > 0 else low
    return replace(objective, family=NegativeBinomial(0, math.exp(-log_theta)))


def _theta_score(objective: Objective, eta: Floats) -> Callable[[float], float]:
    """The log-likelihood's derivative in θ, as a function of log θ.

    It is of order 1 / θ², so each of its two parts has a series for where the terms would cancel.
    """
    y, mean = objective.y, np.exp(eta[:, 0])
    distinct, positions = np.unique(y, return_inverse=True)
    weights = np.bincount(positions, objective.row_weights)

    @cache
    def score(log_theta: float) -> float:
        heartbeat()
        theta = math.exp(log_theta)
        both = theta + distinct
        if theta < 1e3:
            gammas = special.digamma(both) - special.digamma(theta) - np.log1p(distinct / theta)
        else:
            gammas = distinct / (2 * theta * both) * (1 + (theta + both) / (6 * theta * both))
        u = (y - mean) / (theta + mean)
        exact = log_ratio(theta + y, theta + mean, y - mean) - u
        logs = np.where(np.abs(u) > 1e-4, exact, u * u * (u * (1 / 3 - u / 4) - 1 / 2))
        return float(gammas @ weights) + objective.total(logs)

    return score
