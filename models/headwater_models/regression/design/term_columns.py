"""From terms to the columns of a design: powers, dummies and their products."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from headwater_models.errors import InputError
from headwater_models.regression.design.sample import Sample, find_level
from headwater_models.regression.design.terms import Factor, Specification, Term, listing

INTERCEPT = "(Intercept)"

Levels = Mapping[str, tuple[str, ...]]
Quantity = tuple[Factor, int | None]  # a number, or one component of an embedding or a spline
Powers = tuple[tuple[int, int], ...]  # (quantity, power), sorted
Indicators = tuple[tuple[str, int], ...]  # (column, level's position), sorted


@dataclass(frozen=True)
class Column:
    """A product of powers and of 0/1 indicators. The empty product is the intercept."""

    name: str
    term: int | None = None
    source: str | None = None
    level: str | None = None
    powers: Powers = ()
    indicators: Indicators = ()


def learn_levels(specification: Specification, sample: Sample, *, strict: bool) -> Levels:
    """Each category's levels, the reference first. Only `strict` requires it to be present."""
    categories = [factor for factor in specification.factors if factor.role == "category"]
    levels = {}
    for column in dict.fromkeys(factor.column for factor in categories):
        present = sample.category(column).present()
        wanted = {f.reference for f in categories if f.column == column and f.reference is not None}
        if len(wanted) > 1:
            raise InputError(f"{column} has two reference levels. Give one.", param="predictors")
        for reference in wanted:
            if strict or find_level(reference, present) is not None:
                present = put_first(reference, present, column, "reference")
        levels[column] = present
    return levels


def put_first(wanted: str, levels: tuple[str, ...], column: str, param: str) -> tuple[str, ...]:
    first = find_level(wanted, levels)
    if first is None:
        raise InputError(
            f"{column} has no level {listing([wanted])} in the rows used. "
            f"Set `{param}` to one of {listing(levels)}.",
            code="unknown_level",
            param=param,
        )
    return (first, *(level for level in levels if level != first))


def count_columns(specification: Specification, sample: Sample, *, strict: bool = True) -> int:
    """The design's width, found without building it."""
    levels = learn_levels(specification, sample, strict=strict)
    return specification.intercept + sum(
        math.prod(len(choices) for choices in term)
        for term in _choices(specification, sample, levels)
    )


def widest_category(specification: Specification, sample: Sample) -> str:
    """For an error about too many columns: a sentence naming the category with most levels."""
    levels = learn_levels(specification, sample, strict=False)
    column = max(levels, key=lambda name: len(levels[name]), default=None)
    if column is None or len(levels[column]) < 10:
        return ""
    return f" {column} is read as a category, and has {len(levels[column]):,} levels."


def lay_out(
    specification: Specification, sample: Sample, levels: Levels
) -> tuple[list[Column], list[Quantity]]:
    columns = [Column(INTERCEPT)] if specification.intercept else []
    quantities: dict[Quantity, int] = {}
    all_choices = _choices(specification, sample, levels)
    for index, (term, choices) in enumerate(zip(specification.terms, all_choices, strict=True)):
        source = ":".join(column for factor in term for column in factor.sources)
        for picks in itertools.product(*reversed(choices)):  # as in R, the first varies fastest
            names, shown, indicators = [], [], []
            powers: Counter[int] = Counter()
            for factor, pick in zip(term, reversed(picks), strict=True):
                if factor.role == "category":
                    shown.append(levels[factor.column][pick])
                    names.append(f"{factor.column}[{shown[-1]}]")
                    indicators.append((factor.column, pick))
                    continue
                several = factor.role == "text" or factor.spline
                component, power = (pick, 1) if several else (None, pick)
                quantity = (replace(factor, powers=(1,)), component)
                powers[quantities.setdefault(quantity, len(quantities))] += power
                number = pick + bool(factor.spline)  # R counts a spline's columns from 1
                suffix = f"[{number}]" if several else f"^{power}" * (power > 1)
                names.append(factor.name + suffix)
            level, product = ":".join(shown) if shown else None, tuple(sorted(powers.items()))
            columns.append(
                Column(":".join(names), index, source, level, product, tuple(sorted(indicators)))
            )
    return columns, list(quantities)


def _choices(
    specification: Specification, sample: Sample, levels: Levels
) -> list[list[range | tuple[int, ...]]]:
    """For each factor of each term, the powers, levels or components that give it columns.

    A category loses its reference level where the term without it is in the model too.
    """
    spanned = {_margin(term) for term in specification.terms}
    if specification.intercept:
        spanned.add(frozenset())
    result = []
    for term in specification.terms:
        choices: list[range | tuple[int, ...]] = []
        for factor in term:
            if factor.role == "category":
                count = len(levels[factor.column])
                rest = _margin(tuple(other for other in term if other != factor))
                choices.append(range(int(rest in spanned and count > 1), count))
                if not rest:
                    spanned.add(rest)  # a full set of dummies adds up to the intercept
            elif factor.role == "text":
                choices.append(range(sample.vectors[factor.column].shape[1]))
            else:
                choices.append(range(factor.spline) if factor.spline else factor.powers)
        result.append(choices)
    return result


def _margin(term: Term) -> frozenset[Factor]:
    return frozenset(f if f.reference is None else replace(f, reference=None) for f in term)
