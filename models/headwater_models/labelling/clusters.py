"""Picks texts that differ from one another: one from each cluster of their vectors."""

import torch
from torch import Tensor

ROUNDS = 8


def representatives(vectors: Tensor, count: int) -> Tensor:
    """The positions of `count` unit vectors, each the most central of its k-means cluster.

    The largest cluster comes first. The same vectors always give the same answer.
    """
    if len(vectors) <= count or not count:
        return torch.arange(min(len(vectors), count))
    centres = vectors[_spread_out(vectors, count)]
    for _ in range(ROUNDS):
        clusters = (vectors @ centres.T).argmax(1)
        sums = torch.zeros_like(centres).index_add_(0, clusters, vectors)
        centres = torch.nn.functional.normalize(sums + 1e-6 * centres, dim=1)
    similarities = centres @ vectors.T
    chosen = []
    for cluster in clusters.bincount(minlength=count).argsort(descending=True, stable=True):
        chosen.append(position := similarities[cluster].argmax())
        similarities[:, position] = -torch.inf
    return torch.stack(chosen)


def _spread_out(vectors: Tensor, count: int) -> list[int]:
    """The starting centres of k-means++ (Arthur and Vassilvitskii 2007)."""
    generator, chosen = torch.Generator().manual_seed(0), [0]
    distances = torch.full((len(vectors),), torch.inf)
    while len(chosen) < count:
        distances = distances.minimum((1 - vectors @ vectors[chosen[-1]]).clamp(min=1e-9))
        chosen.append(int(torch.multinomial(distances, 1, generator=generator)))
    return chosen
