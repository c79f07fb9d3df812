"""Estimates one model with fixed terms and penalty, using the requested solver."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.matrix import Design, build_design, build_penalized_design
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.term_columns import count_columns, widest_category
from headwater_models.regression.families.ordinal import Ordinal
from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.numerics.double_double import DoubleDouble
from headwater_models.regression.options import Descent, FitOptions
from headwater_models.regression.solvers import least_squares
from headwater_models.regression.solvers.descent import descend
from headwater_models.regression.solvers.firth import firth
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.ordinal import OrdinalObjective
from headwater_models.regression.solvers.overdispersion import maximize
from headwater_models.regression.solvers.shrinkage import Shrinkage
from headwater_models.regression.solvers.solution import Solution

SMALL = 50_000  # designs of up to this many cells always use double-double, which is cheap there
DIRECT = FitOptions()


@dataclass(frozen=True)
class Estimate:
    outcome: Outcome
    sample: Sample
    design: Design
    objective: Objective
    solution: Solution
    shrinkage: Shrinkage | None = None
    perfect: bool = False  # a linear fit with no residual beyond rounding

    @property
    def linear(self) -> bool:
        return self.objective.family.linear

    @property
    def df_residual(self) -> int:
        return self.sample.cases - self.objective.size

    @property
    def parameters(self) -> int:
        """Not counting an error variance or a θ."""
        return self.objective.size

    @property
    def estimates_scale(self) -> bool:
        """Whether `dispersion` is estimated, so that the tests are t and F."""
        return self.linear or self.objective.family.quasi

    @cached_property
    def case_weights(self) -> Floats | None:
        return self.outcome.case_weights(self.sample)

    @property
    def diverged(self) -> bool:
        return self.solution.history is not None and self.solution.history.diverged

    @cached_property
    def residuals(self) -> Floats:
        """y minus its fitted mean, (rows, outputs), in working units."""
        if self.perfect:
            return np.zeros_like(self.solution.eta)
        if self.solution.residuals is not None:
            return self.solution.residuals[:, None]
        return self.objective.family.residual(self.objective.y, self.solution.eta)

    @cached_property
    def unit_deviances(self) -> Floats:
        if self.linear:
            return np.square(self.residuals[:, 0])
        return self.objective.family.deviance(self.objective.y, self.solution.eta)

    @cached_property
    def deviance(self) -> float:
        """In working units."""
        return self.objective.total(self.unit_deviances)

    @property
    def dispersion(self) -> float:
        return self.pearson_dispersion if self.estimates_scale else 1

    @cached_property
    def pearson_dispersion(self) -> float:
        """Pearson's χ², or a linear fit's RSS, over the residual degrees of freedom."""
        if self.df_residual <= 0:
            return math.nan
        if self.linear:
            return self.deviance / self.df_residual
        variance = self.objective.family.variance(self.solution.eta)
        squares = np.where(variance > 0, np.square(self.residuals[:, 0]) / variance, 0)
        return self.objective.total(squares) / self.df_residual

    @property
    def log_likelihood(self) -> float:
        return self.outcome.log_likelihood(self.sample, self.deviance)

    def by_output(self, theta: Floats) -> Floats:
        """(columns, outputs)."""
        return self.objective.coefficients(theta)

    def working_coefficients(self) -> Floats:
        return self.design.working(DoubleDouble.of(self.by_output(self.solution.theta))).high

    def uncentered(self, theta: Floats, low: Floats | None = None) -> Floats:
        """(outputs * columns,): uncentred coefficients, still scaled by powers of two."""
        low = np.zeros_like(theta) if low is None else low
        result = self.design.uncentered(DoubleDouble(self.by_output(theta), self.by_output(low)))
        center = np.zeros_like(result.high)
        center[0] = self.outcome.variable.shift
        return (result + DoubleDouble.of(center)).high.T.ravel()

    def in_units(self, values: Floats) -> Floats:
        """Rescale `uncentered` values, or their standard errors, to the data's units."""
        exponents = self.outcome.variable.exponent - self.design.encoding.exponents()
        scaled = np.ldexp(values, np.tile(exponents, self.objective.family.outputs))
        return np.where((np.abs(scaled) < 1e-308) & (values != 0), np.nan, scaled)


def prepare(
    outcome: Outcome, sample: Sample, *, penalized: bool, exact: bool = False
) -> tuple[Design, Objective]:
    specification, weights = outcome.specification, outcome.weights(sample)
    if penalized:
        design = build_penalized_design(specification, sample, weights)
    else:
        design = build_design(specification, sample, weights, exact=exact)
    return design, objective_of(outcome, sample, design.matrix)


def objective_of(outcome: Outcome, sample: Sample, matrix: Floats) -> Objective:
    y, weights, family = outcome.y(sample), outcome.weights(sample), outcome.family
    if isinstance(family, Ordinal):
        whole = OrdinalObjective(
            matrix, y, family, True, weights, present=(True,) * len(outcome.classes)
        )
        return whole.with_classes(y.astype(np.intp))
    intercept, unit = outcome.specification.intercept, math.ldexp(1, outcome.variable.exponent)
    return Objective(matrix, y, family, intercept, weights, outcome.offset(sample), unit=unit)


def estimate(
    outcome: Outcome,
    sample: Sample,
    options: FitOptions = DIRECT,
    shrinkage: Shrinkage | None = None,
    *,
    final: bool = True,
) -> Estimate:
    """A fit that is not `final` is used only to score held-out rows."""
    width = count_columns(outcome.specification, sample, strict=False)
    if final and shrinkage is None and width > sample.cases:
        raise InputError(
            f"The model has {width:,} coefficients and only {sample.cases:,} rows to estimate them "
            f"from.{widest_category(outcome.specification, sample)} Use fewer terms or more rows, "
            "or set `penalty` to ridge or the lasso.",
            code="too_few_rows",
            param="predictors",
        )
    if outcome.family.linear and not shrinkage:
        fit = _least_squares(outcome, sample, final and width * len(sample) <= SMALL, final)
    else:
        design, objective = prepare(outcome, sample, penalized=shrinkage is not None)
        if shrinkage:
            objective, solution = shrinkage.solve(objective, design, rough=not final)
        elif options.penalty and options.penalty.type == "firth":
            solution = firth(objective)
        else:
            objective, solution = maximize(objective, rough=not final)
        outcome = replace(outcome, alpha=objective.family.alpha)
        fit = Estimate(outcome, sample, design, objective, solution, shrinkage)
    return fit if options.solver == "direct" else _by_descent(fit, options)


def _least_squares(outcome: Outcome, sample: Sample, exact: bool, final: bool) -> Estimate:
    design, objective = prepare(outcome, sample, penalized=False, exact=exact)
    if final and design.basis is not None:
        solution = least_squares.refined_qr(objective, design, outcome.variable, sample)
    else:
        solution = least_squares.normal_equations(objective, design.gram)
    fit = Estimate(outcome, sample, design, objective, solution)
    if not final:
        return fit
    if design.basis is None and fit.deviance < 1e-14 * objective.total(np.square(objective.y)):
        del fit, design, objective  # residuals this small need double-double
        return _least_squares(outcome, sample, True, True)
    floor = least_squares.rounding_floor(objective, design, outcome.variable, solution.theta)
    return replace(fit, perfect=True) if fit.deviance <= floor or not fit.df_residual else fit


def _by_descent(direct: Estimate, options: FitOptions) -> Estimate:
    """Descent cannot detect separation, so it starts from the direct fit's diagnosis."""
    settings = options.descent or Descent()
    if direct.solution.separation and settings.steps is None:
        settings = settings.model_copy(update={"steps": 1000})
    solution = descend(direct.objective, direct.design, settings, options.solver, options.seed)
    if direct.solution.separation and solution.history:
        history = replace(solution.history, diverged=False)
        solution = replace(direct.solution, history=history)
    return replace(direct, solution=solution, perfect=direct.perfect and solution.converged)
