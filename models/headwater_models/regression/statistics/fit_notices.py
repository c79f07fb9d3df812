"""The notices of a fit: collinearity, convergence, and how to read its tests and figures."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from headwater_models.notices import Notice
from headwater_models.regression.design.matrix import row_norms
from headwater_models.regression.design.sample import find_level
from headwater_models.regression.design.terms import Specification, listing
from headwater_models.regression.mixed.estimation import MixedEstimate
from headwater_models.regression.results import Fit
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.statistics.mixed_notices import mixed_notices
from headwater_models.regression.statistics.tails import SMALLEST

MOST_NAMED = 20
FEW_CLUSTERS = 30


def fit_notices(fit: Estimate, result: Fit) -> list[Notice]:
    groups = (
        _aliasing(fit),
        _solving(fit, result),
        mixed_notices(fit, result) if isinstance(fit, MixedEstimate) else (),
        _testing(fit, result),
        _dispersion(fit, result),
        _interpretation(fit, result),
    )
    return [notice for group in groups for notice in group]


def held_out_notices(unscored: int, unconverged: int) -> Iterator[Notice]:
    if unscored:
        yield Notice(
            "unscored_rows",
            f"{unscored:,} held-out rows are left out of the scores, because their training rows "
            "lacked their level or gave no estimate.",
        )
    if unconverged:
        yield Notice(
            "unsettled_folds",
            f"In {unconverged:,} training folds the outcome was separated or the solver did not "
            "converge, so held-out losses may be extreme. A penalty would stabilise them.",
        )


def empty_class_notices(specification: Specification, classes: tuple[str, ...]) -> Iterator[Notice]:
    if empty := [name for name in specification.order or () if find_level(name, classes) is None]:
        yield Notice(
            "empty_class",
            f"No row used has {listing(empty)} as its {specification.response.name}, so the fit "
            "has no threshold for it, and never predicts it.",
        )


def _aliasing(fit: Estimate) -> Iterator[Notice]:
    design = fit.design
    if not design.aliased:
        return
    columns, expansion = design.declared.columns, design.declared.expansion().high
    for index, combination in list(design.aliased.items())[:MOST_NAMED]:
        relation = combination - (np.arange(len(combination)) == index)
        used = np.abs(expansion @ relation) > 1e-9 * (np.abs(expansion) @ np.abs(relation))
        others = [columns[i] for i in np.flatnonzero(used) if i != index]
        name = columns[index].name
        if np.isnan(combination).any() or any(column.term is not None for column in others):
            parts = listing([column.name for column in others]) or "the terms before it"
            yield Notice(
                "collinear",
                f"{name} is collinear: it is a linear combination of {parts}, so it has no "
                "estimate. The other estimates are those of the model without it.",
            )
        else:
            cause = "is constant in the rows used"
            if len(columns[index].indicators) > 1 and not others:
                cause = "occurs in no row"
            yield Notice("constant_column", f"{name} {cause}, so it has no estimate.")
    if rest := [columns[index].name for index in list(design.aliased)[MOST_NAMED:]]:
        yield Notice("collinear", f"Also constant or collinear: {listing(rest, len(rest))}.")


def _solving(fit: Estimate, result: Fit) -> Iterator[Notice]:
    solution = fit.solution
    if solution.separation:
        rows = fit.sample.take(np.flatnonzero(solution.separation.excluded.any(axis=1))).cases
        complete = solution.separation.directions.shape[1] == fit.objective.size
        how = "completely" if complete else f"quasi-completely (in {rows:,} of {result.n:,} rows)"
        names = result.separating or ["(Intercept)"]
        subject = f"{listing(names)} separates" if len(names) == 1 else f"{listing(names)} separate"
        estimates = [*result.coefficients, *(result.thresholds or [])]
        lost = list(dict.fromkeys(c.term for c in estimates if c.estimate is None))
        penalties = '"firth" or "ridge"' if fit.objective.family.has_firth else '"ridge"'
        remedy = f"set `penalty.type` to {penalties}"
        if result.random_effects:
            remedy = "merge those levels with others, or leave their rows out with `where`"
        yield Notice(
            "separation",
            f"Separation: {subject} {result.response} {how}, so the maximum-likelihood estimate "
            f"does not exist and no solver can converge. Left without one: {listing(lost)}."
            + ("" if complete else " The other figures are the limits that they tend to.")
            + f" For finite estimates {remedy}.",
        )
    elif fit.diverged:
        yield Notice(
            "diverged",
            f"The loss grew, and the solver had diverged by step {solution.iterations:,}. "
            "Lower `descent.learning_rate`, or leave it out.",
        )
    elif not (solution.converged or result.random_effects):
        advice = "Look for extreme values, or add a ridge penalty."
        if solution.history:
            advice = "Raise `descent.steps`, leave out `descent.learning_rate`, or use `direct`."
        yield Notice(
            "not_converged",
            f"The solver did not converge in {solution.iterations:,} steps. The estimates are "
            f"where it stopped, and have no standard errors or p-values. {advice}",
        )
    if fit.shrinkage and solution.root is not None:
        spreads = np.tile(fit.design.spreads, fit.objective.family.outputs)
        sizes = spreads * row_norms(solution.root[: len(spreads)])
        unstable = np.flatnonzero(sizes > 1e5) % len(fit.design.gram)
        if names := list(dict.fromkeys(fit.design.encoding.columns[i].name for i in unstable)):
            yield Notice(
                "weak_penalty",
                f"λ is too small to determine {listing(names)}, so rounding may affect their "
                "estimates. Raise `lambda`, or standardise the penalty.",
            )
    if fit.perfect:
        cause = "within rounding" if fit.df_residual else "having as many coefficients as rows"
        yield Notice(
            "perfect_fit",
            f"The model fits every row exactly, {cause}, so there are no tests or p-values. "
            "Check whether a predictor restates the response.",
        )


def _testing(fit: Estimate, result: Fit) -> Iterator[Notice]:
    if fit.shrinkage:
        sparse = fit.shrinkage.penalty.lasso_share
        yield Notice(
            "no_lasso_inference" if sparse else "no_ridge_inference",
            "Penalised estimates are biased by design, so they have no standard errors, intervals "
            "or p-values. Judge the model by `validation`.",
        )
    elif result.penalty and result.penalty.type == "firth":
        yield Notice(
            "firth_wald",
            "Tests and intervals are Wald's at Firth's estimate. Under separation they are rough.",
        )
    if result.selection:
        inference = (
            "these p-values are too small and these intervals too narrow"
            if result.test
            else "p-values would be too small, and are given only with `selection.p_values`"
        )
        yield Notice(
            "after_selection",
            f"The terms were selected on these same rows, so {inference}. `validation` scores the "
            "whole selection on held-out rows.",
        )
    if result.penalty and result.penalty.curve and result.df_model != 0:
        values = [point.value for point in result.penalty.curve]
        if result.penalty.lambda_ in (values[0], values[-1]):
            yield Notice("lambda_at_edge", "The best λ is at an end of the range that was tried.")
    if result.clusters and min(result.clusters.values()) < FEW_CLUSTERS:
        yield Notice(
            "few_clusters",
            f"With only {min(result.clusters.values())} clusters, clustered standard errors tend "
            "to be too small.",
        )
    rows = result.coefficients
    if result.test and (lost := [c.term for c in rows if c.estimate and c.std_error is None]):
        yield Notice(
            "no_standard_error",
            f"The variance of {listing(lost)} is not positive, or is outside the range of a "
            "double, so no standard error is given.",
        )
    tests = [*rows, *result.term_tests, *filter(None, [result.model_test])]
    if any(test.p_value == SMALLEST for test in tests):
        yield Notice(
            "p_value_bound",
            "A p-value is smaller than 2.2e-308, the least that a double holds. `p_value` gives "
            "that upper bound, and `log10_p` the true value.",
        )


def _dispersion(fit: Estimate, result: Fit) -> Iterator[Notice]:
    family = fit.objective.family
    if family.has_alpha and not family.alpha:
        yield Notice(
            "no_overdispersion",
            "The counts vary no more than a Poisson model allows, so θ is infinite, and this is "
            "the Poisson fit. Set `family` to poisson for an AIC that does not count θ.",
        )
    fixed = not (family.has_alpha or family.quasi) and result.standard_errors == "classical"
    if fixed and (result.dispersion or 0) > 1.5:
        model, advice = "binomial", "Set `standard_errors` to HC1"
        if family.counts:
            model = "Poisson"
            advice = (
                "Set `family` to negative_binomial or quasi_poisson, or `standard_errors` to HC1"
            )
        if result.random_effects:
            advice = "Add (1 | id), where id is a column with another value in each row"
        yield Notice(
            "overdispersion",
            f"The counts vary {result.dispersion:.3g} times as much as a {model} model allows, so "
            f"its standard errors are too small. {advice}.",
        )


def _interpretation(fit: Estimate, result: Fit) -> Iterator[Notice]:
    if result.r_squared_kind == "uncentered":
        yield Notice(
            "uncentered_r_squared",
            "Without an intercept R² is uncentered: it measures variation about zero, and is not "
            "comparable with that of a model with an intercept. See `r_squared_centered`.",
        )
    if result.event is not None and fit.outcome.classes != ("0", "1"):
        yield Notice(
            "event",
            f"The modelled event is {result.response} = {result.event}, against "
            f"{fit.outcome.classes[0]}. Set `event` to change it.",
        )
    if not fit.linear and fit.outcome.specification.weights:
        yield Notice(
            "weighted_rows",
            "Estimates and classical errors are those of each row repeated by its weight. But n, "
            "the degrees of freedom, BIC, dispersion, validation folds and robust errors count "
            "rows, as suits sampling weights. If they are numbers of cases, name the column in "
            "`counts` instead.",
        )
    family = fit.objective.family
    if family.counts and not family.quasi and (fit.objective.y % 1).any():
        yield Notice(
            "fractional_counts",
            f"{result.response} has fractions. The estimates are valid as quasi-likelihood ones, "
            "but do not rely on the AIC, and set `family` to quasi_poisson or `standard_errors` to "
            "HC1.",
        )
    for name, levels in fit.design.declared.levels.items():
        if len(levels) > max(result.n / 2, 10):
            yield Notice(
                "many_levels",
                f"{name} is read as a category, and has {len(levels):,} levels in {result.n:,} "
                "rows. If it is a date give it as a number, and if it is prose set `text`.",
            )
    # Powers, splines and interactions raise the VIF of their own columns, which is harmless.
    factors = fit.outcome.specification.factors
    uses = Counter(c for f in factors for c in f.sources for _ in range(f.spline or len(f.powers)))
    plain = (c for c in result.coefficients if c.level is None and uses[c.column or ""] == 1)
    if inflated := list(dict.fromkeys(c.term for c in plain if (c.vif or 0) > 10)):
        yield Notice(
            "high_vif",
            f"Nearly collinear with other terms (VIF over 10): {listing(inflated)}. Their "
            "separate effects are poorly determined.",
        )
    aliased = {fit.design.declared.columns[index].name for index in fit.design.aliased}
    lost = [c.term for c in result.coefficients if c.estimate is None and c.term not in aliased]
    if lost and result.converged:
        yield Notice(
            "out_of_range",
            f"The coefficients of {listing(lost)} are too large or too small for a double. Their "
            "tests are valid. Rescale or standardise those columns to see them.",
        )
