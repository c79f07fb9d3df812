"""Residuals and influence."""

import numpy as np

from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.results import Diagnostics, InfluentialRow, Residuals, Test
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.statistics.tails import chi2_test

MOST_ROWS = 100


def deviance_residuals(fit: Estimate) -> Floats:
    """In working units; a linear fit's weighted residuals. Multinomial ones have no sign."""
    if fit.linear:
        values = fit.residuals[:, 0]
    else:
        values = np.sqrt(np.maximum(fit.unit_deviances, 0))
        values = np.copysign(values, fit.residuals[:, 0]) if fit.residuals.shape[1] == 1 else values
    return values if fit.objective.weights is None else values * np.sqrt(fit.objective.weights)


def summarize_residuals(fit: Estimate) -> Residuals:
    values = deviance_residuals(fit)
    # np.quantile, and SciPy's skew, kurtosis and jarque_bera, are several times slower than this.
    summary = np.interp(np.linspace(0, len(values) - 1, 5), np.arange(len(values)), np.sort(values))
    quantiles = np.ldexp(summary, fit.outcome.variable.exponent).tolist()
    if not fit.linear or fit.perfect:
        return Residuals(quantiles=quantiles)
    centered, changes = values - values.mean(), np.diff(values)
    squares = np.square(centered / centered.std())
    skewness = float(squares @ centered / centered.std() / len(values))
    kurtosis = float(squares @ squares / len(values))
    return Residuals(
        quantiles=quantiles,
        skewness=skewness,
        kurtosis=kurtosis,
        durbin_watson=changes @ changes / (values @ values),
        jarque_bera=chi2_test(len(values) * (skewness**2 + (kurtosis - 3) ** 2 / 4) / 6, 2),
    )


def diagnose(fit: Estimate) -> Diagnostics | None:
    """None where leverage is undefined or meaningless."""
    objective, solution = fit.objective, fit.solution
    if solution.root is None or fit.ridge or fit.perfect or objective.family.outputs > 1:
        return None
    hat = np.minimum(objective.leverages(solution.eta, solution.root), 1)
    precisions = objective.row_weights / objective.family.variance(solution.eta)
    pearson = fit.residuals[:, 0] * np.sqrt(precisions)
    standard = np.where(hat < 1 - 1e-10, pearson / np.sqrt(fit.dispersion * (1 - hat)), np.nan)
    cooks = np.square(standard) * hat / (1 - hat) / objective.size
    if fit.linear:
        standard *= np.sqrt((fit.df_residual - 1) / (fit.df_residual - np.square(standard)))
    fitted = fit.outcome.mean(solution.eta)
    residuals = np.ldexp(fit.residuals[:, 0], fit.outcome.variable.exponent)
    order = np.argsort(-np.where(hat < 1 - 1e-10, cooks, np.inf), kind="stable")
    return Diagnostics(
        influential=[
            InfluentialRow(
                row=int(fit.sample.rows[index]) + 1,
                fitted=fitted[index],
                residual=residuals[index],
                leverage=hat[index],
                studentized=standard[index],
                cooks_distance=cooks[index],
            )
            for index in order[:MOST_ROWS]
        ],
        max_leverage=hat.max(),
        breusch_pagan=_breusch_pagan(fit, pearson) if fit.linear else None,
    )


def _breusch_pagan(fit: Estimate, residuals: Floats) -> Test | None:
    """n R² of the squared residuals on the design."""
    design = fit.design
    if not design.intercept or len(design.gram) < 2:
        return None
    squares = np.square(residuals)
    squares -= squares.mean()
    gram = design.gram if design.weights is None else design.matrix.T @ design.matrix
    products = squares @ design.matrix
    explained = products @ np.linalg.lstsq(gram, products)[0]
    return chi2_test(float(len(squares) * explained / (squares @ squares)), len(gram) - 1)
