"""A checkpoint's tensors, made into the layers that the packed forward pass calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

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
LinearMaker = Callable[[Tensor, Tensor | None, Activation], Linear]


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
        make: LinearMaker = make_linear,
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
        words = self._table(names.words)
        # The head's packing needs the most spare memory, so it goes while little else is held.
        predicts = kind in ("causal_lm", "masked_lm")
        vocabulary_head = self._vocabulary_head(config, words) if predicts else []
        layers = config.num_hidden_layers
        return Weights(
            words=words,
            positions=self._table(names.positions) if names.positions else None,
            types=self._table(names.types) if names.types else None,
            embedding_norm=self._norm(names.embedding_norm) if names.embedding_norm else None,
            blocks=[self._block(index, last=index == layers - 1) for index in range(layers)],
            final_norm=self._norm(names.final_norm) if names.final_norm else None,
            vocabulary_head=vocabulary_head,
            class_head=self._class_head() if kind == "classifier" else [],
            stream=self._stream,
            nbytes=self._nbytes,
        )

    def _block(self, index: int, *, last: bool) -> Block:
        blueprint, names = self._blueprint, self._names
        under = f"{names.block}.{index}."

        def affine(modules: Sequence[str], biased: bool) -> tuple[Tensor, Tensor | None]:
            weight = torch.cat([self._tensor(f"{under}{name}.weight") for name in modules])
            biases = [self._tensor(f"{under}{name}.bias") for name in modules if biased]
            return weight.T if names.transposed else weight, torch.cat(biases) if biased else None

        def mlp(name: str, activation: Activation = "none") -> Linear:
            return self._linear(*affine([name], blueprint.mlp_bias), activation)

        mix, mix_bias = affine([names.mix], blueprint.attention_bias)
        weight, bias = affine(names.qkv, blueprint.attention_bias)
        split = mix.shape[1] if last else 0

        def project(rows: slice) -> Linear:
            return self._linear(weight[rows], None if bias is None else bias[rows])

        return Block(
            query=project(slice(split)) if last else None,
            qkv=project(slice(split, None)),
            mix=self._linear(mix, mix_bias),
            attention_norm=self._norm(under + names.attention_norm, self._stream),
            gate=mlp(names.gate, blueprint.activation) if names.gate else None,
            up=mlp(names.up, "none" if names.gate else blueprint.activation),
            down=mlp(names.down),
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

    def _class_head(self) -> list[Layer]:
        return [self._small_linear(name, activation) for name, activation in self._names.class_head]

    def _small_linear(self, name: str, activation: Activation) -> Linear:
        bias = None if self._blueprint.causal else self._tensor(f"{name}.bias")
        return PlainLinear(self._table(name), bias, activation)

    def _linear(
        self, weight: Tensor, bias: Tensor | None, activation: Activation = "none"
    ) -> Linear:
        bias = None if bias is None else bias.to(self._dtype)
        layer = self._make(weight.to(self._dtype), bias, activation)
        self._nbytes += layer.nbytes
        return layer

    def _norm(self, name: str, dtype: torch.dtype = torch.float32) -> Norm:
        bias = None if self._blueprint.rms_norm else self._tensor(f"{name}.bias").to(dtype)
        return Norm(self._tensor(f"{name}.weight").to(dtype), bias, self._blueprint.epsilon)

    def _table(self, name: str) -> Tensor:
        table = self._tensor(f"{name}.weight")
        self._nbytes += table.nbytes
        return table

    def _tensor(self, name: str) -> Tensor:
        return self._checkpoint[name].to(self._device)
