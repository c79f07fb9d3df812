"""Natural cubic splines, in the basis of R's `ns`."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.numerics.frequencies import quantiles


@dataclass(frozen=True)
class Spline:
    """One function of the basis: cubic between the knots, and linear beyond the outer two."""

    knots: tuple[float, ...]  # ascending, with both boundaries
    index: int  # from 0

    def __call__(self, x: Floats) -> Floats:
        from scipy.interpolate import BSpline

        repeated, combinations = _basis(self.knots)
        curve = BSpline(repeated, combinations[:, self.index], 3)
        position = _unit_interval(x, self.knots)
        inside = np.clip(position, 0, 1)
        slopes = np.where(position < 0, curve(0, 1), curve(1, 1))
        return np.asarray(curve(inside) + slopes * (position - inside))


def place_knots(x: Floats, counts: Floats | None, df: int) -> tuple[float, ...]:
    """Evenly spaced quantiles. An inner knot that ties with a boundary moves a little inside."""
    knots = quantiles(x, counts, np.linspace(0, 1, df + 1))
    low, inner, high = knots[0], knots[1:-1], knots[-1]
    if low < high:
        above, below = knots[knots > low].min(), knots[knots < high].max()
        inner[inner == low] += (above - low) / 8
        inner[inner == high] -= (high - below) / 8
    return tuple(knots.tolist())


def _unit_interval(x: Floats, knots: tuple[float, ...]) -> Floats:
    return (x - knots[0]) / (knots[-1] - knots[0] or 1)


@lru_cache(maxsize=64)
def _basis(knots: tuple[float, ...]) -> tuple[Floats, Floats]:
    """The B-splines' knots, and their combinations that are 0 at 0 and straight at both ends."""
    from scipy.interpolate import BSpline

    unit = _unit_interval(np.array(knots), knots)
    if not unit[-1]:  # a constant column, whose basis functions are all 0
        unit = np.linspace(0, 1, len(knots))
    repeated = np.pad(unit, 3, mode="edge")
    all_but_first = np.eye(len(knots) + 2)[:, 1:]
    curvatures = BSpline(repeated, all_but_first, 3)([0, 1], 2)
    return repeated, all_but_first @ np.linalg.qr(curvatures.T, mode="complete")[0][:, 2:]
