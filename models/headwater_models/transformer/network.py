"""The interface of a forward pass. Results are fp32, and on the CPU unless a method says not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import torch
from torch import Tensor

from headwater_models.errors import InputError


@dataclass(frozen=True)
class Geometry:
    layers: int
    heads: int
    width: int
    vocabulary: int
    """The rows of the word table, which may be more than the tokenizer has tokens."""
    context: int
    """The most tokens in one sequence, special ones included."""
    causal: bool


class Cache(Protocol):
    """The keys and values of the tokens that a causal network has read so far."""

    @property
    def length(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    def fork(self, length: int | None = None) -> Self:
        """A cache of the first `length` tokens (or all) that can be extended independently."""
        ...


@dataclass(frozen=True)
class Segment:
    """One sequence of a batch, or the next piece of one."""

    ids: Sequence[int]
    types: Sequence[int] | None = None
    rows: Sequence[int] | None = None
    """The positions in `ids` whose states are wanted; negative from the end; None for all."""
    cache: Cache | None = None
    """The tokens before `ids`. A successful pass appends `ids`. Use a cache once per batch."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def wanted(self) -> Sequence[int]:
        """`rows`, counted from the start. A range if it is all of them."""
        every = range(len(self.ids))
        rows = every if self.rows is None else [every[row] for row in self.rows]
        return every if len(rows) == len(every) and list(rows) == list(every) else rows


@dataclass(frozen=True)
class LayerTrace:
    """One layer's attention. Maps are quadratic in the length, so they are computed on demand."""

    queries: Tensor | None = None  # (heads, tokens, head_dim), after any rotation
    keys: Tensor | None = None  # likewise; a shared key head is repeated for each of its queries
    values: Tensor | None = None
    causal: bool = False
    maps: Tensor | None = None  # (heads, tokens, tokens), if the back end computed them
    mask: Tensor | None = None  # likewise: a window's -inf or a bias by distance, added to scores

    def scores(self, heads: Sequence[int] | None = None) -> Tensor | None:
        """q·k / √head_dim + any bias, as (heads, query, key); -inf where masked."""
        if self.queries is None or self.keys is None:
            return None
        chosen = slice(None) if heads is None else list(heads)
        scale: float = self.queries.shape[-1] ** -0.5
        scores = (self.queries[chosen] @ self.keys[chosen].mT).mul_(scale)
        if self.mask is not None:
            scores += self.mask[chosen]
        if self.causal:
            scores.masked_fill_(torch.ones(scores.shape[1:], dtype=torch.bool).triu_(1), -torch.inf)
        return scores

    def attention(self, heads: Sequence[int] | None = None) -> Tensor:
        """(heads, query, key), each row summing to 1."""
        if self.maps is not None:
            return self.maps if heads is None else self.maps[list(heads)]
        scores = self.scores(heads)
        assert scores is not None
        return scores.softmax(-1)


class Network(Protocol):
    @property
    def geometry(self) -> Geometry: ...

    @property
    def precision(self) -> str: ...

    @property
    def nbytes(self) -> int: ...

    def hidden(self, segments: Sequence[Segment], layer: int | None = None) -> list[Tensor]:
        """Each segment's chosen rows, (rows, width), independent of the rest of the batch.

        `layer` counts as transformers' `hidden_states` does: 0 is the embeddings, and
        `geometry.layers`, the default, is the output. Caches need the default.
        """
        ...

    def states(self, segments: Sequence[Segment], layer: int | None = None) -> list[Tensor]:
        """`hidden`, left on the network's device for callers that go on to reduce it."""
        ...

    def hidden_by_layer(
        self, segments: Sequence[Segment], layer: int | None = None
    ) -> Iterator[list[Tensor] | None]:
        """`hidden` in steps, between which other work can run. Yields None until the result."""
        ...

    def logits(self, hidden: Tensor) -> Tensor:
        """The next-token or masked-token head: (rows, vocabulary), on the device of `hidden`."""
        ...

    def class_logits(self, segments: Sequence[Segment]) -> Tensor:
        """The checkpoint's own sequence-classification head: (segments, labels)."""
        ...

    def token_logits(self, segments: Sequence[Segment]) -> list[Tensor]:
        """The checkpoint's own token-classification head: (rows, labels) for each segment."""
        ...

    def new_cache(self) -> Cache: ...

    def trace(self, segment: Segment, depth: int | None = None) -> Iterator[LayerTrace]:
        """The attention of the first `depth` layers (or all), computed as it is asked for."""
        ...

    def word_table(self) -> Tensor:
        """(vocabulary, width). Not a copy: do not write to it."""
        ...

    def position_table(self) -> Tensor | None:
        """(context, width), row 0 for the first token; None if positions are not a table."""
        ...


def check_fits(geometry: Geometry, segments: Sequence[Segment], depth: int) -> None:
    """A final check. Callers validate earlier, with more specific messages."""
    if not 0 <= depth <= geometry.layers:
        raise InputError(f"This model has {geometry.layers} layers, not {depth}.", param="layer")
    for segment in segments:
        length = len(segment) + (segment.cache.length if segment.cache else 0)
        if not len(segment) or length > geometry.context:
            raise InputError(
                f"A sequence must have 1 to {geometry.context:,} tokens, and one has {length:,}.",
                code="context_length_exceeded" if len(segment) else "empty_text",
            )
        if not 0 <= min(segment.ids) <= max(segment.ids) < geometry.vocabulary:
            raise InputError(
                f"This model's token ids run from 0 to {geometry.vocabulary - 1:,}, and the input "
                "has one outside them.",
                code="unknown_token",
            )
        if segment.cache and (depth < geometry.layers or not geometry.causal):
            raise ValueError("A cache needs every layer of a causal network.")


def missing_head(purpose: str) -> InputError:
    return InputError(
        f"This model has no head for {purpose}. Choose a model that has one, or train one.",
        code="wrong_model_kind",
        param="model",
    )
