"""A checkpoint's tensors, made into the layers that the packed forward pass calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.errors import InputError
from headwater_models.transformer.architectures import Blueprint
from headwater_models.transformer.checkpoint import Checkpoint
from headwater_models.transformer.kinds import Kind
from headwater_models.transformer.linear import Activation, Linear, PlainLinear, make_linear

DTYPES = {
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "int8": torch.float32,
}

Layer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Affine:
    """One of a block's linear layers, before it is packed."""

    name: str
    weight: Tensor  # (outputs, inputs)
    bias: Tensor | None
    activation: Activation = "none"
    follows: Activation | None = None
    """The activation that its input comes straight from. A gated product counts as "none"."""


def make_float(affine: Affine) -> Linear:
    return make_linear(affine.weight, affine.bias, affine.activation)


@dataclass(frozen=True)
class Norm:
    weight: Tensor
    bias: Tensor | None  # None for RMS norm
    epsilon: float

    def __call__(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return F.rms_norm(x, self.weight.shape, self.weight, self.epsilon)
        return torch.layer_norm(x, self.weight.shape, self.weight, self.bias, self.epsilon)


@dataclass(frozen=True)
class Block:
    query: Linear | None
    """Apart only in the last block, where few rows may need a query."""
    qkv: Linear
    mix: Linear
    attention_norm: Norm
    gate: Linear | None
    up: Linear
    down: Linear
    mlp_norm: Norm


@dataclass(frozen=True)
class Weights:
    words: Tensor
    positions: Tensor | None
    types: Tensor | None
    embedding_norm: Norm | None
    blocks: list[Block]
    final_norm: Norm | None
    vocabulary_head: list[Layer]
    class_head: list[Layer]
    stream: torch.dtype
    """The dtype of the residual stream."""
    nbytes: int


class WeightReader:
    """Tables, final norm and heads stay in fp32 at any precision, as does a decoder's residual
    stream: rounding those is what spoils a language model's probabilities."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        blueprint: Blueprint,
        precision: str,
        device: torch.device,
        make: Callable[[Affine], Linear] = make_float,
    ) -> None:
        self._checkpoint = checkpoint
        self._blueprint = blueprint
        self._names = blueprint.names
        self._device = device
        self._make = make
        self._dtype = DTYPES[precision]
        self._stream = torch.float32 if blueprint.causal else self._dtype
        self._nbytes = 0

    def read(self, config: Any, kind: Kind) -> Weights:
        names = self._names
        words = self._sized(names.words, config.vocab_size)
        # The head's packing needs the most spare memory, so it goes while little else is held.
        predicts = kind in ("causal_lm", "masked_lm")
        vocabulary_head = self._vocabulary_head(config, words) if predicts else []
        layers, length = config.num_hidden_layers, config.max_position_embeddings
        return Weights(
            words=words,
            positions=self._sized(names.positions, length) if names.positions else None,
            types=self._table(names.types) if names.types else None,
            embedding_norm=self._norm(names.embedding_norm) if names.embedding_norm else None,
            blocks=[self._block(index, last=index == layers - 1) for index in range(layers)],
            final_norm=self._norm(names.final_norm) if names.final_norm else None,
            vocabulary_head=vocabulary_head,
            class_head=self._class_head(config.num_labels) if kind == "classifier" else [],
            stream=self._stream,
            nbytes=self._nbytes,
        )

    def _block(self, index: int, *, last: bool) -> Block:
        blueprint, names = self._blueprint, self._names
        under = f"{names.block}.{index}."

        def read(modules: Sequence[str], biased: bool) -> Affine:
            weight, *more = (self._tensor(f"{under}{name}.weight") for name in modules)
            weight = (torch.cat([weight, *more]) if more else weight).to(self._dtype)
            biases = [self._tensor(f"{under}{name}.bias") for name in modules if biased]
            bias = torch.cat(biases).to(self._dtype) if biased else None
            return Affine(under + modules[0], weight.T if names.transposed else weight, bias)

        def mlp(name: str, activation: Activation, follows: Activation | None = None) -> Linear:
            affine = read([name], blueprint.mlp_bias)
            return self._linear(replace(affine, activation=activation, follows=follows))

        mix, qkv = (read(one, blueprint.attention_bias) for one in ([names.mix], names.qkv))
        split = mix.weight.shape[1] if last else 0

        def project(rows: slice) -> Linear:
            bias = None if qkv.bias is None else qkv.bias[rows]
            return self._linear(Affine(qkv.name, qkv.weight[rows], bias))

        ungated: Activation = "none" if names.gate else blueprint.activation
        return Block(
            query=project(slice(split)) if last else None,
            qkv=project(slice(split, None)),
            mix=self._linear(mix),
            attention_norm=self._norm(under + names.attention_norm, self._stream),
            gate=mlp(names.gate, blueprint.activation) if names.gate else None,
            up=mlp(names.up, ungated),
            down=mlp(names.down, "none", follows=ungated),
            mlp_norm=self._norm(under + names.mlp_norm, self._stream),
        )

    def _vocabulary_head(self, config: Any, words: Tensor) -> list[Layer]:
        names = self._names
        layers: list[Layer] = []
        if names.transform:
            dense, norm = names.transform
            activation = self._blueprint.transform_activation or self._blueprint.activation
            layers += [self._small_linear(dense, activation), self._norm(norm)]
        own = f"{names.vocabulary_head}.weight"
        tied = config.tie_word_embeddings and own not in self._checkpoint
        bias = None
        if names.vocabulary_bias:
            stored = (name for name in names.vocabulary_bias if name in self._checkpoint)
            bias = self._tensor(next(stored, names.vocabulary_bias[-1]))
        head = make_linear(words if tied else self._tensor(own), bias)
        self._nbytes += head.nbytes
        return [*layers, head]

    def _class_head(self, labels: int) -> list[Layer]:
        self._sized(self._names.class_head[-1][0], labels)
        return [self._small_linear(name, activation) for name, activation in self._names.class_head]

    def _small_linear(self, name: str, activation: Activation) -> Linear:
        bias = None if self._blueprint.causal else self._tensor(f"{name}.bias")
        return PlainLinear(self._table(name), bias, activation)

    def _linear(self, affine: Affine) -> Linear:
        layer = self._make(affine)
        self._nbytes += layer.nbytes
        return layer

    def _norm(self, name: str, dtype: torch.dtype = torch.float32) -> Norm:
        bias = None if self._blueprint.rms_norm else self._tensor(f"{name}.bias").to(dtype)
        return Norm(self._tensor(f"{name}.weight").to(dtype), bias, self._blueprint.epsilon)

    def _sized(self, name: str, rows: int) -> Tensor:
        table = self._table(name)
        if len(table) != rows:
            raise InputError(
                f"Its config gives {name} {rows:,} rows, and its weights {len(table):,}. "
                "Supply files that belong together.",
                code="damaged_model",
                param="model",
            )
        return table

    def _table(self, name: str) -> Tensor:
        table = self._tensor(f"{name}.weight")
        self._nbytes += table.nbytes
        return table

    def _tensor(self, name: str) -> Tensor:
        return self._checkpoint[name].to(self._device)
