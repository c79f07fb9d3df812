"""Which coefficients separation leaves without an estimate, and which terms are to blame."""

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
    """Each term that separates alone or, failing that, a set with no term to spare."""
    design, separation = fit.design, fit.solution.separation
    assert separation is not None
    owners = np.array([-1 if c.term is None else c.term for c in design.encoding.columns])
    open_columns = undetermined(fit).reshape(-1, len(owners)).any(axis=0)
    pull = np.abs(fit.working_coefficients()).max(axis=1)
    suspects = sorted(
        set(owners[open_columns].tolist()) - {-1}, key=lambda term: -pull[owners == term].max()
    )
    matrix = design.matrix if design.basis is None else design.encoding.matrix(fit.sample)

    def suffice(terms: list[int]) -> bool:
        part = replace(fit.objective, matrix=matrix[:, np.isin(owners, [-1, *terms])])
        found = newton(part, rough=True).separation
        return found is not None and bool(found.excluded.sum() >= separation.excluded.sum())

    blamed = [term for term in suspects[:MOST_TRIED] if len(suspects) == 1 or suffice([term])]
    if not blamed:
        count = 2
        while count < len(suspects) and not suffice(suspects[:count]):
            count *= 2
        blamed = suspects[:count]
        for term in blamed[::-1] if len(blamed) <= MOST_TRIED else []:
            rest = [other for other in blamed if other != term]
            blamed = rest if len(rest) > 1 and suffice(rest) else blamed
    return [label(fit.outcome.specification.terms[term]) for term in sorted(blamed)]
