"""Residuals and influence."""

import numpy as np

from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.numerics.factorization import gram
from headwater_models.regression.numerics.frequencies import quantiles, total
from headwater_models.regression.results import Diagnostics, InfluentialRow, Residuals, Test
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.statistics.tails import chi2_test

MOST_ROWS = 100


def deviance_residuals(fit: Estimate) -> Floats:
    """In working units; a linear fit's weighted residuals. Those of 3+ classes have no sign."""
    if fit.linear:
        values = fit.residuals[:, 0]
    else:
        values = np.sqrt(np.maximum(fit.unit_deviances, 0))
        values = np.copysign(values, fit.residuals[:, 0]) if fit.residuals.shape[1] == 1 else values
    return values if fit.case_weights is None else values * np.sqrt(fit.case_weights)


def summarize_residuals(fit: Estimate) -> Residuals:
    values, counts, n = deviance_residuals(fit), fit.sample.counts, fit.sample.cases
    summary = quantiles(values, counts, np.linspace(0, 1, 5))
    in_units = np.ldexp(summary, fit.outcome.variable.exponent).tolist()
    if not fit.linear or fit.perfect:
        return Residuals(quantiles=in_units)
    # SciPy's skew, kurtosis and jarque_bera are several times slower than this.
    standard, changes = values - total(values, counts) / n, np.diff(values)
    standard /= np.sqrt(total(np.square(standard), counts) / n)
    squares = np.square(standard)
    skewness, kurtosis = (total(squares * other, counts) / n for other in (standard, squares))
    return Residuals(
        quantiles=in_units,
        skewness=skewness,
        kurtosis=kurtosis,
        durbin_watson=changes @ changes / total(np.square(values), counts),
        jarque_bera=chi2_test(n * (skewness**2 + (kurtosis - 3) ** 2 / 4) / 6, 2),
    )


def diagnose(fit: Estimate) -> Diagnostics | None:
    """Of one of each row's cases. None where leverage is undefined or meaningless."""
    objective, solution = fit.objective, fit.solution
    if solution.root is None or fit.shrinkage or fit.perfect or not objective.family.one_mean:
        return None
    counts = fit.sample.row_counts
    hat = np.minimum(objective.leverages(solution.eta, solution.root) / counts, 1)
    precisions = objective.row_weights / counts / objective.family.variance(solution.eta)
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
    squares, counts, n = np.square(residuals), fit.sample.counts, fit.sample.cases
    squares -= total(squares, counts) / n
    unweighted = design.gram if fit.case_weights is None else gram(design.matrix, counts)
    products = (squares * fit.sample.row_counts) @ design.matrix
    explained = products @ np.linalg.lstsq(unweighted, products)[0]
    return chi2_test(float(n * explained / total(np.square(squares), counts)), len(unweighted) - 1)
