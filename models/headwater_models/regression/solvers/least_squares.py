"""The direct solver of linear fits."""

import numpy as np

from headwater_models.regression.design.matrix import Design
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.variables import Variable
from headwater_models.regression.numerics.blocks import Floats, blocks
from headwater_models.regression.numerics.double_double import DoubleDouble
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.solution import Solution

EPSILON = float(np.finfo(np.float64).eps)


def normal_equations(objective: Objective, gram: Floats) -> Solution:
    """Cholesky, then more passes of iterative refinement the worse the conditioning."""
    theta, eta = np.zeros(objective.size), np.zeros((len(objective.y), 1))
    root = objective.inverse_root(eta, information=gram)
    inflation = np.diag(gram) @ np.square(root).sum(axis=1)
    passes = 1 if inflation < 1e3 else 2 if inflation < 1e8 else 3
    for _ in range(passes):
        theta = theta - root @ (root.T @ objective.gradient(theta, eta))
        eta = objective.eta(theta)
    if not np.isfinite(theta).all():
        raise np.linalg.LinAlgError("The penalty is too small to resolve the collinear columns.")
    return Solution(theta, eta, root, "normal equations", passes, residuals=objective.y - eta[:, 0])


def refined_qr(
    objective: Objective, design: Design, response: Variable, sample: Sample
) -> Solution:
    """Refine in double-double, on a design that QR has made nearly orthonormal (Björck 1967)."""
    first = normal_equations(objective, design.gram)
    assert first.root is not None and design.basis is not None
    theta, residuals = DoubleDouble.of(first.theta[:, None]), np.empty(len(sample))
    for passes in range(1, 5):  # noqa: B007
        coefficients, score = design.working(theta), DoubleDouble.of(np.zeros((objective.size, 1)))
        for rows in blocks(*design.matrix.shape):
            part = sample.take(rows)
            matrix = design.encoding.exact(part)
            residual = response.exact(part).map(lambda y: y[:, None]) - matrix @ coefficients
            residuals[rows] = residual.high[:, 0]
            if objective.weights is not None:
                residual = residual * DoubleDouble.of(objective.weights[rows, None])
            score = score + matrix.map(np.transpose) @ residual
        step = first.root @ (first.root.T @ (DoubleDouble.of(design.basis.T) @ score).high)
        theta = theta + DoubleDouble.of(step)
        residuals -= design.matrix @ step[:, 0]
        if np.abs(step).max() <= 1e-13 * np.abs(theta.high).max():
            break  # the step was itself good to about 14 digits
    eta, high, low = (objective.y - residuals)[:, None], theta.high[:, 0], theta.low[:, 0]
    return Solution(high, eta, first.root, "refined QR", passes, theta_low=low, residuals=residuals)


def rounding_floor(
    objective: Objective, design: Design, response: Variable, theta: Floats
) -> float:
    """The RSS that the data's rounding alone could cause. At or below it, a fit is exact."""
    coefficients = np.abs(theta if design.basis is None else design.basis @ theta)
    coarseness = design.encoding.per_column(lambda variable: 1 + variable.coarseness)
    # Columns that cancel each other must not make real residuals look like rounding.
    noise = 1 + response.coarseness + float(np.minimum(coefficients, 4) @ coarseness)
    spread = objective.total(np.square(objective.y))
    return min(objective.total_weight * (EPSILON * noise) ** 2, 1e-10 * spread)
