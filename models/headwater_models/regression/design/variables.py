"""Numeric columns in working units: centred and scaled, so that no precision is lost."""

import math
from dataclasses import dataclass

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import Factor
from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.numerics.double_double import DoubleDouble
from headwater_models.regression.options import Transform

LARGEST, SMALLEST = 1e300, 1e-300


@dataclass(frozen=True)
class Variable:
    """Working value = (value - center) / 2^exponent, which lies between -1 and 1."""

    column: str
    transform: Transform | None = None
    component: int | None = None  # of a text's embedding
    standard: tuple[float, float] | None = None  # the mean and deviation of a `scale()` term
    center: float = 0
    exponent: int = 0
    coarseness: float = 0  # the data's own rounding error in working units, in ulps
    bounds: tuple[float, float] = (0, 0)  # the least and greatest value seen

    @property
    def shift(self) -> float:
        return math.ldexp(self.center, -self.exponent)

    def values(self, sample: Sample) -> Floats:
        values = sample.number(self.column, self.component)
        if self.transform:
            values = getattr(np, self.transform)(values)  # each is named after its NumPy function
        return (values - self.standard[0]) / self.standard[1] if self.standard else values

    def working(self, sample: Sample, out: Floats | None = None) -> Floats:
        centered: Floats = np.subtract(self.values(sample), self.center, out=out)
        centered *= math.ldexp(1, -self.exponent)
        return centered

    def exact(self, sample: Sample) -> DoubleDouble:
        centered = DoubleDouble.from_decimals(self.values(sample)) - DoubleDouble.of(self.center)
        return centered.map(lambda part: np.ldexp(part, -self.exponent))


def learn_variable(
    factor: Factor, sample: Sample, *, centered: bool, component: int | None = None
) -> Variable:
    values = Variable(factor.column, factor.transform, component).values(sample)
    low, high = float(values.min()), float(values.max())
    size = max(-low, high)
    if not (math.isfinite(low) and math.isfinite(high)):
        bad = sample.rows[~np.isfinite(values)]
        raise InputError(
            f"{factor.transform}({factor.column}) does not exist in {len(bad):,} rows, the first "
            f"being row {bad[0] + 1}. Leave them out with `where`, or choose another transform.",
            code="outside_domain",
        )
    if size > LARGEST or 0 < size < SMALLEST:
        raise InputError(
            f"The size of {factor.column} is outside 1e-300 to 1e300. Rescale that column.",
            code="out_of_range",
        )
    # A median is one of the values, so subtracting it is often exact, and it ignores outliers.
    probe = np.sort(values[:: len(values) // 512 + 1])
    middle = float(probe[len(probe) // 2])
    coarseness = size / (high - low) if high > low else 0
    if coarseness > 100 and size < 2**53 and bool((values == np.rint(values)).all()):
        coarseness = 0  # whole numbers, such as timestamps, were never rounded
    standard = None
    if factor.standardize:
        unit = (values - middle) / (high - low or 1)
        deviation = float(unit.std(ddof=1)) * (high - low) if high > low else 1
        standard = (middle + float(unit.mean()) * (high - low), deviation)
        low, middle, high = ((value - standard[0]) / deviation for value in (low, middle, high))
    center = middle if centered else 0.0
    exponent = math.frexp(max(high - center, center - low) or abs(center))[1]
    return Variable(
        factor.column,
        factor.transform,
        component,
        standard,
        center,
        max(exponent, -1020),
        coarseness if centered else 0,
        (low, high),
    )
