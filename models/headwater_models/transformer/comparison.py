"""How far a lower precision's outputs are from fp32. Does not import torch."""

from dataclasses import dataclass
from typing import Literal

Measure = Literal[
    "total_variation", "largest_probability", "standard_deviations", "cosine_distance"
]

# The largest allowed mean over the probe's rows.
TOLERANCES: dict[Measure, float] = {
    "total_variation": 0.02,  # between distributions over labels or over the vocabulary
    "largest_probability": 0.02,  # the largest change of any label of a multi-label model
    "standard_deviations": 0.03,  # a numeric model's change, in SDs of its predictions
    "cosine_distance": 0.005,  # between embeddings
}


@dataclass(frozen=True)
class PrecisionProbe:
    precision: str
    measure: Measure
    rows: int
    mean: float
    largest: float
    tolerance: float
    passed: bool
