"""A model's full-rank design matrix, in coordinates where it is well conditioned."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.encoding import Encoding, drop_columns, learn_encoding
from headwater_models.regression.design.layout import Layout
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import Specification
from headwater_models.regression.numerics import factorization
from headwater_models.regression.numerics.blocks import Floats, blocks
from headwater_models.regression.numerics.double_double import DoubleDouble
from headwater_models.regression.numerics.factorization import invert_triangle

FACTOR_NOISE = 1e-13  # the relative error of a QR factorisation of millions of rows
DATA_NOISE = 1e-14  # files often hold 15 digits


@dataclass(frozen=True)
class Design(Layout):
    matrix: Floats  # encoding's working matrix, times `basis` if there is one
    weights: Floats | None
    gram: Floats  # of `matrix`, weighted
    basis: Floats | None = None

    @property
    def intercept(self) -> bool:
        return bool(self.encoding.columns) and self.encoding.columns[0].term is None

    @cached_property
    def expansion(self) -> DoubleDouble:
        return self.encoding.expansion()

    def working(self, coefficients: DoubleDouble) -> DoubleDouble:
        """From the coordinates of `matrix` to those of the encoding: (columns, any)."""
        return coefficients if self.basis is None else DoubleDouble.of(self.basis) @ coefficients

    def uncentered(self, coefficients: DoubleDouble) -> DoubleDouble:
        """To the coefficients of the uncentred columns, still scaled by powers of two."""
        return self.expansion @ self.working(coefficients)

    @cached_property
    def uncentering(self) -> Floats:
        """`matrix` times this gives the uncentred columns, still scaled by powers of two."""
        inverse = self.encoding.expansion(1).high
        return inverse if self.basis is None else invert_triangle(self.basis) @ inverse

    @cached_property
    def spreads(self) -> Floats:
        """The root of each uncentred column's weighted sum of squares about its mean."""
        if self.intercept and (factors := factorization.safe_cholesky(self.gram, 1e8)):
            return np.asarray(row_norms((factors[0][1:] @ self.uncentering).T))
        spreads = []
        for combination in self.uncentering.T:
            used = np.flatnonzero(combination[self.intercept :]) + self.intercept
            values = self.matrix[:, used] @ combination[used]
            values -= values[0]
            values -= np.average(values, weights=self.weights)
            scaled = values if self.weights is None else values * np.sqrt(self.weights)
            spreads.append(row_norms(scaled[None])[0])
        return np.array(spreads)


def row_norms(matrix: Floats) -> Floats:
    """Euclidean norms, scaled first so that the squares cannot overflow."""
    _, exponent = np.frexp(np.abs(matrix).max(axis=1, initial=0))
    norms = np.linalg.norm(np.ldexp(matrix, -exponent[:, None]), axis=1)
    return np.asarray(np.ldexp(norms, exponent))


def build_design(
    specification: Specification, sample: Sample, weights: Floats | None, *, exact: bool = False
) -> Design:
    """Drop collinear columns. Orthogonalise the rest if they are ill conditioned, or if `exact`."""
    declared = encoding = learn_encoding(specification, sample)
    aliased: dict[int, Floats] = {}
    while True:
        kept = np.setdiff1d(np.arange(len(declared.columns)), list(aliased))
        if not len(kept):
            raise InputError(
                "The model has nothing to estimate. Add an intercept, or a predictor that is not "
                "all zero.",
                code="no_terms",
                param="predictors",
            )
        matrix = encoding.matrix(sample)
        gram = factorization.gram(matrix, weights)
        if safe := factorization.safe_cholesky(gram):
            root = safe[0]
        else:
            parts = factorization.weighted_blocks(matrix, weights)
            root = factorization.householder(parts, len(kept))
        dependent = factorization.dependent_columns(root, noise_of(encoding))
        if not dependent:
            break
        del matrix  # free it before the next one is built
        for index, combination in dependent.items():
            aliased[int(kept[index])] = full = np.zeros(len(declared.columns))
            # A combination holds only in the coordinates where it was found.
            full[kept] = combination if encoding.variables == declared.variables else np.nan
        encoding = drop_columns(declared, specification, sample, frozenset(aliased))
    design = Design(declared, encoding, aliased, matrix, weights, gram)
    return design if safe and not exact else _orthogonalized(design, sample, root)


def build_penalized_design(
    specification: Specification, sample: Sample, weights: Floats | None
) -> Design:
    """A penalty resolves collinearity, so only constant columns are dropped."""
    declared = encoding = learn_encoding(specification, sample, penalized=True)
    matrix = declared.matrix(sample)
    # Without an intercept, a constant other than zero has an effect of its own.
    ranges = np.ptp(matrix, axis=0) if specification.intercept else np.abs(matrix).max(axis=0)
    constant = np.asarray(ranges <= noise_of(declared) * ranges)
    constant[0] &= not specification.intercept
    aliased = {}
    if constant.any() and not constant.all():
        for index in np.flatnonzero(constant):
            aliased[int(index)] = matrix[0, index] * (np.arange(len(ranges)) == 0)
        columns = tuple(c for c, drop in zip(declared.columns, constant, strict=True) if not drop)
        encoding, matrix = replace(declared, columns=columns), matrix[:, ~constant]
    gram = factorization.gram(matrix, weights)
    return Design(declared, encoding, aliased, matrix, weights, gram)


def _orthogonalized(design: Design, sample: Sample, root: Floats) -> Design:
    """Overwrite the matrix with X R⁻¹, formed in double-double from the data as typed."""
    basis = invert_triangle(root)
    for rows in blocks(*design.matrix.shape):
        design.matrix[rows] = (
            design.encoding.exact(sample.take(rows)) @ DoubleDouble.of(basis)
        ).high
    return replace(design, basis=basis, gram=factorization.gram(design.matrix, design.weights))


def noise_of(encoding: Encoding) -> Floats:
    """Each column's relative uncertainty."""
    return FACTOR_NOISE + DATA_NOISE * encoding.per_column(lambda variable: variable.coarseness)
