"""The Cholesky factor of A, and the entries of A⁻¹ at the cells of ZᵀWZ.

With D the first grouping's blocks, R D Rᵀ = I and the coupling E = R A₁₂, the tiles factorise
A₂₂ - EᵀE.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from headwater_models.regression.mixed import tiles as tiled
from headwater_models.regression.mixed.structure import Structure
from headwater_models.regression.mixed.tiles import Tiling
from headwater_models.regression.numerics.blocks import Floats, each


@dataclass(frozen=True)
class CholeskyFactor:
    inverse_roots: Floats  # R: (levels, effects, effects)
    coupling: Floats | sparse.csr_array
    tiling: Tiling
    tiles: Floats

    @property
    def bytes(self) -> int:
        return self.inverse_roots.nbytes + 16 * int(self.coupling.size) + self.tiles.nbytes

    def forward_rest(self, values: Floats) -> Floats:
        return tiled.forward(self.tiling, self.tiles, values)

    def solve(self, values: Floats) -> Floats:
        """A⁻¹ values, for values of shape (size, any)."""
        first = _by_level(self.inverse_roots, values[: self.coupling.shape[0]])
        rest = self.forward_rest(values[len(first) :] - self.coupling.T @ first)
        rest = tiled.backward(self.tiling, self.tiles, rest)
        return np.vstack([_by_level(self.inverse_roots.mT, first - self.coupling @ rest), rest])


@dataclass(frozen=True)
class Factorization(CholeskyFactor):
    structure: Structure
    coupled: list[Floats]  # the coupling's blocks, for each pair that couples
    log_determinant: float

    def inverse(self, *, overwrite: bool) -> list[Floats]:
        """The blocks of A⁻¹, for each pair. After `overwrite` the factor can no longer solve."""
        structure, tiling, roots = self.structure, self.tiling, self.inverse_roots
        tiles = self.tiles if overwrite else self.tiles.copy()
        tiled.invert(tiling, tiles)
        products = np.empty(sum(blocks.size for blocks in self.coupled))  # E (A⁻¹)₂₂ at E's entries

        def multiply(column: int) -> None:
            strip = tiled.strip(tiling, tiles, column)
            for chunk in structure.chunks[column]:
                product = self.coupling[chunk.rows] @ strip
                products[chunk.entries] = product.ravel()[chunk.positions]

        if structure.chunks:
            each(multiply, range(tiling.count), len(products) * tiling.width)
        inner = np.tile(np.eye(roots.shape[1]), (len(roots), 1, 1))  # I + E (A⁻¹)₂₂ Eᵀ, by level
        across, start = [], 0
        for pair, blocks in zip(structure.pairs[1:], self.coupled, strict=False):
            product = products[start : start + blocks.size].reshape(blocks.shape)
            start += blocks.size
            firsts = np.searchsorted(pair.first_levels, np.arange(len(roots)))
            inner += np.add.reduceat(product @ blocks.mT, firsts)
            across.append(-roots[pair.first_levels].mT @ product)
        others = [tiles.ravel()[positions] for positions in structure.tile_positions.values()]
        return [roots.mT @ inner @ roots, *across, *others]


def factorize(
    structure: Structure, products: Sequence[Floats], roots: Sequence[Floats]
) -> Factorization:
    """`products` is ZᵀWZ, and `roots` has each grouping's block of Λ."""
    blocks, tiling = transform(structure, products, roots), structure.tiling
    diagonal = blocks[0] + np.eye(len(roots[0]))
    if len(roots[0]) == 1:  # LAPACK's overhead for each level would take most of the time
        inverse_roots = 1 / np.sqrt(diagonal)
    else:
        inverse_roots = np.asarray(np.linalg.inv(np.linalg.cholesky(diagonal)), np.float64)
    coupled = [
        inverse_roots[pair.first_levels] @ block
        for pair, block in zip(structure.pairs, blocks, strict=True)
        if pair.couples
    ]
    coupling = structure.coupling(np.concatenate([[], *(block.ravel() for block in coupled)]))
    tiles = tiling.identity()
    for index, positions in structure.tile_positions.items():
        tiles.ravel()[positions] += blocks[index]  # an entry and its mirror image count once
    if tiling.count:
        _subtract_squares(tiling, tiles, coupling)
    log_determinant = tiled.cholesky(tiling, tiles)
    log_determinant -= 2 * float(np.log(np.diagonal(inverse_roots, axis1=1, axis2=2)).sum())
    return Factorization(
        inverse_roots, coupling, tiling, tiles, structure, coupled, log_determinant
    )


def transform(
    structure: Structure, blocks: Sequence[Floats], matrices: Sequence[Floats]
) -> list[Floats]:
    """MᵀBM, where B is given by its `blocks` for each pair, and M by one for each grouping."""
    return [
        (matrices[pair.first].T @ np.tensordot(block, matrices[pair.second], 1))
        for pair, block in zip(structure.pairs, blocks, strict=True)
    ]


def _subtract_squares(tiling: Tiling, tiles: Floats, coupling: Floats | sparse.csr_array) -> None:
    size = tiling.size
    transposed = coupling.T if isinstance(coupling, np.ndarray) else coupling.T.tocsr()

    def subtract(column: int) -> None:
        stored = slice(tiling.starts[column], tiling.starts[column + 1])
        left, rows = transposed[column * size : (column + 1) * size], tiling.rows[stored]
        if isinstance(coupling, np.ndarray):
            product = (left @ coupling[:, column * size :]).reshape(size, -1, size)
            product = product[:, rows - column]
        else:
            wanted = (rows[:, None] * size + np.arange(size)).ravel()
            product = (left @ coupling)[:, wanted].toarray().reshape(size, -1, size)
        tiles[stored] -= product.transpose(1, 2, 0)

    each(subtract, range(tiling.count), tiles.size)


def _by_level(matrices: Floats, values: Floats) -> Floats:
    return (matrices @ values.reshape(*matrices.shape[:2], values.shape[1])).reshape(values.shape)
