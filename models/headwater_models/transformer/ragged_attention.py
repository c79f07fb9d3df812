"""Attention for sequences of different lengths, in one call of CUDA's variable-length kernel."""

import logging
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.transformer.attention import RunAttention
from headwater_models.transformer.cache import KeyValueCache
from headwater_models.transformer.network import Segment
from headwater_models.transformer.positions import Pattern

log = logging.getLogger(__name__)


class RaggedAttention:
    def __init__(self, segments: Sequence[Segment], pattern: Pattern, like: Tensor) -> None:
        self._lengths = [len(segment) for segment in segments]
        self._appends = [
            one.cache.stage(len(one)) if isinstance(one.cache, KeyValueCache) else None
            for one in segments
        ]
        queries = [len(segment.wanted) for segment in segments]
        keys = [len(one) + (one.cache.length if one.cache else 0) for one in segments]
        starts = [[0, *accumulate(queries)], [0, *accumulate(keys)]]
        self._starts = torch.tensor(starts, dtype=torch.int32, device=like.device).unbind()
        self._queries, self._most = sum(queries), (max(queries), max(keys))
        reach = -1 if pattern.window is None else pattern.window
        self._window = (-1, 0) if pattern.causal else (reach, reach)

    @staticmethod
    def suits(segments: Sequence[Segment], pattern: Pattern) -> bool:
        """The kernel takes no bias, and its masks assume that the queries end the sequence."""
        if len(segments) == 1 or pattern.distance_bias is not None:
            return False
        masked = pattern.causal or pattern.window is not None
        return all(
            one.wanted
            and (not masked or list(one.wanted) == list(range(len(one))[-len(one.wanted) :]))
            for one in segments
        )

    def __call__(self, q: Tensor, kv: Tensor, layer: int) -> Tensor:
        from torch.nn.attention import varlen

        kv = kv[: sum(self._lengths)]
        if any(self._appends):
            pairs = zip(self._appends, kv.split_with_sizes(self._lengths), strict=True)
            kv = torch.cat(
                [
                    torch.cat(append(layer, new), dim=1)[0].transpose(0, 1) if append else new
                    for append, new in pairs
                ]
            )
        k, v = kv.chunk(2, dim=1)
        output = varlen.varlen_attn(
            q[: self._queries],
            k,
            v,
            self._starts[0],
            self._starts[1],
            *self._most,
            window_size=self._window,
            enable_gqa=q.shape[1] != k.shape[1],
        )
        assert isinstance(output, Tensor)
        return F.pad(output.flatten(1), (0, 0, 0, len(q) - len(output)))


def ragged_failure(
    patterns: Sequence[Pattern], like: Tensor, heads: int, key_heads: int, head_dim: int
) -> str | None:
    """Why a network of these shapes cannot use the kernel, or None if it can."""
    if like.device.type == "cpu":
        return "it needs a GPU"
    if like.dtype == torch.float32:
        return "it needs fp16 or bf16"
    if any(pattern.distance_bias is not None for pattern in patterns):
        return "it takes no bias by distance"
    shapes = (like.device, like.dtype, heads, key_heads, head_dim)
    failures = (try_kernel(one.causal, one.window is not None, *shapes) for one in patterns)
    return next(filter(None, failures), None)


@cache
def try_kernel(
    causal: bool,
    windowed: bool,
    device: torch.device,
    dtype: torch.dtype,
    heads: int,
    key_heads: int,
    head_dim: int,
) -> str | None:
    """Compare it with torch's usual attention on a sample. A failure is logged and returned."""
    generator = torch.Generator().manual_seed(0)
    sample = torch.randn(16, heads + 2 * key_heads, head_dim, generator=generator).to(device, dtype)
    q, kv = sample[:, :heads], sample[:, heads:]
    segments = [Segment([0] * 3, rows=[-1]), Segment([0] * 5), Segment([0] * 7, rows=[-2, -1])]
    pattern = Pattern(causal, 2 if windowed else None)
    try:
        found = RaggedAttention(segments, pattern, sample)(q, kv, 0)
        if found.allclose(RunAttention(segments, pattern, sample)(q, kv, 0), atol=0.03):
            return None
        failure = "it gave wrong numbers on a sample"
    except (AssertionError, ImportError, RuntimeError, TypeError, ValueError) as error:
        first_line = next(iter(str(error).strip().splitlines()), "")
        failure = f"it raised {type(error).__name__}: {first_line[:200]}"
    log.warning("The variable-length attention kernel is not used on %s: %s", device, failure)
    return failure
