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
        if self.temperature == 0:
            _keep_best(scores, 1)
        else:
            with np.errstate(over="ignore"):
                scores /= self.temperature
        if self.top_k is not None and self.top_k < len(scores):
            _keep_best(scores, self.top_k)
        if self.top_p < 1:
            mass = np.cumsum(np.sort(np.exp(scores))[::-1])
            _keep_best(scores, int(np.searchsorted(mass, self.top_p * mass[-1])) + 1)
        with np.errstate(over="ignore"):
            return np.asarray(scores - math.log(np.exp(scores).sum()), np.float32)


def _keep_best(scores: NDArray[np.float64], count: int) -> None:
    """Set all but the best `count` scores to -inf. Ties go to the lowest ids."""
    threshold = np.partition(scores, -count)[-count]
    scores[scores < threshold] = -np.inf
    tied = np.flatnonzero(scores == threshold)
    scores[tied[count - np.count_nonzero(scores > threshold) :]] = -np.inf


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
            scores = self._sampling.warper(scores)
            mass = np.cumsum(np.exp(scores - scores.max()), dtype=np.float64)
            token = int(np.searchsorted(mass, self._random.random() * mass[-1], side="right"))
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
