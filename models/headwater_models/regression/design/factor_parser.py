"""The part of the formula grammar that reads one column, with its functions and arithmetic.

factor     := name | function "(" arithmetic ["," argument] ")"
arithmetic := operand (operator operand)*, with R's precedence
operand    := number | factor | "(" arithmetic ")" | ("-" | "+") operand
"""

from dataclasses import replace
from typing import cast, get_args

from headwater_models.regression.design import expressions
from headwater_models.regression.design.expressions import NEGATION, OPERATORS, Expression
from headwater_models.regression.design.terms import Factor, listing
from headwater_models.regression.design.tokens import FormulaError, TokenReader
from headwater_models.regression.options import MAX_DEGREE, Transform

MAX_STEPS = 1000  # operands and operators in one expression

CATEGORIES = ("factor", "as.factor", "C")
FUNCTIONS = (*CATEGORIES, "poly", "ns", "I", "scale", "text", *expressions.FUNCTIONS)


class FactorParser(TokenReader):
    def factor(self, depth: int) -> Factor:
        if not self.at_call():
            return Factor(self.name())
        function = self.tokens.pop().text
        if function not in FUNCTIONS:
            spline = " For a spline, write ns(x, 4)." * (function in ("s", "bs", "rcs", "cr"))
            raise FormulaError(
                f"The function {listing([function])}() is not supported. "
                f"Formulas know {', '.join(FUNCTIONS)} and offset.{spline}"
            )
        self.expect("(")
        factor = self.apply(function, self.argument(depth, whole_power=function == "I"))
        if not self.accept(")"):
            self.fail(f"`)`: {function}() takes no further argument")
        return factor

    def argument(self, depth: int, *, whole_power: bool = False) -> Factor:
        """With `whole_power`, x^2 is a power of x, which is fitted more exactly than arithmetic."""
        depth, first = self.deeper(depth), None
        if self.peek().kind in ("name", "quoted"):
            factor = self.factor(depth)
            if not self.peek().is_sign(*OPERATORS):
                return factor
            plain = _is_one_number(factor) and factor.powers == (1,)
            if whole_power and plain and self.at_whole_power():
                self.expect("^")
                return replace(factor, role="number", powers=(self.degree(),))
            first = as_expression(factor)
        expression = self.arithmetic(depth, 0, first)
        if not expression.columns:
            raise FormulaError(f"{listing([expression.text])} is a constant. Name a column in it.")
        return Factor.computed(expression)

    def at_whole_power(self) -> bool:
        sign, power, end = map(self.peek, range(3))
        whole = power.kind == "number" and power.text.isdigit() and len(power.text) < 3
        in_range = whole and 1 <= int(power.text) <= MAX_DEGREE
        return sign.is_sign("^") and in_range and end.is_sign(")")

    def arithmetic(self, depth: int, above: int, left: Expression | None = None) -> Expression:
        """Reads operators as long as their precedence is `above` this one."""
        left = left or self.operand(depth)
        while self.peek().is_sign(*OPERATORS) and OPERATORS[self.peek().text][0] > above:
            operator = self.tokens.pop().text
            if operator == "^":  # it groups to the right
                right = self.arithmetic(self.deeper(depth), NEGATION)
            else:
                right = self.arithmetic(depth, OPERATORS[operator][0])
            left = left.joined(operator, right)
            if len(left.steps) > MAX_STEPS:
                raise FormulaError(f"Past the limit on arithmetic: {MAX_STEPS:,} steps in a term.")
        return left

    def operand(self, depth: int) -> Expression:
        if self.peek().kind in ("number", "numeral"):
            return Expression.number(self.tokens.pop().text)
        if self.peek().kind == "string":
            raise FormulaError(
                "Arithmetic in a formula is on numbers, and takes no text in quotes. For a level, "
                'write factor(g, ref="a"), or filter with `where`. Put a name in `backticks`.'
            )
        if self.accept("-"):
            return self.arithmetic(self.deeper(depth), NEGATION).negated()
        if self.accept("+"):
            return self.operand(self.deeper(depth))
        if self.accept("("):
            inner = self.arithmetic(self.deeper(depth), 0)
            self.expect(")")
            return replace(inner, text=f"({inner.text})")
        return as_expression(self.factor(depth))

    def apply(self, function: str, inner: Factor) -> Factor:
        if function in (*CATEGORIES, "text"):
            allowed = inner.role == "auto"
        else:
            scaled_first = inner.standardize and function in expressions.FUNCTIONS
            allowed = _is_one_number(inner) and not scaled_first
        if not allowed:
            raise FormulaError(f"{function}() cannot be applied to {listing([inner.formula])}.")
        if function in CATEGORIES:
            return replace(inner, role="category", reference=self.reference())
        if function == "text":
            return replace(inner, role="text")
        number = replace(inner, role="number")
        if function == "I":
            return number
        if function in get_args(Transform) and not inner.transform and inner.powers == (1,):
            return replace(number, transform=cast(Transform, function))
        if function in expressions.FUNCTIONS:
            return Factor.computed(unwrapped(inner).called(function))
        if inner.powers != (1,):
            number = Factor.computed(unwrapped(inner))
        if function == "scale":
            return replace(number, standardize=True)
        self.expect(",")
        if function == "ns":  # scaling changes no spline
            self.keyword("df")
            if self.peek().kind == "name":
                self.fail("the degrees of freedom, as in ns(x, 4). The knots are at quantiles")
            return replace(number, standardize=False, spline=self.degree())
        self.keyword("degree")
        number = replace(number, powers=tuple(range(1, self.degree() + 1)))
        if self.accept(","):
            if not (self.keyword("raw") and self.peek().text in ("TRUE", "T", "True")):
                self.fail("raw = TRUE: orthogonal polynomials are not supported")
            self.tokens.pop()
        return number

    def reference(self) -> str | None:
        if not self.accept(","):
            return None
        if not self.keyword("ref", "reference"):
            self.fail('ref = "level"')
        if self.peek().kind not in ("string", "number"):
            self.fail("a level in quotes")
        return self.tokens.pop().text

    def degree(self) -> int:
        if self.peek().kind != "number" or not self.peek().text.isdigit():
            self.fail("a whole number")
        text = self.tokens.pop().text
        if len(text) > 3 or not 1 <= int(text) <= MAX_DEGREE:
            raise FormulaError(f"Past the limit on a degree, which runs from 1 to {MAX_DEGREE}.")
        return int(text)


def as_expression(factor: Factor) -> Expression:
    """Refuses a factor that is not one number computed from its own row."""
    if not _is_one_number(factor) or factor.standardize:
        raise FormulaError(f"{listing([factor.formula])} cannot be used in arithmetic.")
    value = factor.expression or Expression.column(factor.column)
    if factor.transform:
        value = value.called(factor.transform)
    if factor.powers != (1,):
        value = value.joined("^", Expression.number(str(factor.powers[0])))
    return replace(value, text=factor.formula)


def unwrapped(factor: Factor) -> Expression:
    """As `as_expression`, for a place that needs no I() around it."""
    value = as_expression(factor)
    return replace(value, text=value.text[2:-1]) if value.text.startswith("I(") else value


def _is_one_number(factor: Factor) -> bool:
    return factor.role in ("auto", "number") and len(factor.powers) == 1 and not factor.spline
