"""The distribution of the token that follows a prompt."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from headwater.schemas.base import ModelRef, ModelReply, Reply, Request, examples
from headwater.schemas.text import Overflow
from headwater.schemas.tokens import Bos, PlacedToken, Token

Candidate = Annotated[str, Field(min_length=1)]


class Head(Request):
    """One attention head. Both numbers count from 0, or from the end if negative."""

    layer: int
    """The block."""
    head: int
    """The query head within the block."""


class NextTokenRequest(Request):
    model_config = examples(
        {"prompt": "The Eiffel Tower is in the city of", "top_k": 5},
        {"prompt": "She poured a cup of", "candidates": [" tea", " hot chocolate"], "top_words": 3},
        {"prompt": "The capital of France is", "top_k": 3, "lens": True},
    )

    model: ModelRef = "gpt2"
    prompt: str = ""
    """Empty for the start of a document."""
    append_ids: list[Annotated[int, Field(ge=0)]] = Field([], max_length=100_000)
    """Token ids to read after the prompt, exactly as given, such as ones chosen from `top`."""
    bos: Bos = None
    top_k: int = Field(10, ge=0, le=1_000_000)
    """How many of the likeliest tokens to list. It does not change their probabilities."""
    full: bool = False
    """Add `logprobs`, the whole distribution."""
    temperature: float = Field(1.0, ge=0, le=100)
    """Divides the logits. Every probability in the reply reflects it."""
    top_p: float = Field(1.0, gt=0, le=1)
    """Keep the fewest tokens that hold this much probability, and renormalize."""
    candidates: list[Candidate] | None = None
    """Continuations of any number of tokens whose probabilities you want. No space is added."""
    top_words: int = Field(0, ge=0, le=50)
    """How many of the likeliest whole words to list."""
    word_prefix: str = Field("", max_length=100)
    """The letters typed so far of the next word, which `top_words` must then begin with."""
    lens: bool = False
    """Add `layers`: what each block would predict if it were the last (the logit lens)."""
    ablate: list[Head] = Field([], max_length=20_000)
    """Attention heads whose outputs become zero. Every number in the reply reflects that."""
    overflow: Overflow = "error"
    """`truncate` and `window` both keep the end of a prompt that is too long."""


@dataclass(frozen=True, slots=True)
class LikelyToken(Token):
    """`logit` is the model's raw score, before `temperature` and `top_p`."""

    prob: float
    logprob: float
    logit: float


class LayerPrediction(Reply):
    """From one block's output, through the final norm and the vocabulary head."""

    layer: int
    """The block, counted from 0."""
    entropy_bits: float
    top: list[LikelyToken]


class Continuation(Reply):
    text: str
    ids: list[int]
    prob: float
    logprob: float | None
    """Null if the probability is 0."""


class LikelyWord(Continuation):
    """`text` is what to append to the prompt. `prob` includes that the word ends there."""

    word: str


class NextTokenOutline(ModelReply):
    """A next-token reply without the whole distribution."""

    entropy_bits: float
    top: list[LikelyToken]
    candidates: list[Continuation] | None = None
    top_words: list[LikelyWord] | None = None
    layers: list[LayerPrediction] | None = None
    """With `lens`, one for each block."""
    ablated: list[Head] = []
    """The heads that were switched off."""
    tokens: list[PlacedToken]
    """The prompt's tokens that the model read."""
    truncated: bool


class NextTokenReply(NextTokenOutline):
    logprobs: list[float | None] | None = None
    """One for each id of `/v1/models/{name}/vocabulary`; null where the probability is 0."""
