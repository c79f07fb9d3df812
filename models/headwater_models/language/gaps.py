"""The masks in a caller's text, and the targets that might fill them."""

from collections.abc import Sequence
from dataclasses import dataclass

from headwater_models.errors import InputError
from headwater_models.language.masked import mask_id
from headwater_models.language.prompts import encode_continuations, too_long
from headwater_models.language.windows import centered
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.network import Segment
from headwater_models.transformer.tokenizer import Tokenizer
from headwater_models.transformer.tokens import Tokens, apply_overflow


@dataclass(frozen=True)
class _Sequence:
    tokens: Tokens
    added: list[int]
    own: list[int]
    """The positions of the text's tokens, as `added` has those of the template's."""
    room: int
    """How many of the text's tokens one pass can see."""


@dataclass(frozen=True, eq=False)
class Gap:
    text: str
    part: int
    start: int
    end: int
    spaced: bool
    """The space before the mask has no token of its own, so it belongs to what fills the gap."""
    sequence: _Sequence
    index: int
    """In `sequence.own`."""

    def view(self) -> tuple[Segment, int]:
        """The tokens nearest to the mask, and its position among them."""
        own, room = self.sequence.own, self.sequence.room
        first = centered(self.index, len(own), room, 1)
        positions = sorted(self.sequence.added + own[first : first + room])
        return self.sequence.tokens.take(positions).segment(), positions.index(own[self.index])

    def with_text(self, filler: str) -> str:
        before = self.text[: self.start]
        own = filler.removeprefix(" ") if not before or before[-1].isspace() else filler
        return before + own + self.text[self.end :]

    def with_piece(self, piece: bytes) -> str:
        """A token without a space of its own joins the word before it."""
        filler = piece.decode(errors="replace")
        if self.spaced and not filler.startswith(" "):
            return self.text[: self.start].removesuffix(" ") + filler + self.text[self.end :]
        return self.with_text(filler)


@dataclass(frozen=True)
class GappedText:
    gaps: list[Gap]
    truncated: bool
    windowed: bool


def is_spelling(target: str) -> bool:
    """Whether it bears a vocabulary's own marks, as `##ing` and `Ġthe` do."""
    return target.startswith(("##", "Ġ", "▁"))


@dataclass(frozen=True)
class Targets:
    """Each target's tokens: after a space, at the start of a text, and joined to what precedes."""

    spaced: list[list[int]]
    opening: list[list[int]]
    joined: list[list[int]]

    @classmethod
    def of(cls, tokenizer: Tokenizer, targets: Sequence[str]) -> "Targets":
        spaced = [f" {target.removeprefix(' ')}" for target in targets]
        forms = (
            tokenizer.encode_all(spaced, special=False),
            tokenizer.encode_all(targets, special=False),
            encode_continuations(tokenizer, targets),
        )
        return cls(
            *(
                [_spell(tokenizer, *pair) for pair in zip(targets, form, strict=True)]
                for form in forms
            )
        )

    @property
    def longest(self) -> int:
        return max(map(len, (*self.spaced, *self.opening, *self.joined)), default=1)

    def spelt(self, gap: Gap) -> list[list[int]]:
        return self.spaced if gap.spaced else self.joined if gap.start else self.opening


def _spell(tokenizer: Tokenizer, target: str, tokens: Tokens) -> list[int]:
    if is_spelling(target) and (id_ := tokenizer.id_of(target)) is not None:
        return [id_]
    unknown = tokenizer.unknown_id
    if not tokens.ids or (unknown in tokens.ids and target != tokenizer.piece(unknown or 0)):
        raise InputError(
            f"This model's vocabulary cannot spell the target {target[:40]!r}. Remove it.",
            code="unknown_token",
            param="targets",
        )
    return tokens.ids


def find_gaps(
    tokenizer: Tokenizer, pairs: Sequence[tuple[str, str | None]], longest: int, overflow: Overflow
) -> list[GappedText]:
    """`longest` is the most tokens that a mask will be stretched to."""
    return [
        _gapped(tokenizer, pair, tokens, longest - 1, overflow, f"inputs[{index}]")
        for index, (pair, tokens) in enumerate(zip(pairs, tokenizer.encode_all(pairs), strict=True))
    ]


def _gapped(
    tokenizer: Tokenizer,
    texts: tuple[str, str | None],
    whole: Tokens,
    extra: int,
    overflow: Overflow,
    param: str,
) -> GappedText:
    mask = mask_id(tokenizer)
    written = tokenizer.piece(mask)
    if mask not in whole.ids:
        message = f"{param} has no mask. Write {written} where this model should fill in a token."
        raise InputError(message, code="no_mask", param=param)
    limit = tokenizer.context - extra
    room = limit - whole.parts.count(None)
    long = len(whole) > limit
    if long and (overflow == "error" or room < 1):
        length = len(whole) + extra
        raise too_long(param, length, tokenizer.context, after=extra, curable=room > 0)
    tokens = (
        apply_overflow(whole, limit, "truncate").windows[0] if overflow == "truncate" else whole
    )
    if tokens.ids.count(mask) < whole.ids.count(mask):
        message = f"Cutting {param} to {limit:,} tokens would lose a mask. Set overflow to window."
        raise InputError(message, code="context_length_exceeded", param=param)

    added = [at for at, part in enumerate(tokens.parts) if part is None]
    own = [at for at, part in enumerate(tokens.parts) if part is not None]
    sequence = _Sequence(tokens, added, own, room)
    gaps = []
    for index, at in enumerate(own):
        if tokens.ids[at] == mask:
            part = tokens.parts[at] or 0
            text = texts[part] or ""
            start, end = tokens.offsets[at]  # which may take in the whitespace on either side
            start += len(text[start:end]) - len(text[start:end].lstrip())
            alone = at > 0 and tokenizer.token_bytes(tokens.ids[at - 1]).isspace()
            spaced = text[start - 1 : start].isspace() and not alone
            gaps.append(Gap(text, part, start, start + len(written), spaced, sequence, index))
    return GappedText(gaps, long and overflow == "truncate", long and overflow == "window")
