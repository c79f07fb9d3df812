"""The table of coefficients, and Wald tests of sets of columns."""

import math
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

import numpy as np

from headwater_models.regression.design.matrix import row_norms
from headwater_models.regression.design.term_columns import Column
from headwater_models.regression.numerics.blocks import Floats, Indices
from headwater_models.regression.numerics.double_double import DoubleDouble
from headwater_models.regression.results import Coefficient, Matrix, Test
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.statistics import tails
from headwater_models.regression.statistics.covariance import Covariance
from headwater_models.regression.statistics.separation import undetermined, undetermined_thresholds


class Inference:
    """Works on the coefficients of the uncentred columns, still scaled by powers of two."""

    def __init__(self, fit: Estimate, covariance: Covariance | None) -> None:
        self.fit, self.covariance = fit, covariance
        self.outputs = fit.objective.family.outputs
        self.df = covariance.df if covariance else None
        solution, design = fit.solution, fit.design
        self.values = fit.uncentered(solution.theta, solution.theta_low)
        self.values[undetermined(fit) | fit.diverged] = np.nan
        if fit.perfect:  # round the error in an exact zero away
            sizes = np.abs(design.expansion.high).sum(axis=1)
            self.values[np.abs(self.values) < 1e-26 * sizes] = 0
        self.errors = np.full(len(self.values), np.nan)
        self.root = np.zeros((len(self.values), 0))
        if covariance:
            parts = np.split(covariance.root[: len(self.values)], self.outputs)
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
        fit = self.fit
        fields = self._tested(fit.in_units(self.values), fit.in_units(self.errors), confidence)
        fields |= {
            "statistic": np.where(self.errors > 0, self.values / self.errors, np.nan),
            "standardized": standardized(fit, self.values),
            "vif": np.tile(variance_inflation(fit), self.outputs),
        }
        if ratio := fit.objective.family.ratio:
            names = {ratio: "estimate", "ratio_ci_low": "ci_low", "ratio_ci_high": "ci_high"}
            for name, source in names.items():
                fields[name] = np.where(fields[source] > -708, np.exp(fields[source]), np.nan)
        rows = self._rows(fields)
        return [
            Coefficient(
                term=column.name,
                column=column.source,
                level=column.level,
                class_=outcome,
                **({} if position is None else rows[position]),
            )
            for outcome, column, position in self._listed()
        ]

    def thresholds(self, confidence: float) -> list[Coefficient] | None:
        """An ordinal fit's cut points: its gaps minus its intercept."""
        fit, covariance = self.fit, self.covariance
        if not fit.objective.family.ordered:
            return None
        theta = fit.solution.theta
        values = np.append(0, fit.objective.gaps(theta)) - fit.uncentered(theta)[0]
        values[undetermined_thresholds(fit)] = np.nan
        errors = values * np.nan
        if covariance:
            gaps = np.pad(fit.objective.gaps(covariance.root), ((1, 0), (0, 0)))
            errors = covariance.errors(gaps - self.root[0]) + 0 * values
        rows = self._rows(self._tested(values, errors, confidence) | {"statistic": values / errors})
        names = map("|".join, pairwise(fit.outcome.classes))
        return [Coefficient(term=name, **row) for name, row in zip(names, rows, strict=True)]

    def covariance_matrix(self) -> Matrix | None:
        """In the order of `coefficients`. Null for one that has no standard error."""
        if self.covariance is None:
            return None
        middle, errors = self.covariance.middle, self.fit.in_units(self.errors)
        units = self.root / np.where(self.errors == 0, 1, self.errors)[:, None]
        correlations = units @ units.T if middle is None else units @ middle @ units.T
        full = (correlations + correlations.T) / 2 * np.outer(errors, errors)
        positions = [-1 if position is None else position for *_, position in self._listed()]
        listed = np.pad(full, (0, 1), constant_values=np.nan)[np.ix_(positions, positions)]
        return [[v if math.isfinite(v) else None for v in row] for row in listed.tolist()]

    def _listed(self) -> Iterator[tuple[str | None, Column, int | None]]:
        """Each reported coefficient's class and column, and its place in `values` if it has one."""
        fit, places = self.fit, count()
        family = fit.objective.family
        for outcome in fit.outcome.classes[1:] if family.per_class else [None]:
            for index, column in enumerate(fit.design.declared.columns):
                place = None if index in fit.design.aliased else next(places)
                if not (family.ordered and column.term is None):  # the thresholds replace it
                    yield outcome, column, place

    def _tested(self, estimates: Floats, errors: Floats, confidence: float) -> dict[str, Floats]:
        margins = tails.critical(confidence, self.df) * errors
        low, high = estimates - margins, estimates + margins
        return {"estimate": estimates, "std_error": errors, "ci_low": low, "ci_high": high}

    def _rows(self, fields: dict[str, Floats]) -> list[dict[str, Any]]:
        """One dictionary for each estimate, with its p-value."""
        columns = zip(*(array.tolist() for array in fields.values()), strict=True)
        rows = [dict(zip(fields, values, strict=True)) for values in columns]
        return [
            row | tails.reported(tails.log_two_sided(row["statistic"], self.df)) for row in rows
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
    elif fit.case_weights is None:
        scale -= 1
    spreads = np.where(spreads > 0, spreads, np.nan)
    return np.asarray(values * np.tile(spreads, objective.family.outputs) / np.sqrt(scale))


def variance_inflation(fit: Estimate) -> Floats:
    """1 / (1 - R²) of each column on the others. It needs an intercept and no penalty."""
    design = fit.design
    if fit.shrinkage or not design.intercept:
        return np.full(len(design.gram), np.nan)
    inverse = np.linalg.inv(np.linalg.cholesky(design.gram, upper=True))
    working = inverse if design.basis is None else design.basis @ inverse
    factors = np.maximum(np.square(row_norms(design.expansion.high @ working) * design.spreads), 1)
    factors[0] = np.nan
    return factors
