"""Turns a prompt into model input. No space is ever added or stripped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from headwater_models.errors import InputError
from headwater_models.language.causal import SpecialTokens
from headwater_models.notices import Notice
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.tokenizer import Tokenizer
from headwater_models.transformer.tokens import Tokens


@dataclass(frozen=True)
class Prompt:
    start: tuple[int, ...]
    """The start token, or nothing."""
    tokens: Tokens
    """The tokens of the text itself."""
    separator: tuple[int, ...] = ()
    truncated: bool = False
    own_start: bool = False
    """Whether the text's first token is the start token, in place of `start`."""
    appended: tuple[int, ...] = ()
    """Ids that come last, and are never truncated."""

    @property
    def ids(self) -> tuple[int, ...]:
        return (*self.start, *self.tokens.ids, *self.separator, *self.appended)

    @property
    def is_continued(self) -> bool:
        """Whether the next text continues this one, as opposed to starting a document or output."""
        return bool(self.appended) or (len(self.tokens) > self.own_start and not self.separator)

    def __len__(self) -> int:
        return len(self.start) + len(self.tokens) + len(self.separator) + len(self.appended)

    def apply_overflow(
        self, limit: int, overflow: Overflow, *, param: str, after: int = 0
    ) -> "Prompt":
        """If `after` more tokens would not fit, refuse the prompt or keep only its end."""
        excess = len(self) + after - limit
        if excess <= 0:
            return self
        can_truncate = excess < len(self.tokens) + bool(self.start)
        if overflow == "error" or not can_truncate:
            raise too_long(param, len(self) + after, limit, after=after, can_truncate=can_truncate)
        kept = [*range(self.own_start), *range(excess + self.own_start, len(self.tokens))]
        return replace(self, tokens=self.tokens.take(kept), truncated=True)


def has_own_start(ids: Sequence[int], special: SpecialTokens, bos: bool | None) -> bool:
    """Whether no start token is added because the text already begins with one."""
    return bos is None and len(ids) > 0 and ids[0] == special.start


def add_special_tokens(tokens: Tokens, special: SpecialTokens, *, bos: bool | None) -> Prompt:
    """Put the start token before a text and, for a model of pairs, the separator after it.

    With `bos` None, a text that already begins with the start token gets no second one.
    """
    own_start = has_own_start(tokens.ids, special, bos)
    bos = bos is not False and not own_start
    if bos and special.start is None:
        raise InputError(
            "This model has no start token. Send some text, with bos set to false.",
            code="no_start_token",
            param="bos",
        )
    start = (special.start,) if bos and special.start is not None else ()
    separator, ids = special.separator, tuple(tokens.ids)
    if separator and (
        len(ids) == own_start
        or any(ids[at : at + len(separator)] == separator for at in range(len(ids)))
    ):
        separator = ()
    return Prompt(start, tokens, separator, own_start=own_start)


def encode_continuations(tokenizer: Tokenizer, texts: Sequence[str]) -> list[Tokens]:
    """Tokenize texts that continue an earlier text.

    SentencePiece adds a space at the start of its input. To avoid that, a line break is put first
    and its token is then dropped.
    """
    probe = tokenizer.encode("a", special=False).ids
    if not probe or not tokenizer.token_bytes(probe[0]).startswith(b" "):
        return tokenizer.encode_all(texts, special=False)
    encoded = []
    for tokens in tokenizer.encode_all([f"\n{text}" for text in texts], special=False):
        own = tokens.take([at for at, (_, end) in enumerate(tokens.offsets) if end > 1])
        offsets = [(max(start - 1, 0), end - 1) for start, end in own.offsets]
        encoded.append(Tokens(own.ids, own.types, offsets, own.parts))
    return encoded


def encode_candidates(
    tokenizer: Tokenizer, texts: Sequence[str], before: Prompt, bos: bool | None
) -> list[list[int]]:
    if before.is_continued:
        encoded = encode_continuations(tokenizer, texts)
    else:
        encoded = tokenizer.encode_all(texts, special=False)
    for index, tokens in enumerate(encoded):
        if not tokens.ids:
            raise InputError(
                f"candidates[{index}] has no tokens for this model. Remove it.",
                code="empty_text",
                param="candidates",
            )
    # After an empty prompt, a candidate's own start token would be a second one.
    repeated = list(before.start) if bos is None and before.ids == before.start else None
    return [t.ids[1:] if len(t) > 1 and t.ids[:1] == repeated else t.ids for t in encoded]


def too_long(
    param: str, length: int, limit: int, *, after: int = 0, can_truncate: bool = True
) -> InputError:
    parts = f" ({length - after:,}, and {after:,} to follow)" if after else ""
    fix = "Shorten it, or set overflow to accept a cut result." if can_truncate else "Ask for less."
    return InputError(
        f"{param} needs {length:,} tokens{parts}, and the context holds {limit:,}. {fix}",
        code="context_length_exceeded",
        param=param,
    )


def spacing_notices(text: str, param: str) -> list[Notice]:
    if not text.endswith(" "):
        return []
    message = (
        f"The {param} ends in a space, which was kept. Most models join a space to the word after "
        f"it, so ordinary words become unlikely here. Move it from the {param} to what follows."
    )
    return [Notice("trailing_space", message)]
