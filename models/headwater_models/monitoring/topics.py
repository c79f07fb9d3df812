"""Groups texts into topics by their vectors."""

import numpy as np
from torch import Tensor

from headwater_models.classifier.inference.reference import unit

FEWEST_TEXTS = 3
# Two groups are merged while the mean cosine between their texts is above this.
_LEAST_COSINE = 0.2


def group_by_topic(vectors: Tensor, center: Tensor) -> list[list[int]]:
    """Each group's rows, with the largest group first and its most typical row first.

    `center`, the mean of the training texts, is subtracted first: encoders differ in how much all
    of their vectors have in common. A text with too few like it is in no group, unless all are.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    centered = unit(unit(vectors) - center).double()
    cosines = (centered @ centered.T).numpy()
    distances = np.maximum(1 - cosines[np.triu_indices(len(cosines), 1)], 0)
    numbers = fcluster(linkage(distances, "average"), 1 - _LEAST_COSINE, "distance")
    groups = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    topics = [rows for rows in groups if len(rows) >= FEWEST_TEXTS] or [np.arange(len(cosines))]
    return [
        rows[np.argsort(-cosines[np.ix_(rows, rows)].sum(1), kind="stable")].tolist()
        for rows in sorted(topics, key=len, reverse=True)
    ]
