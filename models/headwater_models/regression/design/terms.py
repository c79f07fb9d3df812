"""A model's specification: its response, terms and family, independent of any data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from headwater_models.regression.families import FAMILIES, Family
from headwater_models.regression.options import FamilyName, Interaction, Level, Predictor, Transform

Role = Literal["auto", "number", "category", "text"]

TRIALS_ADVICE = (
    "For successes out of trials, give each row twice, with `family: binomial`: once with the "
    "response 1 and its successes in the `weights` column, and once with 0 and its failures."
)


@dataclass(frozen=True)
class Factor:
    """One column's part in a term. An `auto` role is resolved from the column's type."""

    column: str
    role: Role = "auto"
    transform: Transform | None = None
    standardize: bool = False
    powers: tuple[int, ...] = (1,)
    reference: str | None = None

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
        plain = re.fullmatch(r"[^\W\d][\w.]*", self.column)
        text = self._wrap(self.column if plain else _quote(self.column, "`"))
        if self.role == "text":
            return f"text({text})"
        if self.role == "category":
            reference = "" if self.reference is None else ", ref=" + _quote(self.reference, '"')
            return f"factor({text}{reference})"
        if len(self.powers) > 1:
            return f"poly({text}, {len(self.powers)})"
        return text if self.powers == (1,) else f"I({text}^{self.powers[0]})"

    def _wrap(self, text: str) -> str:
        text = f"{self.transform}({text})" if self.transform else text
        return f"scale({text})" if self.standardize else text


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Specification:
    response: Factor
    terms: tuple[Term, ...]
    intercept: bool = True
    family: FamilyName = "gaussian"
    event: str | None = None
    weights: str | None = None
    exposure: str | None = None

    @property
    def factors(self) -> Iterator[Factor]:
        return (factor for term in self.terms for factor in term)

    @property
    def family_type(self) -> type[Family]:
        return FAMILIES[self.family]

    def columns(self, role: Role) -> list[str]:
        """The distinct predictor columns that have this role."""
        return list(dict.fromkeys(f.column for f in self.factors if f.role == role))

    @property
    def formula(self) -> str:
        parts = [":".join(factor.formula for factor in term) for term in self.terms]
        if self.exposure:
            parts.append(f"offset({Factor(self.exposure, transform='log').formula})")
        right = " + ".join(parts if self.intercept else ["0", *parts]) or "1"
        return f"{replace(self.response, role='auto').formula} ~ {right}"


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


def _quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark
