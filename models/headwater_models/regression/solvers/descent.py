"""Gradient descent, whole or stochastic.

With a learning rate these are the textbook methods. Without one, `gd` adds Nesterov's momentum
and `sgd` reduces its variance (SVRG; Johnson and Zhang 2013), and both find their own rate.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from headwater_models.regression.design.matrix import Design
from headwater_models.regression.numerics.blocks import Floats, Indices, heartbeat
from headwater_models.regression.options import Descent
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.solution import DescentHistory, Solution

STEPS = {"gd": 10_000, "sgd": 50_000}
CONDITIONS = {"gd": 30, "sgd": 5}  # past which `auto` decorrelates the columns
POINTS = 200  # a course keeps up to twice this many
ROUNDING = 1e-13

Point = tuple[int, Floats, float, Floats]  # step, position, loss, gradient


class Surface:
    """The objective for each unit of weight, over positions with theta = start + scaling @ them."""

    def __init__(self, objective: Objective, scaling: Floats, rate: float) -> None:
        self.objective, self.scaling, self.rate = objective, scaling, rate
        self.start = objective.start()

    def theta(self, position: Floats) -> Floats:
        return self.start + self.scaling @ position

    def at(self, position: Floats) -> tuple[float, Floats]:
        objective, theta = self.objective, self.theta(position)
        eta = objective.eta(theta)
        gradient = objective.gradient(theta, eta) @ self.scaling
        weight = objective.total_weight
        return objective.loss(theta, eta) / weight, gradient / weight

    def estimate(self, batch: Objective, position: Floats) -> Floats:
        """The gradient as a batch of rows sees it."""
        whole, theta = self.objective, self.theta(position)
        pull = (batch.scores(batch.eta(theta)).T @ batch.matrix).ravel()
        penalty = whole.penalty_root.T @ (whole.penalty_root @ theta)
        gradient = penalty - pull * (len(whole.y) / len(batch.y))
        return gradient @ self.scaling / whole.total_weight


def descend(
    objective: Objective, design: Design, options: Descent, *, stochastic: bool, seed: int
) -> Solution:
    weight, rows = objective.total_weight, len(objective.y)
    eta = objective.eta(objective.start())
    whitening = objective.inverse_root(eta) * np.sqrt(weight)
    solver = "sgd" if stochastic else "gd"
    name, scaling, curvature = _scaling(objective, design, options, whitening, CONDITIONS[solver])
    surface = Surface(objective, scaling, options.learning_rate or 1 / curvature)
    steps = options.steps or STEPS[solver]
    batch = min(options.batch_size or max(min(32, rows // 4), rows // 256, 1), rows)
    if stochastic:
        batches = _batches(rows, batch, np.random.default_rng(seed))
        period = -(-rows // batch)
        if options.learning_rate:
            points = _plain_sgd(surface, batches, steps, max(min(period, steps // POINTS), 1))
        else:
            surface.rate /= 1 + objective.size / batch
            points = _svrg(surface, batches, steps, min(max(period, 16), max(steps // 20, 1)))
    else:
        points = _plain_gd(surface, steps) if options.learning_rate else _nesterov(surface, steps)

    # The gradient is judged after whitening, against the residuals: no unit enters.
    judge = np.linalg.solve(scaling, whitening)
    kept: list[Point] = []
    stride, converged, diverged = 1, False, False
    for index, point in enumerate(points):
        heartbeat()
        first_loss = (kept[0] if kept else point)[2]
        diverged = not point[2] <= 1e12 * first_loss + 1e-20
        spread = np.sqrt(np.clip(point[2], 1e-6 * first_loss, first_loss))
        converged = bool(np.linalg.norm(point[3] @ judge) <= options.tolerance * spread)
        if index % stride == 0:
            kept.append(point)
            if len(kept) > 2 * POINTS:
                kept, stride = kept[::2], 2 * stride
        if converged or diverged:
            break
    kept += [] if kept[-1] is point else [point]
    history = DescentHistory(
        [step for step, *_ in kept],
        [loss for _, _, loss, _ in kept],
        [surface.theta(position) for _, position, *_ in kept],
        surface.rate,
        batch if stochastic else None,
        name,
        diverged or (not converged and point[2] > 2 * first_loss),
    )
    theta = history.thetas[-1]
    method = "stochastic gradient descent" if stochastic else "gradient descent"
    solution = Solution(theta, objective.eta(theta), None, method, point[0], False, history=history)
    if not converged:
        return solution
    return replace(solution, converged=True, root=objective.inverse_root(solution.eta))


def _scaling(
    objective: Objective, design: Design, options: Descent, whitening: Floats, condition: float
) -> tuple[str, Floats, float]:
    """The change of coordinates, and the greatest curvature at the start after it."""
    if options.scaling == "none":
        exponents = np.clip(design.encoding.exponents(), -450, 450)
        columns = np.ldexp(design.uncentering, exponents)
    else:
        spreads = design.spreads / np.sqrt(objective.total_weight)
        columns = design.uncentering / np.where(spreads > 0, spreads, 1)
        if design.intercept:
            columns[0, 1:] = -design.gram[0, 1:] @ columns[1:, 1:] / design.gram[0, 0]
    scaling = np.asarray(np.kron(np.eye(objective.family.outputs), columns))
    values = np.linalg.svd(np.linalg.solve(whitening, scaling), compute_uv=False)
    slow = (
        options.scaling == "auto"
        and not options.learning_rate
        and values[0] > condition * values[-1]
    )
    if options.scaling == "whiten" or slow:
        return "whiten", whitening, 1.0
    name = "none" if options.scaling == "none" else "standardize"
    return name, scaling, float(min(values[0], 1e150) ** 2)


def _plain_gd(surface: Surface, steps: int) -> Iterator[Point]:
    position = np.zeros(len(surface.start))
    for step in range(steps + 1):
        loss, gradient = surface.at(position)
        yield step, position, loss, gradient
        position = position - surface.rate * gradient


def _nesterov(surface: Surface, steps: int) -> Iterator[Point]:
    """Momentum restarts when it points uphill (O'Donoghue and Candès 2015)."""
    position = previous = np.zeros(len(surface.start))
    loss, gradient = surface.at(position)
    run, step = 0, 0
    surface.rate /= 8  # the curvature is known only at the start, so work up to it
    yield step, position, loss, gradient
    for _ in range(4 * steps + 100):
        ahead = position + run / (run + 3) * (position - previous)
        slope = surface.at(ahead)[1] if run else gradient
        trial = ahead - surface.rate * slope
        trial_loss, trial_gradient = surface.at(trial)
        if not trial_gradient @ slope >= -0.1 * (slope @ slope):  # past the minimum on this line
            surface.rate /= 2
            run = 0
        elif run and trial_loss > loss * (1 + ROUNDING):
            run = 0
        else:
            run = 0 if slope @ (trial - position) > 0 else run + 1
            previous, position, loss, gradient = position, trial, trial_loss, trial_gradient
            surface.rate *= 1.05
            step += 1
            yield step, position, loss, gradient
            if step == steps:
                return


def _plain_sgd(
    surface: Surface, batches: Iterator[Indices], steps: int, period: int
) -> Iterator[Point]:
    position = np.zeros(len(surface.start))
    for step in range(steps + 1):
        if step % period == 0 or step == steps:
            yield step, position, *surface.at(position)
        batch = surface.objective.take(next(batches))
        position = position - surface.rate * surface.estimate(batch, position)


def _svrg(surface: Surface, batches: Iterator[Indices], steps: int, period: int) -> Iterator[Point]:
    """A pass that raises the loss is undone, and the rate halved."""
    anchor = np.zeros(len(surface.start))
    loss, gradient = surface.at(anchor)
    yield 0, anchor, loss, gradient
    for done in range(0, steps, period):
        position = anchor
        for _ in range(min(period, steps - done)):
            batch = surface.objective.take(next(batches))
            change = surface.estimate(batch, position) - surface.estimate(batch, anchor)
            position = position - surface.rate * (gradient + change)
        trial_loss, trial_gradient = surface.at(position)
        # Near the end the loss moves less than its rounding; the trapezoid rule still sees it.
        fall = -(gradient + trial_gradient) @ (position - anchor) / 2
        unclear = abs(trial_loss - loss) <= 100 * ROUNDING * loss
        if fall >= 0 if unclear else trial_loss < loss:
            anchor, loss, gradient = position, trial_loss, trial_gradient
            surface.rate *= 1.1
        else:
            surface.rate /= 2
        yield min(done + period, steps), anchor, loss, gradient


def _batches(rows: int, size: int, generator: np.random.Generator) -> Iterator[Indices]:
    while True:
        order, count = generator.permutation(rows), rows // size
        for index in range(count):
            heartbeat()
            yield order[index * rows // count : (index + 1) * rows // count]
