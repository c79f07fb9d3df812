"""A solver's result, in the coordinates of its objective's matrix."""

from dataclasses import dataclass

from headwater_models.regression.numerics.blocks import Floats, Mask


@dataclass(frozen=True)
class Separation:
    excluded: Mask  # outcomes, shaped like the family's margins, whose probability tends to 0
    directions: Floats  # (parameters, k), orthonormal: what the remaining rows leave undetermined


@dataclass(frozen=True)
class DescentHistory:
    """The iterates that gradient descent recorded."""

    steps: list[int]
    losses: list[float]
    thetas: list[Floats]
    learning_rate: float
    batch_size: int | None
    scaling: str
    diverged: bool


@dataclass(frozen=True)
class Solution:
    theta: Floats  # under separation, a finite point in the direction of divergence
    eta: Floats  # (rows, outputs)
    root: Floats | None  # F with FFᵀ the inverse Hessian
    method: str
    iterations: int
    converged: bool = True
    theta_low: Floats | None = None  # with `theta`, a double-double
    residuals: Floats | None = None  # of least squares: more exact than y - eta
    separation: Separation | None = None
    history: DescentHistory | None = None
