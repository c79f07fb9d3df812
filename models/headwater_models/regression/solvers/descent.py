"""Gradient descent, full-batch or stochastic.

With a learning rate these are the textbook methods. Without one, `gd` adds Nesterov's momentum
and `sgd` reduces its variance (SVRG; Johnson and Zhang 2013), and both find their own rate.
"""

from collections.abc import Iterator

import numpy as np

from headwater_models.regression.design.matrix import Design
from headwater_models.regression.numerics.blocks import Floats, Indices, heartbeat
from headwater_models.regression.options import Descent, SolverName
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.solution import DescentHistory, Solution

STEPS = {"gd": 10_000, "sgd": 50_000}
CONDITIONS = {"gd": 30, "sgd": 5}  # condition numbers past which `auto` decorrelates the columns
POINTS = 200  # a history keeps up to twice this many
ROUNDING = 1e-13

Point = tuple[int, Floats, float, Floats]  # step, position, loss, gradient


class ScaledObjective:
    """The objective per unit of weight, in coordinates where theta = start + scaling @ position."""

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

    def batch_gradient(self, batch: Objective, position: Floats) -> Floats:
        """The gradient, estimated from one batch of rows."""
        whole, theta = self.objective, self.theta(position)
        score = (batch.scores(batch.eta(theta)).T @ batch.matrix).ravel()
        penalty = whole.penalty_root.T @ (whole.penalty_root @ theta)
        gradient = penalty - score * (len(whole.y) / len(batch.y))
        return gradient @ self.scaling / whole.total_weight


def descend(
    objective: Objective, design: Design, options: Descent, solver: SolverName, seed: int
) -> Solution:
    weight, rows = objective.total_weight, len(objective.y)
    eta = objective.eta(objective.start())
    whitening = objective.inverse_root(eta) * np.sqrt(weight)
    stochastic = solver == "sgd"
    name, scaling, curvature = _scaling(objective, design, options, whitening, CONDITIONS[solver])
    scaled = ScaledObjective(objective, scaling, options.learning_rate or 1 / curvature)
    steps = options.steps or STEPS[solver]
    batch = min(options.batch_size or max(min(32, rows // 4), rows // 256, 1), rows)
    if stochastic:
        batches = _batches(rows, batch, np.random.default_rng(seed))
        period = -(-rows // batch)
        if options.learning_rate:
            points = _plain_sgd(scaled, batches, steps, max(min(period, steps // POINTS), 1))
        else:
            scaled.rate /= 1 + objective.size / batch
            points = _svrg(scaled, batches, steps, min(max(period, 16), max(steps // 20, 1)))
    else:
        points = _plain_gd(scaled, steps) if options.learning_rate else _nesterov(scaled, steps)

    # Convergence compares the whitened gradient with the residuals, so it is free of units.
    to_whitened = np.linalg.solve(scaling, whitening)
    kept: list[Point] = []
    stride, converged, diverged = 1, False, False
    for index, point in enumerate(points):
        heartbeat()
        first_loss = (kept[0] if kept else point)[2]
        diverged = not point[2] <= 1e12 * first_loss + 1e-20
        spread = np.sqrt(np.clip(point[2], 1e-6 * first_loss, first_loss))
        converged = bool(np.linalg.norm(point[3] @ to_whitened) <= options.tolerance * spread)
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
        [scaled.theta(position) for _, position, *_ in kept],
        scaled.rate,
        batch if stochastic else None,
        name,
        diverged or (not converged and point[2] > 2 * first_loss),
    )
    theta = history.thetas[-1]
    method = "stochastic gradient descent" if stochastic else "gradient descent"
    eta = objective.eta(theta)
    root = objective.inverse_root(eta) if converged else None
    return Solution(theta, eta, root, method, point[0], converged, history=history)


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
    adaptive = options.scaling == "auto" and not options.learning_rate
    if options.scaling == "whiten" or (adaptive and values[0] > condition * values[-1]):
        return "whiten", whitening, 1.0
    name = "none" if options.scaling == "none" else "standardize"
    return name, scaling, float(min(values[0], 1e150) ** 2)


def _plain_gd(scaled: ScaledObjective, steps: int) -> Iterator[Point]:
    position = np.zeros(len(scaled.start))
    for step in range(steps + 1):
        loss, gradient = scaled.at(position)
        yield step, position, loss, gradient
        position = position - scaled.rate * gradient


def _nesterov(scaled: ScaledObjective, steps: int) -> Iterator[Point]:
    """Momentum restarts when it points uphill (O'Donoghue and Candès 2015)."""
    position = previous = np.zeros(len(scaled.start))
    loss, gradient = scaled.at(position)
    run, step = 0, 0
    scaled.rate /= 8  # the curvature is known only at the start, so raise the rate gradually
    yield step, position, loss, gradient
    for _ in range(4 * steps + 100):
        ahead = position + run / (run + 3) * (position - previous)
        slope = scaled.at(ahead)[1] if run else gradient
        trial = ahead - scaled.rate * slope
        trial_loss, trial_gradient = scaled.at(trial)
        if not trial_gradient @ slope >= -0.1 * (slope @ slope):  # past the minimum on this line
            scaled.rate /= 2
            run = 0
        elif run and trial_loss > loss * (1 + ROUNDING):
            run = 0
        else:
            run = 0 if slope @ (trial - position) > 0 else run + 1
            previous, position, loss, gradient = position, trial, trial_loss, trial_gradient
            scaled.rate *= 1.05
            step += 1
            yield step, position, loss, gradient
            if step == steps:
                return


def _plain_sgd(
    scaled: ScaledObjective, batches: Iterator[Indices], steps: int, period: int
) -> Iterator[Point]:
    position = np.zeros(len(scaled.start))
    for step in range(steps + 1):
        if step % period == 0 or step == steps:
            yield step, position, *scaled.at(position)
        batch = scaled.objective.take(next(batches))
        position = position - scaled.rate * scaled.batch_gradient(batch, position)


def _svrg(
    scaled: ScaledObjective, batches: Iterator[Indices], steps: int, period: int
) -> Iterator[Point]:
    """A pass that raises the loss is undone, and the rate halved."""
    anchor = np.zeros(len(scaled.start))
    loss, gradient = scaled.at(anchor)
    yield 0, anchor, loss, gradient
    for done in range(0, steps, period):
        position = anchor
        for _ in range(min(period, steps - done)):
            batch = scaled.objective.take(next(batches))
            change = scaled.batch_gradient(batch, position) - scaled.batch_gradient(batch, anchor)
            position = position - scaled.rate * (gradient + change)
        trial_loss, trial_gradient = scaled.at(position)
        # Near the optimum the loss changes less than its rounding, so integrate the gradient.
        decrease = -(gradient + trial_gradient) @ (position - anchor) / 2
        unclear = abs(trial_loss - loss) <= 100 * ROUNDING * loss
        if decrease >= 0 if unclear else trial_loss < loss:
            anchor, loss, gradient = position, trial_loss, trial_gradient
            scaled.rate *= 1.1
        else:
            scaled.rate /= 2
        yield min(done + period, steps), anchor, loss, gradient


def _batches(rows: int, size: int, generator: np.random.Generator) -> Iterator[Indices]:
    while True:
        order, count = generator.permutation(rows), rows // size
        for index in range(count):
            heartbeat()
            yield order[index * rows // count : (index + 1) * rows // count]
