"""Builds the `Fit` result from an estimate."""

import math
from typing import Any

import numpy as np

from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.options import FitOptions
from headwater_models.regression.results import Fit, PenaltyUsed, Test, Trace
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.statistics import tails
from headwater_models.regression.statistics.covariance import Covariance
from headwater_models.regression.statistics.diagnostics import diagnose, summarize_residuals
from headwater_models.regression.statistics.inference import Inference
from headwater_models.regression.statistics.separation import separating_terms
from headwater_models.regression.statistics.term_tests import term_tests
from headwater_models.regression.validation.tuning import Choices

PATH_CELLS = 100_000


def summarize(
    fit: Estimate, covariance: Covariance | None, options: FitOptions, choices: Choices
) -> Fit:
    specification, solution = fit.outcome.specification, fit.solution
    inference = Inference(fit, covariance)
    robust = "clustered" if options.clusters else options.standard_errors
    figures = {} if fit.diverged else _goodness(fit)
    likelihood = covariance is not None and robust == "classical" and options.penalty is None
    if not solution.converged or fit.perfect:
        model_test = None
    else:
        model_test = _against_null(fit) if likelihood else inference.overall()
    return Fit(
        formula=specification.formula,
        family=specification.family,
        response=specification.response.name,
        event=fit.outcome.classes[1] if fit.objective.family.option == "event" else None,
        classes=list(fit.outcome.classes) or None,
        references={name: levels[0] for name, levels in fit.design.declared.levels.items()},
        n=len(fit.sample),
        df_model=None if fit.ridge else _df_model(fit),
        df_residual=None if fit.ridge else fit.df_residual,
        coefficients=inference.coefficients(options.confidence),
        test=None if covariance is None else "t" if fit.linear else "z",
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


def _null_deviance(fit: Estimate) -> float:
    objective = fit.objective
    eta = np.zeros((len(objective.y), objective.family.outputs))
    if objective.intercept:
        eta += objective.family.null(objective.y, objective.weights, objective.offset)
    return objective.deviance(eta if objective.offset is None else eta + objective.offset)


def _df_model(fit: Estimate) -> int:
    return fit.objective.size - fit.objective.intercept * fit.objective.family.outputs


def _goodness(fit: Estimate) -> dict[str, Any]:
    outcome, objective, n = fit.outcome, fit.objective, len(fit.sample)
    null, deviance = np.float64(_null_deviance(fit)), fit.deviance
    log_likelihood = outcome.log_likelihood(fit.sample, deviance)
    figures: dict[str, Any] = {
        "deviance": outcome.squared_units(deviance),
        "null_deviance": outcome.squared_units(null),
        "log_likelihood": log_likelihood,
    }
    if not fit.ridge:
        figures["aic"], figures["bic"] = outcome.criteria(log_likelihood, objective.size, n)
    if fit.linear:
        centered = np.float64(objective.centered_squares(objective.y))
        figures |= {
            "r_squared": _explained(fit, null) / null,
            "r_squared_kind": "centered" if objective.intercept else "uncentered",
            "r_squared_centered": None if objective.intercept else 1 - deviance / centered,
        }
        if not fit.ridge:
            figures["adjusted_r_squared"] = 1 - fit.dispersion * (n - objective.intercept) / null
            figures["residual_sd"] = np.ldexp(math.sqrt(fit.dispersion), outcome.variable.exponent)
        return figures
    baseline = np.float64(outcome.log_likelihood(fit.sample, null))
    figures["pseudo_r_squared"] = 1 - log_likelihood / baseline
    if objective.family.counts and not fit.ridge and fit.df_residual > 0:
        variance = objective.family.variance(fit.solution.eta)
        pearson = np.where(variance > 0, np.square(fit.residuals[:, 0]) / variance, 0)
        figures["dispersion"] = objective.total(pearson) / fit.df_residual
    return figures


def _explained(fit: Estimate, null: float) -> float:
    """The decrease in deviance. Where it is small, a direct sum avoids cancellation."""
    if fit.solution.residuals is None or fit.ridge or fit.deviance < null / 2:
        return null - fit.deviance
    objective, fitted = fit.objective, fit.solution.eta[:, 0]
    if not objective.intercept:
        return objective.total(np.square(fitted))
    return objective.centered_squares(fitted) if _df_model(fit) else 0


def _against_null(fit: Estimate) -> Test | None:
    df, explained = _df_model(fit), _explained(fit, _null_deviance(fit))
    if not df:
        return None
    if fit.linear:
        return tails.f_test(explained / df / fit.dispersion, df, fit.df_residual)
    return tails.chi2_test(explained, df)


def _penalty(fit: Estimate, options: FitOptions, choices: Choices) -> PenaltyUsed | None:
    if options.penalty is None:
        return None
    if options.penalty.type == "firth":
        return PenaltyUsed(type="firth", objective="-2 log L - log det(Fisher information)")
    standardize, root = options.penalty.standardize, fit.solution.root
    loss = "RSS" if fit.linear else "-2 log L"
    size = "sum((sd * b)^2), with sd over n" if standardize else "sum(b^2)"
    about = ", each b less its mean over the classes" * (fit.objective.family.outputs > 1)
    shrunk = math.nan if root is None else np.square(fit.objective.penalty_root @ root).sum()
    return PenaltyUsed(
        type="ridge",
        objective=f"{loss} + lambda * {size}{about}; the intercept is unpenalised",
        lambda_=fit.ridge.strength if fit.ridge else 0,
        standardize=standardize,
        effective_df=fit.objective.size - shrunk,
        curve=choices.curve,
    )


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
