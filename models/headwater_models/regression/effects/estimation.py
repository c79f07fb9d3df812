"""Computes the effects that a plan asks for, and labels them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import listing
from headwater_models.regression.effects import grid, scales
from headwater_models.regression.effects.effect_notices import effect_notices
from headwater_models.regression.effects.grid import Axis, axis_of
from headwater_models.regression.effects.means import marginal_means
from headwater_models.regression.effects.plan import EffectPlan
from headwater_models.regression.effects.predictor import ESTIMABLE, Estimates
from headwater_models.regression.effects.records import Effect, Effects
from headwater_models.regression.effects.slopes import average_slopes, slope_count
from headwater_models.regression.effects.uncertainty import (
    Uncertain,
    adjusted,
    pairwise_differences,
    with_errors,
)
from headwater_models.regression.numerics.blocks import Floats, heartbeat
from headwater_models.regression.statistics.tails import reported

Labels = dict[str, Any]  # the fields of an `Effect` that say what it is of


@dataclass(frozen=True)
class _Found:
    estimates: Uncertain  # in the response's units
    labels: list[Labels]  # of one family's estimates
    by: list[Axis]
    others: list[Axis]
    levels: int = 0  # of which the estimates are all pairs


def estimate_effects(plan: EffectPlan, sample: Sample | None = None) -> Effects:
    """Slopes need the fit's rows, and a model that describes them."""
    options, outcome, covariance = plan.options, plan.model.outcome, plan.model.covariance
    if options.kind == "slopes":
        assert sample is not None
        found = _slopes(plan, sample)
    else:
        found = _means_or_contrasts(plan)
    on_link = plan.scale_name == "link"
    quantity = scales.link_quantity(outcome) if on_link else scales.response_quantity(outcome)
    held = {axis.column: axis.values[0] for axis in found.others if len(axis.values) == 1}
    if (offset := outcome.specification.offset) and plan.holds_offset and not plan.only_differences:
        held[f"offset({offset.name})"] = plan.constant
    result = Effects(
        kind=options.kind,
        variable=plan.variables,
        by=[axis.column for axis in found.by],
        scale=plan.scale_name,
        quantity=plan.back_transform.quantity if plan.back_transform else quantity,
        adjust=options.adjustment,
        confidence=options.confidence,
        test=None if covariance is None else "t" if covariance.df else "z",
        held=held,
        averaged_over=[axis.column for axis in found.others if len(axis) > 1],
        results=list(_results(plan, found)),
    )
    return result.model_copy(update={"notices": list(effect_notices(plan, result))})


def _slopes(plan: EffectPlan, sample: Sample) -> _Found:
    model, options = plan.model, plan.options
    levels = model.layout.declared.levels
    variables = [axis_of(model, options, n) if n in levels else Axis(n) for n in plan.variables]
    compared = {axis.column for axis in variables if len(axis.levels) > 1}
    fixed = [axis_of(model, options, name) for name in options.at if name not in compared]
    variables = [axis for axis in variables if slope_count(axis)]
    if not variables or len(variables) < len(options.variables):
        raise _one_value([n for n in plan.variables if n in levels and n not in compared])
    by = [axis_of(model, options, name) for name in options.groups]
    by += [axis for axis in fixed if len(axis) > 1 and axis.column not in options.groups]
    held = [axis for axis in fixed if len(axis) == 1 and axis.column not in options.groups]
    assert model.description
    two_valued = {name for name, summary in model.description.numbers.items() if summary.two_valued}
    observed = [n for n in options.groups if n not in options.at and n in {*levels, *two_valued}]
    count = grid.size(by) * (len(plan.scale.classes) or 1) * sum(map(slope_count, variables))
    grid.check_size(count, count, plan.predictor.parameters)
    estimates = average_slopes(plan.predictor, plan.scale, sample, variables, by, observed, held)
    labels: list[Labels] = []
    for axis in variables:
        pairs = [{"level": level, "reference": axis.levels[0]} for level in axis.levels[1:]]
        labels += [{"variable": axis.column} | pair for pair in pairs or [{}]]
    return _Found(_in_units(plan, with_errors(estimates, model.covariance)), labels, by, held)


def _means_or_contrasts(plan: EffectPlan) -> _Found:
    model, options, contrasts = plan.model, plan.options, plan.options.kind == "contrasts"
    axes = {name: axis_of(model, options, name) for name in plan.needed}
    variables, by = (
        [axes.pop(name) for name in names] for names in (plan.variables, options.groups)
    )
    others, count = list(axes.values()), grid.size(variables)
    if contrasts and count < 2:
        raise _one_value(plan.variables)
    families = grid.size(by) * (len(plan.scale.classes) or 1)
    results = families * (math.comb(count, 2) if contrasts else count)
    grid.check_size(results, families * count, plan.predictor.parameters)
    means = marginal_means(plan.predictor, plan.scale, variables, by, others, plan.columns)
    name, cells = ", ".join(plan.variables), grid.combinations(variables)
    if not contrasts:
        labels = [{"variable": name, "level": _text(cell), "at": cell} for cell in cells]
        found = _in_units(plan, with_errors(means, model.covariance), plan.constant)
        return _Found(found, labels, by, others)
    pairs = itertools.combinations(map(_text, cells), 2)
    labels = [{"variable": name, "level": f"{a} - {b}", "pair": [a, b]} for a, b in pairs]
    if plan.back_transform:
        found = pairwise_differences(_back_transformed(plan, means), model.covariance)
    else:
        found = _in_units(plan, pairwise_differences(means, model.covariance))
    return _Found(found, labels, by, others, count)


def _in_units(plan: EffectPlan, found: Uncertain, center: float = 0) -> Uncertain:
    exponent = plan.model.outcome.variable.exponent
    values, errors = np.ldexp(found.values, exponent) + center, np.ldexp(found.errors, exponent)
    return replace(found, values=values, errors=errors)


def _back_transformed(plan: EffectPlan, means: Estimates) -> Estimates:
    assert plan.back_transform
    variable, shape = plan.model.outcome.variable, means.values.shape
    links = np.ldexp(means.values.ravel(), variable.exponent) + plan.constant
    values = plan.back_transform.function(links).reshape(shape)
    values[np.abs(means.defects).max(axis=2, initial=0) > ESTIMABLE] = np.nan
    slopes = np.ldexp(plan.back_transform.slope(links), variable.exponent).reshape(*shape, 1)
    return Estimates(values, means.gradients * slopes, means.defects[:, :, :0])


def _figures(plan: EffectPlan, found: _Found) -> dict[str, Floats]:
    options, estimates, back = plan.options, found.estimates, plan.back_transform
    log_p, margins = adjusted(estimates, options.adjustment, options.confidence, found.levels)
    values, errors = estimates.values.ravel(), estimates.errors.ravel()
    ends = [values, values - margins.ravel(), values + margins.ravel()]
    figures = {"statistic": estimates.statistics.ravel(), "df": estimates.df.ravel()}
    if options.kind == "means" and back:  # the test stays on the link scale
        ends, errors = [back.function(end) for end in ends], errors * back.slope(values)
    base = scales.ratio_base(plan.model.outcome)
    if options.kind == "contrasts" and plan.scale_name == "link" and base:
        names = ("ratio", "ratio_ci_low", "ratio_ci_high")
        figures |= {name: np.power(base, end) for name, end in zip(names, ends, strict=True)}
    figures |= dict(zip(("estimate", "ci_low", "ci_high"), ends, strict=True))
    return figures | {"std_error": errors, "log_p": log_p.ravel()}


def _results(plan: EffectPlan, found: _Found) -> Iterator[Effect]:
    figures = {name: array.tolist() for name, array in _figures(plan, found).items()}
    log_p = figures.pop("log_p")
    classes: Sequence[str | None] = plan.scale.classes or [None]
    rows = itertools.product(grid.combinations(found.by), classes, found.labels)
    for index, (cell, outcome, labels) in enumerate(rows):
        heartbeat()
        yield Effect(
            **labels | {"at": labels.get("at", {}) | cell, "by": _text(cell) or None},
            class_=outcome,
            **{name: column[index] for name, column in figures.items()},
            **reported(log_p[index]),
        )


def _text(cell: dict[str, str | float]) -> str:
    return ", ".join(map(grid.value_text, cell.values()))


def _one_value(columns: list[str]) -> InputError:
    return InputError(
        f"{listing(columns)} takes one value here, so there is nothing to compare. Give it two or "
        "more in `at`. For a number's slope, set `kind` to slopes.",
        code="missing_field",
        param="at",
    )
