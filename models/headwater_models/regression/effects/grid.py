"""The reference grid: the values that each predictor takes, and rows that combine them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.description import NumberSummary
from headwater_models.regression.design.sample import Categories, Sample, find_levels
from headwater_models.regression.design.terms import level_text, listing
from headwater_models.regression.effects.records import EffectOptions
from headwater_models.regression.model import Model
from headwater_models.regression.numerics.blocks import Floats, Indices, heartbeat
from headwater_models.regression.options import Level

MAX_GRID = 1_000_000  # rows that are built for one average
MAX_RESULTS = 20_000
MAX_GRADIENTS = 2**24  # numbers: the estimates times the fit's parameters


@dataclass(frozen=True)
class Axis:
    """One column's values. A column that is both a category and a number has both forms."""

    column: str
    levels: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    vector: Floats | None = None  # a text's mean embedding

    def __len__(self) -> int:
        return len(self.values) or 1

    @property
    def values(self) -> Sequence[str | float]:
        return self.levels or self.numbers

    def assigned(self, sample: Sample, positions: Indices | int) -> Sample:
        """The sample, all of whose rows are used, with this column set to the chosen values."""
        name, chosen = self.column, np.broadcast_to(positions, len(sample))
        if self.levels:
            category = Categories(chosen, self.levels)
            sample = replace(sample, categories={**sample.categories, name: category})
        if self.numbers:
            numbers = np.array(self.numbers)[chosen]
            sample = replace(sample, numbers={**sample.numbers, name: numbers})
        if self.vector is not None:
            vectors = np.broadcast_to(self.vector, (len(sample), len(self.vector)))
            sample = replace(sample, vectors={**sample.vectors, name: vectors})
        return sample


def axis_of(model: Model, options: EffectOptions, column: str) -> Axis:
    """As in emmeans: all of a category's levels, a number's mean, or its only two values."""
    given = options.values_of(column) if column in options.at else None
    if known := model.layout.declared.levels.get(column):
        levels = _known_levels(column, given, known) if given else known
        specification = model.outcome.specification
        factors = [
            *specification.factors,
            *specification.slopes,
            *filter(None, [specification.offset]),
        ]
        if any(factor.role == "number" and column in factor.sources for factor in factors):
            flags: dict[str, Level] = {"false": 0, "true": 1}
            return Axis(column, levels, _numbers(column, [flags.get(x, x) for x in levels]))
        return Axis(column, levels)
    if given:
        return Axis(column, numbers=tuple(dict.fromkeys(_numbers(column, given))))
    assert model.description
    if column in model.description.vectors:
        return Axis(column, vector=np.array(model.description.vectors[column]))
    summary = model.description.numbers[column]
    if summary.two_valued:
        return Axis(column, numbers=(summary.low, summary.high))
    return Axis(
        column, numbers=_around_mean(summary) if column in options.groups else (summary.mean,)
    )


def combinations(axes: Sequence[Axis]) -> list[dict[str, str | float]]:
    """In the order of `rows`: the first axis varies fastest."""
    names, values = [axis.column for axis in axes], [axis.values for axis in reversed(axes)]
    return [dict(zip(names, reversed(cell), strict=True)) for cell in itertools.product(*values)]


def size(axes: Sequence[Axis]) -> int:
    return math.prod(map(len, axes))


def positions(axes: Sequence[Axis], rows: Indices) -> Iterator[Indices]:
    """Each axis's position in these rows of their grid."""
    for axis in axes:
        rows, position = np.divmod(rows, len(axis))
        yield position


def rows(axes: Sequence[Axis], step: int) -> Iterator[tuple[Indices, Sample]]:
    """All combinations of the axes' values, some at a time, with their places in the grid."""
    if (count := size(axes)) > MAX_GRID:
        raise too_large(
            f"The reference grid has more than {MAX_GRID:,} combinations of "
            f"{listing([axis.column for axis in axes if len(axis) > 1])}. Hold some of them at one "
            "value with `at`. For classes, a `scale` of link needs no such grid.",
            "at",
        )
    for start in range(0, count, step):
        heartbeat()
        places = np.arange(start, min(start + step, count))
        sample = Sample(places - start)
        for axis, position in zip(axes, positions(axes, places), strict=True):
            sample = axis.assigned(sample, position)
        yield places, sample


def check_size(results: int, estimates: int, parameters: int) -> None:
    most = min(MAX_RESULTS, MAX_GRADIENTS // parameters)
    if results > MAX_RESULTS or estimates > most:
        count, limit = (results, MAX_RESULTS) if results > MAX_RESULTS else (estimates, most)
        raise too_large(
            f"This asks for {min(count, 10**18):,} estimates, and the limit is {limit:,}. Choose "
            "some levels with `at`, or name fewer columns in `variable` and `by`.",
            "at",
        )


def too_large(message: str, param: str) -> InputError:
    return InputError(message, code="grid_too_large", param=param)


def check_defined(matrix: Floats, names: Sequence[str]) -> None:
    if undefined := np.flatnonzero(~np.isfinite(matrix).all(axis=0)).tolist():
        raise InputError(
            f"{listing(list(dict.fromkeys(names[index] for index in undefined)))} does not exist "
            "at these values. Set `at` to values for which it does.",
            code="outside_domain",
            param="at",
        )


def value_text(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return str(level_text(value)) if value.is_integer() and abs(value) < 1e15 else f"{value:.7g}"


def _around_mean(summary: NumberSummary) -> tuple[float, ...]:
    values = summary.mean + np.nan_to_num(summary.sd) * np.array([-1, 0, 1])
    return tuple(np.unique(np.clip(values, summary.low, summary.high)).tolist())


def _known_levels(column: str, given: list[Level], known: tuple[str, ...]) -> tuple[str, ...]:
    wanted = [str(level_text(level)) for level in given]
    found = find_levels(wanted, known)
    if unknown := [name for name, level in zip(wanted, found, strict=True) if level is None]:
        raise InputError(
            f"{column} had no level {listing(unknown)} in the fit. In `at`, give it some of "
            f"{listing(known, 30)}.",
            code="unknown_level",
            param="at",
        )
    return tuple(dict.fromkeys(map(str, found)))


def _numbers(column: str, given: Sequence[Level]) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, given))
    except (ValueError, OverflowError):
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        message = f"{column} is a number in this fit. In `at`, give it plain numbers."
        raise InputError(message, code="not_numeric", param="at")
    return numbers
