"""A small grammar for R-style formulas. Nothing in a formula is ever evaluated.

formula := factor "~" sum
sum     := ["-"] item (("+" | "-") item)*
item    := "0" | "1" | "offset(log(" name "))" | cross
cross   := product ("*" product)*
product := power (":" power)*
power   := ("(" sum ")" | "." | factor) ["^" integer]
factor  := name | function "(" factor ["," argument] ")"
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, cast, get_args

from headwater_models.errors import InputError
from headwater_models.regression.design.terms import (
    TRIALS_ADVICE,
    Factor,
    Specification,
    Term,
    distinct,
    listing,
)
from headwater_models.regression.options import MAX_DEGREE, Transform

MAX_DEPTH = 16
MAX_TERMS = 4096
MAX_ORDER = 8
MAX_WORK = 200_000  # terms generated in total, which bounds the parsing time

TOKEN = re.compile(
    r"""(?P<space>\s+)
      | (?P<quoted>`(?:[^`\\]|\\.)+`)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<number>[0-9]+(?:\.[0-9]+)?(?![\w.]))
      | (?P<name>\w[\w.]*|\.[\w.]+)
      | (?P<sign>\*\*|%in%|.)""",
    re.VERBOSE | re.DOTALL,
)
CATEGORIES = ("factor", "as.factor", "C")
FUNCTIONS = (*CATEGORIES, "poly", "I", "scale", "text", *get_args(Transform))
UNSUPPORTED = {
    "|": "Random effects, as in (1|subject), are not supported. Use factor(subject) for fixed "
    "effects, or `cluster` for clustered standard errors",
    "/": "Nesting and division with `/` are not supported. To nest b in a, write a + a:b. For a "
    "ratio, add it to the table as a column. Put a name that contains `/` in `backticks`",
    "%in%": "Nesting with `%in%` is not supported. Write a:b",
}
ARITHMETIC = (
    "A formula takes no arithmetic, but for whole powers as in I(x^2). Add the computed values to "
    "the table as a column, or put a name that contains symbols in `backticks`"
)
EQUIVALENTS = {
    "*": "For a product write a:b",
    "+": "For log(x + 1) write log1p(x)",
    "0.5": "For a square root write sqrt(x)",
}
OPERATORS = (*"+-*/^:<>=!&|%(", "%in%")


class FormulaError(InputError):
    def __init__(self, message: str) -> None:
        super().__init__(message, code="invalid_formula", param="formula")


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    position: int


def parse(
    formula: str, columns: Sequence[str] = (), check_column: Callable[[str], object] = str
) -> Specification:
    """The model that a formula names. `.` means all `columns` but the response.

    `check_column` is called for each column that `-` removes, so that a typo there can be refused.
    """
    return _Parser(formula, columns, check_column).formula()


class _Parser:
    def __init__(
        self, formula: str, columns: Sequence[str], check_column: Callable[[str], object]
    ) -> None:
        self.tokens: list[Token] = []
        for match in TOKEN.finditer(formula):
            kind, text = str(match.lastgroup), match.group()
            if kind in ("quoted", "string"):
                text = re.sub(r"\\(.)", r"\1", text[1:-1], flags=re.DOTALL)
            elif text in ("`", '"', "'"):  # stop now, or each further quote rescans the rest
                raise FormulaError(f"The {text} at character {match.end()} is never closed.")
            if kind != "space":
                self.tokens.append(Token(kind, "^" if match.group() == "**" else text, match.end()))
        self.tokens = [Token("end", "", len(formula)), *reversed(self.tokens)]  # a stack
        self.columns, self.check_column = columns, check_column
        self.in_response = True
        self.intercept = True
        self.exposure: str | None = None
        self.work = 0

    def formula(self) -> Specification:
        response = self.factor(0)
        if self.at_operator() and any(self.is_sign(token, "~") for token in self.tokens):
            self.refuse_arithmetic()
        if response.powers != (1,) or response.standardize or response.role == "text":
            raise FormulaError("The response is a column, or its log or square root.")
        self.columns = [name for name in self.columns if name != response.column]
        self.expect("~")
        self.in_response = False
        terms = self.sum(0)
        if self.tokens[-1].kind != "end":
            self.fail("+ or the end")
        return Specification(response, tuple(terms), self.intercept, exposure=self.exposure)

    def sum(self, depth: int) -> list[Term]:
        terms: dict[frozenset[Factor], Term] = {}
        adding = not self.accept("-")
        while True:
            for term in self.item(depth, adding):
                if adding:
                    terms.setdefault(frozenset(term), term)
                else:
                    terms.pop(frozenset(term), None)
                    for factor in term:
                        self.check_column(factor.column)
            self.charge_work(0, len(terms))
            if self.accept("+"):
                adding = not self.accept("-")
            elif self.accept("-"):
                adding = False
            else:
                return list(terms.values())

    def item(self, depth: int, adding: bool) -> list[Term]:
        token = self.tokens[-1]
        if depth == 0 and token.kind == "number" and token.text in ("0", "1"):
            self.intercept = (self.tokens.pop().text == "1") == adding
            return []
        if depth == 0 and adding and self.at_call() and token.text == "offset":
            del self.tokens[-2:]
            factor = self.argument(depth)
            if factor != Factor(factor.column, "number", "log") or self.exposure:
                raise FormulaError("The only offset is one offset(log(exposure)).")
            self.exposure = factor.column
            self.expect(")")
            return []
        terms = self.product(depth)
        while self.accept("*"):
            others = self.product(depth)
            terms = distinct(terms + others + self.multiply(terms, others))
        return terms

    def product(self, depth: int) -> list[Term]:
        terms = self.power(depth)
        while self.accept(":"):
            terms = self.multiply(terms, self.power(depth))
        return terms

    def power(self, depth: int) -> list[Term]:
        if self.accept("("):
            base = self.sum(self.deeper(depth))
            self.expect(")")
        elif self.accept("."):
            self.charge_work(len(self.columns), len(self.columns))
            base = [(Factor(name),) for name in self.columns]
        else:
            base = [(self.factor(depth),)]
        terms = base
        if self.accept("^"):
            if len(base) == 1:
                raise FormulaError(
                    "In a formula `^` crosses terms, so x^2 would be plain x. "
                    "Write poly(x, 2) for x and its square, or I(x^2) for the square alone."
                )
            for _ in range(min(self.degree(), len(base)) - 1):
                terms = distinct(terms + self.multiply(terms, base))
        return terms

    def factor(self, depth: int) -> Factor:
        if self.tokens[-1].kind not in ("name", "quoted"):
            self.fail("a column's name (put one with spaces or symbols in `backticks`)")
        if not self.at_call():
            return Factor(self.tokens.pop().text)
        function = self.tokens.pop().text
        if function == "cbind" and self.in_response:
            raise FormulaError(f"cbind() is not supported. {TRIALS_ADVICE}")
        if function not in FUNCTIONS:
            raise FormulaError(
                f"The function {listing([function])}() is not supported. "
                f"Formulas know {', '.join(FUNCTIONS)} and offset."
            )
        self.expect("(")
        factor = self.apply(function, self.argument(depth))
        if self.at_operator():
            self.refuse_arithmetic()
        if not self.accept(")"):
            self.fail(f"`)`: {function}() takes no further argument")
        return factor

    def argument(self, depth: int) -> Factor:
        """A function's first argument, which may not be an expression."""
        if self.tokens[-1].kind == "number" or self.at_operator():
            self.refuse_arithmetic()
        factor = self.factor(self.deeper(depth))
        if self.at_operator() and not self.is_sign(self.tokens[-1], "^"):
            self.refuse_arithmetic()
        return factor

    def at_operator(self) -> bool:
        return self.tokens[-1].kind == "sign" and self.tokens[-1].text in OPERATORS

    def refuse_arithmetic(self) -> NoReturn:
        token = self.tokens[-1]
        found = f"The formula has {token.text[:40]!r} at character {token.position}"
        hints = [EQUIVALENTS[token.text]] if token.text in EQUIVALENTS else []
        if self.in_response and token.text == "/":
            hints = [TRIALS_ADVICE.removesuffix(".")]
        raise FormulaError(". ".join([found, ARITHMETIC, *hints]) + ".")

    def apply(self, function: str, inner: Factor) -> Factor:
        if function in ("poly", "I", "scale"):
            allowed = inner.role in ("auto", "number") and inner.powers == (1,)
        else:
            allowed = inner.role == "auto"
        if not allowed:
            raise FormulaError(f"{function}() cannot be applied to {listing([inner.formula])}.")
        if function in CATEGORIES:
            return replace(inner, role="category", reference=self.reference())
        if function == "text":
            return replace(inner, role="text")
        number = replace(inner, role="number")
        if function == "scale":
            return replace(number, standardize=True)
        if function == "I":
            if not self.accept("^"):
                return number
            if not self.tokens[-1].text.isdigit():
                self.refuse_arithmetic()
            return replace(number, powers=(self.degree(),))
        if function != "poly":
            return replace(number, transform=cast(Transform, function))
        self.expect(",")
        self.keyword("degree")
        number = replace(number, powers=tuple(range(1, self.degree() + 1)))
        if self.accept(","):
            if not (self.keyword("raw") and self.tokens[-1].text in ("TRUE", "T", "True")):
                self.fail("raw = TRUE: orthogonal polynomials are not supported")
            self.tokens.pop()
        return number

    def reference(self) -> str | None:
        if not self.accept(","):
            return None
        if not self.keyword("ref", "reference"):
            self.fail('ref = "level"')
        if self.tokens[-1].kind not in ("string", "number"):
            self.fail("a level in quotes")
        return self.tokens.pop().text

    def degree(self) -> int:
        if self.tokens[-1].kind != "number" or not self.tokens[-1].text.isdigit():
            self.fail("a whole number")
        text = self.tokens.pop().text
        if len(text) > 3 or not 1 <= int(text) <= MAX_DEGREE:
            raise FormulaError(f"Past the limit on a degree, which runs from 1 to {MAX_DEGREE}.")
        return int(text)

    def multiply(self, left: list[Term], right: list[Term]) -> list[Term]:
        self.charge_work((len(left) + 1) * (len(right) + 1), 0)
        terms = distinct([a + b for a in left for b in right])
        self.charge_work(0, len(terms))
        if any(len(term) > MAX_ORDER for term in terms):
            raise FormulaError(f"Past the limit on an interaction: {MAX_ORDER} predictors.")
        return terms

    def charge_work(self, work: int, terms: int) -> None:
        self.work += work
        if self.work > MAX_WORK or terms > MAX_TERMS:
            raise FormulaError(f"Past the limit on a formula's terms: {MAX_TERMS:,}.")

    def deeper(self, depth: int) -> int:
        if depth >= MAX_DEPTH:
            raise FormulaError(f"Past the limit on nested brackets: {MAX_DEPTH}.")
        return depth + 1

    def at_call(self) -> bool:
        return self.tokens[-1].kind == "name" and self.is_sign(self.tokens[-2], "(")

    def keyword(self, *names: str) -> bool:
        token = self.tokens[-1]
        if token.kind != "name" or token.text not in names:
            return False
        self.tokens.pop()
        self.expect("=")
        return True

    @staticmethod
    def is_sign(token: Token, sign: str) -> bool:
        return token.kind == "sign" and token.text == sign

    def accept(self, sign: str) -> bool:
        found = self.is_sign(self.tokens[-1], sign)
        if found:
            self.tokens.pop()
        return found

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            self.fail(f"`{sign}`")

    def fail(self, wanted: str) -> NoReturn:
        token = self.tokens[-1]
        # In (1 + x|subject) the parser stops at the 1, before the sign that explains it.
        sign = "|" if any(self.is_sign(ahead, "|") for ahead in self.tokens) else token.text
        if sign in UNSUPPORTED:
            raise FormulaError(f"{UNSUPPORTED[sign]}.")
        found = "ends" if token.kind == "end" else f"has {token.text[:40]!r}"
        raise FormulaError(
            f"The formula {found} at character {token.position}, where it needs {wanted}."
        )
