"""Builds the `Fit` result from an estimate."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from headwater_models.regression.families import PROBIT_FAMILIES
from headwater_models.regression.mixed.estimation import MixedEstimate
from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.numerics.frequencies import total
from headwater_models.regression.options import FitOptions, Penalty
from headwater_models.regression.results import Fit, PenaltyUsed, Test, Trace
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.solvers.overdispersion import null_model, theta_std_error
from headwater_models.regression.statistics import tails
from headwater_models.regression.statistics.covariance import Covariance
from headwater_models.regression.statistics.diagnostics import diagnose, summarize_residuals
from headwater_models.regression.statistics.inference import Inference
from headwater_models.regression.statistics.random_effects import mixed_figures
from headwater_models.regression.statistics.satterthwaite import SatterthwaiteInference
from headwater_models.regression.statistics.separation import separating_terms
from headwater_models.regression.statistics.term_tests import term_tests
from headwater_models.regression.validation.tuning import Choices

PATH_CELLS = 100_000


@dataclass(frozen=True)
class _Null:
    """The model without predictors."""

    deviance: float  # in working units; a negative binomial's is at the fit's θ, as in R
    log_likelihood: float  # a negative binomial's is at the null model's own θ

    @staticmethod
    def of(fit: Estimate) -> "_Null":
        objective, eta = null_model(fit.objective, own_alpha=False)
        deviance = own = objective.deviance(eta)
        if objective.family.has_alpha:
            objective, eta = null_model(objective, own_alpha=True)
            own = objective.deviance(eta)
        outcome = replace(fit.outcome, alpha=objective.family.alpha)
        return _Null(deviance, outcome.log_likelihood(fit.sample, own))


def summarize(
    fit: Estimate, covariance: Covariance | None, options: FitOptions, choices: Choices
) -> Fit:
    specification, solution = fit.outcome.specification, fit.solution
    inference = (SatterthwaiteInference if specification.random and fit.linear else Inference)(
        fit, covariance
    )
    robust = "clustered" if options.clusters else options.standard_errors
    trials, null = fit.outcome.trials(fit.sample), None
    figures: dict[str, Any] = {"df_residual": None if fit.shrinkage else fit.df_residual}
    if isinstance(fit, MixedEstimate):
        figures = mixed_figures(fit, options.group_effects)
    elif not fit.diverged:
        figures |= _goodness(fit, null := _Null.of(fit))
    likelihood = covariance is not None and robust == "classical" and options.penalty is None
    if not solution.converged or fit.perfect:
        model_test = None
    else:
        model_test = _against_null(fit, null) if likelihood and null else inference.overall()
    return Fit(
        formula=specification.formula,
        family=specification.family,
        link=(specification.link or "logit") if specification.family in PROBIT_FAMILIES else None,
        response=specification.response.name,
        event=fit.outcome.event,
        classes=list(fit.outcome.classes) or None,
        references={name: levels[0] for name, levels in fit.design.declared.levels.items()},
        n=fit.sample.cases,
        rows_used=len(fit.sample) if specification.counts else None,
        trials=None if trials is None else int(total(trials, fit.sample.counts)),
        df_model=None if fit.shrinkage else _df_model(fit),
        coefficients=inference.coefficients(options.confidence),
        thresholds=inference.thresholds(options.confidence),
        covariance=inference.covariance_matrix() if options.covariance else None,
        test=None if covariance is None else "t" if covariance.df else "z",
        standard_errors=robust if covariance else None,
        clusters={c: len(fit.sample.category(c).present()) for c in options.clusters} or None,
        confidence=options.confidence,
        model_test=model_test,
        term_tests=term_tests(inference),
        residuals=None if fit.diverged else summarize_residuals(fit),
        diagnostics=diagnose(fit) if options.diagnostics else None,
        solver=options.solver,
        method=solution.method,
        converged=solution.converged,
        iterations=solution.iterations,
        separating=separating_terms(fit) if solution.separation else None,
        trace=_trace(fit),
        penalty=_penalty(fit, options, choices),
        selection=choices.selection,
        **figures,
    )


def _df_model(fit: Estimate) -> int:
    return fit.objective.size - fit.objective.intercept * fit.objective.family.width


def _goodness(fit: Estimate, baseline: _Null) -> dict[str, Any]:
    outcome, objective, n = fit.outcome, fit.objective, fit.sample.cases
    null, deviance, log_likelihood = np.float64(baseline.deviance), fit.deviance, fit.log_likelihood
    figures: dict[str, Any] = {
        "deviance": outcome.squared_units(deviance),
        "null_deviance": outcome.squared_units(null),
        "log_likelihood": log_likelihood,
    }
    if not fit.shrinkage:
        figures["aic"], figures["bic"] = outcome.criteria(log_likelihood, objective.size, n)
    if fit.linear:
        centered = np.float64(objective.centered_squares(objective.y))
        figures |= {
            "r_squared": _explained(fit, null) / null,
            "r_squared_kind": "centered" if objective.intercept else "uncentered",
            "r_squared_centered": None if objective.intercept else 1 - deviance / centered,
        }
        if not fit.shrinkage:
            figures["adjusted_r_squared"] = 1 - fit.dispersion * (n - objective.intercept) / null
            figures["residual_sd"] = np.ldexp(math.sqrt(fit.dispersion), outcome.variable.exponent)
        return figures
    figures["pseudo_r_squared"] = 1 - np.divide(log_likelihood, baseline.log_likelihood)
    if (objective.family.counts or outcome.specification.trial_counts) and not fit.shrinkage:
        figures["dispersion"] = fit.pearson_dispersion
    if outcome.alpha:
        figures["theta"] = 1 / outcome.alpha
        if fit.solution.root is not None and not fit.shrinkage:
            figures["theta_std_error"] = theta_std_error(objective, fit.solution.eta)
    return figures


def _explained(fit: Estimate, null: float) -> float:
    """The decrease in deviance. Where it is small, a direct sum avoids cancellation."""
    if fit.solution.residuals is None or fit.shrinkage or fit.deviance < null / 2:
        return null - fit.deviance
    objective, fitted = fit.objective, fit.solution.eta[:, 0]
    if not objective.intercept:
        return objective.total(np.square(fitted))
    return objective.centered_squares(fitted) if _df_model(fit) else 0


def _against_null(fit: Estimate, null: _Null) -> Test | None:
    df, explained = _df_model(fit), _explained(fit, null.deviance)
    if not df:
        return None
    if fit.estimates_scale:
        return tails.f_test(np.divide(explained / df, fit.dispersion), df, fit.df_residual)
    if fit.objective.family.has_alpha:
        explained = 2 * (fit.log_likelihood - null.log_likelihood)
    return tails.chi2_test(explained, df)


def _penalty(fit: Estimate, options: FitOptions, choices: Choices) -> PenaltyUsed | None:
    penalty, objective, root = options.penalty, fit.objective, fit.solution.root
    if penalty is None:
        return None
    if penalty.type == "firth":
        return PenaltyUsed(type="firth", objective="-2 log L - log det(Fisher information)")
    nonzero, effective_df = None, math.nan
    if penalty.lasso_share:
        slopes = fit.by_output(fit.solution.theta)[int(objective.intercept) :]
        nonzero = int(np.count_nonzero(slopes))
        if penalty.lasso_share == 1 and not objective.family.per_class:  # Zou et al. 2007
            effective_df = objective.size - slopes.size + nonzero
    elif root is not None:
        effective_df = objective.size - np.square(objective.penalty_root @ root).sum()
    return PenaltyUsed(
        type=penalty.type,
        objective=_objective_text(fit, penalty),
        lambda_=fit.shrinkage.strength if fit.shrinkage else 0,
        standardize=penalty.standardize,
        l1_ratio=penalty.lasso_share if penalty.type == "elastic_net" else None,
        effective_df=effective_df,
        nonzero=nonzero,
        curve=choices.curve,
    )


def _objective_text(fit: Estimate, penalty: Penalty) -> str:
    family = fit.objective.family
    loss = "RSS" if fit.linear else "deviance" if family.quasi else "-2 log L"
    absolute, square = ("|sd * b|", "(sd * b)^2") if penalty.standardize else ("|b|", "b^2")
    halved = f"{square} / " + ("(2 * sd(y))" if fit.linear else "2")
    mixed = f"l1_ratio * {absolute} + (1 - l1_ratio) * {halved}"
    size = {"ridge": square, "lasso": absolute, "elastic_net": mixed}[penalty.type]
    text = f"{loss} + lambda * sum({size})" + ", with sd over n" * penalty.standardize
    if family.per_class and penalty.lasso_share:
        text += ", over every class's b, before the reference's is subtracted"
    elif family.outputs > 1:
        text += ", each b less its mean over the classes"
    return f"{text}; the {'thresholds are' if family.ordered else 'intercept is'} unpenalised"


def _trace(fit: Estimate) -> Trace | None:
    history, design = fit.solution.history, fit.design
    if history is None:
        return None
    count = min(len(history.steps), max(PATH_CELLS // fit.objective.size, 10))
    kept = np.linspace(0, len(history.steps) - 1, count).round().astype(np.intp)
    # Double precision is enough for a trace, and is far cheaper than double-double.
    plain = design.expansion.high
    transform = plain if design.basis is None else plain @ design.basis

    def estimates(theta: Floats) -> list[float | None]:
        values = transform @ fit.by_output(theta)
        values[0] += fit.outcome.variable.shift
        full = np.full((values.shape[1], len(design.declared.columns)), np.nan)
        full[:, design.kept] = fit.in_units(values.T.ravel()).reshape(len(full), -1)
        return list(full.ravel().tolist())

    return Trace(
        steps=[history.steps[index] for index in kept],
        loss=[fit.outcome.squared_units(history.losses[index]) for index in kept],
        path=[estimates(history.thetas[index]) for index in kept],
        learning_rate=history.learning_rate,
        batch_size=history.batch_size,
        scaling=history.scaling,
        diverged=history.diverged,
    )
