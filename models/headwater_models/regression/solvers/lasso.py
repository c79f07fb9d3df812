"""Minimises half the deviance plus Σ (l1 |b| + l2 b² / 2), by proximal Newton steps.

Each step solves its quadratic problem exactly with an active set (Lee, Battle, Raina and Ng 2007),
so a coefficient that is left out is exactly 0, and correlated columns cost no more than others.
"""

import numpy as np

from headwater_models.regression.numerics.blocks import Floats, Indices, Mask, heartbeat
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.solution import Solution

MAX_ITERATIONS = 200
DAMPING = 1e-12  # of each step, not of the solution. It makes collinear active columns solvable
METHOD = "active set"


class _Coordinates:
    """The penalised parameters. A multinomial fit has a set for every class, the reference too."""

    def __init__(self, objective: Objective) -> None:
        self.outputs, self.symmetric = objective.family.outputs, objective.family.per_class
        self.gaps = objective.size - self.outputs * objective.matrix.shape[1]

    def penalties(self, by_column: Floats) -> Floats:
        return np.pad(np.tile(by_column, self.outputs + self.symmetric), (0, self.gaps))

    def position(self, theta: Floats) -> Floats:
        if not self.symmetric:
            return theta
        classes = np.pad(theta.reshape(self.outputs, -1), ((1, 0), (0, 0)))
        return np.ravel(classes - np.sort(classes, axis=0)[self.outputs // 2])  # least Σ |b|

    def theta(self, position: Floats) -> Floats:
        if not self.symmetric:
            return position
        classes = position.reshape(self.outputs + 1, -1)
        return np.ravel(classes[1:] - classes[0])

    def derivatives(self, in_theta: Floats) -> Floats:
        """Along the first axis."""
        if not self.symmetric:
            return in_theta
        reference = -in_theta.reshape(self.outputs, -1, *in_theta.shape[1:]).sum(axis=0)
        return np.concatenate([reference, in_theta])


def steepest(objective: Objective, eta: Floats) -> Floats:
    """For each column, the least `l1` that would keep its coefficients at 0."""
    coordinates = _Coordinates(objective)
    gradient = coordinates.derivatives(objective.gradient(np.zeros(objective.size), eta))
    sizes = np.abs(gradient[: len(gradient) - coordinates.gaps])
    return np.asarray(sizes.reshape(-1, objective.matrix.shape[1]).max(axis=0))


def lasso(
    objective: Objective,
    gram: Floats,
    l1: Floats,
    l2: Floats,
    start: Floats | None = None,
    *,
    rough: bool = False,
) -> Solution:
    """`l1` and `l2` have a value for each column. `gram` is a linear fit's information."""
    coordinates, linear = _Coordinates(objective), objective.family.linear
    l1, l2 = coordinates.penalties(l1), coordinates.penalties(l2)
    position = coordinates.position(objective.start() if start is None else start)
    eta, converged = objective.eta(coordinates.theta(position)), False

    def loss_at(position: Floats, eta: Floats) -> float:
        return float(objective.deviance(eta) + (2 * l1 + l2 * abs(position)) @ abs(position)) / 2

    loss = loss_at(position, eta)
    for iteration in range(1, MAX_ITERATIONS + 1):
        if iteration != 2 or not rough:  # along a path, the second step only confirms the first
            information = gram if linear else objective.information(eta, observed=True)
            hessian = coordinates.derivatives(coordinates.derivatives(information).T) + np.diag(l2)
        gradient = coordinates.derivatives(objective.gradient(coordinates.theta(position), eta))
        target = _quadratic(hessian, gradient + l2 * position, l1, position)
        change = objective.linear(coordinates.theta(target - position))
        size = np.abs(change / (1 + np.minimum(np.abs(eta), 1e3))).max()
        if size < (1e-3 if rough else 1e-9) or (linear and (rough or iteration > 2)):
            position, eta, converged = target, eta + change, True
            break
        for _ in range(60):
            if (trial := loss_at(target, eta + change)) <= loss * (1 + 1e-11):
                break
            target, change = (position + target) / 2, change / 2
        else:
            break
        position, eta, loss = target, eta + change, trial
    return Solution(coordinates.theta(position), eta, None, METHOD, iteration, converged)


def _quadratic(hessian: Floats, gradient: Floats, l1: Floats, start: Floats) -> Floats:
    """Minimise gradient · d + d · hessian · d / 2 + Σ l1 |start + d|, and return start + d."""
    scales = np.sqrt(np.diag(hessian))
    scales = np.where(scales > 0, scales, 1)
    hessian, limits = hessian / scales / scales[:, None], l1 / scales
    position, slopes = start * scales, -gradient / scales
    least, may_enter = 1e-12 * np.abs(slopes).max(), True
    for _ in range(20 * len(start) + 100):
        heartbeat()
        signs, active = np.sign(position), (position != 0) | (limits == 0)
        excess = np.where(active, np.abs(slopes - limits * signs), np.abs(slopes) - limits)
        unsettled = excess > least + 1e-14 * np.abs(position).sum()
        if not unsettled.any():
            return position / scales
        if may_enter:
            waiting = np.flatnonzero(unsettled & ~active)
            entering = waiting[np.argsort(-excess[waiting])[: 4 + active.sum() // 8]]
            signs[entering], active[entering] = np.sign(slopes[entering]), True
        signs[limits == 0] = 0  # these may cross 0
        used, step = _step(hessian, slopes - limits * signs, signs * (position == 0), active)
        # Stop at the first coefficient that would change its sign, and leave it out.
        reach = np.where(step * signs[used] < 0, -position[used] / step, np.inf)
        share = reach.min(initial=1)
        moved = np.where(reach <= share, 0, position[used] + share * step)
        slopes -= (moved - position[used]) @ hessian[used]
        position[used], may_enter = moved, share == 1
    raise np.linalg.LinAlgError("The active set did not settle.")


def _step(
    hessian: Floats, slopes: Floats, entering: Floats, active: Mask
) -> tuple[Indices, Floats]:
    """Newton's step among the active columns, but those that would enter against their sign."""
    used = np.flatnonzero(active)
    while True:
        block = hessian[np.ix_(used, used)] + DAMPING * np.eye(len(used))
        step = np.asarray(np.linalg.solve(block, slopes[used]), np.float64)
        if not (against := step * entering[used] < 0).any():
            return used, step
        used = used[~against]
