"""A fit's predictions along one or two columns, with the other columns held fixed."""

from functools import partial

import numpy as np

from headwater_models.regression.design.sample import Categories, Sample
from headwater_models.regression.model import Model
from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.prediction import predicted


def profile(
    model: Model, sample: Sample, varied: dict[str, Floats], confidence: float
) -> dict[str, Floats]:
    """Other numbers are at their means, and categories at their reference levels."""
    size = len(next(iter(varied.values())))
    average = partial(np.average, axis=0, weights=sample.counts)
    numbers = {name: np.full(size, average(sample.number(name))) for name in sample.numbers}
    levels = model.layout.declared.levels
    grid = Sample(
        np.arange(size),
        numbers | varied,
        {name: Categories(np.zeros(size, np.intp), known) for name, known in levels.items()},
        {
            name: np.broadcast_to(average(vectors[sample.rows]), (size, vectors.shape[1]))
            for name, vectors in sample.vectors.items()
        },
    )
    return predicted(model, grid, model.layout.encode(grid).matrix, confidence)
