"""Attention maps with their scores, queries, keys and values."""

from typing import Annotated, Literal

from pydantic import Field

from headwater.schemas.base import ModelRef, ModelReply, Reply, Request, examples
from headwater_models.inspection.selection import Level, Part
from headwater_models.inspection.summary import HeadSummary

Indices = Annotated[
    list[Annotated[int, Field(ge=-1024, lt=1024)]], Field(min_length=1, max_length=1024)
]
Matrix = list[list[float]]


class AttentionRequest(Request):
    model_config = examples(
        {"text": "The cat sat on the mat.", "layers": [7], "heads": [9, 10]},
        {"model": "gpt2", "text": "A B C A B C", "include": ["summary"]},
    )

    model: ModelRef = "bert"
    text: str
    text_pair: str | None = None
    bos: bool | None = None
    """Put a start token before a causal model's text. By default, unless it begins with one."""
    layers: Indices | None = None
    """Counted from 0, or from the end if negative. All of them by default."""
    heads: Indices | None = None
    """Like `layers`."""
    level: Level = "token"
    """A word is a run of non-whitespace. Special tokens stay apart."""
    include: list[Part] = Field(["attention"], min_length=1, max_length=8)
    """The fields of the reply to fill."""
    overflow: Literal["error", "truncate"] = "error"


class AttentionToken(Reply):
    id: int | None
    """Null for a word of several tokens."""
    token: str
    start: int
    end: int
    special: bool
    segment: int
    """0 if the offsets index `text`, 1 if `text_pair`."""


class AttentionOutline(ModelReply):
    """All of a reply but its arrays."""

    tokens: list[AttentionToken]
    """The tokens, or the words, in the order of the maps' rows and columns."""
    pair_start: int | None
    """The index in `tokens` at which a pair's second text begins."""
    layers: list[int]
    heads: list[int]
    causal: bool
    truncated: bool
    summary: list[HeadSummary] | None = None


class AttentionReply(AttentionOutline):
    attention: list[list[Matrix]] | None = None
    """[layer][head][query][key]. Each row sums to 1."""
    mean: list[Matrix] | None = None
    """[layer][query][key]: the mean over the chosen heads."""
    rollout: list[Matrix] | None = None
    """[layer][query][key]: attention traced down to the input through every layer and head."""
    scores: list[list[list[list[float | None]]]] | None = None
    """[layer][head][query][key]: what the softmax is given. Null where the key is masked."""
    queries: list[list[Matrix]] | None = None
    """[layer][head][token][dimension], like `keys` and `values`."""
    keys: list[list[Matrix]] | None = None
    values: list[list[Matrix]] | None = None
