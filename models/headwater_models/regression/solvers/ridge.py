"""Ridge: the deviance plus λ Σ (s β)², where s is 1 or the column's standard deviation."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.regression.design.matrix import Design
from headwater_models.regression.numerics.blocks import Floats, heartbeat
from headwater_models.regression.solvers.least_squares import normal_equations
from headwater_models.regression.solvers.newton import newton
from headwater_models.regression.solvers.objective import Objective


@dataclass(frozen=True)
class Ridge:
    strength: float
    standardize: bool

    def applied(self, objective: Objective, design: Design) -> Objective:
        scales = _scales(design, self.standardize, objective.total_weight)
        # Beyond 1e150 the squares overflow, and the coefficient is 0 either way.
        return replace(objective, shrinkage=np.minimum(math.sqrt(self.strength) * scales, 1e150))


def grid(objective: Objective, design: Design, standardize: bool) -> list[float]:
    """Decreasing values of λ, from one that shrinks all coefficients to 0 to a negligible one."""
    weight = objective.total_weight
    curvature = float(objective.family.curvature(objective.eta(objective.start())).mean())
    sizes = np.log10(design.spreads / _scales(design, standardize, weight)) * 2
    sizes = sizes[np.isfinite(sizes)] + math.log10(max(curvature, 1e-6))
    high = math.ceil(np.clip(sizes.max() + 2 if len(sizes) else 0, -90, 100))
    low = math.floor(np.clip(sizes.min() - 6 if len(sizes) else -8, -100, high - 8))
    per_decade = 4 if objective.family.linear else 2
    return [float(v) for v in np.logspace(high, low, min((high - low) * per_decade + 1, 61))]


def path(
    objective: Objective, design: Design, strengths: list[float], standardize: bool
) -> Iterator[Floats]:
    """The parameters at each λ. Each solution is the next one's warm start."""
    linear, theta = objective.family.linear, None
    shortcut = _spectral(objective, design, standardize) if linear else None
    for strength in strengths:
        heartbeat()
        if shortcut and (quick := shortcut(strength)) is not None:
            yield quick
            continue
        penalized = Ridge(strength, standardize).applied(objective, design)
        if linear:
            yield normal_equations(penalized, design.gram).theta
        else:
            yield (theta := newton(penalized, theta, rough=True).theta)


def _spectral(
    objective: Objective, design: Design, standardize: bool
) -> Callable[[float], Floats | None] | None:
    """One eigendecomposition solves a linear fit at every λ that is well above rounding error."""
    free, gram = int(design.intercept), design.gram
    scales = _scales(design, standardize, objective.total_weight)[free:]
    score = objective.scores(np.zeros((len(objective.y), 1)))[:, 0] @ objective.matrix
    least = 1e-9 * (np.diag(gram)[free:] / np.square(scales)).sum()
    if not 0 < least < np.inf:
        return None
    means = gram[:free, free:] / gram[0, 0]  # (1 or 0, columns): the intercept, partialled out
    centered = gram[free:, free:] - gram[free:, :free] @ means
    values, axes = np.linalg.eigh(centered / scales / scales[:, None])
    along = (score[free:] - score[:free] @ means) / scales @ axes

    def solve(strength: float) -> Floats | None:
        slopes = axes @ (along / (values + strength)) / scales
        theta = np.concatenate([score[:free] / gram[0, 0] - means @ slopes, slopes])
        return theta if values[0] + strength > least else None

    return solve


def _scales(design: Design, standardize: bool, weight: float) -> Floats:
    if standardize:
        # Without an intercept a constant column stays, and is scaled by its size.
        spreads = np.where(design.spreads > 0, design.spreads, np.sqrt(np.diag(design.gram)))
        scales = np.where(spreads > 0, spreads / math.sqrt(weight), 1)
    else:
        scales = np.ldexp(1.0, np.clip(-design.encoding.exponents(), -1000, 1000))
    scales[0] *= not design.intercept
    return scales
