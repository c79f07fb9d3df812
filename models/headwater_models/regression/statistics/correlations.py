"""Correlation and covariance matrices, each pair on the rows that have both columns."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from headwater_models.notices import Notice
from headwater_models.regression.design.terms import listing
from headwater_models.regression.numerics.blocks import Floats, blocks, heartbeat
from headwater_models.regression.options import Adjustment, CorrelationOptions
from headwater_models.regression.results import Correlations, Matrix
from headwater_models.regression.statistics import tails

RESOLUTION = 2.0**-104  # of 1 - r², from doubles


def correlate(columns: Mapping[str, Floats], options: CorrelationOptions) -> Correlations:
    """NaN marks a missing value."""
    names, values = list(columns), list(columns.values())
    size, ranked = len(names), options.method == "spearman"
    figures = np.full((3, size, size), np.nan)  # r, 1 - r², covariance
    n = np.zeros((size, size), np.intp)
    # Columns that lack the same rows are done together, in one product.
    patterns: dict[bytes, list[int]] = {}
    for index, column in enumerate(values):
        patterns.setdefault(np.packbits(np.isnan(column)).tobytes(), []).append(index)
    for left, right in itertools.combinations_with_replacement(patterns.values(), 2):
        rows = ~(np.isnan(values[left[0]]) | np.isnan(values[right[0]]))
        both = left if left is right else left + right
        n[np.ix_(left, right)] = n[np.ix_(right, left)] = rows.sum()
        if rows.sum() > 1:
            parts = [values[index] if rows.all() else values[index][rows] for index in both]
            block = _correlate_complete(parts, ranked)[:, : len(left), -len(right) :]
            figures[np.ix_(range(3), left, right)] = block
            figures[np.ix_(range(3), right, left)] = block.transpose(0, 2, 1)
    r, unexplained, covariance = figures

    pairs = np.nonzero(np.triu(~np.isnan(r) & (n > 2), 1))
    log_p, log_adjusted = np.full((2, size, size), np.nan)
    squares = np.square(r[pairs]) * (n[pairs] - 2) / unexplained[pairs]  # t²
    for i, j, square in zip(*pairs, squares.tolist(), strict=True):
        heartbeat()
        log_p[i, j] = log_p[j, i] = tails.log_f(square, 1, int(n[i, j]) - 2)
    log_adjusted[pairs] = log_adjusted[pairs[::-1]] = adjust(log_p[pairs], options.adjust)
    # Fisher's z; for ranks with the variance of Bonett and Wright 2000.
    errors = np.sqrt((1 + ranked * np.square(r) / 2) / np.where(n > 3, n - 3, np.nan))
    half_width = np.where(np.eye(size), np.nan, tails.critical(options.confidence, None) * errors)
    return Correlations(
        columns=names,
        method=options.method,
        adjust=options.adjust,
        confidence=options.confidence,
        r=_with_nulls(r),
        n=n.tolist(),
        covariance=_with_nulls(covariance),
        ci_low=_with_nulls(np.tanh(np.arctanh(r) - half_width)),
        ci_high=_with_nulls(np.tanh(np.arctanh(r) + half_width)),
        p_value=_with_nulls(np.maximum(np.exp(log_p), tails.SMALLEST)),
        log10_p=_with_nulls(log_p / math.log(10)),
        p_adjusted=_with_nulls(np.maximum(np.exp(log_adjusted), tails.SMALLEST)),
        log10_p_adjusted=_with_nulls(log_adjusted / math.log(10)),
        notices=_notices(names, r, n, unexplained, log_p),
    )


def adjust(log_p: Floats, method: Adjustment) -> Floats:
    """Adjust natural-log p-values. SciPy adjusts only plain ones, which underflow."""
    count, order = len(log_p), np.argsort(log_p)
    if method == "none" or not count:
        return log_p
    ordered, ranks = log_p[order], np.arange(1, count + 1)
    if method == "holm":
        ordered = np.maximum.accumulate(ordered + np.log(count + 1 - ranks))
    elif method == "benjamini_hochberg":
        ordered = np.minimum.accumulate((ordered + np.log(count / ranks))[::-1])[::-1]
    else:
        ordered = ordered + math.log(count)
    return np.asarray(np.minimum(ordered, 0)[np.argsort(order)])


def _correlate_complete(columns: list[Floats], ranked: bool) -> Floats:
    """r, 1 - r² and the covariance of complete columns: (3, columns, columns)."""
    units, deviations = _unit_columns(columns)
    r = _products(units)
    covariance = np.nan_to_num(r) * deviations * deviations[:, None]
    if ranked:
        from scipy.stats import rankdata

        del units
        units, _ = _unit_columns([rankdata(column) for column in columns])
        r = _products(units)
    unexplained = (1 - r) * (1 + r)
    for i, j in zip(*np.nonzero(np.triu(unexplained < 1e-6, 1)), strict=True):
        heartbeat()
        gap = float(np.square(units[:, i] - np.sign(r[i, j]) * units[:, j]).sum())  # 2 (1 - |r|)
        r[i, j] = r[j, i] = np.sign(r[i, j]) * (1 - gap / 2)
        unexplained[i, j] = unexplained[j, i] = max(gap * (1 - gap / 4), RESOLUTION)
    return np.stack([r, unexplained, covariance])


def _unit_columns(columns: list[Floats]) -> tuple[Floats, Floats]:
    """Columns centred and of length 1 (NaN if constant), and their standard deviations."""
    units = np.empty((len(columns[0]), len(columns)), order="F")
    deviations = np.empty(len(columns))
    for index, (unit, column) in enumerate(zip(units.T, columns, strict=True)):
        heartbeat()
        exponent = math.frexp(max(column.max(), -column.min()))[1]
        np.ldexp(column, -exponent, out=unit)
        unit -= unit[0]
        unit -= unit.mean()
        length = np.linalg.norm(unit)
        unit /= length
        deviations[index] = np.ldexp(length / math.sqrt(len(unit) - 1), exponent)
    return units, deviations


def _products(units: Floats) -> Floats:
    r = np.zeros((units.shape[1],) * 2)
    for rows in blocks(*units.shape):
        r += units[rows].T @ units[rows]
    np.fill_diagonal(r, np.round(np.diag(r)))
    return np.clip(r, -1, 1)


def _with_nulls(matrix: Floats) -> Matrix:
    return [[v if math.isfinite(v) else None for v in row] for row in matrix.tolist()]


def _notices(
    names: list[str], r: Floats, n: np.ndarray, unexplained: Floats, log_p: Floats
) -> list[Notice]:
    def pairs(marked: np.ndarray) -> str:
        return listing([f"{names[i]} with {names[j]}" for i, j in np.argwhere(np.triu(marked, 1))])

    is_constant = np.isnan(np.diag(r))
    findings = [
        (
            "constant_column",
            listing([name for name, constant in zip(names, is_constant, strict=True) if constant]),
            "Constant or empty, and so with null correlations: {}.",
        ),
        (
            "too_few_rows",
            pairs(np.isnan(log_p) & ~is_constant & ~is_constant[:, None]),
            "Too few rows, or no variation in the rows that they share, to test {}.",
        ),
        (
            "perfect_correlation",
            pairs((unexplained < 1e-28) & (n > 2)),
            "Perfectly correlated within rounding, so that p is only an upper bound: {}.",
        ),
        (
            "p_value_bound",
            pairs(log_p < math.log(tails.SMALLEST)),
            "`p_value` is the upper bound 2.2e-308, and `log10_p` the true value, for {}.",
        ),
        (
            "pairwise_rows",
            "`n`" if n.min() < n.max() else "",
            "Values are missing, and each pair uses the rows that have both. See {}.",
        ),
    ]
    return [Notice(code, message.format(found)) for code, found, message in findings if found]
