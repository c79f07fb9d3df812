"""Correlations of every pair of columns, each on the rows that have both. NaN is missing."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from headwater_models.regression.numerics.blocks import (
    Floats,
    Indices,
    Mask,
    blocks,
    each,
    heartbeat,
)
from headwater_models.regression.numerics.factorization import gram

RESOLUTION = 2.0**-104  # of 1 - r², from doubles
FEW_PATTERNS = 4  # of missing rows
NEARLY_PERFECT = 1e-6  # below this, 1 - r² needs more than the digits of r
RANKED_CELLS = 2**16  # at a time, so that they stay in the cache


def pairwise(columns: list[Floats], ranked: bool) -> tuple[Floats, Indices]:
    """r, 1 - r² and the covariance as (3, columns, columns), and each pair's number of rows."""
    size = len(columns)
    patterns: dict[bytes, list[int]] = {}
    for index, column in enumerate(columns):
        patterns.setdefault(np.packbits(np.isnan(column)).tobytes(), []).append(index)
    direct: Iterable[tuple[list[int], list[int]]]
    if len(patterns) <= FEW_PATTERNS:  # columns that lack the same rows share one product
        figures, n = np.full((3, size, size), np.nan), np.zeros((size, size), np.intp)
        direct = itertools.combinations_with_replacement(patterns.values(), 2)
    else:
        figures, n, inexact = _masked(columns, ranked)
        direct = (([i], [j]) for i, j in np.argwhere(np.triu(inexact)).tolist())
    for left, right in direct:
        heartbeat()
        rows = ~(np.isnan(columns[left[0]]) | np.isnan(columns[right[0]]))
        n[np.ix_(left, right)] = n[np.ix_(right, left)] = rows.sum()
        if rows.sum() > 1:
            both = left if left == right else left + right
            parts = [columns[index] if rows.all() else columns[index][rows] for index in both]
            block = _complete(parts, ranked)[:, : len(left), -len(right) :]
            figures[np.ix_(range(3), left, right)] = block
            figures[np.ix_(range(3), right, left)] = block.transpose(0, 2, 1)
    return figures, n


def _masked(columns: list[Floats], ranked: bool) -> tuple[Floats, Indices, Mask]:
    """All pairs from four matrix products, and which pairs lost too many digits that way."""
    size = len(columns)
    centered, exponents = np.empty((len(columns[0]), size), order="F"), np.empty(size, np.intp)
    varies = np.empty(size, bool)
    for index, column in enumerate(columns):
        heartbeat()
        known = column[~np.isnan(column)]
        exponents[index] = exponent = math.frexp(np.abs(known).max(initial=0))[1]
        # Unlike the mean, a median is close to the other values when an outlier's row is left out.
        median = np.partition(known, len(known) // 2)[len(known) // 2] if len(known) else 0.0
        centered[:, index] = np.ldexp(column, -exponent) - np.ldexp(median, -exponent)
        varies[index] = (known != median).any()
    n, sums, squares, products = np.zeros((4, size, size))  # [i, j]: of i, on its rows with j
    for rows in blocks(*centered.shape):
        missing = np.isnan(centered[rows])
        values, present = np.where(missing, 0, centered[rows]), 1.0 - missing
        n += present.T @ present
        sums += values.T @ present
        squares += np.square(values).T @ present
        products += values.T @ values
    del centered
    spreads, products = squares - sums * sums / n, products - sums * sums.T / n
    covariance = np.ldexp(products / (n - 1), exponents + exponents[:, None])
    lengths = np.sqrt(spreads)
    r = _spearman(columns) if ranked else products / (lengths * lengths.T)
    np.fill_diagonal(r, 1)
    defined = (n > 1) & varies & varies[:, None]
    r, covariance = np.where(defined, r, np.nan), np.where(n > 1, covariance, np.nan)
    unexplained = (1 - r) * (1 + r)
    cancelled = ~((spreads > 1e-3 * squares) & (spreads > 1e-250))
    perfect = (unexplained < NEARLY_PERFECT * squares / spreads) & ~np.eye(size, dtype=bool)
    inexact = defined & (cancelled | cancelled.T | perfect | perfect.T)
    return np.stack([r, unexplained, covariance]), n.astype(np.intp), inexact


def _spearman(columns: list[Floats]) -> Floats:
    """Each pair's rows have their own ranks. They are counted from one sort of each column."""
    size, rows = len(columns), len(columns[0])
    codes = np.empty((size, rows), np.int32)  # positions among the distinct values; NaN is last
    for index, column in enumerate(columns):
        heartbeat()
        codes[index] = np.where(np.isnan(column), rows, np.unique(column, return_inverse=True)[1])
    r, step = np.ones((size, size)), max(RANKED_CELLS // rows, 1)

    def with_later_columns(i: int) -> None:
        for start in range(i + 1, size, step):
            heartbeat()
            others = slice(start, start + step)
            lost = (codes[others] == rows) | (codes[i] == rows)
            left, right = _centered_ranks(codes[i], lost), _centered_ranks(codes[others], lost)
            lengths = np.sqrt(np.vecdot(left, left) * np.vecdot(right, right))
            r[i, others] = r[others, i] = np.vecdot(left, right) / lengths

    each(with_later_columns, range(size), size * size * rows)
    return r


def _centered_ranks(codes: NDArray[np.int32], lost: Mask) -> Floats:
    """For each row of `lost`, the remaining cells' mid-ranks, minus their mean; else 0."""
    pairs, rows = lost.shape
    bins = codes + (rows + 1) * np.arange(pairs)[:, None]
    bins[lost] = (rows + 1) * pairs
    counts = np.bincount(bins.ravel(), minlength=(rows + 1) * pairs + 1)[:-1].reshape(pairs, -1)
    upto = np.cumsum(counts, axis=1)
    return np.asarray(np.append(upto - (counts + upto[:, -1:]) / 2, 0)[bins])


def _complete(columns: list[Floats], ranked: bool) -> Floats:
    """r, 1 - r² and the covariance of complete columns: (3, columns, columns)."""
    units, deviations = _unit_columns(columns)
    r = _products(units)
    covariance = np.nan_to_num(r) * deviations * deviations[:, None]
    if ranked:
        from scipy.stats import rankdata

        del units
        units, _ = _unit_columns(each(rankdata, columns, 0))
        r = _products(units)
    unexplained = (1 - r) * (1 + r)
    for i, j in zip(*np.nonzero(np.triu(unexplained < NEARLY_PERFECT, 1)), strict=True):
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
    r = gram(units, None)
    np.fill_diagonal(r, np.round(np.diag(r)))
    return np.clip(r, -1, 1)
