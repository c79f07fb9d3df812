"""What only a mixed fit reports: its variances, its groups' effects, and two R²."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from headwater_models.regression.design.matrix import row_norms
from headwater_models.regression.design.terms import RandomTerm
from headwater_models.regression.mixed.effects import GroupEffects
from headwater_models.regression.mixed.estimation import MixedEstimate
from headwater_models.regression.numerics.blocks import Floats, Indices
from headwater_models.regression.numerics.frequencies import mean_and_deviation
from headwater_models.regression.results import GroupEffect, RandomEffect

LISTED_EFFECTS = 100_000  # the most that a reply has by default


@dataclass(frozen=True)
class _Term:
    """A random term's effects on the uncentred columns are 2^exponents · root · modes."""

    grouping: GroupEffects
    names: list[str]
    root: Floats
    exponents: Indices


def mixed_figures(fit: MixedEstimate, list_effects: bool | None) -> dict[str, Any]:
    """Fields of `Fit`."""
    outcome, terms = fit.outcome, _terms(fit)
    aic, bic = outcome.criteria(fit.log_likelihood, fit.parameters, fit.sample.cases)
    if list_effects is None:
        list_effects = sum(g.modes.size for g in fit.effects.groupings) <= LISTED_EFFECTS
    sd = math.sqrt(fit.dispersion)
    figures = {
        "reml": fit.reml,
        "singular": fit.singular,
        "group_counts": {t.grouping.layout.name: len(t.grouping.modes) for t in terms},
        "random_effects": [row for term in terms for row in _variances(term, sd)],
        "group_effects": [e for t in terms for e in _effects(t, sd)] if list_effects else None,
        "residual_sd": math.ldexp(sd, outcome.variable.exponent) if fit.linear else None,
        "deviance": -2 * fit.log_likelihood,
        "log_likelihood": fit.log_likelihood,
        "aic": aic,
        "bic": bic,
    }
    if outcome.family.counts or outcome.specification.trial_counts:
        df = fit.sample.cases - fit.parameters
        figures["dispersion"] = fit.pearson_dispersion * fit.df_residual / df if df > 0 else None
    return figures | ({} if fit.solution.separation else _r_squared(fit))


def _terms(fit: MixedEstimate) -> list[_Term]:
    """In the formula's order."""
    found: dict[RandomTerm, _Term] = {}
    for grouping in fit.effects.groupings:
        layout = grouping.layout
        for index, (term, part) in enumerate(zip(layout.terms, layout.layouts, strict=True)):
            found[term] = _Term(
                grouping,
                [column.name for column in part.encoding.columns],
                part.encoding.expansion().high @ grouping.root[layout.owners == index],
                fit.outcome.variable.exponent - part.encoding.exponents(),
            )
    return [found[term] for term in fit.outcome.specification.random]


def _variances(term: _Term, residual_sd: float) -> Iterator[RandomEffect]:
    norms = row_norms(term.root)
    units = term.root / np.where(norms > 0, norms, np.nan)[:, None]
    correlations, sds = (
        np.clip(units @ units.T, -1, 1),
        np.ldexp(residual_sd * norms, term.exponents),
    )
    for index, name in enumerate(term.names):
        yield RandomEffect(
            group=term.grouping.layout.name,
            term=name,
            sd=sds[index],
            variance=np.square(sds[index]),
            correlations=dict(zip(term.names[:index], correlations[index].tolist(), strict=False)),
        )


def _effects(term: _Term, residual_sd: float) -> Iterator[GroupEffect]:
    grouping = term.grouping
    levels = [":".join(level) for level in grouping.layout.levels]
    for name, row, exponent in zip(term.names, term.root, term.exponents, strict=True):
        errors = residual_sd * np.sqrt(grouping.conditional @ row @ row)
        yield GroupEffect(
            group=grouping.layout.name,
            term=name,
            levels=levels,
            estimates=np.ldexp(grouping.modes @ row, exponent).tolist(),
            std_errors=np.ldexp(errors, exponent).tolist(),
        )


def _r_squared(fit: MixedEstimate) -> dict[str, float]:
    """Nakagawa and Schielzeth's (2013), with Johnson's (2014) extension to random slopes."""
    sample, objective, outcome = fit.sample, fit.objective, fit.outcome
    fixed = mean_and_deviation(objective.matrix @ fit.solution.theta, sample.counts)[1] ** 2
    residual: float
    if fit.linear:
        weights = np.ones(len(sample)) if fit.case_weights is None else fit.case_weights
        residual = fit.dispersion * float(np.average(1 / weights, weights=sample.counts))
    elif objective.family.counts:  # the log-normal approximation
        residual = np.log1p(1 / np.average(objective.y, weights=objective.weights))
    else:  # the variance of the link's distribution
        residual = 1 if outcome.specification.link == "probit" else math.pi**2 / 3
    between = 0.0
    for grouping in fit.effects.groupings:
        squares = np.square(grouping.layout.matrix(sample) @ grouping.root).sum(axis=1)
        variance = fit.dispersion * float(np.average(squares, weights=sample.counts))
        if len(grouping.modes) == sample.cases:  # an effect for each row explains nothing
            residual += variance
        else:
            between += variance
    whole = fixed + between + residual
    return {"r_squared_marginal": fixed / whole, "r_squared_conditional": (fixed + between) / whole}
