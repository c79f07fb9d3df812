"""Temperature, top-k, top-p, penalties and sampling."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

BITS_PER_NAT = 1 / math.log(2)
_BLOCK = 512


@dataclass(frozen=True)
class LogitsWarper:
    """Applied in this order, as in transformers. A temperature of 0 keeps only the best token."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0

    def __call__(self, logprobs: Floats) -> Floats:
        """(vocabulary,) renormalized log-probabilities; -inf for a token that is filtered out."""
        if self == LogitsWarper():
            return logprobs
        scores = logprobs.astype(np.float64) - logprobs.max()
        with np.errstate(over="ignore"):
            scores /= self.temperature or 1
            if (kept := self._kept(logprobs, self._weights(logprobs))) is not None:
                scores[~kept] = -np.inf
            return np.asarray(scores - math.log(np.exp(scores).sum()), np.float32)

    def sample(self, logprobs: Floats, uniform: float) -> int:
        """The token at this quantile of the warped distribution, in the order of the ids."""
        weights = self._weights(logprobs)
        if (kept := self._kept(logprobs, weights)) is not None:
            weights *= kept
        # Find the block and then the token, since a running sum of everything is slow.
        starts = np.arange(0, len(weights), _BLOCK)
        mass = np.add.reduceat(weights, starts, dtype=np.float64).cumsum()
        block = _first_above(mass, uniform * mass[-1])
        within = weights[starts[block] :][:_BLOCK].cumsum(dtype=np.float64)
        left = uniform * mass[-1] - (mass[block - 1] if block else 0)
        return block * _BLOCK + _first_above(within, left)

    def _weights(self, logprobs: Floats) -> Floats:
        """Proportional to the probabilities at this temperature."""
        weights: Floats = logprobs - logprobs.max()
        if self.temperature != 1:
            with np.errstate(over="ignore"):
                weights /= max(self.temperature, 1e-30)
        return np.exp(weights, out=weights)

    def _kept(self, logprobs: Floats, weights: Floats) -> NDArray[np.bool_] | None:
        """Marks the tokens that pass the filters. None if there is no filter."""
        count = 1 if self.temperature == 0 else min(self.top_k or len(weights), len(weights))
        if self.top_p == 1 or count == 1:
            return _is_best(logprobs, count) if count < len(weights) else None
        best = np.partition(weights, -count)[-count:] if count < len(weights) else weights.copy()
        count, least = _fewest_holding(best, self.top_p * best.sum(dtype=np.float64))
        kept = weights >= least
        tied = np.count_nonzero(kept) > count
        return _is_best(logprobs, count) if tied else kept


def _fewest_holding(weights: Floats, mass: float) -> tuple[int, np.float32]:
    """How many of the largest weights add up to `mass`, and the least of them. It reorders them.

    A quickselect by mass: each round keeps the half that holds the boundary, so the time is linear
    whatever the distribution.
    """
    count = 0
    while len(weights) > _BLOCK:
        half = len(weights) // 2
        weights.partition(half)
        if (upper := weights[half:].sum(dtype=np.float64)) >= mass:
            weights = weights[half:]
        else:
            count, mass, weights = count + len(weights) - half, mass - upper, weights[:half]
    weights = np.sort(weights)[::-1]
    last = min(int(weights.cumsum(dtype=np.float64).searchsorted(mass)), len(weights) - 1)
    return count + last + 1, weights[last]


def _is_best(scores: Floats, count: int) -> NDArray[np.bool_]:
    """Marks the best `count` scores. Ties go to the lowest ids."""
    threshold = np.partition(scores, -count)[-count]
    best: NDArray[np.bool_] = scores >= threshold
    if extra := np.count_nonzero(best) - count:
        best[np.flatnonzero(scores == threshold)[-extra:]] = False
    return best


def _first_above(sums: NDArray[np.float64], target: float) -> int:
    """Where running sums pass `target`; or where they end, if rounding has put it past them."""
    return int(sums.searchsorted(min(target, math.nextafter(sums[-1], 0)), side="right"))


def best_ids(logprobs: Floats, count: int) -> Integers:
    """Up to `count` possible tokens, likeliest first; of those that tie, the lowest id first."""
    if count == 0:
        return np.empty(0, np.int64)
    count = min(count, len(logprobs))
    threshold = max(np.partition(logprobs, -count)[-count], np.finfo(np.float32).min)
    ids = np.flatnonzero(logprobs >= threshold)
    return ids[np.argsort(-logprobs[ids], kind="stable")[:count]]


def entropy_bits(logprobs: Floats) -> float:
    possible = logprobs[logprobs > -np.inf]
    return abs(float((np.exp(possible) * possible).sum(dtype=np.float64))) * BITS_PER_NAT


@dataclass(frozen=True)
class SamplingParams:
    """The bias and penalties are defined as by OpenAI, and apply before the warper."""

    warper: LogitsWarper = field(default_factory=LogitsWarper)
    bias: Mapping[int, float] = field(default_factory=dict)
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0


class Sampler:
    """Samples one sequence with its own random generator, so batching does not change it."""

    def __init__(self, sampling: SamplingParams, seed: int | None, stream: int = 0) -> None:
        self._sampling = sampling
        self._random = np.random.default_rng(None if seed is None else [seed % 2**64, stream])
        self._drawn: Counter[int] = Counter()

    def draw(self, logprobs: Floats) -> int:
        scores = self._adjusted(logprobs)
        if self._sampling.warper.temperature == 0:
            token = int(scores.argmax())
        else:
            token = self._sampling.warper.sample(scores, self._random.random())
        self._drawn[token] += 1
        return token

    def _adjusted(self, logprobs: Floats) -> Floats:
        sampling, scores = self._sampling, logprobs.copy()
        if sampling.bias:
            scores[list(sampling.bias)] += np.fromiter(sampling.bias.values(), np.float32)
        if self._drawn and (sampling.presence_penalty or sampling.frequency_penalty):
            counts = np.fromiter(self._drawn.values(), np.float32)
            scores[list(self._drawn)] -= (
                sampling.presence_penalty + sampling.frequency_penalty * counts
            )
        return scores
