"""A model's linear predictor as one matrix, from which effects and their gradients are taken."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from headwater_models.regression.design.encoding import Encoding
from headwater_models.regression.design.term_columns import Column
from headwater_models.regression.design.variables import Variable
from headwater_models.regression.model import Model
from headwater_models.regression.numerics.blocks import Floats, Indices, Mask

ESTIMABLE = 1e-7  # the largest defect that is only rounding, in working units
BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class LinearPredictor:
    """The fitted columns, then the offset, those that test estimability, and random ones."""

    model: Model
    encoding: Encoding
    coefficients: Floats  # (columns, outputs); 0 for the last two kinds
    defects: Floats  # (columns, aliased): a row can be estimated if its product with these is 0
    random: int  # how many columns have a coefficient that varies by group

    @staticmethod
    def of(model: Model, *, with_offset: bool, with_groups: bool) -> "LinearPredictor":
        layout, offset = model.layout, model.outcome.specification.offset
        parts, coefficients = [layout.encoding], model.coefficients
        if offset and with_offset:
            parts.append(
                Encoding((Column("offset", powers=((0, 1),)),), (Variable.of(offset),), {})
            )
            coefficients = np.pad(coefficients, ((0, 1), (0, 0)), constant_values=1)
        parts += [layout.declared] * bool(layout.aliased)
        random = [each.encoding for each in model.layouts[1:]] if with_groups else []
        encoding, start = _joined(parts + random), len(coefficients)
        defects = np.zeros((len(encoding.columns), len(layout.aliased)))
        for defect, (index, mix) in zip(defects.T, layout.aliased.items(), strict=True):
            if not np.isnan(mix).any():
                own = np.arange(len(mix)) == index
                defect[start : start + len(mix)] = (own - mix) / (1 + np.abs(mix).max())
        coefficients = np.pad(coefficients, ((0, len(defects) - start), (0, 0)))
        count = sum(len(part.columns) for part in random)
        return LinearPredictor(model, encoding, coefficients, defects, count)

    @property
    def parameters(self) -> int:
        return self.model.coefficients.size + len(self.model.gaps)

    @cached_property
    def everything(self) -> Indices:
        return np.arange(len(self.encoding.columns))

    @cached_property
    def sources(self) -> list[frozenset[str]]:
        """For each column, the table's columns that it is computed from."""
        variables = [variable.factor.sources for variable in self.encoding.variables]
        return [
            frozenset([*dict(c.indicators), *(name for v, _ in c.powers for name in variables[v])])
            for c in self.encoding.columns
        ]

    @cached_property
    def block_rows(self) -> int:
        width = self.model.outcome.family.width
        return max(BLOCK_CELLS // (len(self.encoding.columns) + 4 * (width + 1) ** 2), 1)

    def reading(self, sources: Sequence[str]) -> Indices:
        """The columns that are computed from any of these."""
        return np.flatnonzero([not used.isdisjoint(sources) for used in self.sources])

    def part(self, columns: Indices) -> Encoding:
        chosen = tuple(self.encoding.columns[index] for index in columns)
        names = {name for column in chosen for name, _ in column.indicators}
        return Encoding(
            chosen, self.encoding.variables, {n: self.encoding.levels[n] for n in names}
        )

    def eta(self, matrix: Floats, group_effects: Floats | None = None) -> Floats:
        """(rows, the family's width)."""
        change = self.change(matrix, self.everything, group_effects)
        return np.asarray(change - np.append(0, self.model.gaps))

    def change(self, matrix: Floats, columns: Indices, group_effects: Floats | None) -> Floats:
        """What these columns add to `eta`. `group_effects` is (rows, random columns)."""
        change = matrix @ self.coefficients[columns]
        if group_effects is not None:
            places = columns - (len(self.coefficients) - self.random)
            own = group_effects[:, places[places >= 0]]
            change += np.vecdot(matrix[:, places >= 0], own)[:, None]
        return np.broadcast_to(change, (len(matrix), self.model.outcome.family.width))

    def unknown(self, matrix: Floats, columns: Indices, size: Floats | float = 1) -> Mask:
        """Which rows depend on a coefficient that the fit could not estimate."""
        return np.asarray(
            np.abs(matrix @ self.defects[columns]).max(1, initial=0) > ESTIMABLE * size
        )

    def gradient(
        self, jacobian: Floats, matrix: Floats, columns: Indices, *, thresholds: bool = False
    ) -> Floats:
        """(values, parameters), summed over rows, of values whose derivatives in `eta` are given.

        It is through these ascending columns' coefficients, and an ordinal fit's `thresholds`.
        """
        (size, outputs), values = self.model.coefficients.shape, jacobian.shape[1]
        fitted = int(np.searchsorted(columns, size))
        by_output = jacobian.sum(axis=2, keepdims=True) if outputs == 1 else jacobian
        result = np.zeros((values, outputs, size))
        sums = by_output.reshape(len(matrix), -1).T @ matrix[:, :fitted]
        result[:, :, columns[:fitted]] = sums.reshape(values, outputs, fitted)
        gaps = -jacobian[:, :, 1 : 1 + len(self.model.gaps)].sum(axis=0) * thresholds
        return np.hstack([result.reshape(values, -1), gaps])


@dataclass(frozen=True)
class Estimates:
    """In the working units of a linear fit. A family is a set of estimates tested together."""

    values: Floats  # (families, estimates); NaN where one cannot be estimated
    gradients: Floats  # (families, estimates, parameters)
    defects: Floats  # (families, estimates, any): where not 0, only some differences are estimable

    @staticmethod
    def by_class(values: Floats, gradients: Floats, defects: Floats) -> "Estimates":
        """From arrays that begin (groups, estimates, classes); `defects` has no classes."""
        groups, count, classes = values.shape
        shape = (groups * classes, count)
        return Estimates(
            values.swapaxes(1, 2).reshape(shape),
            gradients.swapaxes(1, 2).reshape(*shape, gradients.shape[3]),
            np.repeat(defects, classes, axis=0),
        )


def _joined(parts: list[Encoding]) -> Encoding:
    """All their columns side by side. Each may have its own reference levels."""
    columns: list[Column] = []
    variables: list[Variable] = []
    levels: dict[str, tuple[str, ...]] = {}
    for part in parts:
        places = {}
        for name, known in part.levels.items():
            position = {level: index for index, level in enumerate(levels.setdefault(name, known))}
            places[name] = [position[level] for level in known]
        for column in part.columns:
            powers = tuple((len(variables) + index, power) for index, power in column.powers)
            indicators = tuple((name, places[name][level]) for name, level in column.indicators)
            columns.append(replace(column, powers=powers, indicators=indicators))
        variables += part.variables
    return Encoding(tuple(columns), tuple(variables), levels)
