"""The derivative of a design's columns in one of the table's columns."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from headwater_models.regression.design.encoding import Encoding
from headwater_models.regression.design.expressions import OPERATORS, Expression
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.variables import Variable
from headwater_models.regression.numerics.blocks import Floats

SPLINE_STEP = 1e-6  # of its range. A central difference of a cubic is then exact to ten digits
FUNCTION_SLOPES: dict[str, Callable[[Any], Any]] = {
    "log": lambda x: 1 / x,
    "log2": lambda x: 1 / (x * math.log(2)),
    "log10": lambda x: 1 / (x * math.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "exp": np.exp,
    "abs": np.sign,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "negative": lambda x: -1,
}
# In the left operand and in the right. The other operators compare, and have no slope.
OPERATOR_SLOPES: dict[str, Callable[[Any, Any], tuple[Any, Any]]] = {
    "+": lambda a, b: (1, 1),
    "-": lambda a, b: (1, -1),
    "*": lambda a, b: (b, a),
    "/": lambda a, b: (1 / b, -a / b / b),
    "^": lambda a, b: (b * a ** (b - 1), np.where(a == 0, 0, a**b * np.log(a))),
}


def matrix_slopes(encoding: Encoding, sample: Sample, source: str) -> Floats:
    """(rows, columns), by the product rule."""
    result = np.zeros((len(sample), len(encoding.columns)), order="F")
    used = {index for column in encoding.columns for index, _ in column.powers}
    for index in sorted(used):
        if source in encoding.variables[index].factor.sources:
            powers = np.array([dict(column.powers).get(index, 0) for column in encoding.columns])
            lowered = tuple(
                replace(c, powers=tuple((v, k - (v == index)) for v, k in c.powers))
                for c, power in zip(encoding.columns, powers, strict=True)
                if power
            )
            rest = replace(encoding, columns=lowered).matrix(sample) * powers[powers > 0]
            slope = _variable_slope(encoding.variables[index], sample, source)
            result[:, powers > 0] += _chained(slope[:, None], rest)
    return result


def has_steps(encoding: Encoding, source: str) -> bool:
    """Whether it is in arithmetic with a comparison, which may make the prediction jump."""
    return any(
        kind == "operator" and name not in OPERATOR_SLOPES
        for variable in encoding.variables
        if variable.expression and source in variable.expression.columns
        for kind, name in variable.expression.steps
    )


def _variable_slope(variable: Variable, sample: Sample, source: str) -> Floats:
    expression = variable.expression or Expression.column(variable.column)
    if variable.transform:
        expression = expression.called(variable.transform)
    values, slope = _with_slope(expression, sample, source)
    if spline := variable.spline:
        step = SPLINE_STEP * (spline.knots[-1] - spline.knots[0] or 1)
        low, high = values - step, values + step
        slope = slope * (spline(high) - spline(low)) / (high - low)
    elif variable.standard:
        slope = slope / variable.standard[1]
    return np.broadcast_to(np.ldexp(slope, -variable.exponent), len(sample))


def _with_slope(expression: Expression, sample: Sample, source: str) -> tuple[Any, Any]:
    """Its values and their derivatives, by forward differentiation."""
    stack: list[tuple[Any, Any]] = []
    for kind, name in expression.steps:
        if kind == "column":
            stack.append((sample.number(name), float(name == source)))
        elif kind == "number":
            stack.append((np.float64(name), 0.0))
        elif kind == "function":
            inner, slope = stack.pop()
            stack.append((getattr(np, name)(inner), _chained(FUNCTION_SLOPES[name](inner), slope)))
        else:
            (right, right_slope), (left, left_slope) = stack.pop(), stack.pop()
            partials = OPERATOR_SLOPES[name](left, right) if name in OPERATOR_SLOPES else (0, 0)
            slope = _chained(partials[0], left_slope) + _chained(partials[1], right_slope)
            stack.append((np.asarray(OPERATORS[name][1](left, right), np.float64), slope))
    return stack.pop()


def _chained(outer: Any, inner: Any) -> Floats:
    """Their product, which is 0 where `inner` is, even if `outer` is infinite there."""
    return np.where(inner == 0, 0.0, outer * inner)
