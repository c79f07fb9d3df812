"""Attention over sequences that are packed end to end, without padding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.transformer.cache import Append, KeyValueCache
from headwater_models.transformer.network import Segment
from headwater_models.transformer.positions import Pattern

# Queries of (rows, heads, head_dim), keys and then values of (tokens, 2 × key_heads, head_dim), and
# the layer's index -> (rows, heads × head_dim)
Attend = Callable[[Tensor, Tensor, int], Tensor]

# A layer with a window takes this many queries at a time, so that its work is linear in the length.
_BAND = 96


@dataclass(frozen=True)
class _Run:
    """Adjacent sequences of the same shape, or a band of one, whose attention is one call."""

    count: int
    length: int
    queries: range  # the first sequence's, among the batch's rows
    keys: range
    mask: Tensor | None
    triangular: bool
    append: Append | None


class RunAttention:
    """One call of torch's fused attention for each run of sequences."""

    def __init__(self, segments: Sequence[Segment], pattern: Pattern, like: Tensor) -> None:
        """Only each segment's wanted rows are queries. `like` has their dtype and device."""
        self._runs = list(_plan(segments, pattern, like))

    def __call__(self, q: Tensor, kv: Tensor, layer: int) -> Tensor:
        heads, key_heads, parts = q.shape[1], kv.shape[1] // 2, []
        for run in self._runs:
            if run.append:
                keys, values = run.append(layer, kv[run.keys.start : run.keys.stop])
            else:
                keys, values = _by_sequence(kv, run.keys, run.count, run.length).chunk(2, dim=1)
            if len(run.queries) == 1 and run.mask is None:
                # The heads that share a key head become its queries, so its keys are read once.
                queries = q.narrow(0, run.queries.start, run.count)
                queries = queries.view(run.count, key_heads, -1, q.shape[2])
                output = F.scaled_dot_product_attention(queries, keys, values)
                parts.append(output.reshape(run.count, -1))
            elif run.queries:
                queries = _by_sequence(q, run.queries, run.count, len(run.queries))
                output = F.scaled_dot_product_attention(
                    *(queries, keys, values, run.mask),
                    is_causal=run.triangular,
                    enable_gqa=heads != key_heads,
                )
                parts.append(output.transpose(1, 2).reshape(-1, heads * q.shape[2]))
        if padding := q.shape[0] - sum(part.shape[0] for part in parts):
            parts.append(q.new_zeros(padding, heads * q.shape[2]))
        return parts[0] if len(parts) == 1 else torch.cat(parts)


def _plan(segments: Sequence[Segment], pattern: Pattern, like: Tensor) -> Iterator[_Run]:
    window = pattern.window

    def shape(index: int) -> tuple[int, Sequence[int], object, int | None]:
        segment = segments[index]
        banded = window is not None and len(segment.wanted) > _BAND
        return len(segment), segment.wanted, segment.cache, index if banded else None

    query_row = key_row = 0
    for (length, wanted, cache, banded), members in groupby(range(len(segments)), shape):
        assert cache is None or isinstance(cache, KeyValueCache)
        count, past = len(list(members)), cache.length if cache else 0
        size = len(wanted) if banded is None else _BAND
        for start in range(0, len(wanted) or 1, size or 1):
            rows, keys = wanted[start : start + size], range(length)
            first, last = min(rows, default=length), max(rows, default=0)
            masked = first < length - 1 if pattern.causal else pattern.distance_bias is not None
            if window is not None:
                keys = keys[max(first - window, 0) : last + window + 1]
                masked = max(last - keys.start, keys.stop - 1 - first) > window
            triangular = pattern.causal and masked and not past and rows == keys
            mask = None
            if rows and masked and not triangular:
                seen = torch.arange(keys.start - past, keys.stop, device=like.device)
                mask = pattern.mask(torch.tensor(rows, device=like.device), seen)[None].to(
                    like.dtype
                )
            yield _Run(
                count,
                length,
                range(query_row + start, query_row + start + len(rows)),
                range(key_row + keys.start, key_row + keys.stop),
                mask,
                triangular,
                cache.stage(length) if cache else None,
            )
        query_row += count * len(wanted)
        key_row += count * length


def _by_sequence(x: Tensor, rows: range, count: int, spacing: int) -> Tensor:
    """A view as (count, heads, len(rows), head_dim), of sequences that start `spacing` apart."""
    (row, head, _), (_, heads, head_dim) = x.stride(), x.shape
    offset = x.storage_offset() + rows.start * row
    return x.as_strided((count, heads, len(rows), head_dim), (spacing * row, head, row, 1), offset)
