"""Arithmetic on columns, as the steps of a stack machine with a fixed table of operations."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from headwater_models.regression.design.sample import Sample
from headwater_models.regression.numerics.blocks import Floats, heartbeat

FUNCTIONS = ("log", "log2", "log10", "log1p", "sqrt", "exp", "abs", "sin", "cos")  # as in NumPy
NEGATION = 6  # the precedence of a leading minus
# Each operator's precedence, which is R's, and its function.
OPERATORS: dict[str, tuple[int, Callable[[Any, Any], Any]]] = {
    "|": (1, np.logical_or),
    "&": (2, np.logical_and),
    "<": (3, np.less),
    "<=": (3, np.less_equal),
    ">": (3, np.greater),
    ">=": (3, np.greater_equal),
    "==": (3, np.equal),
    "!=": (3, np.not_equal),
    "+": (4, np.add),
    "-": (4, np.subtract),
    "*": (5, np.multiply),
    "/": (5, np.divide),
    "^": (7, np.power),
}

Step = tuple[Literal["column", "number", "function", "operator"], str]


@dataclass(frozen=True)
class Expression:
    text: str  # as a formula writes it
    steps: tuple[Step, ...] = field(compare=False)  # in postfix order

    @staticmethod
    def column(name: str) -> "Expression":
        return Expression(quoted_name(name), (("column", name),))

    @staticmethod
    def number(text: str) -> "Expression":
        return Expression(text, (("number", text),))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for kind, name in self.steps if kind == "column"))

    @property
    def is_call(self) -> bool:
        """Whether it is one function's value, and so needs no I() around it."""
        kind, name = self.steps[-1]
        return kind == "function" and self.text.startswith(f"{name}(")

    def called(self, function: str) -> "Expression":
        return Expression(f"{function}({self.text})", (*self.steps, ("function", function)))

    def negated(self) -> "Expression":
        return Expression(f"-{self.text}", (*self.steps, ("function", "negative")))

    def joined(self, operator: str, right: "Expression") -> "Expression":
        sign = operator if operator in ("/", "^") else f" {operator} "  # R's spacing
        steps: tuple[Step, ...] = (*self.steps, *right.steps, ("operator", operator))
        return Expression(self.text + sign + right.text, steps)

    def values(self, sample: Sample) -> Floats:
        """NaN wherever an operand is NaN, in a comparison too."""
        stack: list[Any] = []
        for kind, name in self.steps:
            heartbeat()
            if kind == "column":
                stack.append(sample.number(name))
            elif kind == "number":
                stack.append(np.float64(name))
            elif kind == "function":
                stack.append(_UNARY[name](stack.pop()))
            else:
                right, left = stack.pop(), stack.pop()
                missing = np.isnan(left) | np.isnan(right)
                stack.append(np.where(missing, np.nan, OPERATORS[name][1](left, right)))
        return np.asarray(stack.pop(), np.float64)


_UNARY = {name: getattr(np, name) for name in (*FUNCTIONS, "negative")}


def quoted_name(name: str) -> str:
    """A column's name as a formula writes it."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else quote(name, "`")


def quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark
