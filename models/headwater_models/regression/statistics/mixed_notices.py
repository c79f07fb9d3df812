"""The notices of a mixed fit. They name terms and groupings, but never a group."""

from collections.abc import Iterator

import numpy as np

from headwater_models.notices import Notice
from headwater_models.regression.design.terms import RandomTerm, label, listing
from headwater_models.regression.mixed.estimation import MixedEstimate
from headwater_models.regression.results import Fit
from headwater_models.regression.statistics.random_effects import LISTED_EFFECTS

FEW_GROUPS = 5


def mixed_notices(fit: MixedEstimate, result: Fit) -> Iterator[Notice]:
    yield from covariance_notices(fit)
    for grouping in fit.effects.groupings:
        layout = grouping.layout
        if len(layout.levels) < FEW_GROUPS:
            yield Notice(
                "few_groups",
                f"{layout.name} has only {len(layout.levels)} levels, so its variance is poorly "
                "determined. A fixed effect may suit it better.",
            )
        for term, part in zip(layout.terms, layout.layouts, strict=True):
            if lost := [part.declared.columns[index].name for index in part.aliased]:
                message = f"Left out of {term.formula}, as constant or collinear: {listing(lost)}."
                yield Notice("collinear_slope", message)
    if (
        result.group_effects is None
        and sum(g.modes.size for g in fit.effects.groupings) > LISTED_EFFECTS
    ):
        yield Notice(
            "group_effects_omitted",
            f"The groups have over {LISTED_EFFECTS:,} effects, which are listed only if "
            "`group_effects` is true. Predictions use them all the same.",
        )


def covariance_notices(fit: MixedEstimate) -> Iterator[Notice]:
    """Whether the variances and correlations could be estimated, and what to drop if not."""
    terms = fit.outcome.specification.random
    if fit.solution.root is None:
        advice = _advice(fit, max(terms, key=lambda term: fit.ranks[term][1]))
        yield Notice(
            "not_converged",
            f"The optimiser did not converge in {fit.solution.iterations:,} evaluations. The "
            "estimates are where it stopped, and have no standard errors or p-values. The model "
            f"may leave no residual variance, or have too many random effects. {advice}",
        )
        return
    for term in terms:
        rank, width = fit.ranks[term]
        if rank < width:
            finding = f"{term.formula} has no variance"
            if rank:
                finding = (
                    f"the {width} effects of {term.formula} vary in only {rank} direction"
                    f"{'s' * (rank > 1)}, as when a variance is 0 or a correlation is ±1"
                )
            yield Notice(
                "singular_fit",
                f"The fit is singular: {finding}. It is still the best fit, but the data do not "
                f"support so many random effects. {_advice(fit, term)}",
            )
    if fit.undetermined:
        names = listing([term.formula for term in fit.undetermined])
        advice = "Drop the term that restates another, or the fixed effect that it restates"
        slopes = (slope for term in fit.undetermined if not term.intercept for slope in term.terms)
        if any(factor.role == "category" for slope in slopes for factor in slope):
            advice = (
                "As in lme4, (f || g) with a category f is (1 | g) + (0 + f | g), which has "
                "correlations and one variance too many. Write (f | g), or (1 | g) + (1 | g:f)"
            )
        message = f"Other variances for {names} fit equally well, so do not interpret them."
        yield Notice("undetermined_variance", f"{message} {advice}.")


def _advice(fit: MixedEstimate, term: RandomTerm) -> str:
    """Of the slopes that no interaction contains, drop the one that varies least."""
    if not term.terms or not fit.ranks[term][0] or fit.ranks[term][1] == 1:
        return f"Drop {term.formula}."
    if len(term.terms) == 1 and not term.intercept:
        return f"Replace it with {RandomTerm(term.groups).formula}."
    grouping = next(g for g in fit.effects.groupings if term in g.layout.terms)
    index = grouping.layout.terms.index(term)
    encoding = grouping.layout.layouts[index].encoding
    matrix, root = encoding.matrix(fit.sample), grouping.root[grouping.layout.owners == index]

    def variance(slope: int) -> float:
        own = encoding.owners() == slope
        return float((matrix[:, own] @ root[own]).var(axis=0).sum())

    slopes = [set(slope) for slope in term.terms]
    outermost = [i for i, slope in enumerate(slopes) if not any(slope < other for other in slopes)]
    weakest = term.terms[outermost[int(np.argmin([variance(i) for i in outermost]))]]
    return f"Drop the slope {label(weakest)} from {term.formula}."
