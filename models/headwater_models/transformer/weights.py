"""A checkpoint's tensors, made into the layers that the packed forward pass calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice, repeat
from typing import Any

import torch
from torch import Tensor

from headwater_models.errors import InputError
from headwater_models.transformer.architectures import Architecture, Dense, Head
from headwater_models.transformer.checkpoint import Checkpoint
from headwater_models.transformer.linear import ACTIVATIONS, Activation, Affine, Linear, PlainLinear
from headwater_models.transformer.positions import Pattern, bias_by_distance, rotary_of

# int8 layers take and return fp32, so they are not listed.
HALF_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}

Layer = Callable[[Tensor], Tensor]
AddingLayer = Callable[[Tensor, Tensor], Tensor]  # its second argument is added to its output


@dataclass(frozen=True)
class Block:
    pattern: Pattern
    query: Linear | None
    """Separate from `qkv` only in the last block, where few rows may need a query."""
    qkv: Linear
    head_norms: tuple[Layer, ...]
    attention_out: AddingLayer
    attention_norm: Layer
    gate: Linear | None
    up: Linear
    down: AddingLayer
    mlp_norm: Layer


@dataclass(frozen=True)
class Weights:
    words: Tensor
    positions: Tensor | None
    types: Tensor | None
    embedding_norm: Layer | None
    blocks: list[Block]
    final_norm: Layer | None
    vocabulary_head: list[Layer]
    class_head: list[Layer]
    token_head: list[Layer]
    dtype: torch.dtype
    """Of the queries, keys and values."""
    stream: torch.dtype
    """The dtype of the residual stream."""
    nbytes: int


@dataclass
class WeightReader:
    """Tables, final norm and heads stay in fp32 at any precision, as does a residual stream that
    is never normalized: rounding those would distort a language model's probabilities."""

    _checkpoint: Checkpoint
    _architecture: Architecture
    _dtype: torch.dtype
    _device: torch.device
    _make: Callable[[Affine], Linear]

    def __post_init__(self) -> None:
        self._stream = self._dtype if self._architecture.residual == "post_norm" else torch.float32
        self._nbytes = 0

    def read(self, config: Any, kind: str) -> Weights:
        names, patterns = self._architecture, self._patterns(config)
        # Of two tied weights, a checkpoint may store either one.
        stored_as_head = (
            config.tie_word_embeddings and f"{names.words}.weight" not in self._checkpoint
        )
        table = names.vocabulary_head if stored_as_head else names.words
        words = self._table_of_size(table, config.vocab_size)
        # Packing the head needs the most temporary memory, so it is done first.
        predicts = kind in ("causal_lm", "masked_lm")
        vocabulary_head = self._vocabulary_head(config, words, stored_as_head) if predicts else []
        length, labels = config.max_position_embeddings, config.num_labels
        return Weights(
            words=words,
            positions=self._table_of_size(names.positions, length) if names.positions else None,
            types=self._table(names.types) if names.types else None,
            embedding_norm=self._norm(names.embedding_norm) if names.embedding_norm else None,
            blocks=[self._block(config, index, pattern) for index, pattern in enumerate(patterns)],
            final_norm=self._norm(names.final_norm) if names.final_norm else None,
            vocabulary_head=vocabulary_head,
            class_head=self._head(names.class_head, labels) if kind == "classifier" else [],
            token_head=self._head(names.token_head, labels) if kind == "tagger" else [],
            dtype=self._dtype,
            stream=self._stream,
            nbytes=self._nbytes,
        )

    def _patterns(self, config: Any) -> list[Pattern]:
        """One for each layer."""
        family, bias = self._architecture, None
        head_dim = family.head_dim or config.hidden_size // config.num_attention_heads
        if family.distance_bias:
            table = self._table_of_size(family.distance_bias, 32)
            bias = bias_by_distance(table, config.max_position_embeddings)

        @cache
        def pattern(kind: str) -> Pattern:
            window = family.window if kind == "sliding_attention" else None
            rotary = family.rotary and rotary_of(config, family, kind, head_dim, self._device)
            return Pattern(family.causal, window, rotary or None, bias)

        kinds = getattr(config, "layer_types", None) or repeat("full_attention")
        return [pattern(kind) for kind in islice(kinds, config.num_hidden_layers)]

    def _block(self, config: Any, index: int, pattern: Pattern) -> Block:
        family, prefix = self._architecture, f"{self._architecture.block}.{index}."

        def read(modules: Sequence[str], biased: bool) -> Affine:
            weight, *more = (self._tensor(f"{prefix}{name}.weight") for name in modules)
            weight = (torch.cat([weight, *more]) if more else weight).to(self._dtype)
            biases = [self._tensor(f"{prefix}{name}.bias") for name in modules if biased]
            bias = torch.cat(biases).to(self._dtype) if biased else None
            return Affine(prefix + modules[0], weight.T if family.transposed else weight, bias)

        def mlp(name: str, half: int | None = None, **use: Any) -> Linear:
            affine = replace(read([name], family.mlp_bias), **use)
            if half is not None and family.gate == family.up:
                affine = affine.rows(torch.arange(len(affine.weight)).chunk(2)[half])
            return self._linear(affine)

        attention_out = read([family.attention_out], family.out_bias)
        qkv, width = read(family.qkv, family.qkv_bias), attention_out.weight.shape[1]
        head_dim = width // config.num_attention_heads
        order = torch.arange(len(qkv.weight), device=self._device).view(-1, head_dim)
        if family.qkv_layout == "by_head":
            order = order.view(-1, 3, head_dim).transpose(0, 1).flatten(0, 1)
        within_head = pattern.rotary.order if pattern.rotary else None
        if within_head is not None:
            rotated = (len(order) + config.num_attention_heads) // 2  # queries and keys
            order[:rotated] = order[:rotated, within_head]
        split = width if index == config.num_hidden_layers - 1 else 0
        query_rows, other_rows = order.flatten().tensor_split([split])

        normed = index > 0 or family.first_block_normed
        ungated: Activation = "none" if family.gate else family.activation
        return Block(
            pattern=pattern,
            query=self._linear(qkv.rows(query_rows)) if split else None,
            qkv=self._linear(qkv.rows(other_rows)),
            head_norms=tuple(self._norm(prefix + n, order=within_head) for n in family.head_norms),
            attention_out=self._linear(replace(attention_out, role="residual")),
            attention_norm=(
                self._norm(prefix + family.attention_norm, self._stream)
                if normed
                else ACTIVATIONS["none"]
            ),
            gate=mlp(family.gate, 0, activation=family.activation) if family.gate else None,
            up=mlp(family.up, 1, activation=ungated),
            down=mlp(family.down, follows=ungated, role="residual"),
            mlp_norm=self._norm(prefix + family.mlp_norm, self._stream),
        )

    def _vocabulary_head(self, config: Any, words: Tensor, stored_as_head: bool) -> list[Layer]:
        names = self._architecture
        own = f"{names.vocabulary_head}.weight"
        tied = stored_as_head or (config.tie_word_embeddings and own not in self._checkpoint)
        bias = None
        if names.vocabulary_bias:
            stored = (name for name in names.vocabulary_bias if name in self._checkpoint)
            bias = self._tensor(next(stored, names.vocabulary_bias[-1]))
        head = self._linear(Affine(own, words if tied else self._tensor(own), bias, role="head"))
        return [*self._head(names.transform), head]

    def _head(self, head: Head, labels: int | None = None) -> list[Layer]:
        def layer(step: Dense | str) -> Layer:
            if isinstance(step, str):
                return self._norm(step)
            rows = labels if step is head[-1] else None
            weight = self._table_of_size(step.name, rows) if rows else self._table(step.name)
            bias = self._tensor(f"{step.name}.bias") if step.biased else None
            return PlainLinear(weight, bias, step.activation)

        return [layer(step) for step in head]

    def _linear(self, affine: Affine) -> Linear:
        layer = self._make(affine)
        self._nbytes += layer.nbytes
        return layer

    def _norm(
        self, name: str, dtype: torch.dtype = torch.float32, order: Tensor | None = None
    ) -> Layer:
        family, weight = self._architecture, self._tensor(f"{name}.weight").to(dtype)
        if family.rms_norm:
            return _rms_norm(weight if order is None else weight[order], family.epsilon)
        bias = self._tensor(f"{name}.bias").to(dtype) if family.norm_bias else None
        return lambda x: torch.layer_norm(x, weight.shape, weight, bias, family.epsilon)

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


def _rms_norm(weight: Tensor, epsilon: float) -> Layer:
    """x / √(mean(x²) + ε) × weight, in half the operators that `F.rms_norm` takes on a CPU."""
    gain, floor = weight * len(weight) ** 0.5, weight.new_tensor((len(weight) * epsilon) ** 0.5)
    length = partial(torch.linalg.vector_norm, dim=-1, keepdim=True, dtype=torch.float32)
    return lambda x: (x * gain).div_(length(x).hypot_(floor))
