"""How probable a text is: as a whole, by token and by word."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from headwater.schemas.base import ModelRef, ModelReply, Reply, Request, examples
from headwater.schemas.text import Inputs, Overflow
from headwater.schemas.tokens import Bos, PlacedToken

Masking = Literal["token", "within_word"]
Offset = Annotated[int, Field(ge=0, le=2**31)]
Spans = list[tuple[Offset, Offset]]


class ScoreOptions(Request):
    """The options that affect a score."""

    bos: Bos = None
    overflow: Overflow = "window"
    window: int | None = Field(None, ge=2, le=2**20)
    """The tokens in a window. The model's whole context by default."""
    stride: int | None = Field(None, ge=1, le=2**20)
    """The tokens from one window's start to the next. Half a window by default."""
    space_correction: bool = False
    """Add a space's log-probability to the word before it. Changes `words` only."""
    masking: Masking = "token"
    """For masked models: hide each token alone, or with the rest of its word to its right."""


class ScoreRequest(ScoreOptions):
    model_config = examples(
        {"inputs": ["The keys to the cabinet are on the table."]},
        {"context": "The keys to the cabinet", "inputs": [" are", " is"], "detail": "words"},
    )

    model: ModelRef = "gpt2"
    inputs: Inputs
    context: str | list[str] | None = None
    """Read before each input but not scored: one for all, or one for each. No space is added."""
    spans: list[Spans] | None = None
    """For each input, the start and end of your own words or regions, in order."""
    detail: Literal["tokens", "words", "totals"] = "tokens"
    """`words` leaves `tokens` empty, and `totals` leaves `words` empty too."""


@dataclass(frozen=True, slots=True)
class ScoredToken(PlacedToken):
    """`entropy_bits` is that of the distribution it was drawn from, and `rank` its place there,
    from 1. All four are null for an unscored token, and the first two for an impossible one.
    """

    logprob: float | None
    surprisal_bits: float | None
    entropy_bits: float | None
    rank: int | None


@dataclass(frozen=True, slots=True)
class ScoredWord:
    """`logprob` sums the word's tokens. `entropy_bits` and `rank` are its first token's."""

    word: str
    start: int
    end: int
    token_count: int
    logprob: float | None
    surprisal_bits: float | None
    entropy_bits: float | None
    rank: int | None


class ScoredText(Reply):
    logprob: float | None
    """The sum over scored tokens. Null if there is none, or if one is impossible."""
    surprisal_bits: float | None
    perplexity: float | None
    token_count: int
    """How many tokens were scored."""
    truncated: bool
    windowed: bool
    tokens: list[ScoredToken]
    words: list[ScoredWord]


class ScoreReply(ModelReply):
    method: Literal["causal", "pseudo_log_likelihood"]
    options: ScoreOptions
    """As used, with the defaults filled in."""
    headwater_version: str
    results: list[ScoredText]
