"""Newton's method for the likelihood families, which finds the maximum or proves separation."""

from dataclasses import replace

import numpy as np

from headwater_models.regression.numerics.blocks import Floats, Mask, heartbeat
from headwater_models.regression.numerics.factorization import householder, null_space
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.solution import Separation, Solution

MAX_ITERATIONS = 200
LARGE = 20_000  # rows
FAR = 6.0  # a margin at which an outcome's probability is nearly 0


def newton(objective: Objective, start: Floats | None = None, *, rough: bool = False) -> Solution:
    """A `rough` solution is good enough to score held-out rows, but not for standard errors."""
    rows = len(objective.y)
    if start is None:
        start = objective.start()
        plain = objective.shrinkage is None and not objective.family.ordered
        if rows > max(LARGE, 400 * objective.size) and plain:
            start = _warm_start(objective, start)
    tolerance = 1e-3 if rough else 1e-8 if rows > LARGE else 1e-12
    solution = _iterate(objective, objective, start, None, tolerance)
    if rough or objective.family.canonical or solution.root is None:
        return solution
    # The steps use the observed information. As in R's glm, standard errors use the expected.
    span = _complement(solution.separation.directions) if solution.separation else None
    return replace(solution, root=objective.inverse_root(solution.eta, span))


def _warm_start(objective: Objective, null: Floats) -> Floats:
    """A starting point found with the Hessian of a subsample, which is much cheaper."""
    rows = np.arange(0, len(objective.y), 13)
    part = objective.take(rows)
    trial = newton(part, rough=True)
    if not trial.converged or trial.root is None:
        return null
    root = trial.root * np.sqrt(part.total_weight / objective.total_weight)
    theta, best, least = trial.theta, null, np.inf
    for _ in range(3):
        gradient = root.T @ objective.gradient(theta, objective.eta(theta))
        if not gradient @ gradient < least / 4:
            return best
        best, least, theta = theta, gradient @ gradient, theta - root @ gradient
    return theta


def _iterate(
    whole: Objective,
    objective: Objective,
    theta: Floats,
    separation: Separation | None,
    tolerance: float,
) -> Solution:
    """Minimise `objective`, which is `whole` with the separated outcomes given probability 0."""
    span = None if separation is None else _complement(separation.directions)
    least_weight = 1 if objective.weights is None else objective.weights.min()
    eta = objective.eta(theta)
    loss, previous = objective.loss(theta, eta), np.inf
    for iteration in range(1, MAX_ITERATIONS + 1):
        heartbeat()
        try:
            root = objective.inverse_root(eta, span, observed=True)
        except np.linalg.LinAlgError:
            break
        gradient = root.T @ objective.gradient(theta, eta)
        step = -root @ gradient
        change = objective.linear(step)
        size = float((np.abs(change) / (1 + np.minimum(np.abs(eta), 1e3))).max())
        # A Newton step that moves no predictor by 1 shows that a finite maximum exists.
        if size < tolerance or previous / 2 < size < 1e-7:
            return Solution(
                theta + step, eta + change, root, "Newton", iteration, separation=separation
            )
        previous = size
        flat = gradient @ gradient < 1e-3 * least_weight + 1e-13 * loss
        moving = np.abs(change).max() > 0.3 / objective.family.steepness**2
        if flat and objective.shrinkage is None and moving:
            limit = _limit(whole, theta, eta, separation, tolerance)
            if limit:
                return replace(limit, iterations=iteration + limit.iterations)
        for _ in range(80):
            trial = objective.loss(theta + step, eta + change)
            if trial <= loss * (1 + 1e-11) + 1e-13 * least_weight:
                break
            step, change = step / 2, change / 2
        else:
            break
        theta, eta, loss = theta + step, eta + change, trial
    return Solution(theta, eta, None, "Newton", iteration, converged=False, separation=separation)


def _limit(
    whole: Objective, theta: Floats, eta: Floats, known: Separation | None, tolerance: float
) -> Solution | None:
    """The limiting fit under separation, or None if separation cannot be proved.

    The proof is a direction that raises the separated outcomes' margins and changes no others.
    """
    family, y = whole.family, whole.y
    margins = family.margins(y, eta)
    old: Mask = np.zeros(margins.shape, bool) if known is None else known.excluded
    new = (margins > FAR / family.steepness) & ~old
    while new.any():
        barrier = family.barrier(y, old | new)
        rest = householder(whole.rows_left(barrier), whole.size)
        directions = np.linalg.qr(null_space(rest))[0]
        unbounded = directions @ (directions.T @ theta)
        gains = family.margins(y, whole.linear(unbounded))
        failing = new & ~(gains > 1e-6)
        if not failing.any():
            offset = barrier if whole.offset is None else barrier + whole.offset
            separation = Separation(old | new, directions)
            limit = _iterate(
                whole, replace(whole, offset=offset), theta - unbounded, separation, tolerance
            )
            return replace(limit, theta=limit.theta + unbounded, converged=False)
        new &= ~failing
    return None


def _complement(directions: Floats) -> Floats:
    return np.linalg.qr(directions, mode="complete")[0][:, directions.shape[1] :]
