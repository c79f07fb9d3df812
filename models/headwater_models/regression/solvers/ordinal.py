"""The objective of an ordinal fit, whose thresholds are parameters beside the coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.families.ordinal import Ordinal
from headwater_models.regression.numerics.blocks import Floats, Indices, blocks
from headwater_models.regression.solvers.objective import Objective


@dataclass(frozen=True)
class OrdinalObjective(Objective):
    """The intercept is minus the first threshold. The gaps are the others' distances from it.

    A class that the rows lack has no threshold of its own, so `y` counts only those present.
    """

    family: Ordinal
    present: tuple[bool, ...] = ()  # for each of the outcome's classes

    def take(self, rows: Indices | slice) -> "OrdinalObjective":
        part = super().take(rows)
        assert isinstance(part, OrdinalObjective)
        return part.with_classes(np.flatnonzero(self.present)[part.y.astype(np.intp)])

    def with_classes(self, classes: Indices) -> "OrdinalObjective":
        """The same rows, with these of the outcome's classes."""
        present = np.bincount(classes, minlength=len(self.present)) > 0
        if present.sum() < 2:
            raise InputError(
                "The training rows of a fold all have one class. Merge the rare classes, or "
                "change `validation`.",
                code="invalid_validation",
                param="validation",
            )
        y = (np.cumsum(present) - 1).astype(np.float64)[classes]
        family = type(self.family)(int(present.sum()))
        return replace(self, y=y, family=family, present=tuple(present.tolist()))

    @property
    def size(self) -> int:
        return super().size + self.family.width - 1

    @cached_property
    def penalty_root(self) -> Floats:
        if self.shrinkage is None:
            return np.zeros((0, self.size))
        return np.eye(len(self.shrinkage), self.size) * self.shrinkage[:, None]

    def start(self) -> Floats:
        null = self.family.null(self.y, self.weights, None)
        return np.concatenate(
            [null[:1] / self.matrix[0, 0], np.zeros(self.matrix.shape[1] - 1), null[0] - null[1:]]
        )

    def linear(self, theta: Floats) -> Floats:
        return np.asarray(super().linear(theta) - np.append(0, self.gaps(theta)))

    def for_new_rows(self, products: Floats, theta: Floats, y: Floats) -> Floats:
        """With a column for each of the outcome's thresholds. A row of an absent class is NaN."""
        cuts = np.concatenate([[-np.inf, 0], self.gaps(theta), [np.inf]])
        eta: Floats = products - cuts[np.cumsum(self.present)[:-1]]
        eta[~np.array(self.present)[y.astype(np.intp)]] = np.nan
        return eta

    def score_columns(self, scores: Floats, rows: slice = slice(None)) -> Iterator[Floats]:
        yield from super().score_columns(scores.sum(axis=1, keepdims=True), rows)
        yield from -scores.T[1:]

    def summed_scores(self, scores: Floats, rows: slice) -> Floats:
        return np.append(scores.sum(axis=1) @ self.matrix[rows], -scores[:, 1:].sum(axis=0))

    def information(self, eta: Floats, *, observed: bool = False) -> Floats:
        """Always the observed information, as in R's `polr` and `clm`."""
        return np.asarray(sum(block.T @ block for block in self.information_rows(eta)))

    def information_rows(self, eta: Floats, *, observed: bool = False) -> Iterator[Floats]:
        scales = np.sqrt(self.row_weights)[:, None]
        for rows in blocks(len(self.y), self.size):
            for root in self.family.curvature_roots(self.y[rows], eta[rows]):
                root = root * scales[rows]
                yield np.hstack([root.sum(axis=1, keepdims=True) * self.matrix[rows], -root[:, 1:]])

    def rows_left(self, barrier: Floats) -> Iterator[Floats]:
        cuts = np.linspace(1, -1, self.family.width)  # any that are in order would do
        return replace(self, weights=None).information_rows(barrier + cuts)
