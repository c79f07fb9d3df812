"""The response, with its weights and offset, as the solvers need it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.sample import Sample, find_level
from headwater_models.regression.design.term_columns import put_first
from headwater_models.regression.design.terms import TRIALS_ADVICE, Factor, Specification, listing
from headwater_models.regression.design.variables import Variable, learn_variable
from headwater_models.regression.families import Family, families_that
from headwater_models.regression.families.binomial import binomial_saturated
from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.numerics.frequencies import total


@dataclass(frozen=True)
class Outcome:
    """Computed once from all rows, so that every fold has the same classes and units."""

    specification: Specification
    variable: Variable  # centres and scales the response of a linear fit only
    classes: tuple[str, ...] = ()  # the reference first, so a binomial's event is last
    alpha: float = 0  # a negative binomial's 1 / θ, which only a fit's own outcome has

    @property
    def family(self) -> Family:
        return self.specification.family_type(len(self.classes), self.alpha)

    @property
    def event(self) -> str | None:
        """The class whose probability a binomial fit models."""
        return self.classes[1] if self.classes and self.family.option == "event" else None

    def y(self, sample: Sample) -> Floats:
        if self.classes:
            return sample.category(self.variable.column).recoded(self.classes).astype(np.float64)
        if (trials := self.trials(sample)) is not None:
            return np.rint(self.variable.values(sample)) / trials
        return self.variable.working(sample)

    def trials(self, sample: Sample) -> Floats | None:
        parts = [part.values(sample) for part in self.specification.trial_counts]
        if not parts:
            return None
        return np.rint(parts[1] if self.specification.trials else parts[0] + parts[1])

    def case_weights(self, sample: Sample) -> Floats | None:
        """What multiplies the deviance of one of a row's cases: its weight times its trials."""
        return _product(self._given_weights(sample), self.trials(sample))

    def weights(self, sample: Sample) -> Floats | None:
        """What multiplies the deviance of a row, with all its cases."""
        return _product(self.case_weights(sample), sample.counts)

    def _given_weights(self, sample: Sample) -> Floats | None:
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

    def saturated(self, sample: Sample) -> Floats:
        """The log-likelihood of one case of each row at a deviance of 0. Not for a linear fit."""
        weights, trials = self._given_weights(sample), self.trials(sample)
        if trials is None:
            rows = self.family.saturated(self.y(sample))
        else:
            rows = binomial_saturated(np.rint(self.variable.values(sample)), trials)
        return rows if weights is None else rows * weights

    def log_likelihood(self, sample: Sample, deviance: float) -> float:
        """From a deviance in working units. A linear fit uses the maximum-likelihood variance."""
        if not self.family.linear:
            return total(self.saturated(sample), sample.counts) - deviance / 2
        weights = self._given_weights(sample)
        n = sample.cases
        log_variance = float(np.log(deviance / n)) + self.variable.exponent * math.log(4)
        precision = 0 if weights is None else total(np.log(weights), sample.counts)
        return (precision - n * (math.log(2 * math.pi) + log_variance + 1)) / 2

    def criteria(self, log_likelihood: float, coefficients: float, n: int) -> tuple[float, float]:
        """AIC and BIC."""
        parameters = coefficients + (self.family.linear or self.family.has_alpha)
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
            sample.require((values >= 1e-100) & (values <= 1e100), factor.column, need, param)
    if specification.trial_counts:
        return _checked_trials(Outcome(specification, Variable.of(response)), sample)
    if family.max_classes:
        classes = _classes(specification, sample)
        return Outcome(replace(specification, order=None), Variable(response.column), classes)
    variable = Variable.of(response)
    if family.linear:
        variable = learn_variable(response, sample, centered=specification.intercept)
    values = variable.values(sample)
    if family.counts:
        need = "must be a count, from 0 to 1e15"
        sample.require((values >= 0) & (values <= 1e15), response.column, need, "response")
    may_be_constant = not (family.linear and specification.intercept)
    if values.min() == values.max() and not (may_be_constant and values[0]):
        raise InputError(
            f"{response.name} is constant ({values[0]:g}) in the rows used, {sample.cases:,} in "
            "all, so there is nothing to explain. Choose another response, or more rows.",
            code="constant_response",
            param="response",
        )
    return Outcome(specification, variable)


def _checked_trials(outcome: Outcome, sample: Sample) -> Outcome:
    specification = outcome.specification
    params = ("response", "trials" if specification.trials else "formula")
    for part, param in zip(specification.trial_counts, params, strict=True):
        values = part.values(sample)
        whole = (np.abs(values - np.rint(values)) < 1e-6) & (values > -1e-6) & (values <= 1e15)
        shares = " (for a proportion p of n trials, write I(p * n))" * (param == "response")
        sample.require(whole, part.text, f"must be a whole number, from 0 to 1e15{shares}", param)
    y, name = outcome.y(sample), specification.response.name
    sample.require(y <= 1, name, f"must be at most {specification.trials}", "trials")
    if y.max() == 0 or y.min() == 1:
        raise InputError(
            f"{name} counts {'every' if y[0] else 'no'} trial as a success in the rows used, so "
            "there is nothing to explain. Choose another response, or more rows.",
            code="constant_response",
            param="response",
        )
    return outcome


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
        limit = f"{most}: set `family` to {larger}" if larger else f"{most}: merge some"
        trials = f" {TRIALS_ADVICE}" if larger and _numbers(classes) else ""
        raise InputError(
            f"{column} has {len(classes):,} classes ({listing(classes, 5)}), and a "
            f"{specification.family} fit takes {limit}, or keep fewer with `where`.{trials}",
            code="too_many_classes",
            param="response",
        )
    if specification.family_type.ordered:
        return _in_order(specification, classes)
    if specification.response.reference is not None:
        classes = put_first(specification.response.reference, classes, column, "reference")
    if specification.event is not None:
        classes = put_first(specification.event, classes, column, "event")[::-1]
    return classes


def _in_order(specification: Specification, classes: tuple[str, ...]) -> tuple[str, ...]:
    column, order = specification.response.column, specification.order
    if order is None:
        if classes == ("false", "true"):
            return classes
        if len(_numbers(classes)) == len(classes):
            return tuple(sorted(classes, key=float))
        raise InputError(
            f"An ordinal fit needs the order of the classes of {column} ({listing(classes)}). "
            "Set `order` to list them from lowest to highest.",
            code="missing_field",
            param="order",
        )
    found = [level for name in order if (level := find_level(name, classes)) is not None]
    if wrong := [name for name in classes if found.count(name) != 1]:
        raise InputError(
            f"`order` must list each class of {column} once, and does not for {listing(wrong)}. "
            "Correct it, or leave those rows out with `where`.",
            code="unknown_level",
            param="order",
        )
    return tuple(found)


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


def _product(first: Floats | None, second: Floats | None) -> Floats | None:
    return first if second is None else second if first is None else first * second
