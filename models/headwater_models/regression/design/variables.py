"""Numeric columns in working units: centred and scaled, so that no precision is lost."""

import math
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.expressions import Expression
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.splines import Spline, place_knots
from headwater_models.regression.design.terms import Factor
from headwater_models.regression.numerics.blocks import Floats, Mask
from headwater_models.regression.numerics.double_double import DoubleDouble
from headwater_models.regression.numerics.frequencies import mean_and_deviation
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
    expression: Expression | None = None  # whose text is `column`
    spline: Spline | None = None

    @staticmethod
    def of(factor: Factor) -> "Variable":
        """The factor's values before any scaling or spline."""
        return Variable(factor.column, factor.transform, expression=factor.expression)

    @property
    def factor(self) -> Factor:
        """The inverse of `of`."""
        return Factor(self.column, "number", self.transform, expression=self.expression)

    @property
    def shift(self) -> float:
        return math.ldexp(self.center, -self.exponent)

    def values(self, sample: Sample) -> Floats:
        if self.expression:
            values = self.expression.values(sample)
        else:
            values = sample.number(self.column, self.component)
        if self.transform:
            values = getattr(np, self.transform)(values)  # each is named after its NumPy function
        if self.spline:
            return self.spline(values)
        return (values - self.standard[0]) / self.standard[1] if self.standard else values

    def extrapolates(self, sample: Sample) -> Mask:
        """Which rows lie outside the range that the fit saw."""
        bounds = self.spline.knots if self.spline else self.bounds
        values = replace(self, spline=None).values(sample)
        return (values < bounds[0]) | (values > bounds[-1])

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
    """`component` is a position in a text's embedding, or in a spline's basis."""
    variable = Variable.of(factor)
    if factor.spline:
        spline = Spline(_knots(variable, sample, factor.spline), component or 0)
        variable = replace(variable, spline=spline)
    else:
        variable = replace(variable, component=component)
    values = variable.values(sample)
    low, high = _checked_range(variable, values, sample)
    size = max(-low, high)
    # A median is one of the values, so subtracting it is often exact, and it ignores outliers.
    probe = np.sort(values[:: len(values) // 512 + 1])
    middle = float(probe[len(probe) // 2])
    coarseness = size / (high - low) if high > low else 0
    if coarseness > 100 and size < 2**53 and bool((values == np.rint(values)).all()):
        coarseness = 0  # whole numbers, such as timestamps, were never rounded
    standard = None
    if factor.standardize:
        mean, deviation = mean_and_deviation(values, sample.counts)
        standard = (mean, deviation or 1)
        low, middle, high = ((value - mean) / standard[1] for value in (low, middle, high))
    center = middle if centered else 0.0
    exponent = math.frexp(max(high - center, center - low) or abs(center))[1]
    return replace(
        variable,
        standard=standard,
        center=center,
        exponent=max(exponent, -1020),
        coarseness=coarseness if centered else 0,
        bounds=(low, high),
    )


def _checked_range(variable: Variable, values: Floats, sample: Sample) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        bad = sample.rows[~np.isfinite(values)]
        raise InputError(
            f"{variable.factor.name} does not exist in {len(bad):,} rows, the first being row "
            f"{bad[0] + 1}. Leave them out with `where`, or choose another transform.",
            code="outside_domain",
        )
    if (size := max(-low, high)) > LARGEST or 0 < size < SMALLEST:
        raise InputError(
            f"The size of {variable.column} is outside 1e-300 to 1e300. Rescale that column.",
            code="out_of_range",
        )
    return low, high


def _knots(variable: Variable, sample: Sample, df: int) -> tuple[float, ...]:
    """As in R, a row that lacks only other columns' values still counts towards the quantiles."""
    values, counts = variable.values(sample), sample.row_counts
    _checked_range(variable, values, sample)
    if sample.incomplete:
        more = variable.values(sample.incomplete)
        known = np.isfinite(more)
        values = np.concatenate([values, more[known]])
        counts = np.concatenate([counts, sample.incomplete.row_counts[known]])
    return place_knots(values, None if sample.counts is None else counts, df)
