"""Average slopes: each row's derivative, or its difference between levels, averaged over rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from headwater_models.regression.design.sample import Sample
from headwater_models.regression.effects import grid
from headwater_models.regression.effects.derivatives import matrix_slopes
from headwater_models.regression.effects.grid import Axis
from headwater_models.regression.effects.predictor import Estimates, LinearPredictor
from headwater_models.regression.effects.scales import Scale
from headwater_models.regression.numerics.blocks import Floats, Indices, Mask, heartbeat

MAX_ROWS = 100_000_000  # the rows, times the combinations of values that they are set to

Share = tuple[Floats, Floats]  # a block's part of an average: (values,) and (values, parameters)


def slope_count(variable: Axis) -> int:
    return len(variable.levels) - 1 if variable.levels else 1


def average_slopes(
    predictor: LinearPredictor,
    scale: Scale,
    sample: Sample,
    variables: Sequence[Axis],
    by: Sequence[Axis],
    observed: Sequence[str],
    held: Sequence[Axis],
) -> Estimates:
    """A level of an `observed` column of `by` selects its own rows. Any other is set in all."""
    settings = grid.size([axis for axis in by if axis.column not in observed])
    if settings > 1 and settings * len(sample) > MAX_ROWS:
        raise grid.too_large(
            f"{len(sample):,} rows at each of {settings:,} combinations of values is past the "
            f"limit of {MAX_ROWS:,}. Give fewer values in `at`.",
            "at",
        )
    shape = (grid.size(by), sum(map(slope_count, variables)), len(scale.classes) or 1)
    values, gradients = np.zeros(shape), np.zeros((*shape, predictor.parameters))
    group_effects = _group_effects(predictor, sample) if predictor.random else None
    columns = [_Columns(predictor, variable) for variable in variables]
    cells, counts = list(grid.positions(by, np.arange(shape[0]))), sample.row_counts
    for cell, rows in enumerate(_rows_of_cells(sample, by, observed)):
        weights = counts[rows] / counts[rows].sum()
        values[cell] = 0 if len(rows) else np.nan
        for start in range(0, len(rows), predictor.block_rows):
            chosen = slice(start, start + predictor.block_rows)
            part = _copied(sample.take(rows[chosen]))
            for axis, positions in zip(by, cells, strict=True):
                part = axis.assigned(part, positions[cell])
            for axis in held:
                part = axis.assigned(part, 0)
            effects = None if group_effects is None else group_effects[rows[chosen]]
            block = _Block(predictor, scale, part, weights[chosen], effects)
            shares = (share for each in columns for share in block.slopes(each))
            for index, (value, gradient) in enumerate(shares):
                heartbeat()
                values[cell, index] += value
                gradients[cell, index] += gradient
    return Estimates.by_class(values, gradients, np.zeros((*shape[:2], 0)))


@dataclass(frozen=True)
class _Columns:
    """The columns of the design that change with a variable."""

    predictor: LinearPredictor
    variable: Axis

    @cached_property
    def all(self) -> Indices:
        return self.predictor.reading([self.variable.column])

    @cached_property
    def by_level(self) -> list[Indices]:
        """Those that differ between the first level and each later one."""
        encoding, name = self.predictor.encoding, self.variable.column
        own = np.array([dict(encoding.columns[i].indicators).get(name, -1) for i in self.all])
        position = {level: index for index, level in enumerate(encoding.levels[name])}
        first, *later = (position[level] for level in self.variable.levels)
        return [self.all[np.isin(own, [-1, first, level])] for level in later]


class _Block:
    """Some rows, with their weights in the average."""

    def __init__(
        self,
        predictor: LinearPredictor,
        scale: Scale,
        sample: Sample,
        weights: Floats,
        group_effects: Floats | None,
    ) -> None:
        self.predictor, self.scale, self.sample = predictor, scale, sample
        self.weights, self.group_effects = weights, group_effects
        self.matrix = predictor.encoding.matrix(sample)
        grid.check_defined(self.matrix, [column.name for column in predictor.encoding.columns])
        self.eta = predictor.eta(self.matrix, group_effects)
        self.jacobian = scale.jacobian(self.eta)
        self.unknown = predictor.unknown(self.matrix, predictor.everything)

    def slopes(self, columns: _Columns) -> Iterator[Share]:
        if columns.variable.levels:
            yield from self._differences(columns)
        else:
            yield self._derivative(columns.variable.column, columns.all)

    def _derivative(self, source: str, columns: Indices) -> Share:
        predictor = self.predictor
        slopes = matrix_slopes(predictor.part(columns), self.sample, source)
        direction = predictor.change(slopes, columns, self.group_effects)
        gradient = self._gradient(self.jacobian, slopes, columns)
        unknown = predictor.unknown(slopes, columns, np.abs(slopes).max(axis=1, initial=0))
        if not self.scale.linear:
            gradient += self._through_all(self.scale.jacobian_slope(self.eta, direction))
            unknown |= self.unknown
        return self._mean(np.matvec(self.jacobian, direction), unknown), gradient

    def _differences(self, columns: _Columns) -> Iterator[Share]:
        predictor, scale, variable = self.predictor, self.scale, columns.variable
        first = predictor.part(columns.all).matrix(variable.assigned(self.sample, 0))
        to_first = first - self.matrix[:, columns.all]
        eta = self.eta + predictor.change(to_first, columns.all, self.group_effects)
        values, jacobian = scale.values(eta), scale.jacobian(eta)
        first_unknown = self.unknown | predictor.unknown(to_first, columns.all)
        for level, own in enumerate(columns.by_level, 1):
            step = predictor.part(own).matrix(variable.assigned(self.sample, level))
            step -= first[:, np.searchsorted(columns.all, own)]
            change = predictor.change(step, own, self.group_effects)
            moved, unknown = scale.jacobian(eta + change), predictor.unknown(step, own)
            gradient = self._gradient(moved, step, own)
            if scale.linear:
                yield self._mean(scale.values(change), unknown), gradient
                continue
            gradient += self._through_all(moved - jacobian)
            gradient += self._gradient(moved - jacobian, to_first, columns.all)
            yield self._mean(scale.values(eta + change) - values, unknown | first_unknown), gradient

    def _mean(self, values: Floats, unknown: Mask) -> Floats:
        return np.asarray(self.weights @ values + (np.nan if unknown.any() else 0))

    def _gradient(self, jacobian: Floats, matrix: Floats, columns: Indices) -> Floats:
        return self.predictor.gradient(jacobian * self.weights[:, None, None], matrix, columns)

    def _through_all(self, jacobian: Floats) -> Floats:
        weighted, predictor = jacobian * self.weights[:, None, None], self.predictor
        return predictor.gradient(weighted, self.matrix, predictor.everything, thresholds=True)


def _rows_of_cells(
    sample: Sample, by: Sequence[Axis], observed: Sequence[str]
) -> Iterator[Indices]:
    """For each combination of `by`, the positions of the rows that have its observed levels."""
    row_keys, cell_keys = np.zeros(len(sample), np.intp), np.zeros(grid.size(by), np.intp)
    for axis, position in zip(by, grid.positions(by, np.arange(len(cell_keys))), strict=True):
        if axis.column in observed:
            if axis.levels:
                codes = sample.category(axis.column).recoded(axis.levels)
            else:
                codes = np.searchsorted(axis.numbers, sample.number(axis.column))
            row_keys, cell_keys = row_keys * len(axis) + codes, cell_keys * len(axis) + position
    order = np.argsort(row_keys, kind="stable")
    for start, stop in np.searchsorted(row_keys[order], cell_keys[:, None] + [0, 1]):
        yield order[start:stop]


def _copied(sample: Sample) -> Sample:
    """The same rows as a table of their own, whose columns can be replaced."""
    return Sample(
        np.arange(len(sample)),
        numbers={name: sample.number(name) for name in sample.numbers},
        categories={name: sample.category(name) for name in sample.categories},
        vectors={name: vectors[sample.rows] for name, vectors in sample.vectors.items()},
    )


def _group_effects(predictor: LinearPredictor, sample: Sample) -> Floats:
    """(rows, random columns): the effects of each row's own groups."""
    assert predictor.model.groups
    parts = []
    for grouping in predictor.model.groups.groupings:
        effects = np.pad(grouping.modes @ grouping.root.T, ((0, 1), (0, 0)))  # 0 for a new group
        parts.append(effects[grouping.layout.codes(sample)])
    return np.hstack(parts)
