"""A sparse Cholesky factorisation in square dense tiles, and the inverse within the same tiles.

Only the lower tiles that the factor fills are stored: all of them for crossed groups, and few for
nested ones. Work on a tile is one NumPy product, so it releases the GIL and can be cancelled.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from headwater_models.regression.numerics.blocks import Floats, Indices, each, heartbeat
from headwater_models.regression.numerics.factorization import invert_triangle

LARGE_TILE = 256
SMALL_TILE = 48


@dataclass(frozen=True)
class Tiling:
    """Which tiles are stored, column by column. A column starts with its diagonal tile."""

    size: int  # the rows in a tile
    starts: Indices  # (tile columns + 1,)
    rows: Indices  # (tiles,)

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @property
    def width(self) -> int:
        return self.count * self.size

    @property
    def cells(self) -> int:
        return len(self.rows) * self.size**2

    @cached_property
    def columns(self) -> Indices:
        return np.repeat(np.arange(self.count), np.diff(self.starts))

    @cached_property
    def _keys(self) -> Indices:
        return self.columns * self.count + self.rows

    def find(self, first: Indices | int, second: Indices | int) -> Indices:
        """The stored tiles at these rows and columns, or at their mirror images."""
        keys = np.minimum(first, second) * self.count + np.maximum(first, second)
        return np.asarray(np.searchsorted(self._keys, keys))

    def positions(self, first: Indices, second: Indices) -> Indices:
        """Where entries of the symmetric matrix are in the flattened tiles."""
        row, column, size = np.maximum(first, second), np.minimum(first, second), self.size
        tiles = self.find(row // size, column // size)
        return np.asarray((tiles * size + row % size) * size + column % size)

    def below(self, column: int) -> slice:
        return slice(self.starts[column] + 1, self.starts[column + 1])

    def identity(self) -> Floats:
        tiles = np.zeros((len(self.rows), self.size, self.size))
        tiles[self.starts[:-1]] = np.eye(self.size)
        return tiles


def tile(links: sparse.csr_array, most_cells: int) -> Tiling | None:
    """The tiling for a matrix with the pattern of linksᵀ links; None if it has too many cells."""
    large = _tile(links, LARGE_TILE, 2 * most_cells)
    if large and large.count > 4 and len(large.rows) < large.count**2 / 4:
        small = _tile(links, SMALL_TILE, most_cells)
        if small and 4 * small.cells < large.cells:
            return small
    return large if large and large.cells <= most_cells else None


def _tile(links: sparse.csr_array, largest: int, most_cells: int) -> Tiling | None:
    count = -(-links.shape[1] // largest)
    size = -(-links.shape[1] // count) if count else 1
    coarse = sparse.csr_array(
        (np.ones(links.nnz, bool), links.indices // size, links.indptr.copy()),
        shape=(links.shape[0], count),
    )
    coarse.sum_duplicates()
    transposed = coarse.T.tocsr()
    columns: list[Indices] = []
    fill: dict[int, Indices] = {}
    cells = 0
    for column in range(count):
        heartbeat()
        touching = transposed.indices[transposed.indptr[column] : transposed.indptr[column + 1]]
        filled = np.zeros(count, bool)
        filled[coarse[touching].indices] = filled[fill.pop(column, touching[:0])] = True
        rows = np.append(column, column + 1 + np.flatnonzero(filled[column + 1 :]))
        columns.append(rows)
        if len(rows) > 1:  # eliminating this column joins all its rows
            fill[int(rows[1])] = np.union1d(rows[1:], fill.get(int(rows[1]), rows[:0]))
        if (cells := cells + len(rows) * size**2) > most_cells:
            return None
    starts = np.cumsum([0, *map(len, columns)])
    return Tiling(size, starts, np.concatenate([np.zeros(0, np.intp), *columns]))


def cholesky(tiling: Tiling, tiles: Floats) -> float:
    """Overwrite `tiles` with L, its diagonal tiles inverted, and return the log determinant."""

    def update(rows: Indices, panel: Floats, k: int) -> None:
        for index, left in zip(tiling.find(rows[k:], rows[k]), panel[k:], strict=True):
            tiles[index] -= left @ panel[k].T

    total = 0.0
    for column, diagonal in enumerate(tiling.starts[:-1]):
        heartbeat()
        root = np.linalg.cholesky(tiles[diagonal])
        total += 2 * float(np.log(np.diag(root)).sum())
        tiles[diagonal] = invert_triangle(np.asarray(root.T, np.float64)).T
        rows, panel = tiling.rows[tiling.below(column)], tiles[tiling.below(column)]
        if len(rows):
            panel[:] = panel @ tiles[diagonal].T
            each(partial(update, rows, panel), range(len(rows)), panel.size * len(rows))
    return total


def forward(tiling: Tiling, factor: Floats, values: Floats) -> Floats:
    """L⁻¹ values, for values of shape (width, any)."""
    parts = values.reshape(tiling.count, tiling.size, values.shape[1]).copy()
    for column, diagonal in enumerate(tiling.starts[:-1]):
        if parts[column].any():
            heartbeat()
            below = tiling.below(column)
            parts[column] = factor[diagonal] @ parts[column]
            parts[tiling.rows[below]] -= factor[below] @ parts[column]
    return parts.reshape(values.shape)


def backward(tiling: Tiling, factor: Floats, values: Floats) -> Floats:
    """L⁻ᵀ values."""
    parts = values.reshape(tiling.count, tiling.size, values.shape[1]).copy()
    for column in reversed(range(tiling.count)):
        heartbeat()
        below = tiling.below(column)
        known = (factor[below].mT @ parts[tiling.rows[below]]).sum(axis=0)
        parts[column] = factor[tiling.starts[column]].T @ (parts[column] - known)
    return parts.reshape(values.shape)


def invert(tiling: Tiling, tiles: Floats) -> None:
    """Overwrite the factor with the same tiles of the inverse (Takahashi's recurrence)."""

    def inverse_tile(rows: Indices, panel: Floats, i: int) -> Floats:
        total: Floats = np.zeros_like(panel[0])
        for k, index in enumerate(tiling.find(rows, rows[i])):
            total -= (tiles[index] if k <= i else tiles[index].T) @ panel[k]
        return total

    for column in reversed(range(tiling.count)):
        heartbeat()
        diagonal, below = tiles[tiling.starts[column]], tiling.below(column)
        rows, panel = tiling.rows[below], tiles[below] @ diagonal
        diagonal[:] = diagonal.T @ diagonal
        if len(rows):
            work = partial(inverse_tile, rows, panel)
            tiles[below] = each(work, range(len(rows)), panel.size * len(rows))
            diagonal -= panel.reshape(-1, tiling.size).T @ tiles[below].reshape(-1, tiling.size)


def strip(tiling: Tiling, tiles: Floats, column: int) -> Floats:
    """One column of tiles of a symmetric matrix, (width, size), with zeros where none is stored."""
    parts = np.zeros((tiling.count, tiling.size, tiling.size))
    above, below = np.flatnonzero(tiling.rows == column), tiling.below(column)
    parts[tiling.columns[above]] = tiles[above].mT
    parts[tiling.rows[below]] = tiles[below]
    return parts.reshape(-1, tiling.size)
