"""Dropout that draws one random number for a whole mask.

On a CPU, drawing a number for every activation is serial and slow, and dropout inside attention
rules out the fused kernel.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

POOL = 2**22


@cache
def _pool(rate: float) -> Tensor:
    draws = torch.rand(POOL, generator=torch.Generator().manual_seed(0))
    return (draws >= rate) / (1 - rate)


class SlicedDropout(nn.Module):
    """Each mask is a slice, at a random offset, of one long mask."""

    p = 0.0  # transformers' attention reads this, and then applies no dropout of its own

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, hidden: Tensor) -> Tensor:
        size = hidden.numel()
        if not self.training or not hidden.is_cpu or size > POOL * 7 // 8:
            return functional.dropout(hidden, self.rate, self.training)
        start = int(torch.randint(POOL - size, ()))
        return hidden * _pool(self.rate)[start : start + size].view(hidden.shape)


def slice_dropout(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Dropout) and 0 < child.p < 1:
                setattr(parent, name, SlicedDropout(child.p))
