"""Prepares texts for scoring: contexts, truncation, sliding windows and masked copies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from headwater_models.language.causal import Past, SpecialTokens
from headwater_models.language.causal_inputs import CausalInput
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.masked import MaskedInput, mask_id
from headwater_models.language.prompts import (
    Prompt,
    add_special_tokens,
    encode_continuations,
    has_own_start,
    too_long,
)
from headwater_models.language.windows import centered, sliding
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.network import Segment
from headwater_models.transformer.tokenizer import Tokenizer
from headwater_models.transformer.tokens import Tokens


@dataclass(frozen=True)
class ScoringInput:
    context: Prompt
    tokens: Tokens
    truncated: bool = False
    windowed: bool = False
    cut: tuple[int, ...] = ()
    """The character offset of the first token that truncation dropped, if any."""
    own_start: bool = False
    """Whether the text begins with the start token, which is then not scored."""

    def apply_overflow(
        self, size: int, overflow: Overflow, *, added: int = 0, param: str
    ) -> "ScoringInput":
        """`added` counts special tokens. Truncating keeps the context's end and text's start."""
        length = added + len(self.context) + len(self.tokens)
        capacity = size - added
        fixed = len(self.context) - len(self.context.tokens) + self.context.own_start
        if length <= size:
            return self
        if overflow == "error" or capacity <= fixed:
            raise too_long(param, length, size, can_truncate=capacity > fixed)
        if overflow == "window":
            return replace(self, windowed=True)
        share = max(capacity - len(self.tokens), capacity // 2, min(fixed + 1, capacity - 1))
        context = (
            self.context.apply_overflow(share, overflow, param="context") if share else self.context
        )
        kept = range(min(len(self.tokens), max(0, capacity - len(context))))
        cut = tuple(start for start, _ in self.tokens.offsets[len(kept) : len(kept) + 1])
        return replace(
            self, context=context, tokens=self.tokens.take(kept), truncated=True, cut=cut
        )


def prepare(
    tokenizer: Tokenizer,
    texts: Sequence[str],
    contexts: Sequence[str],
    special: SpecialTokens | None,
    *,
    bos: bool | None,
) -> list[ScoringInput]:
    """Tokenize each text with its context. `special` is None for a masked model."""
    distinct = list(dict.fromkeys(contexts))
    prompts = {
        context: add_special_tokens(tokens, special, bos=bos) if special else Prompt((), tokens)
        for context, tokens in zip(
            distinct, tokenizer.encode_all(distinct, special=False), strict=True
        )
    }
    follows = [special is not None and prompts[context].is_continued for context in contexts]
    initial = [text for text, joined in zip(texts, follows, strict=True) if not joined]
    following = [text for text, joined in zip(texts, follows, strict=True) if joined]
    encoded = (
        iter(tokenizer.encode_all(initial, special=False)),
        iter(encode_continuations(tokenizer, following)),
    )
    inputs = []
    for context, joined in zip(contexts, follows, strict=True):
        prompt, tokens = prompts[context], next(encoded[joined])
        own_start = bool(special and not prompt.tokens and has_own_start(tokens.ids, special, bos))
        prompt = replace(prompt, start=()) if own_start else prompt
        inputs.append(ScoringInput(prompt, tokens, own_start=own_start))
    return inputs


def causal_windows(
    context: Sequence[int],
    text: Sequence[int],
    size: int,
    stride: int,
    params: LogprobParams,
    shared: Past | None = None,
) -> Iterator[tuple[int, CausalInput]]:
    """Each window for a causal model, with the index in `text` of the first token that it scores.

    With `params.mass_on`, the position after the last token is computed too. `shared` is the past
    of the context without its last token.
    """
    ids = [*context, *text, 0]  # ends in a dummy target, of which only `mass_on` is used
    lead, length, predict_next = len(context), len(ids) - 1, params.mass_on is not None
    if not text:
        return
    for window in sliding(max(lead, 1), length, size, stride, predict_next=predict_next):
        window_params = replace(params, targets=ids[window.first : window.stop + 1])
        if shared is not None and window.start == 0:
            item = CausalInput(ids[lead - 1 : window.stop], window_params, shared, shared=lead - 1)
        else:
            item = CausalInput(ids[window.start : window.stop], window_params)
        yield window.first - lead, item


@dataclass(frozen=True)
class Template:
    """The special tokens that a masked model's tokenizer puts around a text, and its mask id."""

    before: list[int]
    after: list[int]
    mask: int

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "Template":
        tokens = tokenizer.encode("a")
        own = [at for at, added in enumerate(tokens.special) if not added]
        return cls(tokens.ids[: own[0]], tokens.ids[own[-1] + 1 :], mask_id(tokenizer))

    def __len__(self) -> int:
        return len(self.before) + len(self.after)


def masked_inputs(
    scored: ScoringInput,
    size: int,
    stride: int,
    params: LogprobParams,
    template: Template,
    words: Sequence[int | None] | None = None,
) -> Iterator[tuple[int, MaskedInput]]:
    """For each token, a copy of the text with it hidden (Salazar et al. 2020).

    Given each token's word, the rest of that word is hidden too (Kauf and Ivanova 2023).
    """
    lead, count = len(scored.context), len(scored.tokens)
    ids = [*scored.context.ids, *scored.tokens.ids]
    capacity = size - len(template)
    for index in range(count):
        start = centered(lead + index, len(ids), capacity, min(stride, capacity))
        visible = ids[start : start + capacity]
        row = lead + index - start
        visible[row] = template.mask
        for later in range(1, min(count - index, len(visible) - row)):
            if words is None or words[index] is None or words[index + later] != words[index]:
                break
            visible[row + later] = template.mask
        segment = Segment([*template.before, *visible, *template.after])
        target = replace(params, targets=[ids[lead + index]])
        yield index, MaskedInput(segment, len(template.before) + row, target)
