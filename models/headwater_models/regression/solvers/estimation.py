"""Estimates one model with fixed terms and penalty, using the requested solver."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.matrix import Design, build_design, build_penalized_design
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.term_columns import count_columns, widest_category
from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.numerics.double_double import DoubleDouble
from headwater_models.regression.options import Descent, FitOptions
from headwater_models.regression.solvers import least_squares
from headwater_models.regression.solvers.descent import descend
from headwater_models.regression.solvers.firth import firth
from headwater_models.regression.solvers.newton import newton
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.ridge import Ridge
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
    ridge: Ridge | None = None
    perfect: bool = False  # a linear fit with no residual beyond rounding

    @property
    def linear(self) -> bool:
        return self.objective.family.linear

    @property
    def df_residual(self) -> int:
        return len(self.sample) - self.objective.size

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
        if not self.linear:
            return 1
        return self.deviance / self.df_residual if self.df_residual > 0 else np.nan

    def by_output(self, theta: Floats) -> Floats:
        """(columns, outputs)."""
        return theta.reshape(self.objective.family.outputs, -1).T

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
    y, offset, intercept = outcome.y(sample), outcome.offset(sample), specification.intercept
    return design, Objective(design.matrix, y, outcome.family, intercept, weights, offset)


def estimate(
    outcome: Outcome,
    sample: Sample,
    options: FitOptions = DIRECT,
    ridge: Ridge | None = None,
    *,
    final: bool = True,
) -> Estimate:
    """A fit that is not `final` is used only to score held-out rows."""
    width = count_columns(outcome.specification, sample, strict=False)
    if final and ridge is None and width > len(sample):
        raise InputError(
            f"The model has {width:,} coefficients and only {len(sample):,} rows to estimate them "
            f"from.{widest_category(outcome.specification, sample)} Use fewer terms or more rows, "
            'or add `"penalty": {"type": "ridge"}`.',
            code="too_few_rows",
            param="predictors",
        )
    if outcome.family.linear:
        fit = _least_squares(outcome, sample, ridge, final and width * len(sample) <= SMALL, final)
    else:
        design, objective = prepare(outcome, sample, penalized=ridge is not None)
        objective = ridge.applied(objective, design) if ridge else objective
        wants_firth = options.penalty is not None and options.penalty.type == "firth"
        solution = firth(objective) if wants_firth else newton(objective, rough=not final)
        fit = Estimate(outcome, sample, design, objective, solution, ridge)
    return fit if options.solver == "direct" else _by_descent(fit, options)


def _least_squares(
    outcome: Outcome, sample: Sample, ridge: Ridge | None, exact: bool, final: bool
) -> Estimate:
    design, objective = prepare(outcome, sample, penalized=ridge is not None, exact=exact)
    objective = ridge.applied(objective, design) if ridge else objective
    if final and design.basis is not None:
        solution = least_squares.refined_qr(objective, design, outcome.variable, sample)
    else:
        solution = least_squares.normal_equations(objective, design.gram)
    fit = Estimate(outcome, sample, design, objective, solution, ridge)
    if ridge or not final:
        return fit
    if design.basis is None and fit.deviance < 1e-14 * objective.total(np.square(objective.y)):
        del fit, design, objective  # residuals this small need double-double
        return _least_squares(outcome, sample, None, True, True)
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
