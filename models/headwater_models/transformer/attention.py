"""Attention over sequences that are packed end to end, without padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.transformer.cache import KeyValueCache
from headwater_models.transformer.network import Segment


@dataclass(frozen=True)
class Run:
    """Adjacent sequences of the same shape, whose attention is computed in one call."""

    count: int
    length: int
    queries: int
    mask: Tensor | None  # (queries, keys), True where a query may attend
    triangular: bool
    cache: KeyValueCache | None


def wanted_rows(segment: Segment) -> Sequence[int]:
    positions = range(len(segment))
    return positions if segment.rows is None else [positions[row] for row in segment.rows]


def plan_runs(
    segments: Sequence[Segment], *, causal: bool, pruned: bool, device: torch.device
) -> list[Run]:
    """With `pruned`, only each segment's wanted rows are queries; otherwise all rows are."""

    def shape(segment: Segment) -> tuple[int, Sequence[int], object]:
        return len(segment), wanted_rows(segment) if pruned else range(len(segment)), segment.cache

    runs = []
    for (length, rows, past_cache), members in groupby(segments, shape):
        assert past_cache is None or isinstance(past_cache, KeyValueCache)
        past = 0 if past_cache is None else past_cache.length
        sees_all = not causal or all(row == length - 1 for row in rows)
        triangular = not sees_all and past == 0 and rows == range(length)
        mask = None
        if not sees_all and not triangular:
            keys = torch.arange(past + length, device=device)
            mask = keys <= past + torch.tensor(rows, device=device)[:, None]
        runs.append(Run(len(list(members)), length, len(rows), mask, triangular, past_cache))
    return runs


def attend(q: Tensor, k: Tensor, v: Tensor, runs: list[Run], layer: int, layers: int) -> Tensor:
    """(queries, heads, head_dim) and two of (tokens, key_heads, head_dim) -> (queries, width)."""
    if q.is_cuda and _is_ragged(runs) and ragged_kernel_works(q.device, q.dtype, q.shape[2]):
        return attend_ragged(q, k, v, runs)
    return _attend_runs(q, k, v, runs, layer, layers)


def _attend_runs(
    q: Tensor, k: Tensor, v: Tensor, runs: list[Run], layer: int, layers: int
) -> Tensor:
    grouped = q.shape[1] != k.shape[1]
    parts = []
    query_row = key_row = 0
    for run in runs:
        queries = _by_sequence(q, query_row, run.count, run.queries)
        keys = _by_sequence(k, key_row, run.count, run.length)
        values = _by_sequence(v, key_row, run.count, run.length)
        query_row += run.count * run.queries
        key_row += run.count * run.length
        if run.cache is not None:
            keys, values = run.cache.stage(layer, layers, keys, values).split(1)
        if run.queries:
            output = F.scaled_dot_product_attention(
                queries, keys, values, run.mask, is_causal=run.triangular, enable_gqa=grouped
            )
            parts.append(output.transpose(1, 2).flatten(0, 1))
    if query_row < len(q) or not parts:
        parts.append(torch.zeros_like(q[query_row:]))  # padding rows
    return (parts[0] if len(parts) == 1 else torch.cat(parts)).flatten(1)


def attend_ragged(q: Tensor, k: Tensor, v: Tensor, runs: list[Run]) -> Tensor:
    """Attention for sequences of different lengths, in one call of CUDA's varlen kernel."""
    from torch.nn.attention import varlen

    query_counts = [run.queries for run in runs for _ in range(run.count)]
    key_counts = [run.length for run in runs for _ in range(run.count)]
    starts = [[0, *accumulate(query_counts)], [0, *accumulate(key_counts)]]
    query_starts, key_starts = torch.tensor(starts, dtype=torch.int32, device=q.device)
    output = varlen.varlen_attn(
        q[: sum(query_counts)],
        k[: sum(key_counts)],
        v[: sum(key_counts)],
        query_starts,
        key_starts,
        max(query_counts),
        max(key_counts),
        enable_gqa=q.shape[1] != k.shape[1],
    )
    assert isinstance(output, Tensor)
    return F.pad(output.flatten(1), (0, 0, 0, len(q) - len(output)))


@cache
def ragged_kernel_works(device: torch.device, dtype: torch.dtype, head_dim: int) -> bool:
    """Tests the varlen kernel on a sample. It needs half precision and a recent GPU."""
    sample = torch.randn(12, 3, 2, head_dim, generator=torch.Generator().manual_seed(0))
    q, k, v = sample.to(device, dtype).unbind(1)
    runs = [Run(2, 3, 1, None, False, None), Run(1, 5, 5, None, False, None)]
    try:
        found = attend_ragged(q, k, v, runs)
    except (AssertionError, ImportError, RuntimeError, TypeError, ValueError):
        return False
    return found.allclose(_attend_runs(q, k, v, runs, 0, 1), atol=0.03)


def _is_ragged(runs: list[Run]) -> bool:
    """Whether there are several lengths, and no mask or cache."""
    plain = (run.queries and not (run.triangular or run.cache) and run.mask is None for run in runs)
    return len(runs) > 1 and all(plain)


def _by_sequence(x: Tensor, start: int, count: int, length: int) -> Tensor:
    """A view of packed rows as (count, heads, length, head_dim)."""
    row, head, _ = x.stride()
    return x.as_strided(
        (count, x.shape[1], length, x.shape[2]),
        (length * row, head, row, 1),
        x.storage_offset() + start * row,
    )


def rotation(positions: Tensor, head_dim: int, theta: float) -> tuple[Tensor, Tensor]:
    """Rotary cosines and signed sines (Su et al. 2021), each (tokens, 1, head_dim)."""
    rates = 1 / theta ** (torch.arange(0, head_dim, 2, device=positions.device) / head_dim)
    angles = positions[:, None, None] * rates
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return (x * cos).addcmul_(x.roll(x.shape[-1] // 2, -1), sin).to(x.dtype)
