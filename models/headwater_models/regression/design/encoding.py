"""Builds the working (centred and scaled) design matrix, and maps its coefficients back.

A variable is centred wherever that keeps the column space unchanged, so that even a polynomial in
timestamps is well conditioned. The binomial theorem then gives the raw coefficients exactly.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.term_columns import Column, Powers, lay_out, learn_levels
from headwater_models.regression.design.terms import Specification
from headwater_models.regression.design.variables import Variable, learn_variable
from headwater_models.regression.numerics.blocks import Floats, Indices, each, heartbeat
from headwater_models.regression.numerics.double_double import DoubleDouble


@dataclass(frozen=True)
class Encoding:
    columns: tuple[Column, ...]
    variables: tuple[Variable, ...]
    levels: dict[str, tuple[str, ...]]

    def matrix(self, sample: Sample) -> Floats:
        """(rows, columns), column-major."""
        matrix = np.empty((len(sample), len(self.columns)), order="F")
        codes = self.codes(sample)

        def fill(index: int) -> None:
            values, column = matrix[:, index], self.columns[index]
            if column.powers and column.powers[0][1] == 1:
                self.variables[column.powers[0][0]].working(sample, out=values)
                rest = column.powers[1:]
            else:
                values.fill(1)
                rest = column.powers
            for variable, power in rest:
                values *= self.variables[variable].working(sample) ** power
            for name, level in column.indicators:
                values *= codes[name] == level

        each(fill, range(len(self.columns)), matrix.size)
        return matrix

    def exact(self, sample: Sample) -> DoubleDouble:
        """The same matrix in double-double."""
        shape = (len(self.columns), len(sample))
        high, low = np.empty(shape), np.empty(shape)
        codes = self.codes(sample)
        powers_of: dict[int, list[DoubleDouble]] = {}  # each variable's powers from 1 up
        for index, column in enumerate(self.columns):
            product = None
            for variable, power in column.powers:
                if variable not in powers_of:
                    powers_of[variable] = [self.variables[variable].exact(sample)]
                powers = powers_of[variable]
                while len(powers) < power:
                    powers.append(powers[-1] * powers[0])
                product = powers[power - 1] if product is None else product * powers[power - 1]
            high[index], low[index] = (product.high, product.low) if product else (1, 0)
            for name, level in column.indicators:
                outside = codes[name] != level
                high[index, outside] = low[index, outside] = 0
        return DoubleDouble(high.T, low.T)

    def codes(self, sample: Sample) -> dict[str, Indices]:
        """Each category's rows as positions in its known levels; -1 for any other."""
        return {name: sample.category(name).recoded(known) for name, known in self.levels.items()}

    def owners(self) -> Indices:
        """The term that each column belongs to; -1 for the intercept."""
        return np.array([-1 if column.term is None else column.term for column in self.columns])

    def exponents(self) -> Indices:
        """The power of two by which each column was scaled down."""
        return self.per_column(lambda variable: variable.exponent).astype(np.intp)

    def per_column(self, measure: Callable[[Variable], float]) -> Floats:
        """For each column, the sum over its variables of their power times their `measure`."""
        values = [measure(variable) for variable in self.variables]
        return np.array([sum(k * values[v] for v, k in c.powers) for c in self.columns], float)

    def expansion(self, sign: int = -1) -> DoubleDouble:
        """T such that working matrix = uncentred matrix @ T. With `sign` 1, T's inverse."""
        position = {(c.powers, c.indicators): i for i, c in reversed(list(enumerate(self.columns)))}
        high, low = np.eye(len(self.columns)), np.zeros((len(self.columns),) * 2)
        for index, column in enumerate(self.columns):
            if len(column.powers) == 1 and column.powers[0][1] == 1:  # most columns, and exact
                if shift := self.variables[column.powers[0][0]].shift:
                    high[position[(), column.indicators], index] = sign * shift
                continue
            for powers, weight in self._lower_orders(column.powers, sign):
                if abs(weight) > 1e250:
                    raise InputError(
                        f"The coefficients of {column.name} are too large for a double, because "
                        "the column lies so far from zero. Standardise it, or lower the degree.",
                        code="out_of_range",
                    )
                row = position[powers, column.indicators]
                high[row, index] = float(weight)
                low[row, index] = float(weight - Fraction(float(weight)))
        return DoubleDouble(high, low)

    def _lower_orders(self, powers: Powers, sign: int) -> Iterator[tuple[Powers, Fraction]]:
        shifts = [sign * Fraction(self.variables[variable].shift) for variable, _ in powers]
        orders = [
            range(power + 1) if shift else [power]
            for (_, power), shift in zip(powers, shifts, strict=True)
        ]
        for lowered in itertools.product(*orders):
            heartbeat()
            parts = list(zip(powers, lowered, shifts, strict=True))
            kept = tuple((variable, order) for (variable, _), order, _ in parts if order)
            if kept != powers:
                weights = (math.comb(k, order) * s ** (k - order) for (_, k), order, s in parts)
                yield kept, math.prod(weights, start=Fraction(1))


def learn_encoding(
    specification: Specification,
    sample: Sample,
    *,
    without: frozenset[int] = frozenset(),
    penalized: bool = False,
) -> Encoding:
    """Learn levels, centres and scales. `without` leaves columns out by position."""
    levels = learn_levels(specification, sample, strict=False)
    laid_out, quantities = lay_out(specification, sample, levels)
    columns = tuple(column for index, column in enumerate(laid_out) if index not in without)
    fixed = _uncentrable(columns, penalized)

    def learn(index: int) -> Variable:
        factor, component = quantities[index]
        return learn_variable(factor, sample, centered=index not in fixed, component=component)

    variables = each(learn, range(len(quantities)), len(sample) * len(quantities))
    return Encoding(columns, tuple(variables), dict(levels))


def drop_columns(
    encoding: Encoding, specification: Specification, sample: Sample, without: frozenset[int]
) -> Encoding:
    """The encoding without some columns, recomputed only if a centring depended on them."""
    columns = tuple(c for index, c in enumerate(encoding.columns) if index not in without)
    if any(encoding.variables[index].center for index in _uncentrable(columns, False)):
        return learn_encoding(specification, sample, without=without)
    return replace(encoding, columns=columns)


def _uncentrable(columns: tuple[Column, ...], penalized: bool) -> set[int]:
    """Variables whose centring would change the model.

    Centring x adds lower powers to x^k, which must be columns too. A penalty is
    on the raw coefficients, so under one only the intercept may absorb the difference.
    """
    present = {(column.powers, column.indicators) for column in columns}
    fixed = set()
    for column in columns:
        for variable, _ in column.powers:
            reduced = ((other, k - (other == variable)) for other, k in column.powers)
            lower = (tuple(pair for pair in reduced if pair[1]), column.indicators)
            if lower not in present or (penalized and lower != ((), ())):
                fixed.add(variable)
    return fixed
