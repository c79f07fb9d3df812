"""A text to score after a context, and the passes through a model that score it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from headwater_models.language.causal import Framing, Past
from headwater_models.language.masked import Cloze, mask_id
from headwater_models.language.measures import Question
from headwater_models.language.prompts import Prompt, encode_continuations, frame, too_long
from headwater_models.language.queries import Query
from headwater_models.language.windows import centered, sliding
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.network import Segment
from headwater_models.transformer.tokenizer import Tokenizer
from headwater_models.transformer.tokens import Tokens


@dataclass(frozen=True)
class Passage:
    context: Prompt
    tokens: Tokens
    truncated: bool = False
    windowed: bool = False
    cut: tuple[int, ...] = ()
    """Where the first token that was cut off starts, if any was."""

    def apply_overflow(
        self, size: int, overflow: Overflow, *, added: int = 0, param: str
    ) -> "Passage":
        """`added` counts template tokens. A cut keeps the context's end and the text's start."""
        length = added + len(self.context) + len(self.tokens)
        room = size - added
        fixed = len(self.context) - len(self.context.tokens)
        if length <= size:
            return self
        if overflow == "error" or room <= fixed:
            raise too_long(param, length, size, curable=room > fixed)
        if overflow == "window":
            return replace(self, windowed=True)
        share = max(room - len(self.tokens), room // 2, min(fixed + 1, room - 1))
        context = (
            self.context.apply_overflow(share, overflow, param="context") if share else self.context
        )
        kept = range(min(len(self.tokens), max(0, room - len(context))))
        cut = tuple(start for start, _ in self.tokens.offsets[len(kept) : len(kept) + 1])
        return Passage(context, self.tokens.take(kept), truncated=True, cut=cut)


def prepare(
    tokenizer: Tokenizer,
    texts: Sequence[str],
    contexts: Sequence[str],
    framing: Framing | None,
    *,
    bos: bool,
) -> list[Passage]:
    """Each text with its context. `framing` is None for a masked model."""
    distinct = list(dict.fromkeys(contexts))
    prompts = {
        context: Prompt((), tokens) if framing is None else frame(tokens, framing, bos=bos)
        for context, tokens in zip(
            distinct, tokenizer.encode_all(distinct, special=False), strict=True
        )
    }
    follows = [framing is not None and prompts[context].runs_on for context in contexts]
    opening = [text for text, joined in zip(texts, follows, strict=True) if not joined]
    following = [text for text, joined in zip(texts, follows, strict=True) if joined]
    encoded = (
        iter(tokenizer.encode_all(opening, special=False)),
        iter(encode_continuations(tokenizer, following)),
    )
    return [
        Passage(prompts[context], next(encoded[joined]))
        for context, joined in zip(contexts, follows, strict=True)
    ]


def readings(
    passage: Passage, size: int, stride: int, question: Question, shared: Past | None = None
) -> Iterator[tuple[int, Query]]:
    """Each window for a causal model, with the index of the first token that it scores.

    A question about a set of tokens is also asked after the last one. `shared` has read all of the
    context but its last token.
    """
    lead = len(passage.context)
    ids = [*passage.context.ids, *passage.tokens.ids]
    length, beyond = len(ids), question.among is not None
    ids.append(0)  # stands for what follows the text; only its row's `among` is used
    if not passage.tokens.ids:
        return
    for window in sliding(max(lead, 1), length, size, stride, beyond=beyond):
        asked = replace(question, targets=ids[window.first : window.stop + 1])
        if shared is not None and window.start == 0:
            reading = Query(ids[lead - 1 : window.stop], asked, shared, shared=lead - 1)
        else:
            reading = Query(ids[window.start : window.stop], asked)
        yield window.first - lead, reading


@dataclass(frozen=True)
class Template:
    """What a masked model's tokenizer puts around a text, and what it hides a token with."""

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


def clozes(
    passage: Passage,
    size: int,
    stride: int,
    question: Question,
    template: Template,
    words: Sequence[int | None] | None = None,
) -> Iterator[tuple[int, Cloze]]:
    """For each token, a copy of the text with it hidden (Salazar et al. 2020).

    Given each token's word, the rest of that word is hidden too (Kauf and Ivanova 2023).
    """
    lead, count = len(passage.context), len(passage.tokens)
    ids = [*passage.context.ids, *passage.tokens.ids]
    room = size - len(template)
    for index in range(count):
        start = centered(lead + index, len(ids), room, min(stride, room))
        visible = ids[start : start + room]
        row = lead + index - start
        visible[row] = template.mask
        for later in range(1, min(count - index, len(visible) - row)):
            if words is None or words[index] is None or words[index + later] != words[index]:
                break
            visible[row + later] = template.mask
        segment = Segment([*template.before, *visible, *template.after])
        asked = replace(question, targets=[ids[lead + index]])
        yield index, Cloze(segment, len(template.before) + row, asked)
