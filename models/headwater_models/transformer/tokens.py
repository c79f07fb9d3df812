"""A tokenized text, and the handling of texts that are longer than the context."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from headwater_models.errors import InputError
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.network import Segment


@dataclass(frozen=True)
class Tokens:
    """Parallel lists, with one entry per token."""

    ids: list[int]
    types: list[int] | None
    """None for a model that takes no token types."""
    offsets: list[tuple[int, int]]
    """Code points in the text that `parts` names; (0, 0) for a token that the template added."""
    parts: list[int | None]
    """0 for the text, 1 for its pair, None for a token that the template added."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def special(self) -> list[bool]:
        return [part is None for part in self.parts]

    def segment(self, rows: Sequence[int] | None = None) -> Segment:
        return Segment(self.ids, self.types, rows)

    def take(self, positions: Sequence[int]) -> "Tokens":
        return Tokens(
            [self.ids[at] for at in positions],
            None if self.types is None else [self.types[at] for at in positions],
            [self.offsets[at] for at in positions],
            [self.parts[at] for at in positions],
        )


@dataclass(frozen=True)
class WindowedText:
    """A text as one or more sequences that each fit the context."""

    windows: list[Tokens]
    length: int
    """The tokens in the whole text."""
    truncated: bool = False
    """Whether some tokens are in no window."""

    @property
    def windowed(self) -> bool:
        return len(self.windows) > 1


@dataclass(frozen=True)
class Truncation:
    """Which tokens `truncate` drops. The default is transformers' `longest_first` on the right."""

    keep_end: bool = False
    only_first: bool = False
    """Whether the second text of a pair is always kept whole."""


def apply_overflow(
    tokens: Tokens,
    limit: int,
    overflow: Overflow,
    *,
    param: str = "inputs",
    truncation: Truncation = Truncation(),
) -> WindowedText:
    """Refuse, truncate or window a text longer than `limit`. Every window has the special tokens.

    Windows are all of full length, and as few as cover the text, so they may overlap. In a pair,
    the longer text is windowed. The shorter is repeated in every window, and fills at most half.
    """
    if not tokens.ids:
        raise InputError(
            f"{param} has no tokens for this model. Send some text.", code="empty_text", param=param
        )
    if len(tokens) <= limit:
        return WindowedText([tokens], len(tokens))
    added, first, second = (
        [at for at, part in enumerate(tokens.parts) if part == wanted] for wanted in (None, 0, 1)
    )
    budget = limit - len(added)
    if overflow == "error" or budget <= (len(second) if truncation.only_first else 0):
        raise InputError(
            f"{param} is {len(tokens):,} tokens long, and this model reads at most {limit:,}. "
            'Shorten it, or set overflow to "truncate" to accept a truncated result.',
            code="context_length_exceeded",
            param=param,
        )
    if truncation.keep_end and overflow == "truncate":
        first, second = first[::-1], second[::-1]
    short, long = (second, first) if truncation.only_first else sorted((first, second), key=len)
    kept = short if truncation.only_first else short[: budget // 2]
    span = budget - len(kept)
    count = math.ceil(len(long) / span) if overflow == "window" else 1
    starts = [(len(long) - span) * index // max(count - 1, 1) for index in range(count)]
    windows = [tokens.take(sorted(added + kept + long[start : start + span])) for start in starts]
    return WindowedText(windows, len(tokens), truncated=count == 1 or len(kept) < len(short))
