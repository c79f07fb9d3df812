"""Computes per-token log-probabilities, ranks and entropies from a model's hidden states.

One row of GPT-2's logits is 200 kB, so logits are computed a slice of rows at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from headwater_models.language.sampling import BITS_PER_NAT, Floats, Integers, LogitsWarper

# Large enough for a fast matrix product, but under the 32 MB above which glibc maps fresh pages for
# every allocation.
SLICE_LOGITS = 7_000_000
# Small enough to stay in the CPU cache.
BLOCK_LOGITS = 250_000


@dataclass(frozen=True)
class LogprobParams:
    """What to compute for consecutive positions: one row for each target, then one if `last`."""

    targets: Sequence[int] = ()
    """The token to score in each row."""
    last: bool = False
    """Also return the whole distribution of one more row, which has no target."""
    rank_and_entropy: bool = False
    top: int = 0
    """Also return this many of the likeliest tokens in each target's row."""
    selected: Sequence[int] = ()
    """Also return these tokens' log-probabilities in each target's row."""
    mass_on: Tensor | None = None
    """A (vocabulary,) mask of 0 and 1: also return each row's log total probability on it."""
    warper: LogitsWarper = field(default_factory=LogitsWarper)

    @property
    def rows(self) -> int:
        return len(self.targets) + self.last

    def part(self, start: int, stop: int) -> Self:
        """The same parameters for rows `start` to `stop`."""
        last = self.last and start < self.rows <= stop
        return replace(self, targets=self.targets[start:stop], last=last)


@dataclass(frozen=True)
class TokenScores:
    """One entry for each target. A value that was not computed is NaN."""

    logprob: Floats
    entropy_bits: Floats
    rank: Floats
    mass_on: Floats
    top_ids: Integers  # (targets, top)
    top_logprobs: Floats  # (targets, top)
    selected: Floats  # (targets, named)
    last: Floats  # (vocabulary,), or empty
    last_shift: Floats  # (1,), or empty: `last` plus this gives the logits, if there is no warper

    @classmethod
    def empty(cls, targets: int, top: int = 0, selected: int = 0) -> Self:
        logprob, entropy_bits, rank, mass_on = np.full((4, targets), np.nan, np.float32)
        top_ids = np.zeros((targets, top), np.int64)
        best, chosen = (np.full((targets, width), np.nan, np.float32) for width in (top, selected))
        none = logprob[:0]
        return cls(logprob, entropy_bits, rank, mass_on, top_ids, best, chosen, none, none)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def put(self, first: int, part: Self) -> None:
        """Fill in the entries from `first` on."""
        for whole, values in zip(vars(self).values(), vars(part).values(), strict=True):
            whole[first : first + len(values)] = values


def score_tokens(
    states: Tensor,
    logits: Callable[[Tensor], Tensor],
    width: int,
    all_params: Sequence[LogprobParams],
) -> list[TokenScores]:
    """Compute the scores of several inputs, whose rows are concatenated in `states`.

    The logits are reduced on their own device, and only the scores are copied to the host.
    """
    slices = _slices(states, logits, width)
    pending = states[:0]
    block = max(1, (BLOCK_LOGITS if states.is_cpu else SLICE_LOGITS) // width)
    results = []
    for params in all_params:
        top = min(params.top, width)
        scores = TokenScores.empty(len(params.targets), top, len(params.selected))
        done = 0
        while done < params.rows:
            if not len(pending):
                pending = next(slices)
            count = min(block, len(pending), params.rows - done)
            raw, pending = pending[:count], pending[count:]
            logprobs = _normalized(raw, params.warper)
            if targets := params.targets[done : done + count]:
                _record(scores, done, logprobs[: len(targets)], targets, params)
            if len(targets) < count:
                shift = _host(raw[-1:].amax(1) - logprobs[-1:].amax(1))
                scores = replace(scores, last=_host(logprobs[-1]).copy(), last_shift=shift)
            done += count
        results.append(scores)
    return results


def _slices(states: Tensor, logits: Callable[[Tensor], Tensor], width: int) -> Iterator[Tensor]:
    # A multiple of 16 rows, which the tuned linear layers need not pad.
    for rows in states.split(max(1, SLICE_LOGITS // width // 16) * 16):
        yield logits(rows)


def _normalized(logits: Tensor, warper: LogitsWarper) -> Tensor:
    logprobs = logits.log_softmax(-1, dtype=torch.float32)
    if warper == LogitsWarper():
        return logprobs
    return torch.from_numpy(np.stack([warper(row) for row in _host(logprobs)]))


def _record(
    scores: TokenScores, first: int, logprobs: Tensor, targets: Sequence[int], params: LogprobParams
) -> None:
    rows = slice(first, first + len(targets))
    chosen = logprobs.gather(1, torch.tensor(targets, device=logprobs.device)[:, None])
    scores.logprob[rows] = _host(chosen[:, 0])
    if top := scores.top_ids.shape[1]:
        best = logprobs.max(1, keepdim=True) if top == 1 else logprobs.topk(top)
        scores.top_logprobs[rows], scores.top_ids[rows] = map(_host, best)
    if params.selected:
        scores.selected[rows] = _host(logprobs[:, list(params.selected)])
    if not params.rank_and_entropy and params.mass_on is None:
        return
    probs = logprobs.exp()
    if params.mass_on is not None:
        scores.mass_on[rows] = _host((probs @ params.mass_on.to(probs.device)).log())
    if params.rank_and_entropy:
        nats = probs.mul_(logprobs).nansum(1).abs()  # an impossible token gives 0 × -inf
        scores.entropy_bits[rows] = _host(nats) * BITS_PER_NAT
        # Counting in floats is several times faster than counting booleans.
        scores.rank[rows] = _host(torch.gt(logprobs, chosen, out=probs).sum(1)) + 1


def _host(values: Tensor) -> NDArray[Any]:
    return values.cpu().numpy()
