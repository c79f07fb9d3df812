"""Estimates a mixed model, starting from the fit without its random effects."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import RandomTerm
from headwater_models.regression.mixed.effects import GroupEffects, RandomEffects
from headwater_models.regression.mixed.factor import CholeskyFactor, factorize
from headwater_models.regression.mixed.groups import GroupDesign, design_groups
from headwater_models.regression.mixed.laplace import LaplaceDeviance, expected_weights
from headwater_models.regression.mixed.linear import LinearDeviance
from headwater_models.regression.mixed.optimizer import Minimum, Search
from headwater_models.regression.mixed.parameters import GroupCovariance, Point
from headwater_models.regression.mixed.structure import Structure
from headwater_models.regression.numerics.blocks import Floats, Indices
from headwater_models.regression.numerics.factorization import householder, invert_triangle
from headwater_models.regression.solvers.estimation import Estimate, estimate
from headwater_models.regression.solvers.solution import Solution

START_SD = 2.0  # in units of a typical level's standard error
# With fewer levels than these in a grouping, the likelihood may have several maxima.
FURTHER_STARTS = {15: 8, 50: 2}
STARTS_CELLS = 2**18  # the further starts times the problem's size
KEPT_BYTES = 2**26  # of a factor that is kept for the standard errors of predictions


@dataclass(frozen=True, kw_only=True)
class MixedEstimate(Estimate):
    """Its linear predictor, residuals and deviance include the groups' effects."""

    effects: RandomEffects
    reml: bool
    marginal_log_likelihood: float  # the restricted one under REML
    covariance_slopes: Floats | None  # for Satterthwaite's method: (any, columns, columns)
    ranks: dict[RandomTerm, tuple[int, int]]  # each term's covariance: its rank and its size
    undetermined: list[RandomTerm]  # terms with variances along which the likelihood is flat

    @property
    def dispersion(self) -> float:
        return self.effects.dispersion

    @property
    def log_likelihood(self) -> float:
        return self.marginal_log_likelihood

    @property
    def df_residual(self) -> int:
        """What a linear fit's residual variance divides by."""
        return self.sample.cases - self.objective.size * self.reml

    @property
    def singular(self) -> bool:
        return any(rank < width for rank, width in self.ranks.values())

    @property
    def parameters(self) -> int:
        """The coefficients, variances and correlations, but not the residual variance."""
        return self.objective.size + sum(
            width * (width + 1) // 2 for _, width in self.ranks.values()
        )


def estimate_mixed(
    outcome: Outcome,
    sample: Sample,
    *,
    reml: bool,
    final: bool = True,
    progress: Callable[[float], None] = lambda fraction: None,
) -> MixedEstimate:
    """A fit that is not `final` only scores held-out rows, and has no standard errors."""
    plain = estimate(outcome, sample, final=final)
    _check_plain_fit(plain)
    objective, linear = plain.objective, plain.linear
    information = expected_weights(objective, plain.solution.eta)
    designs = design_groups(outcome, sample, information.sum() / objective.total_weight)
    structure = Structure([design.grouping for design in designs])
    basis = _basis(plain)  # β is the plain fit's, plus `basis` times the deviance's own
    matrix = objective.matrix @ basis
    criterion: LinearDeviance | LaplaceDeviance
    if linear:
        df = sample.cases - objective.size * reml
        columns = np.column_stack([matrix, plain.residuals])
        criterion = LinearDeviance(structure, columns, objective.row_weights, df, reml)
    else:
        shifted = replace(objective, matrix=matrix, offset=plain.solution.eta)
        criterion = LaplaceDeviance(structure, shifted)
    starts = _starts(designs, structure, np.zeros(0 if linear else basis.shape[1]))
    minimum = Search(criterion, progress).minimize(starts if final else starts[:1], rough=not final)

    at, root = minimum.at, _beta_root(minimum)
    roots = [covariance.axes * covariance.sds for covariance in at.point.covariances]
    eta = plain.solution.eta + (matrix @ at.beta)[:, None]
    eta += structure.design @ structure.times(roots, at.modes[:, None])
    slopes = at.mode_slopes[:, :0] if root is None else at.mode_slopes @ root
    groupings = [
        GroupEffects(d.layout, d.basis @ r, at.modes[places], blocks, slopes[places], places)
        for d, r, blocks, places in zip(
            designs, roots, at.conditional, structure.columns, strict=True
        )
    ]
    factor = _kept_factor(structure, expected_weights(objective, eta), roots)
    solution = Solution(
        plain.solution.theta + basis @ at.beta,
        eta,
        None if root is None else basis @ root / math.sqrt(at.dispersion),
        "Laplace" if not linear else "REML" if reml else "ML",
        minimum.evaluations,
        minimum.converged and not plain.solution.separation,
        separation=plain.solution.separation,
    )
    return MixedEstimate(
        outcome,
        sample,
        plain.design,
        objective,
        solution,
        effects=RandomEffects(tuple(groupings), at.dispersion, factor),
        reml=reml and linear,
        marginal_log_likelihood=_log_likelihood(plain, at.deviance, reml),
        covariance_slopes=_covariance_slopes(minimum),
        ranks=_ranks(designs, at.point),
        undetermined=_undetermined(designs, minimum),
    )


def _check_plain_fit(plain: Estimate) -> None:
    separation, name = plain.solution.separation, plain.outcome.specification.response.name
    if plain.perfect or (plain.linear and not (plain.deviance > 0 and plain.df_residual > 0)):
        raise InputError(
            f"The fixed effects alone fit {name} exactly, so no variance is left for the groups. "
            "Drop the terms that restate the response.",
            code="invalid_grouping",
            param="formula",
        )
    if separation and separation.directions.shape[1] == plain.objective.size:
        raise InputError(
            f"The fixed effects alone separate {name} completely, so no estimate exists. Fit "
            "without the random effects to see which terms do.",
            code="separation",
            param="formula",
        )


def _basis(plain: Estimate) -> Floats:
    """Directions of β that give orthogonal columns, leaving out any that separation frees."""
    gram, separation = plain.design.gram, plain.solution.separation
    span = np.eye(len(gram))
    if separation:
        free = separation.directions
        span = np.asarray(np.linalg.qr(free, mode="complete")[0][:, free.shape[1] :], np.float64)
    scale = 1 if plain.linear else plain.objective.total_weight
    root = np.linalg.cholesky(span.T @ gram @ span / scale, upper=True)
    return span @ invert_triangle(np.asarray(root, np.float64))


def _starts(designs: list[GroupDesign], structure: Structure, beta: Floats) -> list[Point]:
    """Equal variances, then covariances at random, which are the same for every fit."""
    fewest = min(design.grouping.count for design in designs)
    further = next((count for levels, count in FURTHER_STARTS.items() if fewest < levels), 0)
    further = min(further, STARTS_CELLS // (structure.design.nnz + structure.tiling.cells))
    generator, owners = np.random.default_rng(0), [design.layout.owners for design in designs]

    def start(index: int, terms: Indices) -> GroupCovariance:
        size = len(terms)
        root = generator.normal(size=(size, size)) * generator.lognormal(1, 1.5, size)
        return GroupCovariance.of(terms, root if index else START_SD * np.eye(size))

    return [Point([start(i, terms) for terms in owners], beta) for i in range(1 + further)]


def _beta_root(minimum: Minimum) -> Floats | None:
    """As in glmer, a Laplace fit's covariance is from the Hessian in all the parameters."""
    curvature, width = minimum.curvature, len(minimum.at.point.beta)
    if curvature is None or not minimum.converged:
        return None
    if not width:
        return minimum.at.beta_root
    root = (curvature.axes @ curvature.spectrum()[0])[-width:]
    return householder([root.T], width).T if root.shape[1] >= width else None


def _covariance_slopes(minimum: Minimum) -> Floats | None:
    """Along directions in which the variance parameters have independent errors of size 1."""
    curvature = minimum.curvature
    if curvature is None or len(minimum.at.point.beta):
        return None
    return np.tensordot(curvature.spectrum()[0].T, curvature.covariance_slopes, 1)


def _ranks(designs: list[GroupDesign], point: Point) -> dict[RandomTerm, tuple[int, int]]:
    ranks = {}
    for design, covariance in zip(designs, point.covariances, strict=True):
        for index, term in enumerate(design.layout.terms):
            sds = covariance.sds[covariance.terms == index]
            ranks[term] = (int(np.count_nonzero(sds)), len(sds))
    return ranks


def _undetermined(designs: list[GroupDesign], minimum: Minimum) -> list[RandomTerm]:
    if minimum.curvature is None:
        return []
    point, flat = minimum.at.point, minimum.curvature.axes @ minimum.curvature.spectrum()[1]
    shares = point.split(np.square(flat / np.linalg.norm(flat, axis=0)).sum(axis=1))
    return [
        term
        for design, covariance, share in zip(designs, point.covariances, shares, strict=False)
        for index, term in enumerate(design.layout.terms)
        if share[covariance.terms[covariance.free[0]] == index].sum() > 1e-4
    ]


def _kept_factor(
    structure: Structure, weights: Floats, roots: list[Floats]
) -> CholeskyFactor | None:
    """One grouping needs none: its blocks of A⁻¹ are all that there is."""
    if len(roots) == 1 or 8 * structure.tiling.cells > KEPT_BYTES:
        return None
    whole = factorize(structure, structure.products(weights), roots)
    return CholeskyFactor(whole.inverse_roots, whole.coupling, whole.tiling, whole.tiles)


def _log_likelihood(plain: Estimate, deviance: float, reml: bool) -> float:
    """In the data's units, from a deviance in working ones."""
    outcome, sample, design = plain.outcome, plain.sample, plain.design
    if not plain.linear:
        return outcome.log_likelihood(sample, deviance)
    n = sample.cases
    # At a variance of 1 the outcome's own log-likelihood leaves its terms for weights and units.
    deviance -= 2 * outcome.log_likelihood(sample, n) + n * (1 + math.log(2 * math.pi))
    if reml:  # the determinant of XᵀWX for the columns as given, in the response's units
        exponents = design.encoding.exponents() - outcome.variable.exponent
        deviance += np.linalg.slogdet(design.gram)[1] + exponents.sum() * math.log(4)
        if design.basis is not None:
            deviance -= 2 * np.log(np.abs(np.diag(design.basis))).sum()
    return -float(deviance) / 2
