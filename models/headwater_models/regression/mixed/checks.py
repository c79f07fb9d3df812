"""Refuses random terms that are past the limits, or that the rows cannot estimate."""

from collections.abc import Iterator

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.term_columns import count_columns, widest_category
from headwater_models.regression.design.terms import RandomTerm, Specification, listing
from headwater_models.regression.design.variables import Variable
from headwater_models.regression.mixed.groups import (
    as_model,
    by_grouping,
    design_groups,
    group_codes,
)
from headwater_models.regression.mixed.structure import Structure
from headwater_models.regression.numerics.blocks import Floats, Indices

MOST_EFFECTS = 32  # of one group
MOST_PARAMETERS = 300  # variances and correlations
MOST_LAPLACE_COEFFICIENTS = 500  # the Hessian takes an evaluation for each


def checked_sizes(outcome: Outcome, sample: Sample) -> Iterator[int]:
    """Ever closer estimates of the fit's bytes. Each step needs no more than the last estimate."""
    specification = outcome.specification
    width = count_columns(specification, sample)
    if not outcome.family.linear and width > MOST_LAPLACE_COEFFICIENTS:
        raise _refusal(
            f"Past the limit on the coefficients of a {specification.family} mixed fit: it has "
            f"{width:,} where the limit is {MOST_LAPLACE_COEFFICIENTS}."
            f"{widest_category(specification, sample)} Use fewer terms.",
            "too_many_effects",
        )
    effects, parameters = _count_effects(specification, sample)
    groupings = by_grouping(specification)
    size = 8 * len(sample) * (3 * width + 5 * effects + 2 * len(groupings) ** 2)
    yield size
    for terms in groupings:
        _check_grouping(outcome, sample, terms)
    structure = Structure([design.grouping for design in design_groups(outcome, sample)])
    solutions = 40 * structure.size * (width + parameters) + 16 * parameters * width**2
    yield size + structure.bytes + solutions


def _count_effects(specification: Specification, sample: Sample) -> tuple[int, int]:
    """The effects that apply to one row, and their variances and correlations."""
    effects = parameters = 0
    for terms in by_grouping(specification):
        models = [as_model(specification, term) for term in terms]
        widths = [count_columns(model, sample) for model in models]
        effects += sum(widths)
        parameters += sum(width * (width + 1) // 2 for width in widths)
        if sum(widths) > MOST_EFFECTS or parameters > MOST_PARAMETERS:
            raise _refusal(
                f"Past the limits on random effects: {MOST_EFFECTS} for a group, and "
                f"{MOST_PARAMETERS} variances and correlations in all. Each level of "
                f"{_name(terms[0])} has {sum(widths):,}, which makes {parameters:,} in all."
                f"{widest_category(models[widths.index(max(widths))], sample)} Drop some slopes.",
                "too_many_effects",
            )
    return effects, parameters


def _check_grouping(outcome: Outcome, sample: Sample, terms: tuple[RandomTerm, ...]) -> None:
    codes, a_row = group_codes(sample, terms[0].groups)
    name, drop = _name(terms[0]), f"Take {listing([terms[0].formula])} out of the formula"
    if len(a_row) < 2:
        raise _refusal(
            f"The grouping {name} has one level in the rows used, so it has no variance. {drop}."
        )
    # Counts, and successes in several trials, have a known variance that a row's effect can add to.
    if outcome.family.linear or (outcome.classes and not outcome.specification.weights):
        if len(a_row) == sample.cases:
            raise _refusal(
                f"The grouping {name} has one row for each level, so its effects cannot be told "
                f"from the noise of single rows. {drop}, or group by a column whose values repeat."
            )
        if _constant_within(outcome.y(sample), a_row[codes]):
            raise _refusal(
                f"{outcome.specification.response.name} does not vary within any level of {name}, "
                f"so the groups explain all of it. {drop}, and keep one row for each level."
            )
    for term in terms:
        _check_slopes(term, sample, a_row[codes])
        count = len(a_row) * count_columns(as_model(outcome.specification, term), sample)
        if outcome.family.linear and count >= sample.cases:
            raise _refusal(
                f"{listing([term.formula])} has {count:,} effects for only {sample.cases:,} rows, "
                f"so they cannot be told from the residuals. Drop a slope, or give more rows for "
                f"each level of {name}."
            )


def _check_slopes(term: RandomTerm, sample: Sample, same_group: Indices) -> None:
    for factor in dict.fromkeys(factor for slope in term.terms for factor in slope):
        category = factor.role == "category"
        values = (
            sample.category(factor.column).codes if category else Variable.of(factor).values(sample)
        )
        if _constant_within(values, same_group):
            raise _refusal(
                f"{listing([factor.name])} does not vary within any level of {_name(term)}, so it "
                f"has no slope there. Take it out of {listing([term.formula])}. It can stay a "
                "fixed effect."
            )


def _constant_within(values: Floats | Indices, same_group: Indices) -> bool:
    """`same_group` has one fixed row of each row's group."""
    return np.array_equal(values, values[same_group])


def _name(term: RandomTerm) -> str:
    return listing([":".join(term.groups)])


def _refusal(message: str, code: str = "invalid_grouping") -> InputError:
    return InputError(message, code=code, param="formula")
