"""The response, with its weights and offset, as the solvers need it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.term_columns import put_first
from headwater_models.regression.design.terms import TRIALS_ADVICE, Factor, Specification, listing
from headwater_models.regression.design.variables import Variable, learn_variable
from headwater_models.regression.families import Family, families_that
from headwater_models.regression.numerics.blocks import Floats, Mask


@dataclass(frozen=True)
class Outcome:
    """Computed once from all rows, so that every fold has the same classes and units."""

    specification: Specification
    variable: Variable  # centres and scales the response of a linear fit only
    classes: tuple[str, ...] = ()  # the reference first, so a binomial's event is last

    @property
    def family(self) -> Family:
        return self.specification.family_type(len(self.classes))

    def y(self, sample: Sample) -> Floats:
        if self.classes:
            return sample.category(self.variable.column).recoded(self.classes).astype(np.float64)
        return self.variable.working(sample)

    def weights(self, sample: Sample) -> Floats | None:
        column = self.specification.weights
        return None if column is None else sample.number(column)

    def offset(self, sample: Sample) -> Floats | None:
        factor = self.specification.offset
        return Variable.of(factor).values(sample)[:, None] if factor else None

    def eta(self, sample: Sample, matrix: Floats, coefficients: Floats) -> Floats:
        """The linear predictor, (rows, outputs)."""
        eta, offset = matrix @ coefficients, self.offset(sample)
        return eta if offset is None else eta + offset

    def mean(self, eta: Floats) -> Floats:
        """The mean of the first output, in the response's units."""
        return np.ldexp(self.family.mean(eta)[:, 0], self.variable.exponent) + self.variable.center

    def squared_units(self, value: float) -> float:
        """A sum of squares or a deviance, from working units to the response's."""
        return float(np.ldexp(value, 2 * self.variable.exponent))

    def log_likelihood(self, sample: Sample, deviance: float) -> float:
        """From a deviance in working units. A linear fit uses the maximum-likelihood variance."""
        weights = self.weights(sample)
        if not self.family.linear:
            rows = self.family.saturated(self.y(sample))
            return float(rows.sum() if weights is None else rows @ weights) - deviance / 2
        n = len(sample)
        log_variance = float(np.log(deviance / n)) + self.variable.exponent * math.log(4)
        precision = 0 if weights is None else float(np.log(weights).sum())
        return (precision - n * (math.log(2 * math.pi) + log_variance + 1)) / 2

    def criteria(self, log_likelihood: float, coefficients: float, n: int) -> tuple[float, float]:
        """AIC and BIC."""
        parameters = coefficients + self.family.linear
        return 2 * (parameters - log_likelihood), math.log(n) * parameters - 2 * log_likelihood


def learn_outcome(specification: Specification, sample: Sample) -> Outcome:
    response, family = specification.response, specification.family_type
    measures = {
        "weights": Factor(specification.weights) if specification.weights else None,
        "exposure": specification.offset,
    }
    for param, factor in measures.items():
        if factor:
            values = Variable.of(replace(factor, transform=None)).values(sample)
            need = "must be positive, from 1e-100 to 1e100"
            _refuse(sample, ~((values >= 1e-100) & (values <= 1e100)), factor.column, need, param)
    if family.max_classes:
        return Outcome(specification, Variable(response.column), _classes(specification, sample))
    variable = Variable.of(response)
    if family.linear:
        variable = learn_variable(response, sample, centered=specification.intercept)
    values = variable.values(sample)
    if family.counts:
        need = "must be a count, from 0 to 1e15"
        _refuse(sample, ~((values >= 0) & (values <= 1e15)), response.column, need, "response")
    may_be_constant = not (family.linear and specification.intercept)
    if values.min() == values.max() and not (may_be_constant and values[0]):
        raise InputError(
            f"{response.name} is constant ({values[0]:g}) in the rows used, {len(sample):,} in "
            "all, so there is nothing to explain. Choose another response, or more rows.",
            code="constant_response",
            param="response",
        )
    return Outcome(specification, variable)


def _classes(specification: Specification, sample: Sample) -> tuple[str, ...]:
    column = specification.response.column
    classes = sample.category(column).present()
    if len(classes) < 2:
        raise InputError(
            f"{column} has a single class ({listing(classes)}) in the rows used. "
            "A classification needs at least two.",
            code="single_class",
            param="response",
        )
    _check_not_proportions(specification, classes)
    if len(classes) > (most := specification.family_type.max_classes):
        larger = families_that(lambda family: family.max_classes > most, "or")
        limit = f"{most}: use `family: {larger}`" if larger else f"{most}: merge some"
        trials = f" {TRIALS_ADVICE}" if larger and _numbers(classes) else ""
        raise InputError(
            f"{column} has {len(classes):,} classes ({listing(classes, 5)}), and a "
            f"{specification.family} fit takes {limit}, or keep fewer with `where`.{trials}",
            code="too_many_classes",
            param="response",
        )
    if specification.response.reference is not None:
        classes = put_first(specification.response.reference, classes, column, "reference")
    if specification.event is not None:
        classes = put_first(specification.event, classes, column, "event")[::-1]
    return classes


def _check_not_proportions(specification: Specification, classes: tuple[str, ...]) -> None:
    """R reads a binomial response between 0 and 1 as a share of `weights` trials."""
    values, two = _numbers(classes), len(classes) == 2
    if specification.family_type.option != "event" or not values or values == {0, 1}:
        return
    if two and (specification.event is not None or specification.weights is None):
        return
    if min(values) >= 0 and max(values) <= 1:
        raise InputError(
            f"{specification.response.column} holds proportions, and a {specification.family} "
            f"response is the outcome of one trial. {TRIALS_ADVICE}"
            + " If its two values are classes, set `event` to one of them."
            * two,
            code="proportion_response",
            param="response",
        )


def _numbers(classes: tuple[str, ...]) -> set[float]:
    """Empty unless every class is a number."""
    try:
        return set(map(float, classes))
    except ValueError:
        return set()


def _refuse(sample: Sample, bad: Mask, column: str, need: str, param: str) -> None:
    if bad.any():
        raise InputError(
            f"{column} {need}, and is not in {bad.sum():,} rows, the first being row "
            f"{sample.rows[bad][0] + 1}. Correct them, or leave them out with `where`.",
            code="outside_domain",
            param=param,
        )
