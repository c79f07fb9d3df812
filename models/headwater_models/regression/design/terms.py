"""A model's specification: its response, terms and family, independent of any data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from headwater_models.regression.design.expressions import Expression, quote, quoted_name
from headwater_models.regression.families import FAMILIES, PROBIT_FAMILIES, Family
from headwater_models.regression.options import (
    FamilyName,
    Interaction,
    Level,
    LinkName,
    Predictor,
    Transform,
)

Role = Literal["auto", "number", "category", "text"]

TRIALS_ADVICE = (
    "For successes out of trials, make the number of successes the response, set `trials` to the "
    "column of trials, and set `family` to binomial."
)


@dataclass(frozen=True)
class Factor:
    """One column's part in a term. An `auto` role is resolved from the column's type."""

    column: str  # or the text of `expression`
    role: Role = "auto"
    transform: Transform | None = None
    standardize: bool = False
    powers: tuple[int, ...] = (1,)
    reference: str | None = None
    expression: Expression | None = None  # computed in place of the column, before any transform
    spline: int | None = None  # the degrees of freedom of a natural spline

    @staticmethod
    def computed(expression: Expression) -> "Factor":
        return Factor(expression.text, "number", expression=expression)

    @property
    def sources(self) -> tuple[str, ...]:
        """The table's columns that it reads."""
        return self.expression.columns if self.expression else (self.column,)

    @property
    def name(self) -> str:
        return self._wrap(self.column)

    @property
    def label(self) -> str:
        """The name of all its columns together."""
        if len(self.powers) > 1:
            return f"poly({self.name}, {len(self.powers)})"
        return self.name if self.powers == (1,) else f"{self.name}^{self.powers[0]}"

    @property
    def formula(self) -> str:
        text = self._wrap(self.column if self.expression else quoted_name(self.column))
        if self.role == "text":
            return f"text({text})"
        if self.role == "category":
            reference = "" if self.reference is None else ", ref=" + quote(self.reference, '"')
            return f"factor({text}{reference})"
        if len(self.powers) > 1:
            return f"poly({text}, {len(self.powers)})"
        return text if self.powers == (1,) else f"I({text}^{self.powers[0]})"

    def _wrap(self, text: str) -> str:
        enclosed = self.transform or self.standardize or self.spline
        if self.expression and not (enclosed or self.expression.is_call):
            return f"I({text})"
        text = f"{self.transform}({text})" if self.transform else text
        text = f"scale({text})" if self.standardize else text
        return f"ns({text}, {self.spline})" if self.spline else text


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class RandomTerm:
    """Correlated effects that vary by group, as in `(1 + x | g)`."""

    groups: tuple[str, ...]  # columns, whose combinations of levels are the groups
    terms: tuple[Term, ...] = ()  # the slopes
    intercept: bool = True

    @property
    def formula(self) -> str:
        left = " + ".join([str(int(self.intercept)), *map(_formula, self.terms)])
        return f"({left} | {':'.join(map(quoted_name, self.groups))})"


@dataclass(frozen=True)
class Specification:
    response: Factor
    terms: tuple[Term, ...]
    intercept: bool = True
    family: FamilyName = "gaussian"
    event: str | None = None
    weights: str | None = None
    exposure: str | None = None  # a column, or the text of `exposure_expression`
    exposure_expression: Expression | None = None
    failures: Expression | None = None  # of `cbind(successes, failures)`
    random: tuple[RandomTerm, ...] = ()
    link: LinkName | None = None
    order: tuple[str, ...] | None = None  # of an ordinal response's classes
    trials: str | None = None
    counts: str | None = None

    @property
    def factors(self) -> Iterator[Factor]:
        return (factor for term in self.terms for factor in term)

    @property
    def slopes(self) -> Iterator[Factor]:
        """The factors of the random slopes."""
        return (factor for random in self.random for term in random.terms for factor in term)

    @property
    def groups(self) -> list[str]:
        """The columns that the random effects are grouped by."""
        return list(dict.fromkeys(column for random in self.random for column in random.groups))

    @property
    def family_type(self) -> type[Family]:
        return (PROBIT_FAMILIES if self.link == "probit" else FAMILIES)[self.family]

    @property
    def trial_counts(self) -> tuple[Expression, ...]:
        """The successes, and the failures or the trials. Empty if a row is not several trials."""
        other = Expression.column(self.trials) if self.trials else self.failures
        successes = self.response.expression or Expression.column(self.response.column)
        return (successes, other) if other else ()

    @property
    def inputs(self) -> dict[str, Role]:
        """The columns that a prediction needs."""
        factors = [*self.factors, *self.slopes, *filter(None, [self.offset])]
        roles = {column: factor.role for factor in factors for column in factor.sources}
        return roles | {column: "category" for column in self.groups if column not in roles}

    @property
    def offset(self) -> Factor | None:
        if self.exposure is None:
            return None
        return Factor(self.exposure, "number", "log", expression=self.exposure_expression)

    def columns(self, role: Role) -> list[str]:
        """The distinct columns that the predictors of this role read."""
        return list(dict.fromkeys(c for f in self.factors if f.role == role for c in f.sources))

    @property
    def formula(self) -> str:
        parts = [*map(_formula, self.terms), *(term.formula for term in self.random)]
        if self.offset:
            parts.append(f"offset({self.offset.formula})")
        right = " + ".join(parts if self.intercept else ["0", *parts]) or "1"
        left = replace(self.response, role="auto").formula
        return (
            f"cbind({left}, {self.failures.text}) ~ {right}"
            if self.failures
            else f"{left} ~ {right}"
        )


def _formula(term: Term) -> str:
    return ":".join(factor.formula for factor in term)


def label(term: Term) -> str:
    return ":".join(factor.label for factor in term)


def distinct(terms: list[Term]) -> list[Term]:
    """Each term once, where `a:b` is `b:a` and `a:a` is `a`."""
    seen: dict[frozenset[Factor], Term] = {}
    for term in terms:
        seen.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return list(seen.values())


def term_of(predictor: str | Predictor | Interaction) -> Term:
    parts = predictor.interaction if isinstance(predictor, Interaction) else [predictor]
    return tuple(Factor(part) if isinstance(part, str) else _factor_of(part) for part in parts)


def level_text(level: Level | None) -> str | None:
    """A level as it is named in terms: `2` for 2.0, and `true` for True."""
    if isinstance(level, bool):
        return str(level).lower()
    if isinstance(level, float) and level.is_integer() and abs(level) < 2**53:
        return str(int(level))
    return None if level is None else str(level).strip()


def listing(names: list[str] | tuple[str, ...], most: int = 12) -> str:
    """Names joined for a message, with long names and long lists truncated."""
    shown = ", ".join(name if len(name) <= 60 else f"{name[:57]}..." for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def _factor_of(predictor: Predictor) -> Factor:
    if predictor.text:
        return Factor(predictor.column, "text")
    if predictor.categorical or predictor.reference is not None:
        return Factor(predictor.column, "category", reference=level_text(predictor.reference))
    role: Role = "auto" if predictor == Predictor(column=predictor.column) else "number"
    powers = tuple(range(1, predictor.degree + 1))
    return Factor(predictor.column, role, predictor.transform, predictor.standardize, powers)
