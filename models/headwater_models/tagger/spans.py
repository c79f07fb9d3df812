"""Labelled spans, and the word-by-word tags that stand for them. Imports no torch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from headwater_models.duplicates import copy_key

OUTSIDE = "O"


class Span(NamedTuple):
    """`start` and `end` count code points, and `end` is exclusive."""

    start: int
    end: int
    label: str


@dataclass(frozen=True)
class TaggedText:
    text: str
    spans: tuple[Span, ...]
    """In order, and without overlaps."""
    row: int = 0
    """In its data set, counted from 1."""

    @cached_property
    def key(self) -> int:
        return copy_key(self.text)


def trimmed(text: str, span: Span) -> Span:
    """The span without white space at its edges."""
    covered = text[span.start : span.end]
    start = span.start + len(covered) - len(covered.lstrip())
    return Span(start, start + len(covered.strip()), span.label)


def labels_in(examples: Iterable[TaggedText]) -> list[str]:
    return sorted({span.label for example in examples for span in example.spans})


def tags_for(labels: Iterable[str]) -> list[str]:
    """The BIO tags of a trained tagger, in the order of its logits."""
    return [OUTSIDE, *(f"{prefix}-{label}" for label in labels for prefix in "BI")]


def continues(before: str, tag: str) -> bool:
    """Whether two adjacent words are in one span, by the rule of transformers' pipeline."""
    return not tag.startswith("B-") and _without_prefix(tag) == _without_prefix(before)


def label_of(tag: str) -> str:
    return tag.split("-", 1)[-1]


def runs(tags: list[str]) -> Iterator[tuple[int, int, str]]:
    """The first word, the stop and the label of each span, including those labelled `O`."""
    first = 0
    for at in range(1, len(tags) + 1):
        if at == len(tags) or not continues(tags[at - 1], tags[at]):
            yield first, at, label_of(tags[first])
            first = at


def _without_prefix(tag: str) -> str:
    return tag[2:] if tag.startswith(("B-", "I-")) else tag
