"""The parameters that the optimizer moves, and a deviance's derivatives in them.

A grouping's covariance is U T Tᵀ Uᵀ, where U holds its principal axes, and T is lower triangular
and starts each step as the standard deviations along them. Any T gives a valid covariance, and
unlike a fixed Cholesky factor these coordinates stay regular when the covariance is singular.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from headwater_models.regression.mixed.structure import Structure
from headwater_models.regression.numerics.blocks import Floats, Indices

# Standard deviations are in units of a typical level's standard error.
FLOOR = 1e-10  # added to each variance, so that the gradient can be recovered where it is zero


@dataclass(frozen=True)
class GroupCovariance:
    terms: Indices  # (effects,): effects of different terms are uncorrelated
    axes: Floats  # (effects, effects)
    sds: Floats  # decreasing within each term

    @staticmethod
    def of(terms: Indices, root: Floats) -> "GroupCovariance":
        axes, sds = np.zeros_like(root), np.empty(len(root))
        for own in _term_slices(terms):
            axes[own, own], sds[own], _ = np.linalg.svd(root[own, own])
        return GroupCovariance(terms, axes, sds)

    @cached_property
    def free(self) -> tuple[Indices, ...]:
        """The rows and columns of T's parameters."""
        return np.nonzero(np.tril(self.terms[:, None] == self.terms))

    @cached_property
    def floored(self) -> Floats:
        return np.sqrt(np.square(self.sds) + FLOOR)

    @cached_property
    def scales(self) -> Floats:
        """The unit of each parameter, such that a step of 1 is a large change."""
        return np.hypot(self.sds, 1)[self.free[0]]

    @property
    def root(self) -> Floats:
        return self.axes * self.floored

    def triangle(self, step: Floats) -> Floats:
        triangle = np.diag(self.sds)
        triangle[self.free] += step * self.scales
        return triangle

    def rescaled(self, expected: Floats, observed: Floats) -> tuple["GroupCovariance", float]:
        """MacKay's (1992) fixed-point step, and the largest factor by which a variance changes."""
        change, largest = np.zeros_like(expected), 1.0
        for own in _term_slices(self.terms):
            sizes, axes = np.linalg.eigh(expected[own, own])
            whitening = axes / np.sqrt(np.maximum(sizes, FLOOR)) @ axes.T
            ratios, axes = np.linalg.eigh(whitening @ observed[own, own] @ whitening)
            ratios = np.clip(ratios, 0.1, 1e4)
            change[own, own] = axes * np.sqrt(ratios)
            largest = max(largest, ratios.max(), 1 / ratios.min())
        return GroupCovariance.of(self.terms, self.root @ change), largest


@dataclass(frozen=True)
class Point:
    covariances: Sequence[GroupCovariance]
    beta: Floats  # empty in a linear fit, whose deviance is minimised over β directly

    @property
    def roots(self) -> list[Floats]:
        return [covariance.root for covariance in self.covariances]

    @cached_property
    def largest_sd(self) -> float:
        return max(float(covariance.sds.max()) for covariance in self.covariances)

    def split(self, step: Floats) -> list[Floats]:
        """Each grouping's part of a step, then β's."""
        return np.split(step, np.cumsum([len(c.scales) for c in self.covariances]))

    def moved(self, step: Floats) -> "Point":
        *parts, rest = self.split(step)
        covariances = [
            GroupCovariance.of(c.terms, c.axes @ c.triangle(part))
            for c, part in zip(self.covariances, parts, strict=True)
        ]
        return Point(covariances, self.beta + rest)

    def rounded(self, least: float) -> "Point":
        """With the standard deviations below `least` set to zero."""
        return Point(
            [replace(c, sds=c.sds * (c.sds >= least)) for c in self.covariances], self.beta
        )

    def directions(self, structure: Structure, modes: Floats) -> Floats:
        """Λ⁻¹ dΨ Λ⁻ᵀ u for each covariance parameter, where Ψ = ΛΛᵀ: (size, parameters)."""
        result = np.zeros((sum(len(c.scales) for c in self.covariances), len(modes)))
        rows = iter(result)
        for c, columns in zip(self.covariances, structure.columns, strict=True):
            for i, j, scale, row in zip(*c.free, c.scales, rows, strict=False):
                weight = scale * c.sds[j] / (c.floored[i] * c.floored[j])
                row[columns[:, i]] += weight * modes[columns[:, j]]
                row[columns[:, j]] += weight * modes[columns[:, i]]
        return result.T


@dataclass(frozen=True)
class Evaluation:
    """A deviance at a point. Its derivative in Ψ is Λ⁻ᵀ (expected - observed) Λ⁻¹."""

    point: Point
    deviance: float
    expected: list[Floats]  # for each grouping, the sum of uuᵀ over its levels under the model
    observed: list[Floats]
    beta_gradient: Floats
    information: Floats  # the average information (Gilmour, Thompson and Cullis 1995)
    beta: Floats
    beta_root: Floats  # F with FFᵀ the covariance of β, if the covariances were known
    dispersion: float
    modes: Floats  # u: (size,)
    mode_slopes: Floats  # minus the derivative of u in β: (size, columns)
    conditional: list[Floats]  # for each grouping, the diagonal blocks of A⁻¹

    @cached_property
    def _slopes(self) -> list[Floats]:
        """The derivative in each covariance, along its principal axes."""
        parts = zip(self.point.covariances, self.expected, self.observed, strict=True)
        return [(e - o) / c.floored / c.floored[:, None] for c, e, o in parts]

    def gradient(self, origin: Point | None = None, step: Floats | None = None) -> Floats:
        """In the coordinates of `origin`, from which `step` led here; by default in its own."""
        origin = origin or self.point
        steps = origin.split(np.zeros(len(self.information)) if step is None else step)
        parts = []
        for base, own, slope, part in zip(
            origin.covariances, self.point.covariances, self._slopes, steps, strict=False
        ):
            turn = base.axes.T @ own.axes
            parts.append(
                2 * (turn @ slope @ (turn.T @ base.triangle(part)))[base.free] * base.scales
            )
        return np.concatenate([*parts, self.beta_gradient])

    @cached_property
    def curvature(self) -> Floats:
        """An approximate Hessian: the information, plus the exact term from Ψ's curvature in T."""
        result, start = self.information.copy(), 0
        for c, slope in zip(self.point.covariances, self._slopes, strict=True):
            (rows, columns), own = c.free, slice(start, start + len(c.scales))
            bend = slope[rows[:, None], rows] * (columns[:, None] == columns)
            result[own, own] += 2 * bend * c.scales * c.scales[:, None]
            start = own.stop
        return result


Criterion = Callable[[Point], Evaluation]


def level_sums(structure: Structure, left: Floats, right: Floats) -> list[Floats]:
    """For each grouping, the sum over levels of left rightᵀ, made symmetric. Both: (size, any)."""
    sums = [
        left[columns.T].reshape(columns.shape[1], -1)
        @ right[columns.T].reshape(columns.shape[1], -1).T
        for columns in structure.columns
    ]
    return [(total + total.T) / 2 for total in sums]


def diagonal_blocks(structure: Structure, blocks: Sequence[Floats]) -> list[Floats]:
    return [b for pair, b in zip(structure.pairs, blocks, strict=True) if pair.first == pair.second]


def explained(conditional: Floats) -> Floats:
    """The sum over levels of I - A⁻¹."""
    return np.asarray((np.eye(conditional.shape[1]) - conditional).sum(axis=0))


def _term_slices(terms: Indices) -> list[slice]:
    ends = np.cumsum(np.bincount(terms)).tolist()
    return [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]
