"""Several models on the same rows: side by side, or along a sweep of degree or λ."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from headwater_models.errors import InputError
from headwater_models.notices import Notice
from headwater_models.regression.design.outcome import Outcome, learn_outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import Factor, Specification, listing
from headwater_models.regression.mixed.estimation import MixedEstimate, estimate_mixed
from headwater_models.regression.numerics.blocks import Floats, Indices, blocks
from headwater_models.regression.numerics.factorization import householder
from headwater_models.regression.options import (
    ComparisonOptions,
    FitOptions,
    Penalty,
    Sweep,
    Validation,
)
from headwater_models.regression.results import (
    ComparedModel,
    Comparison,
    HeldOutGain,
    SweepResult,
    Test,
)
from headwater_models.regression.solvers import shrinkage
from headwater_models.regression.solvers.estimation import Estimate, estimate, prepare
from headwater_models.regression.solvers.solution import Solution
from headwater_models.regression.statistics import tails
from headwater_models.regression.statistics.fit_notices import held_out_notices
from headwater_models.regression.statistics.inference import standardized
from headwater_models.regression.statistics.mixed_notices import covariance_notices
from headwater_models.regression.statistics.paired import paired_gain
from headwater_models.regression.validation.copies import copy_notices
from headwater_models.regression.validation.folds import make_folds
from headwater_models.regression.validation.held_out import HeldOut, hold_out
from headwater_models.regression.validation.scores import curve_point, log_likelihoods, score
from headwater_models.regression.validation.tuning import default_strengths, penalty_curve


def compare(
    specifications: list[Specification], sample: Sample, options: ComparisonOptions
) -> Comparison:
    """The first model is the baseline."""
    outcomes = [learn_outcome(specification, sample) for specification in specifications]
    fitting = FitOptions(seed=options.seed, reml=False)
    mixed = any(specification.random for specification in specifications)
    held_outs = [
        hold_out(outcome, sample, fitting, options.validation, refit=mixed) for outcome in outcomes
    ]
    unscored = np.any([np.isnan(held.eta[:, 0]) for held in held_outs], axis=0)
    for held in held_outs:  # every model is scored on the same rows
        held.eta[unscored] = np.nan
    unconverged = sum(held.unconverged for held in held_outs)
    notices = list(held_out_notices(held.unscored, unconverged))
    scored = np.flatnonzero(~unscored)
    gains = _gains(outcomes, held_outs, scored, options)
    models = []
    earlier: dict[int, Estimate] = {}  # the baseline and the model before, by their numbers
    for number, (outcome, held) in enumerate(zip(outcomes, held_outs, strict=True), 1):
        fit: Estimate
        if outcome.specification.random:  # restricted likelihoods compare only for equal terms
            fit = estimate_mixed(outcome, sample, reml=False)
            deviance = -2 * fit.log_likelihood
            notices += [
                replace(n, message=f"Model {number}: {n.message}") for n in covariance_notices(fit)
            ]
        else:
            fit = estimate(outcome, sample)
            deviance = outcome.squared_units(fit.deviance)
        tests = {other: _test(earlier[other], fit) for other in earlier}
        for other, (ratio, _, reason) in tests.items():
            pair = f"Models {other} and {number}"
            if reason and other == number - 1:
                message = (
                    f"{pair} are not tested, because {reason}. Compare AIC or held-out figures."
                )
                notices.append(Notice("not_tested", message))
            elif ratio and _variances(earlier[other]) != _variances(fit):
                message = (
                    f"{pair} differ in their random effects. A variance cannot be negative, so "
                    "the likelihood ratio's p-value is too large, by up to about twice."
                )
                notices.append(Notice("conservative_test", message))
        aic, bic = outcome.criteria(fit.log_likelihood, fit.parameters, sample.cases)
        models.append(
            ComparedModel(
                formula=outcome.specification.formula,
                parameters=fit.parameters,
                deviance=deviance,
                log_likelihood=fit.log_likelihood,
                aic=aic,
                bic=bic,
                held_out=score(outcome, held.sample, held.eta, held.variances),
                likelihood_ratio=tests[number - 1][0] if tests else None,
                f_test=tests[number - 1][1] if tests else None,
                baseline_gain=gains.get(number),
                baseline_likelihood_ratio=tests[1][0] if tests else None,
            )
        )
        earlier = {1: earlier.get(1, fit), number: fit}
    rows = (held.sample.rows[scored] + 1).tolist() if options.row_gains else None
    return Comparison(n=sample.cases, models=models, held_out_rows=rows, notices=notices)


def _gains(
    outcomes: list[Outcome], held_outs: list[HeldOut], scored: Indices, options: ComparisonOptions
) -> dict[int, HeldOutGain]:
    """Each later model's gain over the first, by its number. A quasi-likelihood has none."""
    if not len(scored) or outcomes[0].family.quasi:
        return {}
    sample, gains = held_outs[0].sample.take(scored), {}
    baseline, *others = (
        log_likelihoods(outcome, sample, held.eta[scored], held.variances[scored])
        for outcome, held in zip(outcomes, held_outs, strict=True)
    )
    folds = [(options.validation.group,)] if options.validation.group else []
    for number, (outcome, own) in enumerate(zip(outcomes[1:], others, strict=True), 2):
        terms = (*outcomes[0].specification.random, *outcome.specification.random)
        groupings = [*folds, *(term.groups for term in terms)]
        gain = paired_gain(own - baseline, sample, groupings, options.confidence)
        rows = (own - baseline).tolist() if options.row_gains else None
        gains[number] = HeldOutGain(**dict(gain) | {"rows": rows})
    return gains


def _variances(fit: Estimate) -> int:
    """The number of its variances and correlations between groups."""
    return fit.parameters - fit.objective.size


def _test(first: Estimate, second: Estimate) -> tuple[Test | None, Test | None, str | None]:
    """The likelihood ratio and F, or the reason why there are none."""
    small, large = sorted((first, second), key=lambda fit: fit.parameters)
    df = large.parameters - small.parameters
    if not df or not _nested(small, large):
        return None, None, "neither is nested in the other with fewer parameters"
    if not (small.solution.converged and large.solution.converged):
        return None, None, "one has no maximum: the outcome is separated, or it did not converge"
    if large.perfect:
        return None, None, "one fits every row exactly"
    if large.objective.family.quasi:
        statistic = np.divide((small.deviance - large.deviance) / df, large.dispersion)
        return None, tails.f_test(statistic, df, large.df_residual), None
    gain = 2 * (large.log_likelihood - small.log_likelihood)
    ratio = tails.chi2_test(gain, df)
    if not large.linear or isinstance(large, MixedEstimate):
        return ratio, None, None
    growth = float(np.expm1(gain / large.sample.cases))  # RSS0 / RSS1 - 1
    return ratio, tails.f_test(growth * large.df_residual / df, df, large.df_residual), None


def _nested(small: Estimate, large: Estimate) -> bool:
    """Whether the larger model's columns span the smaller's, however they are written."""
    if small.outcome.specification.exposure != large.outcome.specification.exposure:
        return False
    return _spans(large.design.matrix, small.design.matrix) and all(
        any(
            _same_groups(codes, other_codes) and _spans(other_matrix, matrix)
            for other_codes, other_matrix in _random_terms(large)
        )
        for codes, matrix in _random_terms(small)
    )


def _random_terms(fit: Estimate) -> Iterator[tuple[Indices, Floats]]:
    """Each random term's groups and columns."""
    for grouping in fit.effects.groupings if isinstance(fit, MixedEstimate) else ():
        codes = grouping.layout.codes(fit.sample)
        yield from ((codes, part.encoding.matrix(fit.sample)) for part in grouping.layout.layouts)


def _same_groups(first: Indices, second: Indices) -> bool:
    count = int(first.max()) + 1
    return bool(count == second.max() + 1 == len(np.unique(first * count + second)))


def _spans(outer: Floats, inner: Floats) -> bool:
    width = inner.shape[1] + outer.shape[1]
    parts = (np.hstack([outer[rows], inner[rows]]) for rows in blocks(len(inner), width))
    columns = householder(parts, width)[:, outer.shape[1] :]
    outside = np.linalg.norm(columns[outer.shape[1] :], axis=0)
    return bool((outside <= 1e-7 * np.linalg.norm(columns, axis=0)).all())


def with_degree(specification: Specification, column: str | None, degree: int) -> Specification:
    """The model with this degree for every use of a numeric column. A spline's is its df."""
    numeric = list(dict.fromkeys(f.column for f in specification.factors if f.role == "number"))
    column = numeric[0] if column is None and len(numeric) == 1 else column
    if column not in numeric:
        raise InputError(
            f"Set `sweep.column` to one of the numeric predictors: {listing(numeric) or 'none'}.",
            param="sweep.column",
        )

    def raised(factor: Factor) -> Factor:
        if (factor.column, factor.role) != (column, "number"):
            return factor
        if factor.spline:
            return replace(factor, spline=degree)
        return replace(factor, powers=tuple(range(1, degree + 1)))

    terms = (tuple(map(raised, term)) for term in specification.terms)
    return replace(specification, terms=tuple(dict.fromkeys(terms)))


def sweep(
    specifications: list[Specification], sample: Sample, axis: Sweep, options: FitOptions
) -> SweepResult:
    """`specifications` has one model for each degree in rising order, or one for all λ."""
    plan = options.validation or Validation()
    if axis.degrees:
        models = dict(zip(sorted(set(axis.degrees)), specifications, strict=True))
        return _sweep_degrees(models, sample, options, plan)
    strengths = axis.lambdas if isinstance(axis.lambdas, list) else None
    return _sweep_lambdas(specifications[0], sample, strengths, options, plan)


def _sweep_degrees(
    specifications: dict[int, Specification], sample: Sample, options: FitOptions, plan: Validation
) -> SweepResult:
    points, unscored, unconverged, collinear = [], 0, 0, []
    for degree, specification in specifications.items():
        outcome = learn_outcome(specification, sample)
        held = hold_out(outcome, sample, options, plan)
        points.append(curve_point(outcome, degree, held.train, held.test))
        unscored = max(unscored, held.unscored)
        unconverged += held.unconverged
        collinear += [str(degree)] * held.aliased
    notices = [*held_out_notices(unscored, unconverged), *copy_notices(sample, plan)]
    if collinear:
        message = f"At degree {listing(collinear)}, some terms were collinear and were left out."
        notices.append(Notice("collinear", message))
    scored = [point for point in points if point.held_out_loss is not None]
    return SweepResult(
        n=sample.cases,
        parameter="degree",
        loss=outcome.family.loss_name,
        points=points,
        best=min(scored, key=lambda point: point.held_out_loss or 0).value if scored else None,
        notices=notices,
    )


def _sweep_lambdas(
    specification: Specification,
    sample: Sample,
    strengths: list[float] | None,
    options: FitOptions,
    plan: Validation,
) -> SweepResult:
    outcome = learn_outcome(specification, sample)
    penalty = options.penalty or Penalty()
    strengths = sorted(set(strengths or default_strengths(outcome, sample, penalty)))[::-1]
    folds = make_folds(outcome, sample, plan, options.seed)
    points, best = penalty_curve(outcome, strengths, penalty, folds)
    terms, path = shrinkage_path(outcome, sample, strengths, penalty)
    return SweepResult(
        n=sample.cases,
        parameter="lambda",
        loss=outcome.family.loss_name,
        points=points[::-1],
        best=best,
        terms=terms,
        path=path[::-1].tolist(),
        notices=copy_notices(sample, plan),
    )


def shrinkage_path(
    outcome: Outcome, sample: Sample, strengths: list[float], penalty: Penalty
) -> tuple[list[str], Floats]:
    """The terms, and their standardised estimates at each λ."""
    design, objective = prepare(outcome, sample, penalized=True)
    shown = np.tile(design.encoding.owners() >= 0, objective.family.outputs)
    path = []
    for theta in shrinkage.path(objective, design, strengths, penalty):
        solution = Solution(theta, objective.eta(theta), None, penalty.type, 1)
        fit = Estimate(outcome, sample, design, objective, solution)
        path.append(standardized(fit, fit.uncentered(theta))[shown])
    several = objective.family.outputs > 1
    prefixes = [f"{name}: " for name in outcome.classes[1:]] if several else [""]
    names = [c.name for c in design.encoding.columns if c.term is not None]
    return [prefix + name for prefix in prefixes for name in names], np.array(path)
