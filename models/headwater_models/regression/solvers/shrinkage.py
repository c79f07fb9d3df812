"""Ridge, the lasso and the elastic net, at one λ or along a path of them.

With s a column's standard deviation or 1, ridge adds λ Σ (s β)² to the deviance. The others add
λ Σ (a |s β| + (1 - a) (s β)² / 2r), as glmnet does: a is the lasso's share, and r is the standard
deviation of a linear fit's response, or 1.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.regression.design.matrix import Design
from headwater_models.regression.numerics.blocks import Floats, heartbeat
from headwater_models.regression.options import Penalty
from headwater_models.regression.solvers.lasso import lasso, steepest
from headwater_models.regression.solvers.least_squares import normal_equations
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.overdispersion import maximize, null_model
from headwater_models.regression.solvers.solution import Solution


@dataclass(frozen=True)
class Shrinkage:
    strength: float
    penalty: Penalty  # its `lambda` is not read

    def solve(
        self,
        objective: Objective,
        design: Design,
        start: Floats | None = None,
        *,
        rough: bool = False,
    ) -> tuple[Objective, Solution]:
        """The objective comes back with any ridge penalty, and with its family's alpha."""
        scales = _scales(design, self.penalty.standardize, objective.total_weight)
        if share := self.penalty.lasso_share:
            strength, spread = self.strength / objective.unit, _response_spread(objective)
            l1 = _bounded(strength * share / 2, scales)
            l2 = np.square(_bounded(math.sqrt(strength * (1 - share) / (2 * spread)), scales))

            def solve(objective: Objective, start: Floats | None) -> Solution:
                return lasso(objective, design.gram, l1, l2, start, rough=rough)

            return maximize(objective, start, rough=rough, solve=solve)
        objective = replace(objective, shrinkage=_bounded(math.sqrt(self.strength), scales))
        if objective.family.linear:
            return objective, normal_equations(objective, design.gram)
        return maximize(objective, start, rough=rough)


def grid(objective: Objective, design: Design, penalty: Penalty) -> list[float]:
    """Decreasing values of λ, from one that shrinks all coefficients to 0 to a negligible one."""
    if penalty.lasso_share:
        return _lasso_grid(objective, design, penalty)
    return _ridge_grid(objective, design, penalty.standardize)


def _lasso_grid(objective: Objective, design: Design, penalty: Penalty) -> list[float]:
    free, family = int(design.intercept), objective.family
    scales = _scales(design, penalty.standardize, objective.total_weight)[free:]
    entries = steepest(*null_model(objective, own_alpha=True))[free:] / scales
    largest = 2 * objective.unit * entries.max(initial=0) / penalty.lasso_share
    if not largest > 0:
        return [1.0]
    sizes = np.log10(design.spreads[free:] / scales)  # equal, if the penalty is standardised
    wide = objective.size >= len(objective.y) and objective.size >= objective.total_weight
    decades = (3 if wide else 6 if family.linear else 4) - math.log10(penalty.lasso_share)
    decades += np.ptp(sizes[np.isfinite(sizes)]) if np.isfinite(sizes).any() else 0
    shares = np.logspace(0, -decades, min(round(12 * decades) + 1, 100))
    return [float(share) for share in shares * largest * (1 + 1e-9)]


def _ridge_grid(objective: Objective, design: Design, standardize: bool) -> list[float]:
    weight = objective.total_weight
    curvature = float(objective.family.curvature(objective.eta(objective.start())).mean())
    sizes = np.log10(design.spreads / _scales(design, standardize, weight)) * 2
    sizes = sizes[np.isfinite(sizes)] + math.log10(max(curvature, 1e-6))
    high = math.ceil(np.clip(sizes.max() + 2 if len(sizes) else 0, -90, 100))
    low = math.floor(np.clip(sizes.min() - 6 if len(sizes) else -8, -100, high - 8))
    per_decade = 4 if objective.family.linear else 2
    return [float(v) for v in np.logspace(high, low, min((high - low) * per_decade + 1, 61))]


def path(
    objective: Objective, design: Design, strengths: list[float], penalty: Penalty
) -> Iterator[Floats]:
    """The parameters at each λ. Each solution is the next one's warm start."""
    theta, spectral = None, objective.family.linear and not penalty.lasso_share
    shortcut = _spectral(objective, design, penalty.standardize) if spectral else None
    for strength in strengths:
        heartbeat()
        if shortcut and (quick := shortcut(strength)) is not None:
            yield quick
            continue
        objective, solution = Shrinkage(strength, penalty).solve(
            objective, design, theta, rough=True
        )
        yield (theta := solution.theta)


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


def _bounded(factor: float, scales: Floats) -> Floats:
    """Beyond 1e150 the squares overflow, and the coefficient is 0 either way."""
    return np.where(scales > 0, np.minimum(factor * scales, 1e150), 0)


def _response_spread(objective: Objective) -> float:
    if not objective.family.linear:
        return 1
    return math.sqrt(objective.deviance(objective.null_eta()) / objective.total_weight) or 1


def _scales(design: Design, standardize: bool, weight: float) -> Floats:
    if standardize:
        # Without an intercept a constant column stays, and is scaled by its size.
        spreads = np.where(design.spreads > 0, design.spreads, np.sqrt(np.diag(design.gram)))
        scales = np.where(spreads > 0, spreads / math.sqrt(weight), 1)
    else:
        scales = np.ldexp(1.0, np.clip(-design.encoding.exponents(), -1000, 1000))
    scales[0] *= not design.intercept
    return scales
