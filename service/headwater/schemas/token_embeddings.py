"""A vector for each token or word of a text."""

from typing import Annotated, Literal

from pydantic import Field

from headwater.schemas.base import ModelRef, ModelReply, Reply, Request, examples
from headwater.schemas.text import Inputs, Overflow
from headwater_models.inspection.selection import Level, StaticTable


class TokenEmbeddingsRequest(Request):
    model_config = examples({"inputs": ["a parking fine", "a fine day"], "level": "word"})

    model: ModelRef = "bert"
    inputs: Inputs
    layer: Annotated[int, Field(ge=-1024, le=1024)] | StaticTable = -1
    """As transformers counts `hidden_states`: 0 is the embedding layer's output, and -1 the last
    layer's. `word_table` and `position_table` give the static vectors."""
    level: Level = "token"
    """A word is a run of non-whitespace, and its vector is the mean of its tokens'."""
    bos: bool | None = None
    """Put a start token before a causal model's text. By default, unless it begins with one."""
    special_tokens: bool = False
    """Also return the tokens added around the text, such as `[CLS]`."""
    overflow: Overflow = "error"


class EmbeddedUnit(Reply):
    text: str
    start: int
    end: int
    special: bool
    segment: Literal[0, 1]
    """0 if the offsets index `text`, 1 if `text_pair`."""
    vector: list[float]


class EmbeddedText(Reply):
    units: list[EmbeddedUnit]
    truncated: bool
    windowed: bool
    """If so, each token's vector is from the window that gave it the most context."""


class TokenEmbeddingsReply(ModelReply):
    layer: int | StaticTable
    """Never negative."""
    results: list[EmbeddedText]
