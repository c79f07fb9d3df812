"""Which coefficients separation leaves without an estimate, and which terms cause it."""

from dataclasses import replace

import numpy as np

from headwater_models.regression.design.terms import label
from headwater_models.regression.numerics.blocks import Mask
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.solvers.newton import newton

MOST_TRIED = 16  # terms tried one by one; each trial is a fit


def undetermined(fit: Estimate) -> Mask:
    """For each parameter, whether it is infinite or arbitrary in the limit."""
    design, separation = fit.design, fit.solution.separation
    if separation is None:
        return np.zeros(fit.objective.size, bool)
    directions = separation.directions.reshape(fit.objective.family.outputs, len(design.gram), -1)
    if design.basis is not None:
        directions = design.basis @ directions
    sizes = np.abs(directions).max(axis=(0, 1))
    directions = np.where(np.abs(directions) > 1e-9 * sizes, directions, 0)
    expansion = design.expansion.high
    moved = np.abs(expansion @ directions) > 1e-9 * (np.abs(expansion) @ np.abs(directions))
    return np.asarray(moved.any(axis=2).ravel())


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
