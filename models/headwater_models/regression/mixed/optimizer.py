"""Minimises a mixed model's deviance, by Newton's method in a trust region.

Steps use the average information, which costs little. The exact Hessian, from differences of the
gradient, then confirms the minimum or continues from there. It also gives the standard errors.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from headwater_models.regression.mixed.parameters import Criterion, Evaluation, Point
from headwater_models.regression.numerics.blocks import Floats, heartbeat

ROUGH = 1e-4  # decreases of the deviance at which to stop
FINE = 1e-9
NEGLIGIBLE_SD = 1e-3
LARGEST_SD = 1e7  # beyond this the factorisation has no correct digit
FLAT = 1e-3  # curvature, where 1 is that of a parameter that the data determine
MAX_STEPS = 200
MAX_EXACT_STEPS = 60


@dataclass(frozen=True)
class Curvature:
    """The exact Hessian, along `axes` that make it close to the identity."""

    axes: Floats  # (parameters, parameters)
    hessian: Floats
    covariance_slopes: Floats  # (parameters, columns, columns): see `differentiate`

    @property
    def plain(self) -> Floats:
        """The Hessian in the point's own coordinates."""
        inverse = np.linalg.inv(self.axes)
        return np.asarray(inverse.T @ self.hessian @ inverse)

    def spectrum(self) -> tuple[Floats, Floats]:
        """Directions along `axes`: a root of the estimates' covariance, and those that are flat."""
        sizes, directions = np.linalg.eigh(self.hessian)
        curved = sizes > FLAT
        return directions[:, curved] * np.sqrt(2 / sizes[curved]), directions[:, ~curved]


@dataclass(frozen=True)
class Minimum:
    at: Evaluation
    curvature: Curvature | None  # None for a rough minimum
    converged: bool
    evaluations: int


class Search:
    def __init__(self, criterion: Criterion, progress: Callable[[float], None]) -> None:
        self.criterion, self.progress = criterion, progress
        self.evaluations = 0

    def minimize(self, starts: Sequence[Point], *, rough: bool) -> Minimum:
        """The best of the minima that the starts lead to."""
        at, converged = self.descend(self.rescale(self.evaluate(starts[0])), ROUGH, MAX_STEPS)
        for start in filter(None, map(self.attempt, starts[1:])):
            other, _ = self.descend(start, ROUGH, MAX_EXACT_STEPS)
            if other.deviance < at.deviance - 10 * ROUGH:
                at = other
        if rough:
            return Minimum(at, None, converged, self.evaluations)
        at, _ = self.descend(at, FINE, 10 + len(at.information))
        radius = 1.0
        for _ in range(MAX_EXACT_STEPS):
            curvature = self.differentiate(at)
            remaining = trust_step(at.gradient(), curvature.plain, 1)[1]
            better, radius = self.improve(at, curvature.plain, radius, 10 * FINE)
            if better is None:
                break
            at = better
        if any(((c.sds > 0) & (c.sds < NEGLIGIBLE_SD)).any() for c in at.point.covariances):
            at = self.evaluate(at.point.rounded(NEGLIGIBLE_SD))
        return Minimum(at, curvature, remaining < 20 * ROUGH, self.evaluations)

    def evaluate(self, point: Point) -> Evaluation:
        heartbeat()
        self.evaluations += 1
        self.progress(self.evaluations / (self.evaluations + 6))  # their number is not known ahead
        return self.criterion(point)

    def attempt(self, point: Point) -> Evaluation | None:
        """None at a point so extreme that the arithmetic breaks down."""
        if not point.largest_sd < LARGEST_SD:
            return None
        try:
            trial = self.evaluate(point)
        except np.linalg.LinAlgError:
            return None
        return trial if np.isfinite(trial.deviance + trial.curvature.sum()) else None

    def rescale(self, at: Evaluation) -> Evaluation:
        """Find the variances' orders of magnitude, which Newton's steps approach only slowly."""
        for _ in range(20):
            parts = zip(at.point.covariances, at.expected, at.observed, strict=True)
            covariances, factors = zip(*(c.rescaled(e, o) for c, e, o in parts), strict=True)
            beta = at.point.beta
            if len(beta):
                beta = beta - at.beta_root @ (at.beta_root.T @ at.beta_gradient) / 2
            trial = self.attempt(Point(covariances, beta)) if max(factors) > 1.5 else None
            if trial is None or trial.deviance > at.deviance - 1:
                break
            at = trial
        return at

    def descend(self, at: Evaluation, tolerance: float, steps: int) -> tuple[Evaluation, bool]:
        radius = 1.0
        for _ in range(steps):
            better, radius = self.improve(at, at.curvature, radius, tolerance)
            if better is None:
                return at, True
            at = better
        return at, False

    def improve(
        self, at: Evaluation, hessian: Floats, radius: float, tolerance: float
    ) -> tuple[Evaluation | None, float]:
        """A better point, unless none promises a decrease of `tolerance`, and the next radius."""
        gradient = at.gradient()
        noise = 1e-12 * abs(at.deviance) + 1e-15 * at.point.largest_sd**2
        while True:
            step, promised = trust_step(gradient, hessian, radius)
            if not promised > tolerance:
                return None, radius
            trial, length = self.attempt(at.point.moved(step)), float(np.linalg.norm(step))
            kept = (at.deviance - trial.deviance + noise) / (promised + noise) if trial else -1
            if kept < 0.25:
                radius = length / 3
            elif kept > 0.7:
                radius = max(radius, 2 * length)
            if kept > 0.01:
                return trial, radius

    def differentiate(self, at: Evaluation) -> Curvature:
        """Also the derivatives of β's covariance, in the coordinates where it is the identity."""
        sizes, axes = np.linalg.eigh(at.curvature)
        axes = axes / np.sqrt(np.maximum(np.abs(sizes), 1))
        length = max(3e-5, 3e-8 * at.point.largest_sd)  # rounding errors grow with the variances
        gradient, whitening = at.gradient(), np.linalg.inv(at.beta_root)
        rows, slopes = [], []
        for step in length * axes.T:
            near = self.evaluate(at.point.moved(step))
            rows.append((near.gradient(at.point, step) - gradient) @ axes / length)
            if not len(at.point.beta):
                root = whitening @ near.beta_root
                slopes.append((root @ root.T - np.eye(len(root))) / length)
        return Curvature(axes, (np.array(rows) + np.array(rows).T) / 2, np.array(slopes))


def trust_step(gradient: Floats, hessian: Floats, radius: float) -> tuple[Floats, float]:
    """The step within `radius` that minimises a quadratic, and the decrease (Moré and Sorensen).

    It follows negative curvature even where the gradient is zero, as at a variance of zero that
    should be larger. A little added curvature keeps it from drifting along flat directions.
    """
    sizes, axes = np.linalg.eigh(hessian)
    sizes, along = sizes + ROUGH, gradient @ axes
    shift = max(-sizes[0], 0) + 1e-12 * (1 + abs(sizes[0]))
    for _ in range(50):  # Newton's method on 1 / length, which approaches the radius from outside
        step = -along / (sizes + shift)
        length = float(np.linalg.norm(step))
        if length < 1.01 * radius:
            break
        shift += (length / radius - 1) * length**2 / (np.square(step) / (sizes + shift)).sum()
    if sizes[0] < 0 and length < radius:
        step[0] = math.copysign(math.sqrt(radius**2 - length**2 + step[0] ** 2), step[0])
    return axes @ step, -float(along @ step + sizes @ np.square(step) / 2)
