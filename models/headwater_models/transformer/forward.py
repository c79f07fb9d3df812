"""One forward pass for BERT, RoBERTa, DistilBERT, GPT-2 and Llama, over packed tokens.

A batch is one (tokens, width) matrix, so linear layers do no work on padding, and only the rows
that the caller wants go through the last layer.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.transformer.architectures import Architecture
from headwater_models.transformer.attention import (
    Run,
    attend,
    plan_runs,
    rotate,
    rotation,
    wanted_rows,
)
from headwater_models.transformer.cache import KeyValueCache
from headwater_models.transformer.geometry import first_position, geometry_of
from headwater_models.transformer.linear import padded_rows
from headwater_models.transformer.network import LayerTrace, Segment, check_fits, missing_head
from headwater_models.transformer.weights import Block, Weights


@dataclass(frozen=True)
class _Step:
    """Per-batch values that every layer needs."""

    runs: list[Run]
    rotation: tuple[Tensor, Tensor] | None
    rows: Tensor | None = None
    """The rows whose output is needed, or None for all."""
    traces: list[LayerTrace] | None = None


class PackedNetwork:
    def __init__(
        self, config: Any, architecture: Architecture, weights: Weights, precision: str
    ) -> None:
        self.geometry = geometry_of(config, causal=architecture.causal)
        self.precision = precision
        self.nbytes = weights.nbytes
        self._weights = weights
        self._device = weights.words.device
        self._rope_theta = architecture.rope_theta
        self._key_heads = architecture.key_heads or self.geometry.heads
        self._head_dim = self.geometry.width // self.geometry.heads
        if architecture.rope_theta:
            self._head_dim = config.head_dim
        self._first_position = first_position(config)
        self._pad_id = config.pad_token_id

    def hidden(self, segments: Sequence[Segment], layer: int | None = None) -> list[Tensor]:
        *_, states = self.hidden_by_layer(segments, layer) if segments else [None]
        return states or []

    def hidden_by_layer(
        self, segments: Sequence[Segment], layer: int | None = None
    ) -> Iterator[list[Tensor] | None]:
        depth = self.geometry.layers if layer is None else layer
        check_fits(self.geometry, segments, depth)
        # Sort by length, so that equal lengths share one attention call.
        order = sorted(range(len(segments)), key=lambda index: len(segments[index]))
        states = yield from self._forward([segments[index] for index in order], depth)
        yield [state for _, state in sorted(zip(order, states, strict=True), key=lambda p: p[0])]

    def logits(self, hidden: Tensor) -> Tensor:
        if not self._weights.vocabulary_head:
            raise missing_head("predicting tokens")
        if not len(hidden):
            return hidden.new_empty(0, self.geometry.vocabulary)
        x = F.pad(hidden.to(self._device), (0, 0, 0, padded_rows(len(hidden)) - len(hidden)))
        for layer in self._weights.vocabulary_head:
            x = layer(x)
        return x[: len(hidden)].cpu()

    def class_logits(self, segments: Sequence[Segment]) -> Tensor:
        if not self._weights.class_head:
            raise missing_head("classifying")
        pruned = [replace(segment, rows=[self._summary_row(segment)]) for segment in segments]
        x = torch.cat(self.hidden(pruned)).to(self._device)
        for layer in self._weights.class_head:
            x = layer(x)
        return x.cpu()

    def new_cache(self) -> KeyValueCache:
        return KeyValueCache()

    def trace(self, segment: Segment, depth: int | None = None) -> Iterator[LayerTrace]:
        depth = self.geometry.layers if depth is None else depth
        segments = [Segment(segment.ids, segment.types)]
        check_fits(self.geometry, segments, depth)
        traces: list[LayerTrace] = []
        for _ in self._forward(segments, depth, traces):
            yield traces.pop()

    def word_table(self) -> Tensor:
        return self._weights.words.cpu()

    def position_table(self) -> Tensor | None:
        table = self._weights.positions
        return None if table is None else table[self._first_position :].cpu()

    def _forward(
        self, segments: list[Segment], depth: int, traces: list[LayerTrace] | None = None
    ) -> Generator[None, None, Sequence[Tensor]]:
        """Pauses after each layer, and returns each segment's wanted rows."""
        weights, causal = self._weights, self.geometry.causal
        x, positions = self._embed(segments)
        theta = self._rope_theta
        step = _Step(
            plan_runs(segments, causal=causal, pruned=False, device=self._device),
            rotation(positions, self._head_dim, theta) if theta else None,
            traces=traces,
        )
        wanted = [wanted_rows(segment) for segment in segments]
        counts = [len(rows) for rows in wanted]
        rows = None
        if any(segment.rows is not None for segment in segments):
            starts = accumulate(map(len, segments), initial=0)
            picked = [
                start + row for start, own in zip(starts, wanted, strict=False) for row in own
            ]
            picked += [0] * (padded_rows(len(picked) or 1) - len(picked))
            rows = torch.tensor(picked, device=self._device)

        for index, block in enumerate(weights.blocks[:depth]):
            if block.query is not None and rows is not None:
                runs = plan_runs(segments, causal=causal, pruned=True, device=self._device)
                step, rows = replace(step, runs=runs, rows=rows), None
            x = self._layer(x, block, index, step)
            yield

        x = (x if rows is None else x[rows])[: sum(counts)].float()
        if weights.final_norm and depth == self.geometry.layers:
            x = weights.final_norm(x)
        for segment in segments:
            if isinstance(segment.cache, KeyValueCache):
                segment.cache.commit(len(segment))
        return x.cpu().split_with_sizes(counts)

    def _embed(self, segments: list[Segment]) -> tuple[Tensor, Tensor]:
        weights = self._weights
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

    def _layer(self, x: Tensor, block: Block, index: int, step: _Step) -> Tensor:
        residual = x if step.rows is None else x[step.rows]
        if self.geometry.causal:
            x = block.attention_out(
                self._attention(block.attention_norm(x), block, index, step), residual
            )
            return block.down(_mlp_up(block, block.mlp_norm(x)), x)
        x = block.attention_norm(
            block.attention_out(self._attention(x, block, index, step), residual)
        )
        return block.mlp_norm(block.down(_mlp_up(block, x), x))

    def _attention(self, x: Tensor, block: Block, index: int, step: _Step) -> Tensor:
        shared = self._key_heads
        heads = block.qkv(x).view(len(x), -1, self._head_dim)  # (tokens, heads, head_dim)
        q, k, v = heads.tensor_split([-2 * shared, -shared], dim=1)
        if block.query is not None:
            query_rows = x if step.rows is None else x[step.rows]
            q = block.query(query_rows).view(len(query_rows), -1, self._head_dim)
        if step.rotation is not None:
            cos, sin = step.rotation
            k = rotate(k, cos, sin)
            q = rotate(q, *((cos, sin) if step.rows is None else (cos[step.rows], sin[step.rows])))
        if step.traces is not None:
            step.traces.append(self._trace(q, k, v, step.runs[0].length))
        return attend(q, k, v, step.runs, index, self.geometry.layers)

    def _trace(self, q: Tensor, k: Tensor, v: Tensor, length: int) -> LayerTrace:
        q, k, v = (
            x[:length].transpose(0, 1).repeat_interleave(q.shape[1] // x.shape[1], 0).float().cpu()
            for x in (q, k, v)
        )
        return LayerTrace(q, k, v, self.geometry.causal)

    def _summary_row(self, segment: Segment) -> int:
        """The token that transformers classifies from: an encoder's first, a decoder's last."""
        if not self.geometry.causal:
            return 0
        return max((at for at, id_ in enumerate(segment.ids) if id_ != self._pad_id), default=0)


def _mlp_up(block: Block, x: Tensor) -> Tensor:
    return block.up(x) if block.gate is None else block.gate(x).mul_(block.up(x))
