"""Nearest neighbours in a static table."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize


def directions(table: Tensor, words: Sequence[Sequence[int]]) -> Tensor:
    """For each word, given as token ids, the normalised mean of its tokens' rows."""
    return normalize(torch.stack([table[list(ids)].float().mean(0) for ids in words]))


def nearest(
    table: Tensor, words: Sequence[Sequence[int]], top_k: int, excluded: Collection[int]
) -> list[list[tuple[int, float]]]:
    """The (id, cosine) of the rows nearest to each word. A one-token word's own row is skipped."""
    table = table.float()
    queries = directions(table, words)
    # Dividing afterwards avoids a normalised copy of the table.
    cosines = (queries @ table.T / table.norm(dim=1).clamp_min(1e-12)).clamp(-1, 1)
    cosines[:, list(excluded)] = -torch.inf
    for row, ids in zip(cosines, words, strict=True):
        if len(ids) == 1:
            row[ids[0]] = -torch.inf
    best = cosines.topk(min(top_k, len(table)))
    return [
        [(index, cosine) for index, cosine in zip(indices, values, strict=True) if cosine >= -1]
        for indices, values in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]
