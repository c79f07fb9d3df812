"""A model's vocabulary, and a text's tokens."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from headwater.schemas.base import ModelRef, ModelReply, Reply, Request, examples
from headwater.schemas.text import Inputs

Bos = Annotated[
    bool | None,
    Field(
        description="By default a causal model's text gets a start token, unless it already begins "
        "with one. `true` always adds one. `false` never does, so the first token is unscored."
    ),
]


# Dataclasses with slots: a reply may hold a million of these, and a pydantic model is a kilobyte.
@dataclass(frozen=True, slots=True)
class Token:
    """`token` is its text. Part of a character is written `bytes:\\xe2\\x80`."""

    id: int
    token: str
    bytes: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class PlacedToken(Token):
    """`start` and `end` count code points. The pieces of one character share its offsets."""

    start: int
    end: int


@dataclass(frozen=True, slots=True)
class TextToken(PlacedToken):
    """`segment` is 0 if the offsets index `text`, and 1 if `text_pair`."""

    special: bool
    segment: int


class TokenizeRequest(Request):
    model_config = examples({"model": "gpt2", "inputs": ["Pears", " Pears"]})

    model: ModelRef = "gpt2"
    inputs: Inputs
    special_tokens: bool = True
    """Add what the model's tokenizer adds by default, such as `[CLS]` and `[SEP]`."""


class Tokenized(Reply):
    count: int
    tokens: list[TextToken]


class TokenizeReply(ModelReply):
    results: list[Tokenized]


class VocabularyReply(ModelReply):
    size: int
    context: int
    """The most tokens that the model reads at once."""
    tokens: list[str]
    """Indexed by id, like `logprobs` from `/v1/next-token`. No two are alike."""
    special_ids: list[int]
