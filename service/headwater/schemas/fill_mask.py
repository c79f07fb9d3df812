"""Predictions for the masked tokens of a text."""

from typing import Annotated

from pydantic import Field

from headwater.schemas.base import ModelRef, ModelReply, Reply, Request, examples
from headwater.schemas.text import Inputs, Overflow


class FillMaskRequest(Request):
    model_config = examples(
        {"inputs": "Paris is the [MASK] of [MASK]."},
        {"inputs": "She ordered a [MASK].", "targets": ["coffee", "cappuccino"]},
    )

    model: ModelRef = "bert"
    inputs: Inputs
    """Each holds the model's mask token once or more."""
    top_k: int = Field(5, ge=0, le=1_000_000)
    targets: list[Annotated[str, Field(min_length=1, max_length=1000)]] | None = Field(
        None, max_length=1024
    )
    """Words or phrases to score in each mask's place, of any number of tokens."""
    overflow: Overflow = "error"
    """`truncate` keeps the text's start; `window` gives each mask the text nearest to it."""


class Filling(Reply):
    id: int | None
    """Null for a target of several tokens."""
    ids: list[int]
    token: str
    prob: float
    logprob: float
    sequence: str
    """The text with this mask filled in."""


class Mask(Reply):
    start: int
    end: int
    segment: int
    """0 if the offsets index `text`, 1 if `text_pair`."""
    entropy_bits: float
    top: list[Filling]
    """Predicted with the other masks still in place."""
    targets: list[Filling] | None = None
    """In the order of the request. Several tokens are revealed one by one from the left."""


class FilledText(Reply):
    masks: list[Mask]
    truncated: bool
    windowed: bool


class FillMaskReply(ModelReply):
    results: list[FilledText]
