"""Pools token states into one vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.transformer.network import Network
from headwater_models.transformer.tokens import Tokens
from headwater_models.transformer.weights import Layer

Mode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]

_ONE_ROW: dict[tuple[Mode, ...], list[int]] = {("cls",): [0], ("lasttoken",): [-1]}


@dataclass(frozen=True)
class Pooling:
    modes: tuple[Mode, ...] = ("mean",)
    layers: tuple[Layer, ...] = ()
    """Applied to the pooled vector, such as sentence-transformers' Dense modules."""
    normalize: bool = False
    max_length: int | None = None
    """The longest input that the model was made for."""
    lowercase: bool = False
    """Whether texts are to be lowercased before they are tokenized."""
    dimensions: int | None = None
    """How many leading dimensions the model keeps by default, after normalising."""
    unsupported: str | None = None
    """A part of the model that is left out here, so that the vectors are not the model's own."""

    def output_width(self, width: int) -> int:
        """The length of a vector before `dimensions` applies, given the network's width."""
        x = torch.ones(1, width * len(self.modes))
        for layer in self.layers:
            x = layer(x)
        return x.shape[1]


@dataclass(frozen=True)
class Pooler:
    """Maps sequences to (sequences, width). Calls of equal poolers can share a batch."""

    network: Network
    pooling: Pooling

    def __call__(self, sequences: Sequence[Tokens]) -> Tensor:
        modes = self.pooling.modes
        states = self.network.states([tokens.segment(_ONE_ROW.get(modes)) for tokens in sequences])
        x = torch.cat([torch.stack([pool(one, mode) for one in states]) for mode in modes], dim=1)
        x = x.cpu()
        for layer in self.pooling.layers:
            x = layer(x)
        return F.normalize(x, dim=1) if self.pooling.normalize else x


def pool(states: Tensor, mode: Mode) -> Tensor:
    """(tokens, width) -> (width,)"""
    match mode:
        case "cls":
            return states[0]
        case "lasttoken":
            return states[-1]
        case "max":
            return states.amax(0)
        case "mean":
            return states.mean(0)
        case "mean_sqrt_len_tokens":
            return states.sum(0).div_(len(states) ** 0.5)
        case "weightedmean":
            weights = torch.arange(1.0, len(states) + 1, device=states.device)
            return weights @ states / weights.sum()
