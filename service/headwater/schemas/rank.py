"""Order candidate continuations of one context."""

from typing import Literal

from pydantic import Field

from headwater.schemas.base import ModelRef, ModelReply, Reply, Request, examples
from headwater.schemas.next_token import Candidate
from headwater.schemas.score import Masking
from headwater.schemas.text import Overflow
from headwater.schemas.tokens import Bos


class RankRequest(Request):
    model_config = examples(
        {"context": "They left", "candidates": [" their coats.", " there coats."]},
        {"context": "A dull, tired film. Overall it was", "candidates": [" good", " bad"]},
    )

    model: ModelRef = "gpt2"
    context: str | None = None
    candidates: list[Candidate] = Field(min_length=1)
    """No space is added between the context and a candidate."""
    bos: Bos = None
    eos: bool = False
    """Also score a causal model's end token, which penalizes an unfinished candidate."""
    normalize: Literal["none", "token", "character"] = "none"
    """Compare candidates by log-probability for each token or character, not by the sum."""
    masking: Masking = "token"
    """For masked models, as in `/v1/score`."""
    overflow: Overflow = "error"
    """`truncate` and `window` both keep the end of a context that is too long."""


class RankedCandidate(Reply):
    text: str
    logprob: float | None
    """Of the candidate's own tokens after the context. Null if the probability is 0."""
    share: float
    """Its probability among the candidates, after `normalize` and any cost of unknown words."""
    rank: int
    """1 for the best. Candidates that tie share a rank."""
    token_count: int


class RankReply(ModelReply):
    results: list[RankedCandidate]
    """In the order of the candidates."""
    truncated: bool
