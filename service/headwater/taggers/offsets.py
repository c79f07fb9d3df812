"""Checks spans against their text, and tells what their offsets count."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from headwater.taggers.span_cells import GivenSpan
from headwater_models.tagger.spans import Span, trimmed
from headwater_models.tagger.words import is_inside_word

_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
_SPACING = re.compile(r"\s+|\\[nr]")  # Label Studio writes a span's line ends as `\n`


def from_utf16(text: str, spans: Sequence[GivenSpan]) -> list[GivenSpan]:
    """The spans in code points, if their offsets count UTF-16 units as JavaScript does."""
    wide = [found.start() + before for before, found in enumerate(_TWO_UNITS.finditer(text))]

    def converted(offset: int) -> int:
        return offset - bisect_left(wide, offset - 1)

    return [replace(one, start=converted(one.start), end=converted(one.end)) for one in spans]


def counts_utf16(rows: Iterable[tuple[str, Sequence[GivenSpan]]]) -> bool:
    """Whether more spans fit their words when their offsets are read as UTF-16 units."""
    lead = 0
    for text, spans in rows:
        if _TWO_UNITS.search(text):
            lead += sum(_fits_words(text, span) for span in from_utf16(text, spans))
            lead -= sum(_fits_words(text, span) for span in spans)
    return lead > 0


def cuts_word(text: str, span: Span | GivenSpan) -> bool:
    return is_inside_word(text, span.start) or is_inside_word(text, span.end)


def checked(text: str, given: Sequence[GivenSpan]) -> tuple[Span, ...]:
    """The spans in order, each once, without spaces at their edges. A ValueError says the fault."""
    for one in given:
        if fault := _fault(text, one):
            raise ValueError(f"the span {one.start}–{one.end} {fault}")
    spans = sorted({trimmed(text, Span(one.start, one.end, one.label)) for one in given})
    for first, second in pairwise(spans):
        if second.start < first.end:
            raise ValueError(
                f"the spans {first.start}–{first.end} and {second.start}–{second.end} overlap"
            )
    return tuple(spans)


def _fault(text: str, span: GivenSpan) -> str | None:
    if span.start < 0 or max(span.start, span.end) > len(text):
        return f"is outside the text, which has {len(text):,} characters"
    if span.end <= span.start or not (covered := text[span.start : span.end].strip()):
        return "covers no text"
    if span.text is not None and _SPACING.sub("", span.text) != _SPACING.sub("", covered):
        return "covers other characters than its `text`"
    return None


def _fits_words(text: str, span: GivenSpan) -> bool:
    if _fault(text, span) or cuts_word(text, span):
        return False
    return not (text[span.start].isspace() or text[span.end - 1].isspace())
