"""Which coefficients separation leaves without an estimate, and which terms cause it."""

from dataclasses import replace

import numpy as np

from headwater_models.regression.design.terms import label
from headwater_models.regression.numerics.blocks import Floats, Mask
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.solvers.newton import newton

MOST_TRIED = 16  # terms tried one by one; each trial is a fit


def undetermined(fit: Estimate) -> Mask:
    """For each coefficient, whether it is infinite or arbitrary in the limit."""
    moved, sizes = _directions(fit)
    return np.asarray((np.abs(moved) > 1e-9 * sizes).any(axis=2).ravel())


def undetermined_thresholds(fit: Estimate) -> Mask:
    """The same for an ordinal fit's thresholds."""
    if fit.solution.separation is None:
        return np.zeros(fit.objective.family.width, bool)
    moved, sizes = _directions(fit)
    gaps = np.pad(fit.objective.gaps(fit.solution.separation.directions), ((1, 0), (0, 0)))
    return np.asarray((np.abs(gaps - moved[0, 0]) > 1e-9 * (1 + sizes[0, 0])).any(axis=1))


def _directions(fit: Estimate) -> tuple[Floats, Floats]:
    """(outputs, columns, k): the free directions, uncentred, and the sizes of their summands."""
    design, separation = fit.design, fit.solution.separation
    shape = (fit.objective.family.outputs, len(design.gram))
    if separation is None:
        return np.zeros((*shape, 0)), np.zeros((*shape, 0))
    directions = separation.directions[: shape[0] * shape[1]].reshape(*shape, -1)
    if design.basis is not None:
        directions = design.basis @ directions
    sizes = np.abs(directions).max(axis=(0, 1))
    directions = np.where(np.abs(directions) > 1e-9 * sizes, directions, 0)
    expansion = design.expansion.high
    return expansion @ directions, np.abs(expansion) @ np.abs(directions)


def separating_terms(fit: Estimate) -> list[str]:
    """The terms that separate alone or, if none does, a minimal set that separates together."""
    design, separation = fit.design, fit.solution.separation
    assert separation is not None
    owners = design.encoding.owners()
    unbounded = undetermined(fit).reshape(-1, len(owners)).any(axis=0)
    sizes = np.abs(fit.working_coefficients()).max(axis=1)
    candidates = sorted(
        set(owners[unbounded].tolist()) - {-1}, key=lambda term: -sizes[owners == term].max()
    )
    matrix = design.matrix if design.basis is None else design.encoding.matrix(fit.sample)

    def separates(terms: list[int]) -> bool:
        part = replace(fit.objective, matrix=matrix[:, np.isin(owners, [-1, *terms])])
        found = newton(part, rough=True).separation
        return found is not None and bool(found.excluded.sum() >= separation.excluded.sum())

    found_terms = [
        term for term in candidates[:MOST_TRIED] if len(candidates) == 1 or separates([term])
    ]
    if not found_terms:
        count = 2
        while count < len(candidates) and not separates(candidates[:count]):
            count *= 2
        found_terms = candidates[:count]
        for term in found_terms[::-1] if len(found_terms) <= MOST_TRIED else []:
            rest = [other for other in found_terms if other != term]
            found_terms = rest if len(rest) > 1 and separates(rest) else found_terms
    return [label(fit.outcome.specification.terms[term]) for term in sorted(found_terms)]
