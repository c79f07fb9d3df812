"""Explanations by occlusion: how far the score falls when one word is left out.

It needs only a model's outputs, so it works for every classifier at every precision.
"""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from headwater_models.transformer.kinds import Task

if TYPE_CHECKING:
    from torch import Tensor

# Each word costs a pass over the whole text.
MAX_WORDS = 1024
_WORD = re.compile(r"\S+")

Field = Literal["text", "text_pair"]


@dataclass(frozen=True)
class Contribution:
    word: str
    start: int
    end: int
    field: Field
    contribution: float
    """The fall in the label's log-odds, or in the value, when the word is left out."""


def occlusions(text: str, text_pair: str | None = None) -> list[tuple[str, str | None]]:
    """The input once for each word, without that word."""
    return [
        *((_without(text, word), text_pair) for word in _WORD.finditer(text)),
        *((text, _without(text_pair or "", word)) for word in _WORD.finditer(text_pair or "")),
    ]


def contributions(
    text: str,
    text_pair: str | None,
    task: Task,
    whole: "Tensor",
    occluded: "Tensor",
    given: int | None = None,
) -> list[Contribution]:
    """`whole` (outputs,) is the input's logits; `occluded` has a row for each occlusion.

    The label that is explained is the `given` one, or else the likeliest.
    """
    top = int(whole.argmax()) if given is None else given

    def score(logits: "Tensor") -> "Tensor":
        if task != "single_label" or len(whole) == 1:
            return logits[..., top]
        others = [label for label in range(len(whole)) if label != top]
        return logits[..., top] - logits[..., others].logsumexp(-1)

    falls = (score(whole.double()) - score(occluded.double().reshape(-1, len(whole)))).tolist()
    sides: dict[Field, str] = {"text": text, "text_pair": text_pair or ""}
    places = [(field, word) for field in sides for word in _WORD.finditer(sides[field])]
    return [
        Contribution(word.group(), word.start(), word.end(), field, fall)
        for (field, word), fall in zip(places, falls, strict=True)
    ]


def _without(text: str, word: re.Match[str]) -> str:
    """Also removes the adjacent whitespace: a byte-level tokenizer would notice a double space."""
    before, after = text[: word.start()], text[word.end() :]
    return before.rstrip() + after if before.strip() else before + after.lstrip()
