"""A fit's design columns, and the encoding of new rows with them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from headwater_models.regression.design.encoding import Encoding
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.numerics.blocks import Floats, Indices, Mask


@dataclass(frozen=True)
class Encoded:
    matrix: Floats  # the working matrix, with NaN in each row that cannot be scored
    unseen: dict[str, Mask]  # by category: rows with a level that the fit never saw
    unseen_combination: Mask  # rows whose levels were seen, but never together
    inconsistent: Mask  # rows that break a collinearity that held among the fit's numbers


@dataclass(frozen=True)
class Layout:
    declared: Encoding  # every column asked for
    encoding: Encoding  # those that can be estimated
    aliased: dict[
        int, Floats
    ]  # each of the others, as a linear combination of the declared columns

    @cached_property
    def kept(self) -> Indices:
        return np.setdiff1d(np.arange(len(self.declared.columns)), list(self.aliased))

    def encode(self, sample: Sample) -> Encoded:
        unseen = {name: codes < 0 for name, codes in self.declared.codes(sample).items()}
        unseen_combination, inconsistent = np.zeros((2, len(sample)), bool)
        if self.aliased:
            full = self.declared.matrix(sample)
            for index, combination in self.aliased.items():
                broken = np.abs(full[:, index] - full @ combination) > 1e-5 * (
                    1 + np.abs(combination).sum()
                )
                involved = [self.declared.columns[i] for i in [index, *np.flatnonzero(combination)]]
                if any(column.indicators for column in involved):
                    unseen_combination |= broken
                else:
                    inconsistent |= broken
        matrix = self.encoding.matrix(sample)
        matrix[np.any([unseen_combination, *unseen.values()], axis=0)] = np.nan
        return Encoded(matrix, unseen, unseen_combination, inconsistent)
