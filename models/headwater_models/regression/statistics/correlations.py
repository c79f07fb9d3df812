"""Correlation matrices with their intervals and adjusted p-values."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from headwater_models.notices import Notice
from headwater_models.regression.design.terms import listing
from headwater_models.regression.numerics.blocks import Floats, heartbeat
from headwater_models.regression.options import Adjustment, CorrelationOptions
from headwater_models.regression.results import Correlations, Matrix
from headwater_models.regression.statistics import tails
from headwater_models.regression.statistics.pairwise import pairwise


def correlate(columns: Mapping[str, Floats], options: CorrelationOptions) -> Correlations:
    """NaN marks a missing value."""
    names, size, ranked = list(columns), len(columns), options.method == "spearman"
    (r, unexplained, covariance), n = pairwise(list(columns.values()), ranked)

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
        notices=[Notice(*found) for found in _notices(names, r, n, unexplained, log_p)],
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


def _with_nulls(matrix: Floats) -> Matrix:
    return [[v if math.isfinite(v) else None for v in row] for row in matrix.tolist()]


def _notices(
    names: list[str], r: Floats, n: np.ndarray, unexplained: Floats, log_p: Floats
) -> Iterator[tuple[str, str]]:
    def pairs(marked: np.ndarray) -> str:
        return listing([f"{names[i]} with {names[j]}" for i, j in np.argwhere(np.triu(marked, 1))])

    constant = np.isnan(np.diag(r))
    if found := listing([names[index] for index in np.flatnonzero(constant)]):
        yield "constant_column", f"Constant or empty, and so with null correlations: {found}."
    if found := pairs(np.isnan(log_p) & ~constant & ~constant[:, None]):
        cause = "Too few rows, or no variation in the rows that they share"
        yield "too_few_rows", f"{cause}, to test {found}."
    if found := pairs((unexplained < 1e-28) & (n > 2)):
        finding = "Perfectly correlated within rounding, so that p is only an upper bound"
        yield "perfect_correlation", f"{finding}: {found}."
    if found := pairs(log_p < math.log(tails.SMALLEST)):
        finding = "`p_value` is the upper bound 2.2e-308, and `log10_p` the true value"
        yield "p_value_bound", f"{finding}, for {found}."
    if n.min() < n.max():
        finding = "Values are missing, and each pair uses the rows that have both"
        yield "pairwise_rows", f"{finding}. See `n`."
