"""Locates the masks in a text, and tokenizes the targets to score in their place."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from headwater_models.errors import InputError
from headwater_models.language.masked import mask_id
from headwater_models.language.prompts import encode_continuations, too_long
from headwater_models.language.token_table import is_vocabulary_piece
from headwater_models.language.windows import centered
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.network import Segment
from headwater_models.transformer.tokenizer import Tokenizer
from headwater_models.transformer.tokens import Tokens, apply_overflow


@dataclass(frozen=True)
class _Sequence:
    tokens: Tokens
    template_positions: list[int]
    text_positions: list[int]
    capacity: int
    """How many of the text's tokens fit in one forward pass."""

    def around(self, index: int) -> tuple[Segment, int]:
        """The tokens nearest to the text's token `index`, and its position among them."""
        first = centered(index, len(self.text_positions), self.capacity, 1)
        kept = sorted(self.template_positions + self.text_positions[first : first + self.capacity])
        return self.tokens.take(kept).segment(), kept.index(self.text_positions[index])


@dataclass(frozen=True, eq=False)
class MaskSlot:
    text: str
    part: int
    start: int
    end: int
    spaced: bool
    """Whether a space precedes the mask with no token of its own, so the filler must carry it."""
    sequence: _Sequence
    index: int
    """An index into `sequence.text_positions`."""

    def with_text(self, filler: str) -> str:
        before = self.text[: self.start]
        filler = filler.removeprefix(" ") if not before or before[-1].isspace() else filler
        return before + filler + self.text[self.end :]

    def with_piece(self, piece: bytes) -> str:
        """The text with a token in the mask's place. One with no leading space is a suffix."""
        filler = piece.decode(errors="replace")
        if self.spaced and not filler.startswith(" "):
            return self.text[: self.start].removesuffix(" ") + filler + self.text[self.end :]
        return self.with_text(filler)


@dataclass(frozen=True)
class MaskedText:
    slots: list[MaskSlot]
    truncated: bool
    windowed: bool


@dataclass(frozen=True)
class Targets:
    """Each target's tokens: after a space, at the start of a text, and joined to what precedes."""

    spaced: list[list[int]]
    initial: list[list[int]]
    joined: list[list[int]]

    @classmethod
    def of(cls, tokenizer: Tokenizer, targets: Sequence[str]) -> "Targets":
        spaced = [f" {target.removeprefix(' ')}" for target in targets]
        forms = (
            tokenizer.encode_all(spaced, special=False),
            tokenizer.encode_all(targets, special=False),
            encode_continuations(tokenizer, targets),
        )
        return cls(*(list(map(partial(_target_ids, tokenizer), targets, form)) for form in forms))

    @property
    def longest(self) -> int:
        return max(map(len, (*self.spaced, *self.initial, *self.joined)), default=1)

    def ids_for(self, slot: MaskSlot) -> list[list[int]]:
        return self.spaced if slot.spaced else self.joined if slot.start else self.initial


def _target_ids(tokenizer: Tokenizer, target: str, tokens: Tokens) -> list[int]:
    if is_vocabulary_piece(target) and (id_ := tokenizer.id_of(target)) is not None:
        return [id_]
    unknown = tokenizer.unknown_id
    if not tokens.ids or (unknown in tokens.ids and target != tokenizer.piece(unknown or 0)):
        raise InputError(
            f"This model's vocabulary has no tokens for the target {target[:40]!r}. Remove it.",
            code="unknown_token",
            param="targets",
        )
    return tokens.ids


def find_masks(
    tokenizer: Tokenizer, pairs: Sequence[tuple[str, str | None]], longest: int, overflow: Overflow
) -> list[MaskedText]:
    """`longest` is the token count of the longest target, which must fit in a mask's place."""
    return [
        _find_masks(tokenizer, pair, tokens, longest - 1, overflow, f"inputs[{index}]")
        for index, (pair, tokens) in enumerate(zip(pairs, tokenizer.encode_all(pairs), strict=True))
    ]


def _find_masks(
    tokenizer: Tokenizer,
    texts: tuple[str, str | None],
    whole: Tokens,
    extra: int,
    overflow: Overflow,
    param: str,
) -> MaskedText:
    mask = mask_id(tokenizer)
    mask_token = tokenizer.piece(mask)
    if mask not in whole.ids:
        message = f"{param} has no mask. Write {mask_token} where the model should fill in a token."
        raise InputError(message, code="no_mask", param=param)
    limit = tokenizer.context - extra
    capacity = limit - whole.parts.count(None)
    long = len(whole) > limit
    if long and (overflow == "error" or capacity < 1):
        length = len(whole) + extra
        raise too_long(param, length, tokenizer.context, after=extra, can_truncate=capacity > 0)
    cut = overflow == "truncate"
    tokens = apply_overflow(whole, limit, "truncate").windows[0] if cut else whole
    if tokens.ids.count(mask) < whole.ids.count(mask):
        message = f"Cutting {param} to {limit:,} tokens would lose a mask. Set overflow to window."
        raise InputError(message, code="context_length_exceeded", param=param)

    template_positions = [at for at, part in enumerate(tokens.parts) if part is None]
    text_positions = [at for at, part in enumerate(tokens.parts) if part is not None]
    sequence = _Sequence(tokens, template_positions, text_positions, capacity)
    slots = []
    for index, at in enumerate(text_positions):
        if tokens.ids[at] == mask:
            part = tokens.parts[at] or 0
            text = texts[part] or ""
            start, end = tokens.offsets[at]  # may include the whitespace on either side
            start += len(text[start:end]) - len(text[start:end].lstrip())
            alone = at > 0 and tokenizer.token_bytes(tokens.ids[at - 1]).isspace()
            spaced = text[start - 1 : start].isspace() and not alone
            end = start + len(mask_token)
            slots.append(MaskSlot(text, part, start, end, spaced, sequence, index))
    return MaskedText(slots, long and cut, long and overflow == "window")
