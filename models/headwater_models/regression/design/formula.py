"""A small grammar for R-style formulas. Nothing in a formula is ever evaluated.

formula := (factor | "cbind(" arithmetic "," arithmetic ")") "~" sum
sum     := ["-"] item (("+" | "-") item)*
item    := "0" | "1" | "offset(log(" arithmetic "))" | random | cross
random  := "(" sum ("|" | "||") group ("/" group)* ")"
group   := name (":" name)*
cross   := product ("*" product)*
product := power (":" power)*
power   := ("(" sum ")" | "." | factor) ["^" integer]

`factor_parser` has the rules for `factor` and `arithmetic`.
"""

from collections.abc import Callable, Sequence

from headwater_models.regression.design.expressions import OPERATORS, Expression
from headwater_models.regression.design.factor_parser import CATEGORIES, FactorParser, unwrapped
from headwater_models.regression.design.terms import (
    TRIALS_ADVICE,
    Factor,
    RandomTerm,
    Specification,
    Term,
    distinct,
)
from headwater_models.regression.design.tokens import BAR, FormulaError

MAX_TERMS = 4096
MAX_RANDOM_TERMS = 64
MAX_ORDER = 8
MAX_WORK = 200_000  # terms generated in total, which bounds the parsing time


def parse(
    formula: str, columns: Sequence[str] = (), check_column: Callable[[str], object] = str
) -> Specification:
    """The model that a formula names. `.` means all `columns` but the response.

    `check_column` is called for each column that `-` removes, so that a typo there can be refused.
    """
    return _Parser(formula, columns, check_column).formula()


class _Parser(FactorParser):
    def __init__(
        self, formula: str, columns: Sequence[str], check_column: Callable[[str], object]
    ) -> None:
        super().__init__(formula)
        self.columns, self.check_column = columns, check_column
        self.intercept = True  # of the formula, or of the random effect that is being read
        self.in_random = False
        self.offset: Factor | None = None
        self.random: list[RandomTerm] = []
        self.work = 0

    def formula(self) -> Specification:
        response, failures = self.response()
        used = {*response.sources, *(failures.columns if failures else ())}
        self.columns = [name for name in self.columns if name not in used]
        self.expect("~")
        terms = self.sum(0)
        if self.peek().kind != "end":
            self.fail("+ or the end")
        return Specification(
            response,
            tuple(terms),
            self.intercept,
            exposure=self.offset.column if self.offset else None,
            exposure_expression=self.offset.expression if self.offset else None,
            failures=failures,
            random=tuple(dict.fromkeys(self.random)),
        )

    def response(self) -> tuple[Factor, Expression | None]:
        """The response, and the failures if it is the successes."""
        failures = None
        if self.at_call("cbind"):
            del self.tokens[-2:]
            response = self.argument(0)
            self.expect(",")
            failures = self.arithmetic(1, 0)
            self.expect(")")
        else:
            response = self.factor(0)
        if self.peek().is_sign(*OPERATORS) and any(token.is_sign("~") for token in self.tokens):
            raise FormulaError(
                "Put arithmetic on the response inside I(), as in I(a - b) ~ x, and a name that "
                "contains symbols in `backticks`." + f" {TRIALS_ADVICE}" * self.peek().is_sign("/")
            )
        if (
            len(response.powers) > 1
            or response.spline
            or response.standardize
            or response.role == "text"
        ):
            raise FormulaError("The response is a column, or a transform or arithmetic of columns.")
        if response.powers != (1,):
            response = Factor.computed(unwrapped(response))
        return response, failures

    def sum(self, depth: int) -> list[Term]:
        terms: dict[frozenset[Factor], Term] = {}
        adding = not self.accept("-")
        while True:
            for term in self.item(depth, adding):
                if adding:
                    terms.setdefault(frozenset(term), term)
                else:
                    terms.pop(frozenset(term), None)
                    for column in (column for factor in term for column in factor.sources):
                        self.check_column(column)
            self.charge_work(0, len(terms))
            if self.accept("+"):
                adding = not self.accept("-")
            elif self.accept("-"):
                adding = False
            else:
                return list(terms.values())

    def item(self, depth: int, adding: bool) -> list[Term]:
        token, outermost = self.peek(), depth == 0 and adding and not self.in_random
        if self.at_random_term():
            if not outermost:
                raise FormulaError(f"{BAR}.")
            self.random_term()
            return []
        if depth == 0 and token.kind == "number" and token.text in ("0", "1"):
            self.intercept = (self.tokens.pop().text == "1") == adding
            return []
        if outermost and self.at_call("offset"):
            del self.tokens[-2:]
            factor = self.argument(depth)
            plain = Factor(factor.column, "number", "log", expression=factor.expression)
            if factor != plain or self.offset:
                raise FormulaError("The only offset is one offset(log(exposure)).")
            self.offset = factor
            self.expect(")")
            return []
        terms = self.product(depth)
        while self.accept("*"):
            others = self.product(depth)
            terms = distinct(terms + others + self.multiply(terms, others))
        return terms

    def at_random_term(self) -> bool:
        """Whether brackets open here that hold a bar outside any inner brackets."""
        level = 0
        for token in reversed(self.tokens):
            level += token.is_sign("(") - token.is_sign(")")
            if level < 1 or (level == 1 and token.is_sign("|", "||")):
                return level == 1
        return False

    def random_term(self) -> None:
        """Expands as lme4 does: `a/b` to `a` and `b:a`, and `||` to one effect for each term."""
        self.expect("(")
        fixed_intercept, self.intercept, self.in_random = self.intercept, True, True
        terms, intercept = tuple(self.sum(0)), self.intercept
        self.intercept, self.in_random = fixed_intercept, False
        if not terms and not intercept:
            raise FormulaError("A random effect is empty. Give it an intercept, as in (1 | g).")
        effects = [(terms, intercept)]
        if self.accept("||"):
            effects = [((), True)] if intercept else []
            effects += [((term,), False) for term in terms]
        else:
            self.expect("|")
        groups: tuple[str, ...] = ()
        while not groups or self.accept("/"):
            groups = tuple(dict.fromkeys([*self.group(), *groups]))
            self.random += [RandomTerm(groups, *effect) for effect in effects]
            if len(self.random) > MAX_RANDOM_TERMS:
                raise FormulaError(f"Past the limit on random effects: {MAX_RANDOM_TERMS}.")
        if not self.accept(")"):
            self.fail("`)`. For crossed groups, write (1 | a) + (1 | b)")

    def group(self) -> list[str]:
        names: list[str] = []
        while not names or self.accept(":"):
            names.append(self.factor(0).column if self.at_call(*CATEGORIES) else self.name())
            if len(names) > MAX_ORDER:
                raise FormulaError(f"Past the limit on an interaction: {MAX_ORDER} predictors.")
        return names

    def product(self, depth: int) -> list[Term]:
        terms = self.power(depth)
        while self.accept(":"):
            terms = self.multiply(terms, self.power(depth))
        return terms

    def power(self, depth: int) -> list[Term]:
        if self.at_random_term():
            raise FormulaError(f"{BAR}.")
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
