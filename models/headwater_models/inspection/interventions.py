"""Switching heads off, and reading each block's output.

Both make a shallow copy of the network with some layers wrapped. The ordinary pass is untouched.
"""

import copy
from collections.abc import Callable, Collection
from dataclasses import replace

import torch
from torch import Tensor

from headwater_models.transformer.forward import PackedNetwork
from headwater_models.transformer.network import Segment
from headwater_models.transformer.weights import Block


def without_heads(network: PackedNetwork, heads: Collection[tuple[int, int]]) -> PackedNetwork:
    """The output of each (layer, head) becomes zero, at every position, before it is projected."""

    def ablated(layer: int, block: Block) -> Block:
        if not (off := [head for at, head in heads if at == layer]):
            return block

        def attention_out(x: Tensor, residual: Tensor) -> Tensor:
            x.view(len(x), network.geometry.heads, -1)[:, off] = 0
            return block.attention_out(x, residual)

        return replace(block, attention_out=attention_out)

    return _with_blocks(network, ablated)


def logit_lens(network: PackedNetwork, segment: Segment) -> Tensor:
    """(layers, vocabulary): each block's output for one token, through the final norm and head."""
    assert len(segment) == 1 and network.weights.final_norm is not None
    outputs: list[Tensor] = []

    def recorded(_: int, block: Block) -> Block:
        def down(x: Tensor, residual: Tensor) -> Tensor:
            outputs.append(block.down(x, residual))
            return outputs[-1].clone()

        return replace(block, down=down)

    _with_blocks(network, recorded).states([segment])
    return network.logits(network.weights.final_norm(torch.cat(outputs))).cpu()


def _with_blocks(network: PackedNetwork, change: Callable[[int, Block], Block]) -> PackedNetwork:
    changed = copy.copy(network)
    blocks = [change(layer, block) for layer, block in enumerate(network.weights.blocks)]
    changed.weights = replace(network.weights, blocks=blocks)
    return changed
