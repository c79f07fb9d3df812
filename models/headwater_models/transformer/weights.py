"""A checkpoint's tensors, made into the layers that the packed forward pass calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.errors import InputError
from headwater_models.transformer.architectures import Architecture
from headwater_models.transformer.checkpoint import Checkpoint
from headwater_models.transformer.kinds import Kind
from headwater_models.transformer.linear import Activation, Linear, PlainLinear, make_linear

# int8 layers take and return fp32, so they are not listed.
HALF_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}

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
    """Separate from `qkv` only in the last block, where few rows may need a query."""
    qkv: Linear
    attention_out: Linear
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


@dataclass
class WeightReader:
    """Tables, final norm and heads stay in fp32 at any precision, as does a decoder's residual
    stream: rounding those would distort a language model's probabilities."""

    _checkpoint: Checkpoint
    _architecture: Architecture
    _dtype: torch.dtype
    _device: torch.device
    _make: Callable[[Affine], Linear]

    def __post_init__(self) -> None:
        self._names = self._architecture.names
        self._stream = torch.float32 if self._architecture.causal else self._dtype
        self._nbytes = 0

    def read(self, config: Any, kind: Kind) -> Weights:
        names = self._names
        # Of two tied weights, a checkpoint may store either one.
        stored_as_head = (
            config.tie_word_embeddings and f"{names.words}.weight" not in self._checkpoint
        )
        table = names.vocabulary_head if stored_as_head else names.words
        words = self._table_of_size(table, config.vocab_size)
        # Packing the head needs the most temporary memory, so it is done first.
        predicts = kind in ("causal_lm", "masked_lm")
        vocabulary_head = self._vocabulary_head(config, words, stored_as_head) if predicts else []
        layers, length = config.num_hidden_layers, config.max_position_embeddings
        return Weights(
            words=words,
            positions=self._table_of_size(names.positions, length) if names.positions else None,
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
        architecture, names = self._architecture, self._names
        prefix = f"{names.block}.{index}."

        def read(modules: Sequence[str], biased: bool) -> Affine:
            weight, *more = (self._tensor(f"{prefix}{name}.weight") for name in modules)
            weight = (torch.cat([weight, *more]) if more else weight).to(self._dtype)
            biases = [self._tensor(f"{prefix}{name}.bias") for name in modules if biased]
            bias = torch.cat(biases).to(self._dtype) if biased else None
            return Affine(prefix + modules[0], weight.T if names.transposed else weight, bias)

        def mlp(name: str, activation: Activation, follows: Activation | None = None) -> Linear:
            affine = read([name], architecture.mlp_bias)
            return self._linear(replace(affine, activation=activation, follows=follows))

        attention_out, qkv = (
            read(one, architecture.attention_bias) for one in ([names.attention_out], names.qkv)
        )
        split = attention_out.weight.shape[1] if last else 0

        def project(rows: slice) -> Linear:
            bias = None if qkv.bias is None else qkv.bias[rows]
            return self._linear(Affine(qkv.name, qkv.weight[rows], bias))

        ungated: Activation = "none" if names.gate else architecture.activation
        return Block(
            query=project(slice(split)) if last else None,
            qkv=project(slice(split, None)),
            attention_out=self._linear(attention_out),
            attention_norm=self._norm(prefix + names.attention_norm, self._stream),
            gate=mlp(names.gate, architecture.activation) if names.gate else None,
            up=mlp(names.up, ungated),
            down=mlp(names.down, "none", follows=ungated),
            mlp_norm=self._norm(prefix + names.mlp_norm, self._stream),
        )

    def _vocabulary_head(self, config: Any, words: Tensor, stored_as_head: bool) -> list[Layer]:
        names = self._names
        layers: list[Layer] = []
        if names.transform:
            dense, norm = names.transform
            activation = self._architecture.transform_activation or self._architecture.activation
            layers += [self._small_linear(dense, activation), self._norm(norm)]
        own = f"{names.vocabulary_head}.weight"
        tied = stored_as_head or (config.tie_word_embeddings and own not in self._checkpoint)
        bias = None
        if names.vocabulary_bias:
            stored = (name for name in names.vocabulary_bias if name in self._checkpoint)
            bias = self._tensor(next(stored, names.vocabulary_bias[-1]))
        head = make_linear(words if tied else self._tensor(own), bias)
        self._nbytes += head.nbytes
        return [*layers, head]

    def _class_head(self, labels: int) -> list[Layer]:
        self._table_of_size(self._names.class_head[-1][0], labels)
        return [self._small_linear(name, activation) for name, activation in self._names.class_head]

    def _small_linear(self, name: str, activation: Activation) -> Linear:
        bias = None if self._architecture.causal else self._tensor(f"{name}.bias")
        return PlainLinear(self._table(name), bias, activation)

    def _linear(self, affine: Affine) -> Linear:
        layer = self._make(affine)
        self._nbytes += layer.nbytes
        return layer

    def _norm(self, name: str, dtype: torch.dtype = torch.float32) -> Norm:
        bias = None if self._architecture.rms_norm else self._tensor(f"{name}.bias").to(dtype)
        return Norm(self._tensor(f"{name}.weight").to(dtype), bias, self._architecture.epsilon)

    def _table_of_size(self, name: str, rows: int) -> Tensor:
        table = self._table(name)
        if len(table) != rows:
            raise InputError(
                f"Its config gives {name} {rows:,} rows, and its weights {len(table):,}. "
                "Use the config and weights of the same model.",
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
