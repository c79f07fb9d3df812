"""Arithmetic on attention maps. The last two axes are always (query, key)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from headwater_models.inspection.summary import HeadSummary


def merge(maps: Tensor, owner: Tensor) -> Tensor:
    """Maps between words, where token `i` belongs to word `owner[i]`.

    Attention to a word is the sum over its tokens and attention from it is their mean, so rows
    still sum to 1 (Clark et al. 2019, section 4.1).
    """
    sizes = owner.bincount()
    *leading, tokens, _ = maps.shape
    to_words = maps.new_zeros(*leading, tokens, len(sizes)).index_add_(-1, owner, maps)
    summed = maps.new_zeros(*leading, len(sizes), len(sizes)).index_add_(-2, owner, to_words)
    return summed / sizes[:, None]


def roll(maps: Tensor, below: Tensor | None) -> Tensor:
    """Rollout through a layer with these (heads, n, n) maps, given the rollout below it.

    The residual stream counts for half at each layer (Abnar and Zuidema 2020).
    """
    mixing = (maps.mean(0) + torch.eye(maps.shape[-1], device=maps.device)) / 2
    return mixing if below is None else mixing @ below


def summarize(
    maps: Tensor, layer: int, heads: Sequence[int], identities: Tensor, special: Tensor
) -> list[HeadSummary]:
    """Describe each (n, n) map. Positions with equal `identities` hold the same token or word."""
    position = torch.arange(maps.shape[-1])
    distances = (position[:, None] - position).abs()
    earlier_copy = (identities[:, None] == identities).tril(-1) & ~special[:, None]
    after_copy = earlier_copy.roll(1, dims=-1)  # nothing wraps round: the last column is empty
    repeated = after_copy.any(-1)
    return [
        HeadSummary(
            layer=layer,
            head=head,
            entropy_bits=torch.special.entr(weights).sum(-1).mean().item() / math.log(2),
            distance=(weights * distances).sum(-1).mean().item(),
            previous=_mean(weights.diagonal(-1)),
            same=weights.diagonal().mean().item(),
            next=_mean(weights.diagonal(1)),
            first=weights[:, 0].mean().item(),
            special=weights[:, special].sum(-1).mean().item(),
            induction=_mean((weights * after_copy).sum(-1)[repeated]),
        )
        for head, weights in zip(heads, maps, strict=True)
    ]


def _mean(values: Tensor) -> float | None:
    return values.mean().item() if len(values) else None
