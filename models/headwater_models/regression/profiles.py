"""A fit's predictions along one or two columns, with the other columns held fixed."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from headwater_models.regression.design.sample import Categories, Sample
from headwater_models.regression.model import Model
from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.prediction import predicted


def profile(
    model: Model, sample: Sample, varied: Mapping[str, Floats | Categories], confidence: float
) -> dict[str, Floats]:
    """Other numbers are at their means, and categories at their reference levels."""
    first = next(iter(varied.values()))
    size = len(first.codes if isinstance(first, Categories) else first)
    average = partial(np.average, axis=0, weights=sample.counts)
    numbers = {name: np.full(size, average(sample.number(name))) for name in sample.numbers}
    levels = model.layout.declared.levels
    grid = Sample(
        np.arange(size),
        numbers | {name: one for name, one in varied.items() if not isinstance(one, Categories)},
        {name: Categories(np.zeros(size, np.intp), known) for name, known in levels.items()}
        | {name: one for name, one in varied.items() if isinstance(one, Categories)},
        {
            name: np.broadcast_to(average(vectors[sample.rows]), (size, vectors.shape[1]))
            for name, vectors in sample.vectors.items()
        },
    )
    return predicted(model, grid, model.layout.encode(grid).matrix, confidence)
