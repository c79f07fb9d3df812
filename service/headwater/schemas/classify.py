"""POST /v1/classify"""

from typing import Any, Literal

from pydantic import Field

from headwater.schemas.base import ModelRef, ModelReply, Reply, Request, examples
from headwater.schemas.text import Inputs, Overflow
from headwater_models.classifier.inference.explain import Contribution


def _omitted_if_null() -> Any:
    """A field that only some models or options give, left out of the JSON otherwise."""
    return Field(default=None, exclude_if=lambda value: value is None)


class ClassifyRequest(Request):
    model_config = examples({"model": "sentiment", "inputs": ["A warm, funny film.", "Tedious."]})

    model: ModelRef
    inputs: Inputs
    overflow: Overflow | None = None
    """The default is `window` for a classifier trained here, and `error` for any other."""
    top_k: int | None = Field(None, ge=1, le=100_000)
    """Keep only this many of the likeliest labels in `probs`."""
    explain: bool = False
    """Give each word's contribution. It costs one more pass over the text for each word."""
    explain_label: str | None = Field(None, max_length=1000)
    """The label that `explain` is about. By default the one that is given, or the likeliest."""
    fast: bool = True
    """False has the encoder answer every text, if the version has a fast stage."""


class Classification(Reply):
    label: str | None = None
    """The likeliest label, unless the version's `target` decides otherwise. Null on abstaining, and
    for multi-label and numeric models."""
    abstained: Literal["unsure", "off_topic"] | None = None
    """Why the model gives no answer for this text."""
    prob: float | None = _omitted_if_null()
    """The probability of `label` or, on abstaining, of the likeliest label."""
    probs: dict[str, float] | None = _omitted_if_null()
    labels: list[str] | None = _omitted_if_null()
    """The labels that a multi-label model gives, likeliest first."""
    value: float | None = _omitted_if_null()
    """A numeric model's prediction, unless the text is off topic."""
    values: dict[str, float] | None = _omitted_if_null()
    """The predictions of a numeric model that has several outputs."""
    stage: Literal["fast", "encoder"] | None = _omitted_if_null()
    """Which stage answered. Only from a version that has a fast stage."""
    truncated: bool = False
    """Whether part of the text went unread."""
    windowed: bool = False
    """Whether the text was read in several pieces."""
    windows: int = 1
    """The number of pieces in which the text was read."""
    explanation: list[Contribution] | None = _omitted_if_null()
    prediction_id: str | None = _omitted_if_null()
    """Names this answer, to give its true label later. Only while the model is monitored."""


class ClassifyReply(ModelReply):
    results: list[Classification]
