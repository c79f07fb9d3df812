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
from headwater_models.regression.options import FitOptions, Penalty, Sweep, Validation
from headwater_models.regression.results import ComparedModel, Comparison, SweepResult, Test
from headwater_models.regression.solvers import shrinkage
from headwater_models.regression.solvers.estimation import Estimate, estimate, prepare
from headwater_models.regression.solvers.solution import Solution
from headwater_models.regression.statistics import tails
from headwater_models.regression.statistics.fit_notices import held_out_notices
from headwater_models.regression.statistics.inference import standardized
from headwater_models.regression.statistics.mixed_notices import covariance_notices
from headwater_models.regression.validation.copies import copy_notices
from headwater_models.regression.validation.folds import make_folds
from headwater_models.regression.validation.held_out import hold_out
from headwater_models.regression.validation.scores import curve_point, score
from headwater_models.regression.validation.tuning import default_strengths, penalty_curve


def compare(
    specifications: list[Specification], sample: Sample, plan: Validation, seed: int
) -> Comparison:
    outcomes = [learn_outcome(specification, sample) for specification in specifications]
    options = FitOptions(seed=seed, reml=False)
    held_outs = [hold_out(outcome, sample, options, plan) for outcome in outcomes]
    unscored = np.any([np.isnan(held.eta[:, 0]) for held in held_outs], axis=0)
    for held in held_outs:  # every model is scored on the same rows
        held.eta[unscored] = np.nan
    unconverged = sum(held.unconverged for held in held_outs)
    notices = list(held_out_notices(held.unscored, unconverged))
    models = []
    previous: Estimate | None = None
    for number, (outcome, held) in enumerate(zip(outcomes, held_outs, strict=True), 1):
        fit: Estimate
        if outcome.specification.random:  # restricted likelihoods compare only for equal terms
            fit = estimate_mixed(outcome, sample, reml=False)
            notices += [
                replace(n, message=f"Model {number}: {n.message}") for n in covariance_notices(fit)
            ]
        else:
            fit = estimate(outcome, sample)
        log_likelihood = fit.log_likelihood
        aic, bic = outcome.criteria(log_likelihood, fit.parameters, sample.cases)
        ratio, f_test, reason = _test(previous, fit) if previous else (None, None, None)
        if reason:
            message = f"Models {number - 1} and {number} are not tested, because {reason}."
            notices.append(Notice("not_tested", f"{message} Compare AIC or held-out figures."))
        elif previous and _variances(previous) != _variances(fit):
            message = (
                f"Models {number - 1} and {number} differ in their random effects. A variance "
                "cannot be negative, so that p-value is too large, by up to about twice."
            )
            notices.append(Notice("conservative_test", message))
        deviance = outcome.squared_units(fit.deviance)
        models.append(
            ComparedModel(
                formula=outcome.specification.formula,
                parameters=fit.parameters,
                deviance=-2 * log_likelihood if outcome.specification.random else deviance,
                log_likelihood=log_likelihood,
                aic=aic,
                bic=bic,
                held_out=score(outcome, held.sample, held.eta, held.variances),
                likelihood_ratio=ratio,
                f_test=f_test,
            )
        )
        previous = fit
    return Comparison(n=sample.cases, models=models, notices=notices)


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
