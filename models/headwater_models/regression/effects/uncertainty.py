"""Standard errors, adjusted tests and intervals of estimates, and of their pairwise differences."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from headwater_models.regression.design.matrix import row_norms
from headwater_models.regression.effects import tukey
from headwater_models.regression.effects.predictor import ESTIMABLE, Estimates
from headwater_models.regression.effects.records import EffectAdjustment
from headwater_models.regression.numerics.blocks import Floats, blocks, heartbeat
from headwater_models.regression.statistics import tails
from headwater_models.regression.statistics.correlations import adjust
from headwater_models.regression.statistics.covariance import Covariance


@dataclass(frozen=True)
class Uncertain:
    """Each array is (families, estimates), with NaN for what does not exist."""

    values: Floats
    errors: Floats
    df: Floats

    @property
    def statistics(self) -> Floats:
        return np.where(self.errors > 0, self.values / self.errors, np.nan)


def with_errors(estimates: Estimates, covariance: Covariance | None) -> Uncertain:
    values = _estimable(estimates.values, estimates.defects)
    errors, df = np.full((2, values.size), np.nan)
    if covariance:
        gradients = estimates.gradients.reshape(values.size, -1)
        for rows in blocks(*gradients.shape):
            errors[rows], df[rows] = _errors(covariance, gradients[rows] @ covariance.root)
    return _uncertain(values, errors, df)


def pairwise_differences(estimates: Estimates, covariance: Covariance | None) -> Uncertain:
    """Within each family, each estimate minus each later one."""
    first, second = np.triu_indices(estimates.values.shape[1], 1)
    values = estimates.values[:, first] - estimates.values[:, second]
    errors, df = np.full((2, *values.shape), np.nan)
    for family, defects in enumerate(estimates.defects):
        reduced = covariance and _covariance_of(estimates.gradients[family], covariance)
        for pairs in blocks(len(first), max(defects.shape)):
            left, right = first[pairs], second[pairs]
            values[family, pairs] = _estimable(
                values[family, pairs], defects[left] - defects[right]
            )
            if reduced:
                rows = reduced.root[left] - reduced.root[right]
                errors[family, pairs], df[family, pairs] = _errors(reduced, rows)
    return _uncertain(values, errors, df)


def adjusted(
    found: Uncertain, method: EffectAdjustment, confidence: float, means: int
) -> tuple[Floats, Floats]:
    """The p-values' logarithms, and the intervals' half widths. Each pair is of `means`."""
    statistics, known = found.statistics, np.isfinite(found.errors)
    tested = np.isfinite(statistics)
    log_p, multiples = np.full((2, *statistics.shape), np.nan)
    for index in map(tuple, np.argwhere(tested)):
        heartbeat()
        df = float(found.df[index])
        log_p[index] = tails.log_two_sided(float(statistics[index]), df if df < np.inf else None)
    if method == "tukey":
        factors = tukey.log_factor(statistics[tested], means, found.df[tested])
        log_p[tested] = np.minimum(log_p[tested] + factors, 0)
        multiples[known] = tukey.critical(confidence, means, found.df[known])
        return log_p, multiples * found.errors
    for family, own in zip(log_p, tested, strict=True):
        family[own] = adjust(family[own], method)
    counts = 1 if method == "none" else tested.shape[1]
    return log_p, -special.stdtrit(found.df, (1 - confidence) / 2 / counts) * found.errors


def _estimable(values: Floats, defects: Floats) -> Floats:
    return np.where(np.abs(defects).max(axis=-1, initial=0) > ESTIMABLE, np.nan, values)


def _uncertain(values: Floats, errors: Floats, df: Floats) -> Uncertain:
    values = np.where(np.isfinite(values), values, np.nan)
    errors = errors.reshape(values.shape) + 0 * values
    return Uncertain(values, errors, np.where(np.isnan(errors), np.nan, df.reshape(values.shape)))


def _errors(covariance: Covariance, rows: Floats) -> tuple[Floats, Floats]:
    errors = covariance.errors(rows)
    if covariance.middle is not None:  # a robust variance that is 0 within rounding means nothing
        errors[errors < 1e-7 * row_norms(rows) * np.sqrt(np.abs(covariance.middle).max())] = np.nan
    return errors, covariance.degrees(rows)


def _covariance_of(gradients: Floats, covariance: Covariance) -> Covariance:
    """Of a few estimates, in as few dimensions, so that each of their many pairs costs little."""
    rows = np.nan_to_num(gradients, posinf=0, neginf=0) @ covariance.root
    basis = np.linalg.qr(rows.T)[0]
    middle, slopes = (
        None if matrix is None else basis.T @ matrix @ basis
        for matrix in (covariance.middle, covariance.slopes)
    )
    return Covariance(rows @ basis, middle, covariance.df, slopes)
