"""Reads a long text in overlapping windows, and joins their tags where no span is cut."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from headwater_models.tagger.spans import OUTSIDE, continues
from headwater_models.tagger.words import Words
from headwater_models.transformer.network import Segment


@dataclass(frozen=True)
class Window:
    segment: Segment
    """Its `rows` are the first tokens of its words."""
    first_word: int
    stop: int
    """The position in the segment after the text's own tokens."""

    def __len__(self) -> int:
        return len(self.segment)


@dataclass(frozen=True)
class WordTags:
    """Each word's likeliest tag, and that tag's probability."""

    tags: list[str]
    probs: list[float]


def windows_of(words: Words, limit: int, overlap: float = 1 / 3) -> Iterator[Window]:
    """Sequences of at most `limit` tokens. Each repeats this share of the one before it."""
    own, firsts = words.own, words.firsts
    room = max(1, limit - (len(words.ids) - len(own)))
    step = room - int(overlap * room)

    def part(values: list[int]) -> list[int]:
        return values[: own.start] + values[start:stop] + values[own.stop :]

    start = stop = own.start
    while stop < own.stop:
        stop = min(start + room, own.stop)
        first_word, shift = bisect_left(firsts, start), start - own.start
        if rows := [at - shift for at in firsts[first_word : bisect_left(firsts, stop)]]:
            types = None if words.types is None else part(words.types)
            yield Window(Segment(part(words.ids), types, rows), first_word, stop - shift)
        # Start the next window with a whole word, unless that word fills most of this one.
        word = firsts[bisect_right(firsts, start + step) - 1]
        start = word if word > start + step // 2 else start + step


def join(windows: Sequence[Window], found: Sequence[WordTags]) -> WordTags:
    """The tags of the whole text.

    Two windows meet near the middle of their overlap, where each has most context, at a word
    before which neither has an open span.
    """
    tags: list[str] = []
    probs: list[float] = []
    for window, later in zip(windows, found, strict=True):
        offset = window.first_word
        middle = (offset + len(tags) + 1) // 2
        seams = (
            at
            for at in range(offset + 1, len(tags))
            if _is_boundary(tags, at) and _is_boundary(later.tags, at - offset)
        )
        seam = min(seams, key=lambda at: abs(at - middle), default=middle)
        tags[seam:], probs[seam:] = later.tags[seam - offset :], later.probs[seam - offset :]
    return WordTags(tags, probs)


def _is_boundary(tags: list[str], at: int) -> bool:
    return tags[at] == OUTSIDE or not continues(tags[at - 1], tags[at])
