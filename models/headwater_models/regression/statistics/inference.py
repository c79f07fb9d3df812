"""The table of coefficients, and Wald tests of sets of columns."""

from typing import Any

import numpy as np

from headwater_models.regression.design.matrix import row_norms
from headwater_models.regression.numerics.blocks import Floats, Indices
from headwater_models.regression.numerics.double_double import DoubleDouble
from headwater_models.regression.results import Coefficient, Test
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.statistics import tails
from headwater_models.regression.statistics.covariance import Covariance
from headwater_models.regression.statistics.separation import undetermined


class Inference:
    """Works on the coefficients of the uncentred columns, still scaled by powers of two."""

    def __init__(self, fit: Estimate, covariance: Covariance | None) -> None:
        self.fit, self.covariance = fit, covariance
        self.outputs = fit.objective.family.outputs
        solution, design = fit.solution, fit.design
        self.values = fit.uncentered(solution.theta, solution.theta_low)
        self.values[undetermined(fit) | fit.diverged] = np.nan
        if fit.perfect:  # round the error in an exact zero away
            sizes = np.abs(design.expansion.high).sum(axis=1)
            self.values[np.abs(self.values) < 1e-26 * sizes] = 0
        self.errors = np.full(len(self.values), np.nan)
        self.root = np.zeros((len(self.values), 0))
        if covariance:
            parts = np.split(covariance.root, self.outputs)
            self.root = np.vstack(
                [(design.expansion @ DoubleDouble.of(part)).high for part in parts]
            )
            self.errors = np.where(np.isnan(self.values), np.nan, covariance.errors(self.root))
            if covariance.middle is not None and not fit.perfect:
                # A robust variance that is zero within rounding is meaningless.
                classical = row_norms(self.root) * np.sqrt(np.abs(covariance.middle).max())
                self.errors[self.errors < 1e-7 * classical] = np.nan
        self.working = fit.working_coefficients().T.ravel()
        self.owners = design.encoding.owners()

    def coefficients(self, confidence: float) -> list[Coefficient]:
        fit, df = self.fit, self.covariance.df if self.covariance else None
        estimates, errors = fit.in_units(self.values), fit.in_units(self.errors)
        margins = tails.critical(confidence, df) * errors
        fields = {
            "estimate": estimates,
            "std_error": errors,
            "statistic": np.where(self.errors > 0, self.values / self.errors, np.nan),
            "ci_low": estimates - margins,
            "ci_high": estimates + margins,
            "standardized": standardized(fit, self.values),
            "vif": np.tile(variance_inflation(fit), self.outputs),
        }
        if ratio := fit.objective.family.ratio:
            names = {ratio: "estimate", "ratio_ci_low": "ci_low", "ratio_ci_high": "ci_high"}
            for name, source in names.items():
                fields[name] = np.where(fields[source] > -708, np.exp(fields[source]), np.nan)
        rows: list[dict[str, Any]] = []
        for values in zip(*(array.tolist() for array in fields.values()), strict=True):
            rows.append(dict(zip(fields, values, strict=True)))
            rows[-1] |= tails.reported(tails.log_two_sided(rows[-1]["statistic"], df))
        remaining = iter(rows)
        return [
            Coefficient(
                term=column.name,
                column=column.source,
                level=column.level,
                class_=outcome,
                **({} if index in fit.design.aliased else next(remaining)),
            )
            for outcome in (fit.outcome.classes[1:] if fit.objective.family.per_class else [None])
            for index, column in enumerate(fit.design.declared.columns)
        ]

    def overall(self) -> Test | None:
        return self.wald(np.flatnonzero(self.owners >= 0))

    def wald(
        self, columns: Indices, given: int = 0, contrasts: Floats | None = None
    ) -> Test | None:
        """Test these columns' coefficients for every output, or `contrasts` of them.

        The first `given` columns or contrasts are not tested, but assumed to be zero.
        """
        chosen = (columns[:, None] + len(self.owners) * np.arange(self.outputs)).ravel()
        undefined = np.isnan((self.values if given else self.errors)[chosen]).any()
        if self.covariance is None or undefined or not len(chosen):
            return None
        if len(chosen) == 1 and not given and contrasts is None and self.errors[chosen[0]] > 0:
            square = float(np.square(self.values[chosen[0]] / self.errors[chosen[0]]))
            return self.covariance.test(square, 1)
        values, rows = self.values[chosen], self.root[chosen]
        if self.centering_is_harmless(columns):  # the centred columns are better conditioned
            values, rows = self.working[chosen], self.covariance.root[chosen]
        if contrasts is not None:
            each_output = np.kron(contrasts, np.eye(self.outputs))
            values, rows = each_output @ values, each_output @ rows
        return self.covariance.wald(values, rows, given * self.outputs)

    def centering_is_harmless(self, columns: Indices) -> bool:
        """Whether setting these coefficients to zero gives the same model, centred or not."""
        return not np.delete(self.fit.design.expansion.high[columns], columns, axis=1).any()


def standardized(fit: Estimate, values: Floats) -> Floats:
    objective, spreads = fit.objective, fit.design.spreads
    scale = objective.total_weight
    if fit.linear:
        scale = objective.centered_squares(objective.y)
    elif objective.weights is None:
        scale -= 1
    spreads = np.where(spreads > 0, spreads, np.nan)
    return np.asarray(values * np.tile(spreads, objective.family.outputs) / np.sqrt(scale))


def variance_inflation(fit: Estimate) -> Floats:
    """1 / (1 - R²) of each column on the others. It needs an intercept and no penalty."""
    design = fit.design
    if fit.ridge or not design.intercept:
        return np.full(len(design.gram), np.nan)
    inverse = np.linalg.inv(np.linalg.cholesky(design.gram, upper=True))
    working = inverse if design.basis is None else design.basis @ inverse
    factors = np.maximum(np.square(row_norms(design.expansion.high @ working) * design.spreads), 1)
    factors[0] = np.nan
    return factors
