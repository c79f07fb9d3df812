"""The random effects' design Z, and where the entries of ZᵀWZ are. No parameter changes these.

The grouping with most effects comes first. Its part of A is block-diagonal, so it is eliminated
level by level, and only the other groupings' effects go to the tiled factorisation.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from headwater_models.errors import InputError
from headwater_models.regression.mixed.tiles import LARGE_TILE, Tiling, tile
from headwater_models.regression.numerics.blocks import Floats, Indices, heartbeat

MOST_CROSSED = 12_000  # effects outside the largest grouping, where they are all crossed with it
MOST_CELLS = MOST_CROSSED * (MOST_CROSSED + 2 * LARGE_TILE) // 2
DENSE_SHARE = 0.12  # of nonzeros, above which dense products are faster than sparse ones
CHUNK_ROWS = 4096
ENTRY_BYTES = 80  # for an entry of ZᵀWZ: its indices, and its copies in one evaluation


@dataclass(frozen=True)
class Grouping:
    name: str
    codes: Indices  # (rows,), from 0 with no gaps
    count: int
    matrix: Floats  # (rows, effects of a level)

    @property
    def size(self) -> int:
        return self.count * int(self.matrix.shape[1])


@dataclass(frozen=True)
class Pair:
    """The cells of two groupings: the pairs of levels that share a row."""

    first: int
    second: int
    cells: Indices  # (rows,)
    first_levels: Indices  # (cells,)
    second_levels: Indices

    @property
    def couples(self) -> bool:
        """Whether it joins the first grouping with another."""
        return self.first == 0 < self.second


@dataclass(frozen=True)
class Chunk:
    """The coupling's entries that are in one column of tiles, and in a few of its rows."""

    rows: Indices
    entries: Indices
    positions: Indices  # of the entries, in a flattened (rows, tile size) array


class Structure:
    """`groupings` are in order of decreasing size."""

    def __init__(self, groupings: Sequence[Grouping]) -> None:
        self.groupings, self.eliminated = groupings, groupings[0].size
        self.columns = _columns(groupings)  # for each grouping, (levels, effects): places in u
        self.tiling = self._tile()
        self.size = self.eliminated + self.tiling.width

    @cached_property
    def pairs(self) -> list[Pair]:
        indices = itertools.combinations_with_replacement(range(len(self.groupings)), 2)
        return [_pair(self.groupings, *both) for both in indices]

    @property
    def bytes(self) -> int:
        """An estimate of the memory for ZᵀWZ, the factor and the inverse."""
        widths = [grouping.matrix.shape[1] for grouping in self.groupings]
        entries = sum(len(p.first_levels) * widths[p.first] * widths[p.second] for p in self.pairs)
        return 16 * self.tiling.cells + ENTRY_BYTES * entries

    @cached_property
    def design(self) -> sparse.csr_array:
        """Z, (rows, size)."""
        values = np.hstack([grouping.matrix for grouping in self.groupings])
        places = np.hstack([c[g.codes] for c, g in zip(self.columns, self.groupings, strict=True)])
        starts = np.arange(len(values) + 1) * values.shape[1]
        return sparse.csr_array((values.ravel(), places.ravel(), starts), (len(values), self.size))

    @cached_property
    def transposed(self) -> sparse.csc_array:
        return self.design.T

    def times(self, matrices: Sequence[Floats], values: Floats) -> Floats:
        """Multiply each level's part of `values`, (size, any), by its grouping's matrix."""
        result = np.zeros_like(values)
        for columns, matrix in zip(self.columns, matrices, strict=True):
            result[columns.T] = np.tensordot(matrix, values[columns.T], 1)
        return result

    def products(self, weights: Floats) -> list[Floats]:
        """ZᵀWZ: for each pair, (cells, the first's effects, the second's)."""
        result = []
        for pair in self.pairs:
            left, right = self.groupings[pair.first].matrix, self.groupings[pair.second].matrix
            sums = np.empty((len(pair.first_levels), left.shape[1], right.shape[1]))
            for a, weighted in enumerate(left.T * weights):
                heartbeat()
                for b, column in enumerate(right.T):
                    sums[:, a, b] = np.bincount(pair.cells, weighted * column)
            result.append(sums)
        return result

    def quadratic_forms(self, blocks: Sequence[Floats]) -> Floats:
        """zᵀMz for each row z of Z, where the symmetric M is given as `products` gives ZᵀWZ."""
        total = np.zeros(len(self.groupings[0].codes))
        for pair, block in zip(self.pairs, blocks, strict=True):
            left, right = self.groupings[pair.first].matrix, self.groupings[pair.second].matrix
            for a, column in enumerate(left.T * (1 if pair.first == pair.second else 2)):
                heartbeat()
                total += column * np.einsum("ij,ij->i", block[pair.cells, a], right)
        return total

    @cached_property
    def tile_positions(self) -> dict[int, Indices]:
        """For each pair without the first grouping, where its entries are in the tiles."""
        return {
            index: self.tiling.positions(*(i - self.eliminated for i in self._entries(pair)))
            for index, pair in enumerate(self.pairs)
            if pair.first
        }

    def coupling(self, values: Floats) -> Floats | sparse.csr_array:
        """The (eliminated, width) matrix that holds the coupling pairs' flattened blocks."""
        shape = (self.eliminated, self.tiling.width)
        if len(values) >= DENSE_SHARE * shape[0] * shape[1] or shape[0] * shape[1] < 2**15:
            matrix = np.zeros(shape)
            matrix[self._coupled] = values
            return matrix
        order = self._sparse_order
        return sparse.csr_array((values[order.data], order.indices, order.indptr), shape)

    @cached_property
    def chunks(self) -> list[list[Chunk]]:
        """For each column of tiles."""
        (rows, columns), size = self._coupled, self.tiling.size
        order = np.lexsort((rows, columns // size))
        ends = np.searchsorted(columns[order] // size, np.arange(self.tiling.count + 1))
        result: list[list[Chunk]] = []
        for start, stop in itertools.pairwise(ends):
            entries = order[start:stop]
            used, local = np.unique(rows[entries], return_inverse=True)
            result.append([])
            for first in range(0, len(used), CHUNK_ROWS):
                part = slice(*np.searchsorted(local, [first, first + CHUNK_ROWS]))
                positions = (local[part] - first) * size + columns[entries[part]] % size
                result[-1].append(Chunk(used[first : first + CHUNK_ROWS], entries[part], positions))
        return result

    @cached_property
    def _coupled(self) -> tuple[Indices, Indices]:
        """The rows and columns of the coupling's entries."""
        parts = [np.reshape(self._entries(pair), (2, -1)) for pair in self.pairs if pair.couples]
        rows, columns = np.hstack([np.zeros((2, 0), np.intp), *parts])
        return rows, columns - self.eliminated

    @cached_property
    def _sparse_order(self) -> sparse.csr_array:
        numbers = np.arange(len(self._coupled[0]))
        return sparse.csr_array((numbers, self._coupled), (self.eliminated, self.tiling.width))

    def _entries(self, pair: Pair) -> tuple[Indices, ...]:
        """The row and the column in A of each entry of the pair's blocks."""
        first = self.columns[pair.first][pair.first_levels]
        second = self.columns[pair.second][pair.second_levels]
        return np.broadcast_arrays(first[:, :, None], second[:, None, :])

    def _tile(self) -> Tiling:
        first, *others = self.groupings
        order, width = np.argsort(first.codes), sum(grouping.size for grouping in others)
        parts = (c[g.codes[order]] for c, g in zip(self.columns[1:], others, strict=True))
        places = np.hstack([np.zeros((len(order), 0), np.intp), *parts]) - self.eliminated
        starts = np.append(0, np.bincount(first.codes).cumsum()) * places.shape[1]
        links = sparse.csr_array(
            (np.ones(places.size, bool), places.ravel(), starts), (first.count, width)
        )
        if (tiling := tile(links, MOST_CELLS)) is None:
            raise InputError(
                f"Past the limit on crossed effects: {MOST_CROSSED:,} beside those of the largest "
                f"grouping, {first.name}, where {' and '.join(g.name for g in others)} would add "
                f"{width:,}. Drop a slope or a grouping, or keep fewer levels with `where`.",
                code="too_many_effects",
                param="formula",
            )
        return tiling


def _columns(groupings: Sequence[Grouping]) -> list[Indices]:
    """Levels that lie in the same level of a smaller grouping go together, so few tiles fill."""
    result, start = [], 0
    for index, grouping in enumerate(groupings):
        a_row = np.empty(grouping.count, np.intp)
        a_row[grouping.codes] = np.arange(len(grouping.codes))
        keys = [np.arange(grouping.count)]
        for other in groupings[index + 1 :] if index else ():
            if np.array_equal(other.codes[a_row][grouping.codes], other.codes):
                keys.append(other.codes[a_row])
        places = start + np.arange(grouping.size).reshape(grouping.count, -1)
        result.append(places[np.argsort(np.lexsort(keys))])
        start += grouping.size
    return result


def _pair(groupings: Sequence[Grouping], first: int, second: int) -> Pair:
    heartbeat()
    left, right = groupings[first], groupings[second]
    if first == second:
        return Pair(first, second, left.codes, np.arange(left.count), np.arange(left.count))
    keys, cells = np.unique(left.codes * right.count + right.codes, return_inverse=True)
    return Pair(first, second, cells, *np.divmod(keys, right.count))
