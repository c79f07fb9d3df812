"""What a stored fit keeps of its rows, so that marginal means need no data."""

from dataclasses import dataclass, field

import numpy as np

from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import Specification
from headwater_models.regression.design.variables import Variable
from headwater_models.regression.numerics.frequencies import mean_and_deviation


@dataclass(frozen=True)
class NumberSummary:
    mean: float
    sd: float  # with the divisor n - 1
    low: float
    high: float
    two_valued: bool  # it takes only `low` and `high`, so emmeans treats it as a category


@dataclass(frozen=True)
class Description:
    """Of the table's own columns, before any transform. It counts cases, and ignores weights."""

    numbers: dict[str, NumberSummary]
    levels: dict[str, dict[str, int]]  # each category's levels in their order, with their cases
    vectors: dict[str, list[float]] = field(default_factory=dict)  # each text's mean embedding
    offset: float | None = None  # its mean


def describe_rows(specification: Specification, sample: Sample) -> Description:
    numbers, levels = {}, {}
    exposures = specification.offset.sources if specification.offset else ()
    for name in [*specification.columns("number"), *exposures]:
        values = sample.number(name)
        low, high = float(values.min()), float(values.max())
        two_valued = low < high and not ((low < values) & (values < high)).any()
        moments = mean_and_deviation(values, sample.counts)
        numbers[name] = NumberSummary(*moments, low, high, two_valued)
    for name in specification.columns("category"):
        category = sample.category(name)
        cases = np.bincount(category.codes, sample.counts)
        levels[name] = {category.levels[code]: int(cases[code]) for code in np.flatnonzero(cases)}
    vectors = {
        name: np.average(embeddings[sample.rows], axis=0, weights=sample.counts).tolist()
        for name, embeddings in sample.vectors.items()
    }
    offset = None
    if specification.offset:
        offsets = Variable.of(specification.offset).values(sample)
        offset = float(np.average(offsets, weights=sample.counts))
    return Description(numbers, levels, vectors, offset)
