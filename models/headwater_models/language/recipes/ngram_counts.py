"""Counts n-grams a chunk of the text at a time, so that memory follows the distinct n-grams."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from headwater_models.language.recipes.ngram import Level
from headwater_models.language.recipes.options import Smoothing
from headwater_models.language.recipes.vocabulary import START_ID
from headwater_models.language.sampling import Integers
from headwater_models.supervision import Report

CHUNK_TOKENS = 2**20


def count_levels(
    documents: Sequence[NDArray[np.int32]],
    order: int,
    vocabulary: int,
    smoothing: Smoothing,
    report: Report = lambda fraction: None,
) -> list[Level]:
    """Count each token after its history, which is padded with start tokens. Shortest first."""
    padding = np.full(order - 1, START_ID)
    parts = [part for ids in documents for part in (padding, ids)]
    stream = np.concatenate(parts, dtype=np.min_scalar_type(vocabulary), casting="unsafe")
    context = np.zeros(len(stream), np.uint32)  # each position's index in the level's contexts

    def chunks(step: int) -> Iterator[Integers]:
        for start in range(0, len(stream), CHUNK_TOKENS):
            report((step + start / len(stream)) / (2 * order))
            yield start + np.flatnonzero(stream[start : start + CHUNK_TOKENS] != START_ID)

    def keys(at: Integers, distance: int) -> Integers:
        return np.asarray(context[at].astype(np.int64) * vocabulary + stream[at - distance])

    def extend_contexts(length: int, contexts: Integers) -> Iterator[Integers]:
        for at in chunks(2 * length + 1):
            # Searching for sorted keys is several times faster.
            distinct, inverse = np.unique(keys(at, length), return_inverse=True)
            context[at] = np.searchsorted(contexts, distinct)[inverse]
            yield at

    levels = [Level(np.zeros(1, np.int64), *_count(keys(at, 0) for at in chunks(1)))]
    for length in range(1, order):
        contexts, _ = _count(keys(at, length) for at in chunks(2 * length))
        grams, counts = _count(keys(at, 0) for at in extend_contexts(length, contexts))
        if smoothing == "kneser_ney":  # lower orders use continuation counts
            shorter = levels[-1]
            shorter.counts[:] = 0
            for part in np.array_split(grams, len(grams) // CHUNK_TOKENS + 1):
                suffixes = (
                    contexts[part // vocabulary] // vocabulary * vocabulary + part % vocabulary
                )
                np.add.at(shorter.counts, np.searchsorted(shorter.grams, suffixes), 1)
        levels.append(Level(contexts, grams, counts))
    return levels


def _count(chunks: Iterable[Integers]) -> tuple[Integers, Integers]:
    """The sorted distinct keys of all chunks, and their counts."""
    runs: list[tuple[Integers, Integers]] = []
    for chunk in chunks:
        runs.append(np.unique(chunk, return_counts=True))
        # As in a merge sort, runs of similar size are merged, so the total time is n log n.
        while len(runs) > 1 and len(runs[-2][0]) <= 2 * len(runs[-1][0]):
            runs.append(_merge(*runs.pop(), *runs.pop()))
    while len(runs) > 1:
        runs.append(_merge(*runs.pop(), *runs.pop()))
    return runs[0]


def _merge(
    new_keys: Integers, new_counts: Integers, keys: Integers, counts: Integers
) -> tuple[Integers, Integers]:
    at = np.searchsorted(keys, new_keys)
    known = np.searchsorted(keys, new_keys, "right") > at
    counts[at[known]] += new_counts[known]
    at, unknown = at[~known], ~known
    return np.insert(keys, at, new_keys[unknown]), np.insert(counts, at, new_counts[unknown])
