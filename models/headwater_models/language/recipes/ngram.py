"""N-gram models: plain counts, add-k, and interpolated Kneser-Ney (Chen and Goodman 1998).

Counts are stored in sorted arrays, one level for each context length. A context's key combines the
index of its one-shorter suffix with its oldest token, so a lookup is a vectorized binary search.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from torch import Tensor

from headwater_models.card import read_card, write_card
from headwater_models.language.causal import UNLIMITED_CONTEXT, FixedState
from headwater_models.language.recipes.options import Smoothing
from headwater_models.language.recipes.vocabulary import START_ID, learned_special_tokens
from headwater_models.language.sampling import Integers

NO_TOKEN = -1  # pads a history before a text that has no start token


@dataclass(frozen=True)
class Estimator:
    """The smoothing method and its parameters."""

    smoothing: Smoothing
    k: float = 0.0
    discount: float | None = None
    smooth_unigrams: bool = True


@dataclass(frozen=True)
class Level:
    """The n-grams whose contexts have one length."""

    contexts: Integers  # sorted: the shorter context's index × vocabulary + the oldest token
    grams: Integers  # sorted: the context's index × vocabulary + the next token
    counts: Integers  # for each gram


class NgramModel:
    """A CausalModel whose state is the last n - 1 tokens."""

    context = UNLIMITED_CONTEXT
    special_tokens = learned_special_tokens()

    def __init__(self, levels: list[Level], vocabulary_size: int, estimator: Estimator) -> None:
        self.levels = levels
        self.vocabulary_size = vocabulary_size
        self.estimator = estimator
        self.discounts = [
            estimator.discount or _estimated_discount(level.counts)
            if estimator.smoothing == "kneser_ney"
            else 0.0
            for level in levels
        ]
        self.unigrams = self._unigrams()
        self.nbytes = sum(array.nbytes for level in levels for array in vars(level).values())

    def new_past(self) -> FixedState:
        return FixedState(np.full(len(self.levels) - 1, NO_TOKEN))

    def forward(
        self,
        sequences: Sequence[Sequence[int]],
        pasts: Sequence[FixedState | None],
        keep: Sequence[int],
    ) -> Tensor:
        states = []
        for ids, past, kept in zip(sequences, pasts, keep, strict=True):
            past = past or self.new_past()
            windows = sliding_window_view(np.concatenate([past.value, ids]), len(past.value))
            past.value = windows[-1].copy()
            states.append(windows[len(windows) - kept :])
        return torch.from_numpy(np.concatenate(states))

    def logits(self, states: Tensor) -> Tensor:
        return torch.from_numpy(self.probabilities(states.numpy())).log_().float()

    def probabilities(self, histories: Integers) -> NDArray[np.float64]:
        """(rows, vocabulary), from histories of (rows, order - 1) with the newest token last."""
        size, estimator = self.vocabulary_size, self.estimator
        # A start token begins a new document, so earlier tokens become padding.
        padded = np.logical_or.accumulate(histories[:, ::-1] == START_ID, axis=1)
        newest_first = np.where(padded, START_ID, histories[:, ::-1])
        known = (newest_first != NO_TOKEN).sum(1)

        probabilities: NDArray[np.float64] = np.zeros((len(histories), size))
        left = np.ones(len(histories))  # the probability left for shorter contexts
        for length, rows, context in reversed(list(self._contexts(newest_first))):
            if estimator.smoothing == "add_k":  # it uses the whole history or none of it
                rows, context = rows[known[rows] == length], context[known[rows] == length]
            level = self.levels[length]
            first, stop = (np.searchsorted(level.grams, (context + i) * size) for i in (0, 1))
            followers = stop - first
            owner = np.repeat(np.arange(len(rows)), followers)
            grams = np.arange(len(owner)) + (stop - followers.cumsum())[owner]
            counts = level.counts[grams]
            # Unsmoothed counts leave nothing for shorter contexts: the longest seen one decides.
            discount, added = self.discounts[length], estimator.k * size
            share = left[rows] / (np.bincount(owner, counts, len(rows)) + added)
            given = share[owner] * (counts - discount)
            probabilities[rows[owner], level.grams[grams] % size] += given
            left[rows] = share * (discount * followers + added)
        uniform = (known[:, None] > 0) & (estimator.smoothing == "add_k")
        probabilities += left[:, None] * np.where(uniform, 1 / size, self.unigrams)
        return probabilities

    def _unigrams(self) -> NDArray[np.float64]:
        level, size = self.levels[0], self.vocabulary_size
        discount = self.discounts[0] * self.estimator.smooth_unigrams
        counts = np.full(size, self.estimator.k + discount * len(level.grams) / size)
        counts[level.grams] += level.counts - discount
        return np.asarray(counts / counts.sum())

    def _contexts(self, newest_first: Integers) -> Iterator[tuple[int, Integers, Integers]]:
        """For each length from 1: the rows whose context of that length was seen, and its index."""
        rows = np.arange(len(newest_first))
        context = np.zeros_like(rows)
        for length, level in enumerate(self.levels[1:], 1):
            token = newest_first[rows, length - 1]
            key = context * self.vocabulary_size + token
            context = np.searchsorted(level.contexts, key).clip(max=len(level.contexts) - 1)
            seen = (level.contexts[context] == key) & (token != NO_TOKEN)
            rows, context = rows[seen], context[seen]
            yield length, rows, context

    def save(self, folder: Path) -> None:
        arrays = {
            f"{length}.{name}": array
            for length, level in enumerate(self.levels)
            for name, array in vars(level).items()
        }
        save_file(arrays, folder / "model.safetensors")
        write_card(
            folder,
            "ngram",
            order=len(self.levels),
            vocabulary_size=self.vocabulary_size,
            estimator=asdict(self.estimator),
        )


def load_ngram(folder: Path) -> NgramModel:
    card = read_card(folder) or {}
    arrays = load_file(folder / "model.safetensors")
    levels = [
        Level(*(arrays[f"{length}.{name}"] for name in ("contexts", "grams", "counts")))
        for length in range(card["order"])
    ]
    return NgramModel(levels, card["vocabulary_size"], Estimator(**card["estimator"]))


def _estimated_discount(counts: Integers) -> float:
    """From Ney, Essen and Kneser 1994; the customary 0.75 if there are too few counts."""
    once, twice = int((counts == 1).sum()), int((counts == 2).sum())
    return once / (once + 2 * twice) if once and twice else 0.75
