"""Tells copies of training texts from other traffic.

Held-out texts are never copies, so only the other texts can be compared with them.
"""

import numpy as np
from torch import Tensor

from headwater_models.classifier.inference.reference import NEIGHBORS, Floats, Reference, unit

COPY_SIMILARITY = 1.0
# A copy's distance to its nearest training text is under this share of the mean to its neighbors.
# A fixed cosine would not do: a tuned encoder puts all the texts of a class very close together.
_COPY_DISTANCE = 0.02


def similarities_of(reference: Reference, vectors: Tensor) -> Floats:
    """As `Reference.similarity`, but `COPY_SIMILARITY` for a copy."""
    cosines = unit(vectors) @ reference.vectors.T
    nearest = cosines.topk(min(NEIGHBORS, cosines.shape[1])).values.double().numpy()
    similarities = nearest.mean(1)
    is_copy = 1 - nearest[:, 0] <= _COPY_DISTANCE * (1 - similarities)
    return np.where(is_copy, COPY_SIMILARITY, similarities)
