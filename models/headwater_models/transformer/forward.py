"""One forward pass for every family in `architectures`, over packed tokens.

A batch is one (tokens, width) matrix, so linear layers do no work on padding, and only the rows
that the caller wants go through the last layer. A pass keeps no state in the network, so several
threads may run it at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.transformer.architectures import Architecture
from headwater_models.transformer.attention import Attend, RunAttention
from headwater_models.transformer.cache import KeyValueCache
from headwater_models.transformer.geometry import first_position, geometry_of
from headwater_models.transformer.linear import padded_rows
from headwater_models.transformer.network import LayerTrace, Segment, check_fits, missing_head
from headwater_models.transformer.paged_attention import PagedAttention
from headwater_models.transformer.positions import Pattern, rotate_
from headwater_models.transformer.ragged_attention import RaggedAttention, ragged_failure
from headwater_models.transformer.weights import Block, Layer, Weights

_Traces = list[tuple[Tensor, Tensor, Pattern]]  # a layer's queries, and its keys and values


@dataclass(frozen=True)
class _Step:
    """Per-batch values that the layers of one pattern share."""

    attend: Attend
    turns: Tensor | None
    rows: Tensor | None
    """The rows whose output is needed, or None for all."""
    traces: _Traces | None


class PackedNetwork:
    def __init__(
        self, config: Any, architecture: Architecture, weights: Weights, precision: str
    ) -> None:
        self.geometry = geometry = geometry_of(config, causal=architecture.causal)
        self.precision = precision
        self.nbytes = weights.nbytes
        self.weights = weights
        self._architecture = architecture
        self._device = weights.words.device
        self._key_heads = architecture.key_heads or geometry.heads
        self._head_dim = architecture.head_dim or geometry.width // geometry.heads
        self._first_position = first_position(config)
        self._pad_id = config.pad_token_id
        shape = (geometry.layers, 2, self._key_heads, 0, self._head_dim)
        self._no_keys = torch.empty(shape, dtype=weights.dtype, device=self._device)
        patterns = [block.pattern for block in weights.blocks]
        self.ragged_failure = ragged_failure(
            patterns, self._no_keys, geometry.heads, self._key_heads, self._head_dim
        )

    def hidden(self, segments: Sequence[Segment], layer: int | None = None) -> list[Tensor]:
        return [states.cpu() for states in self.states(segments, layer)]

    def states(self, segments: Sequence[Segment], layer: int | None = None) -> list[Tensor]:
        *_, states = self._forward(segments, layer) if segments else [None]
        return states or []

    def hidden_by_layer(
        self, segments: Sequence[Segment], layer: int | None = None
    ) -> Iterator[list[Tensor] | None]:
        for states in self._forward(segments, layer):
            yield states and [one.cpu() for one in states]

    def logits(self, hidden: Tensor) -> Tensor:
        if not self.weights.vocabulary_head:
            raise missing_head("predicting tokens")
        if not (rows := len(hidden)):
            return hidden.new_empty(0, self.geometry.vocabulary)
        x = hidden.to(self._device)
        x = F.pad(x, (0, 0, 0, padded_rows(rows) - rows)) if padded_rows(rows) > rows else x
        return _through(self.weights.vocabulary_head, x)[:rows].to(hidden.device)

    def class_logits(self, segments: Sequence[Segment]) -> Tensor:
        if not self.weights.class_head:
            raise missing_head("classifying")
        if self._architecture.mean_pooled:
            x = torch.stack([states.mean(0) for states in self.states(segments)])
        else:
            x = torch.cat(self.states([replace(s, rows=[self._summary_row(s)]) for s in segments]))
        return _through(self.weights.class_head, x).cpu()

    def token_logits(self, segments: Sequence[Segment]) -> list[Tensor]:
        if not self.weights.token_head:
            raise missing_head("tagging")
        logits = _through(self.weights.token_head, torch.cat(self.states(segments))).cpu()
        return list(logits.split_with_sizes([len(segment.wanted) for segment in segments]))

    def new_cache(self) -> KeyValueCache:
        return KeyValueCache(self._no_keys)

    def trace(self, segment: Segment, depth: int | None = None) -> Iterator[LayerTrace]:
        traces: _Traces = []
        for _ in self._forward([Segment(segment.ids, segment.types)], depth, traces):
            if traces:
                yield _trace(*traces.pop(), len(segment))

    def word_table(self) -> Tensor:
        return self.weights.words.cpu()

    def position_table(self) -> Tensor | None:
        table = self.weights.positions
        return None if table is None else table[self._first_position :].cpu()

    def _forward(
        self, given: Sequence[Segment], depth: int | None, traces: _Traces | None = None
    ) -> Iterator[list[Tensor] | None]:
        """Yields None after each layer, and then each segment's wanted rows."""
        depth = self.geometry.layers if depth is None else depth
        check_fits(self.geometry, given, depth)
        # Sort by length, so that equal lengths share one attention call.
        order = sorted(range(len(given)), key=lambda index: len(given[index]))
        segments = [given[index] for index in order]
        x, positions = self._embed(segments)
        rows = self._wanted_rows(segments)
        whole = segments if rows is None else [replace(one, rows=None) for one in segments]

        steps: dict[Pattern, _Step] = {}
        for index, block in enumerate(self.weights.blocks[:depth]):
            pattern, pruned = block.pattern, block.query is not None and rows is not None
            if pruned or pattern not in steps:
                attend = self._attention_for(segments if pruned else whole, pattern, len(x))
                turns = pattern.rotary.turns(positions) if pattern.rotary else None
                steps[pattern] = _Step(attend, turns, rows if pruned else None, traces)
            x = self._layer(x, block, index, steps[pattern])
            yield None

        counts = [len(segment.wanted) for segment in segments]
        last = depth == self.geometry.layers
        x = (x if rows is None or last else x[rows])[: sum(counts)].float()
        if self.weights.final_norm and last:
            x = self.weights.final_norm(x)
        for segment in segments:
            if isinstance(segment.cache, KeyValueCache):
                segment.cache.commit(len(segment))
        placed = dict(zip(order, x.split_with_sizes(counts), strict=True))
        yield [placed[index] for index in range(len(given))]

    def _embed(self, segments: list[Segment]) -> tuple[Tensor, Tensor]:
        weights = self.weights
        packed = np.zeros((3, padded_rows(sum(map(len, segments)))), dtype=np.int64)
        start = 0
        for segment in segments:
            ids, types, positions = packed[:, start : start + len(segment)]
            start += len(segment)
            ids[:] = segment.ids
            if segment.types is not None:
                types[:] = segment.types
            if self._first_position:  # RoBERTa skips padding tokens, even inside the text
                positions[:] = np.cumsum(ids != self._pad_id) * (ids != self._pad_id) + self._pad_id
            else:
                positions[:] = np.arange(len(ids)) + (segment.cache.length if segment.cache else 0)
        id_rows, type_rows, position_rows = torch.from_numpy(packed).to(self._device)
        x = weights.words.index_select(0, id_rows)
        if weights.types is not None:
            x += weights.types.index_select(0, type_rows.clamp(max=len(weights.types) - 1))
        if weights.positions is not None:
            x += weights.positions.index_select(0, position_rows)
        if weights.embedding_norm:
            x = weights.embedding_norm(x)
        return x.to(weights.stream), position_rows

    def _wanted_rows(self, segments: list[Segment]) -> Tensor | None:
        """Their places in the batch, padded; None if all rows are wanted."""
        if all(segment.wanted == range(len(segment)) for segment in segments):
            return None
        starts = zip(accumulate(map(len, segments), initial=0), segments, strict=False)
        rows = [start + row for start, segment in starts for row in segment.wanted]
        rows += [0] * (padded_rows(len(rows) or 1) - len(rows))
        return torch.tensor(rows, device=self._device)

    def _attention_for(self, segments: list[Segment], pattern: Pattern, rows: int) -> Attend:
        generating = [
            one.cache
            for one in segments
            if isinstance(one.cache, KeyValueCache) and one.cache.growing
            if len(one) == len(one.wanted) == 1
        ]
        if len(generating) == len(segments) > 1:
            return PagedAttention(generating, rows, self.geometry.heads)
        ragged = self.ragged_failure is None and RaggedAttention.suits(segments, pattern)
        return (RaggedAttention if ragged else RunAttention)(segments, pattern, self._no_keys)

    def _layer(self, x: Tensor, block: Block, index: int, step: _Step) -> Tensor:
        residual, style = x if step.rows is None else x[step.rows], self._architecture.residual
        if style == "post_norm":
            x = block.attention_out(self._attention(x, block, index, step), residual)
            x = block.attention_norm(x)
            return block.mlp_norm(block.down(_mlp_up(block, x), x))
        x = self._attention(block.attention_norm(x), block, index, step)
        x = block.attention_out(x, residual)
        return block.down(_mlp_up(block, block.mlp_norm(residual if style == "parallel" else x)), x)

    def _attention(self, x: Tensor, block: Block, index: int, step: _Step) -> Tensor:
        shared, turns = self._key_heads, step.turns
        heads = block.qkv(x).view(x.shape[0], -1, self._head_dim)  # (tokens, heads, head_dim)
        q, kv = heads.split_with_sizes([heads.shape[1] - 2 * shared, 2 * shared], 1)
        if block.query is not None:
            x = x if step.rows is None else x[step.rows]
            q = block.query(x).view(x.shape[0], -1, self._head_dim)
        if block.head_norms:
            for part, norm in zip((q, kv[:, :shared]), block.head_norms, strict=True):
                part.copy_(norm(part))
        if turns is not None:
            rotate_(heads, heads.shape[1] - shared, turns)
            if block.query is not None:
                rotate_(q, q.shape[1], turns if step.rows is None else turns[step.rows])
        if step.traces is not None:
            step.traces.append((q, kv, block.pattern))
        return step.attend(q, kv, index)

    def _summary_row(self, segment: Segment) -> int:
        """The token that transformers classifies from: an encoder's first, a decoder's last."""
        if not self.geometry.causal:
            return 0
        return max((at for at, id_ in enumerate(segment.ids) if id_ != self._pad_id), default=0)


def _mlp_up(block: Block, x: Tensor) -> Tensor:
    return block.up(x) if block.gate is None else block.gate(x).mul_(block.up(x))


def _through(layers: Sequence[Layer], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x


def _trace(q: Tensor, kv: Tensor, pattern: Pattern, length: int) -> LayerTrace:
    q, k, v = (
        x[:length].transpose(0, 1).repeat_interleave(q.shape[1] // x.shape[1], 0).float().cpu()
        for x in (q, *kv.chunk(2, dim=1))
    )
    if pattern.rotary:  # back to transformers' order of dimensions
        q, k = (x[..., pattern.rotary.order.argsort().cpu()] for x in (q, k))
    mask = None
    if pattern.window is not None or pattern.distance_bias is not None:
        positions = torch.arange(length, device=kv.device)
        mask = pattern.mask(positions, positions).cpu().expand(len(q), -1, -1)
    return LayerTrace(q, k, v, pattern.causal, mask=mask)
