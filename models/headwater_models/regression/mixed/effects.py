"""A fit's random effects, and what they add to a row's prediction and to its uncertainty."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from headwater_models.regression.design.layout import Layout
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.mixed.factor import CholeskyFactor
from headwater_models.regression.mixed.groups import GroupLayout
from headwater_models.regression.numerics.blocks import Floats, Indices, Mask, heartbeat

SOLVED_CELLS = 2**22  # at a time


@dataclass(frozen=True)
class GroupEffects:
    """One grouping's effects on its working columns, which are `root` times the modes."""

    layout: GroupLayout
    root: Floats  # (effects, effects). In a linear fit, relative to the residual deviation
    modes: Floats  # (levels, effects)
    conditional: Floats  # (levels, effects, effects): their covariance given β, over the dispersion
    slopes: Floats  # (levels, effects, r): minus their derivatives along the root of β's covariance
    places: Indices  # (levels, effects): their positions in the factor


@dataclass(frozen=True)
class GroupShare:
    """For each row, in working units. NaN where a slope's column has no usable value."""

    effect: Floats
    known_variance: Floats  # of the error in the effects of the row's known groups, given β
    new_variance: Floats  # of the effects of its new groups, which are predicted as 0
    slopes: Floats  # (rows, r): to subtract from the row's product with the root of β's covariance
    new: dict[str, Mask]  # by grouping


@dataclass(frozen=True)
class RandomEffects:
    groupings: tuple[GroupEffects, ...]
    dispersion: float
    factor: CholeskyFactor | None  # without it, errors in different groupings count as independent

    @property
    def bytes(self) -> int:
        arrays = sum(g.conditional.nbytes + g.slopes.nbytes for g in self.groupings)
        names = 300 * sum(len(g.layout.levels) for g in self.groupings)
        return arrays + names + (self.factor.bytes if self.factor else 0)

    @property
    def layouts(self) -> list[Layout]:
        return [layout for grouping in self.groupings for layout in grouping.layout.layouts]

    def share(self, sample: Sample, *, all_new: bool = False) -> GroupShare:
        """With `all_new` the grouping columns are not read."""
        effect, known_variance, new_variance = np.zeros((3, len(sample)))
        slopes, new = np.zeros((len(sample), self.groupings[0].slopes.shape[2])), {}
        all_places, all_loadings = [], []
        for grouping in self.groupings:
            codes = np.full(len(sample), -1) if all_new else grouping.layout.codes(sample)
            loadings = grouping.layout.matrix(sample) @ grouping.root
            new[grouping.layout.name] = codes < 0
            new_variance += np.square(loadings).sum(axis=1) * (codes < 0)
            loadings *= codes[:, None] >= 0
            effect += np.vecdot(loadings, grouping.modes[codes])
            for index, loading in enumerate(loadings.T):
                known_variance += loading * np.vecdot(grouping.conditional[codes, index], loadings)
                slopes += loading[:, None] * grouping.slopes[codes, index]
            all_places.append(grouping.places[codes])
            all_loadings.append(loadings)
        if self.factor and not all_new:
            known_variance = _variances(self.factor, np.hstack(all_places), np.hstack(all_loadings))
        variances = self.dispersion * known_variance, self.dispersion * new_variance
        return GroupShare(effect, *variances, slopes, new)


def _variances(factor: CholeskyFactor, places: Indices, loadings: Floats) -> Floats:
    """zᵀA⁻¹z for rows z that have these loadings at these places, the first grouping's first."""
    (eliminated, width), effects = factor.coupling.shape, factor.inverse_roots.shape[1]
    first = np.matvec(factor.inverse_roots[places[:, 0] // effects], loadings[:, :effects])
    result: Floats = np.square(first).sum(axis=1)
    coupling = sparse.csr_array(factor.coupling)
    order, step = np.argsort(places[:, effects]), max(SOLVED_CELLS // width, 1)
    for start in range(0, len(order), step):
        heartbeat()
        rows = order[start : start + step]
        rest = np.zeros((len(rows), width))
        np.put_along_axis(rest, places[rows, effects:] - eliminated, loadings[rows, effects:], 1)
        for index in range(effects):
            rest -= coupling[places[rows, index]].toarray() * first[rows, index, None]
        result[rows] += np.square(factor.forward_rest(rest.T)).sum(axis=0)
    return result
