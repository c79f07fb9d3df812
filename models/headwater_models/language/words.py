"""Group tokens into words, and add up their scores."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from headwater_models.language.sampling import Floats, Integers


def word_spans(text: str) -> Integers:
    """(words, 2): the start and end of each run of non-whitespace."""
    return np.fromiter((word.span() for word in re.finditer(r"\S+", text)), (np.int64, 2))


@dataclass(frozen=True)
class Grouping:
    """Span `i` holds the tokens from `first[i]` up to `stop[i]`, which may be none."""

    first: Integers
    stop: Integers

    def only(self, kept: NDArray[np.bool_]) -> "Grouping":
        """A copy in which the spans that are not `kept` are empty."""
        return Grouping(self.first * kept, self.stop * kept)

    def without_first_token(self) -> "Grouping":
        return Grouping(self.first.clip(min=1).clip(max=self.stop), self.stop)

    def sums(self, values: Floats) -> NDArray[np.float64]:
        """NaN for a span that has no token, or one whose value is NaN."""
        padded = np.append(values.astype(np.float64), 0.0)
        bounds = np.stack([self.first, self.stop], axis=1).ravel()
        return np.where(self.stop > self.first, np.add.reduceat(padded, bounds)[::2], np.nan)

    def firsts(self, values: Floats) -> NDArray[np.float64]:
        return np.where(self.stop > self.first, np.append(values, np.nan)[self.first], np.nan)


def group_tokens(text: str, token_starts: ArrayLike, spans: Integers) -> Grouping:
    """Give each token to the span that holds its first character other than whitespace.

    A token of whitespace alone goes with what follows it; at the end of the text, with nothing.
    """
    words = word_spans(text)
    starts = np.asarray(token_starts, np.int64)
    word = np.searchsorted(words[:, 1], starts, side="right")
    anchors = np.maximum(starts, np.append(words[:, 0], len(text))[word])
    return Grouping(np.searchsorted(anchors, spans[:, 0]), np.searchsorted(anchors, spans[:, 1]))


def space_correction(
    grouping: Grouping, spaced: NDArray[np.bool_], space_logprob: Floats
) -> NDArray[np.float64]:
    """What to add to each word's log-probability so that it pays for its end, not its start.

    A token such as " cat" says both that the last word is over and that "cat" follows. The first
    part is moved back to the word that it ends (Oh and Schuler 2024; Pimentel and Meister 2024):

        log P(word) = log P(its tokens) + log P(space | text after it) - log P(space | text before)

    `spaced` says which tokens begin with a space. `space_logprob` is the log-probability of any
    such token at each position, and has one more entry, for the end of the text.
    """
    moved = np.where(np.append(spaced, True), space_logprob.astype(np.float64), 0.0)
    with np.errstate(invalid="ignore"):
        change = moved[grouping.stop] - moved[grouping.first]
    # If the leading space has probability 0, so has the word: avoid inf - inf.
    return np.where(np.isneginf(moved[grouping.first]), 0.0, change)
