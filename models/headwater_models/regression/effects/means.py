"""Estimated marginal means: predictions on the reference grid, averaged with equal weights."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from headwater_models.regression.effects import grid
from headwater_models.regression.effects.grid import Axis
from headwater_models.regression.effects.predictor import Estimates, LinearPredictor
from headwater_models.regression.effects.scales import Scale
from headwater_models.regression.numerics.blocks import Floats, Indices, heartbeat


def marginal_means(
    predictor: LinearPredictor,
    scale: Scale,
    variables: Sequence[Axis],
    by: Sequence[Axis],
    others: Sequence[Axis],
    columns: Indices,
) -> Estimates:
    """On a linear scale only `columns` are built, since the rest cancel in a contrast."""
    kept, classes = [*variables, *by], len(scale.classes) or 1
    values = np.zeros((grid.size(kept), classes))
    gradients = np.zeros((*values.shape, predictor.parameters))

    def add(cell: int, matrix: Floats, weight: float) -> None:
        heartbeat()
        eta = predictor.eta(matrix)
        values[cell] += weight * scale.values(eta).sum(axis=0)
        gradients[cell] += weight * predictor.gradient(
            scale.jacobian(eta), matrix, predictor.everything, thresholds=True
        )

    if scale.linear:
        matrix = _mean_rows(predictor, kept, others, columns)
        for cell in range(len(matrix)):
            add(cell, matrix[cell, None], 1)
        defects = matrix @ predictor.defects
    else:
        inner, defects = grid.size(others), np.zeros((len(values), 0))
        for places, sample in grid.rows([*others, *kept], predictor.block_rows):
            matrix = predictor.encoding.matrix(sample)
            grid.check_defined(matrix, [column.name for column in predictor.encoding.columns])
            cells, starts = np.unique(places // inner, return_index=True)
            for cell, part in zip(cells.tolist(), np.split(matrix, starts[1:]), strict=True):
                add(cell, part, 1 / inner)
            values[places[predictor.unknown(matrix, predictor.everything)] // inner] = np.nan
    shape = (grid.size(by), grid.size(variables))
    return Estimates.by_class(
        *(array.reshape(*shape, *array.shape[1:]) for array in (values, gradients, defects))
    )


def _mean_rows(
    predictor: LinearPredictor, kept: Sequence[Axis], others: Sequence[Axis], columns: Indices
) -> Floats:
    """The mean design row of each combination of `kept`.

    A column is averaged over only the predictors that it reads, so the whole grid is never built.
    """
    cells = np.arange(grid.size(kept))
    result = np.zeros((len(cells), len(predictor.encoding.columns)))
    places = dict(zip((axis.column for axis in kept), grid.positions(kept, cells), strict=True))
    other_axes = {axis.column: axis for axis in others}
    by_sources: dict[frozenset[str], list[int]] = defaultdict(list)
    for index in columns.tolist():
        by_sources[predictor.sources[index]].append(index)
    for sources, indices in by_sources.items():
        outer = [axis for axis in kept if axis.column in sources]
        inner = [other_axes[name] for name in sorted(sources) if name in other_axes]
        part, sums = predictor.part(np.array(indices)), np.zeros((grid.size(outer), len(indices)))
        for rows, sample in grid.rows([*inner, *outer], predictor.block_rows):
            matrix = part.matrix(sample)
            grid.check_defined(matrix, [column.name for column in part.columns])
            found, starts = np.unique(rows // grid.size(inner), return_index=True)
            sums[found] += np.add.reduceat(matrix, starts)
        row_of_cell = np.zeros_like(cells)
        for axis in reversed(outer):
            row_of_cell = row_of_cell * len(axis) + places[axis.column]
        result[:, indices] = sums[row_of_cell] / grid.size(inner)
    return result
