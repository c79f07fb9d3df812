"""How a layer's attention depends on positions: masks, rotation and a bias by distance."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from headwater_models.transformer.architectures import Architecture, UntunedError

# Other types of scaling change the rotation with the length of the text.
_STATIC_ROPE = ("default", "linear", "llama3", "yarn")


@dataclass(frozen=True, eq=False)
class Rotary:
    """Rotary positions (Su et al. 2021), as a product of complex numbers.

    transformers pairs dimension i with i + len(rates). The weights are stored in `order`, which
    puts the two side by side.
    """

    rates: Tensor
    gain: float
    order: Tensor  # (head_dim,)

    def turns(self, positions: Tensor) -> Tensor:
        """(tokens, 1, len(rates)), complex."""
        angles = positions[:, None, None] * self.rates
        return torch.complex(angles.cos(), angles.sin()).mul_(self.gain)


def rotate_(heads: Tensor, count: int, turns: Tensor) -> None:
    """Rotate the first `count` heads of (tokens, heads, head_dim), in place."""
    part = heads[:, :count, : 2 * turns.shape[-1]]
    exact = part.float()
    exact.view(torch.complex64).mul_(turns)
    if exact is not part:
        part.copy_(exact)


@dataclass(frozen=True, eq=False)
class Pattern:
    """Layers that treat positions alike share one of these, and so their masks and rotation."""

    causal: bool
    window: int | None = None
    rotary: Rotary | None = None
    distance_bias: Tensor | None = None  # (heads, distances), centred on a distance of 0

    def mask(self, queries: Tensor, keys: Tensor) -> Tensor:
        """What to add to the scores between these positions: (heads or 1, queries, keys)."""
        ahead = keys - queries[:, None]
        if self.distance_bias is not None:
            return self.distance_bias[:, ahead + self.distance_bias.shape[1] // 2]
        hidden = ahead > 0 if self.window is None else ahead.abs() > self.window
        return torch.where(hidden, -torch.inf, 0.0)[None]


def rotary_of(
    config: Any, architecture: Architecture, layer_type: str, head_dim: int, device: torch.device
) -> Rotary:
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    by_type = layer_type in config.rope_parameters
    rope = config.rope_parameters[layer_type] if by_type else config.rope_parameters
    size = int(head_dim * rope.get("partial_rotary_factor", 1))
    if rope["rope_type"] not in _STATIC_ROPE:
        raise UntunedError(f"rotary positions of the type `{rope['rope_type'][:40]}`")
    if head_dim % 2 or size % 2 or not size or (size < head_dim) > architecture.partial_rotary:
        raise UntunedError(f"rotary positions on {size} of a head's {head_dim} dimensions")
    rates, gain = 1 / rope["rope_theta"] ** (torch.arange(0, size, 2) / size), 1.0
    if rope["rope_type"] != "default":
        scaled: Any = ROPE_INIT_FUNCTIONS[rope["rope_type"]]
        rates, gain = scaled(config, layer_type=layer_type if by_type else None)
    order = torch.cat([torch.arange(size).view(2, -1).T.flatten(), torch.arange(size, head_dim)])
    return Rotary(rates.to(device), gain, order.to(device))


def bias_by_distance(table: Tensor, context: int) -> Tensor:
    """MPNet's (32 buckets, heads), spread out to (heads, 2 × context + 1).

    Each direction has a bucket for each distance under 8, and 8 that widen up to a distance of 128.
    """
    ahead = torch.arange(-context, context + 1, device=table.device)
    distance = ahead.abs()
    widening = 8 + ((distance.clamp(min=8) / 8).log() / math.log(128 / 8) * 8).long()
    return table.T[
        :, 16 * (ahead > 0) + torch.where(distance < 8, distance, widening.clamp(max=15))
    ]
