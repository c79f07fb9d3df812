"""The positions that a caller sees: tokens, or the words that they make up."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from headwater_models.language.words import group_tokens, word_spans
from headwater_models.transformer.tokens import Tokens


@dataclass(frozen=True)
class Unit:
    rows: range
    """Its tokens' positions in the sequence."""
    start: int
    end: int
    segment: int | None
    """The text that the offsets index: 0, 1 for a pair's second, None for an added token."""


def token_units(tokens: Tokens) -> list[Unit]:
    return [
        Unit(range(at, at + 1), start, end, part)
        for at, ((start, end), part) in enumerate(zip(tokens.offsets, tokens.parts, strict=True))
    ]


def word_units(tokens: Tokens, texts: Sequence[str]) -> list[Unit]:
    """Every token in exactly one unit. Special tokens and trailing whitespace get their own."""
    units = []
    for part, run in groupby(token_units(tokens), lambda unit: unit.segment):
        pieces = list(run)
        if part is not None and len(spans := word_spans(texts[part])):
            grouping = group_tokens(texts[part], [piece.start for piece in pieces], spans)
            offset, last_end = pieces[0].rows.start, pieces[-1].end
            bounds = zip(grouping.first.tolist(), grouping.stop.tolist(), strict=True)
            for (first, stop), (start, end) in zip(bounds, spans.tolist(), strict=True):
                if stop > first:  # a word may be cut off, or hold only characters that are dropped
                    rows = range(offset + first, offset + stop)
                    units.append(Unit(rows, start, max(start, min(end, last_end)), part))
            pieces = pieces[grouping.stop[-1] :]
        units += pieces
    return units
