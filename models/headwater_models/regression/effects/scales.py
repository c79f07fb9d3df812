"""The scales of effects: functions of the linear predictor, with their first two derivatives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.families.binomial import Binomial
from headwater_models.regression.families.links import Link
from headwater_models.regression.families.multinomial import Multinomial
from headwater_models.regression.families.ordinal import Ordinal
from headwater_models.regression.numerics.blocks import Floats

LOG_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}


class Scale(ABC):
    """Maps `eta`, (rows, width), to one value for each row, or to one for each class."""

    linear = False
    classes: tuple[str, ...] = ()

    @abstractmethod
    def values(self, eta: Floats) -> Floats:
        """(rows, values)."""

    @abstractmethod
    def jacobian(self, eta: Floats) -> Floats:
        """(rows, values, width)."""

    @abstractmethod
    def jacobian_slope(self, eta: Floats, direction: Floats) -> Floats:
        """The derivative of `jacobian` as `eta` moves in this direction."""


class _Linear(Scale):
    linear = True

    def __init__(self, weights: Floats, classes: tuple[str, ...] = ()) -> None:
        self.weights, self.classes = weights, classes  # (values, width)

    def values(self, eta: Floats) -> Floats:
        return eta @ self.weights.T

    def jacobian(self, eta: Floats) -> Floats:
        return np.broadcast_to(self.weights, (len(eta), *self.weights.shape))

    def jacobian_slope(self, eta: Floats, direction: Floats) -> Floats:
        return 0 * self.jacobian(eta)


class _Count(Scale):
    def values(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def jacobian(self, eta: Floats) -> Floats:
        return np.exp(eta)[:, None]

    def jacobian_slope(self, eta: Floats, direction: Floats) -> Floats:
        return (np.exp(eta) * direction)[:, None]


class _Cumulative(Scale):
    """The probability of a binomial fit's event, or of each of an ordinal fit's classes."""

    def __init__(self, family: Binomial | Ordinal, classes: tuple[str, ...] = ()) -> None:
        self.link: Link = family.link
        self.values_of = family.probabilities if classes else family.mean
        self.classes = classes
        self.signs = np.diff(np.eye(len(classes))) if classes else np.ones((1, 1))

    def values(self, eta: Floats) -> Floats:
        return self.values_of(eta)

    def jacobian(self, eta: Floats) -> Floats:
        return np.asarray(np.exp(self.link.log_density(eta))[:, None] * self.signs)

    def jacobian_slope(self, eta: Floats, direction: Floats) -> Floats:
        return self.jacobian(eta) * (self.link.density_slope(eta) * direction)[:, None]


class _Softmax(Scale):
    def __init__(self, family: Multinomial, classes: tuple[str, ...]) -> None:
        self.family, self.classes, self.own = family, classes, np.eye(len(classes))[:, 1:]

    def values(self, eta: Floats) -> Floats:
        return self.family.probabilities(eta)

    def jacobian(self, eta: Floats) -> Floats:
        probs = self.values(eta)
        return probs[:, :, None] * (self.own - probs[:, None, 1:])

    def jacobian_slope(self, eta: Floats, direction: Floats) -> Floats:
        probs, change = self.values(eta), np.matvec(self.jacobian(eta), direction)
        first = change[:, :, None] * (self.own - probs[:, None, 1:])
        return np.asarray(first - probs[:, :, None] * change[:, None, 1:])


def link_scale(outcome: Outcome) -> Scale:
    """As in emmeans, ordinal is centred on its thresholds, and multinomial on its classes."""
    family, count = outcome.family, len(outcome.classes)
    if family.per_class:
        return _Linear(np.eye(count)[:, 1:] - 1 / count, outcome.classes)
    return _Linear(np.full((1, family.width), 1 / family.width))


def response_scale(outcome: Outcome) -> Scale:
    family = outcome.family
    if isinstance(family, Multinomial):
        return _Softmax(family, outcome.classes)
    if isinstance(family, Ordinal):
        return _Cumulative(family, outcome.classes)
    if isinstance(family, Binomial):
        return _Cumulative(family)
    return _Count() if family.counts else link_scale(outcome)


@dataclass(frozen=True)
class BackTransform:
    """From a mean on the link scale to the response's. It is increasing."""

    function: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    quantity: str


def back_transform(outcome: Outcome) -> BackTransform | None:
    """None where the two scales are the same. Only for a family with one mean."""
    family, response = outcome.family, outcome.specification.response
    if not family.linear:
        return BackTransform(
            lambda eta: family.mean(eta[:, None])[:, 0],
            lambda eta: family.mean_slope(eta[:, None]),
            response_quantity(outcome),
        )
    if response.transform is None:
        return None
    name, shift = response.column, float(response.transform == "log1p")
    match response.expression.steps if response.expression else ():
        case [("column", column), ("number", number), ("operator", "+")]:
            name, shift = column, shift + float(number)
    if response.transform == "sqrt":
        return BackTransform(
            lambda root: np.square(np.maximum(root, 0)) - shift,
            lambda root: 2 * np.maximum(root, 0),
            name,
        )
    rate = math.log(LOG_BASES.get(response.transform, math.e))
    return BackTransform(
        lambda log: np.exp(rate * log) - shift, lambda log: rate * np.exp(rate * log), name
    )


def ratio_base(outcome: Outcome) -> float | None:
    """The number that, raised to a difference on the link scale, gives a ratio."""
    family = outcome.family
    if family.linear:
        return LOG_BASES.get(outcome.specification.response.transform or "")
    return math.e if family.ratio and not family.per_class else None


def response_quantity(outcome: Outcome) -> str:
    name = outcome.specification.response.name
    if outcome.specification.trial_counts:
        return f"{name}, as a share of trials"
    if outcome.classes:
        return f"P({name} = {outcome.event})" if outcome.event else f"P({name})"
    return name


def link_quantity(outcome: Outcome) -> str:
    family, specification = outcome.family, outcome.specification
    name, unit = (
        specification.response.name,
        "probit" if specification.link == "probit" else "log odds",
    )
    if family.linear:
        return name
    if family.counts:
        return f"log of mean {name}"
    if family.ordered:
        return f"latent {name} ({unit})"
    event = f" = {outcome.event}" if outcome.event else ""
    return f"{'centred ' * family.per_class}{unit} of {name}{event}"
