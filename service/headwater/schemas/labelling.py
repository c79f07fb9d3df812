"""Suggestions of what to label, and the labels that people give."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from headwater.schemas.base import DatasetId, ModelReply, Reply, Request, examples
from headwater.schemas.datasets import ColumnName
from headwater.schemas.text import TextPair
from headwater_models.notices import Notice

MAX_SUGGESTIONS = 1000
Reason = Literal["uncertain", "coverage", "random", "unfamiliar", "mislabeled"]


def _trimmed(label: str) -> str:
    if not (label := label.strip()):
        raise ValueError("A label cannot be blank.")
    return label


def _omitted_if_null() -> Any:
    return Field(default=None, exclude_if=lambda value: value is None)


ClassName = Annotated[
    str, Field(max_length=1000, coerce_numbers_to_str=True), AfterValidator(_trimmed)
]
ClassNames = Annotated[list[ClassName], Field(max_length=1000)]
Labeller = Annotated[str, Field(max_length=100, pattern=r"^[^\x00-\x1f]+$")]


class SuggestionRequest(Request):
    model_config = examples({"dataset": "ds_0123456789abcdef", "count": 20}, {"traffic": True})

    dataset: DatasetId | None = None
    """The texts to choose from. By default the live version's data set."""
    traffic: bool = False
    """Choose from the texts that monitoring has kept instead."""
    text_column: ColumnName | None = None
    """By default the one that the live version was trained on, or else `text`."""
    text_pair_column: ColumnName | None = None
    """For a model of pairs. By default as in training, or else `text_pair`."""
    label_column: ColumnName | None = None
    """Rows with a label here are not offered. By default as in training, or else `label`, if there
    is such a column. `null` ignores it."""
    count: int = Field(20, ge=1, le=MAX_SUGGESTIONS)
    random_share: float = Field(0.1, ge=0, le=1)
    """The share of the results that is drawn at random, on which accuracy can be measured."""
    mislabeled: bool = False
    """Offer texts whose label is probably wrong, in place of texts that have none."""
    labeller: Labeller | None = None
    """Who is labelling. A text is not offered to anyone else for the next ten minutes."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        others = ("dataset", "text_column", "text_pair_column", "label_column", "mislabeled")
        given = [name for name in others if getattr(self, name) not in (None, False, "text")]
        if self.traffic and given:
            raise ValueError(f"With `traffic`, leave out `{given[0]}`.")
        return self


class Suggestion(Reply):
    row: int | None
    """In the data set, counted from 1 after the header. Null for a text from elsewhere."""
    text: str
    text_pair: str | None = _omitted_if_null()
    label: str
    """The likeliest label, even where the model would abstain."""
    prob: float
    probs: dict[str, float]
    """The five likeliest labels, likeliest first."""
    labels: list[str] | None = _omitted_if_null()
    """The labels that a multi-label model gives."""
    reason: Reason
    given: list[str] | None = _omitted_if_null()
    """The labels that a `mislabeled` text has now."""
    prediction_id: str | None = _omitted_if_null()
    """For a text from traffic."""


class Suggestions(ModelReply):
    results: list[Suggestion]
    dataset: str | None
    remaining: int
    """The texts that could have been offered, these included."""


class EmbeddedPool(Reply):
    """The `result` of a job that embedded a pool. Send the request for suggestions again."""

    model: str
    version: int
    dataset: str
    texts: int


class LabelItem(Request):
    text: str | None = None
    text_pair: str | None = None
    prediction_id: str | None = Field(None, min_length=1, max_length=200)
    """From `/v1/classify`, in place of the text or beside it. It also feeds live accuracy."""
    label: ClassName | None = None
    labels: ClassNames | None = None
    """For a multi-label model: all that apply, which may be none."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.text is None and (self.prediction_id is None or self.text_pair is not None):
            raise ValueError("Give `text`, or `prediction_id`.")
        if any(side is not None and not side.strip() for side in (self.text, self.text_pair)):
            raise ValueError("A text cannot be blank.")
        if (self.label is None) == (self.labels is None):
            raise ValueError("Give one of `label` and, for a multi-label model, `labels`.")
        return self


class LabelRequest(Request):
    model_config = examples({"items": [{"text": "Where is my parcel?", "label": "delivery"}]})

    items: list[LabelItem] = Field(min_length=1)
    new_labels: ClassNames = []
    """The classes that these items add. Any other label that the model lacks is refused."""
    labeller: Labeller | None = None
    """Who gave the labels, for their history."""


class AddedLabels(Reply):
    added: int
    total: int
    """The texts that have a label now."""
    replaced: int
    """The items that replaced an earlier label."""
    ids: list[str]
    """One for each item."""
    notices: list[Notice] = []


class GivenLabel(Reply):
    id: str
    text: str | None
    """Null for a prediction whose text was not kept."""
    text_pair: str | None = _omitted_if_null()
    label: str | None
    """Null for a multi-label model."""
    labels: list[str] | None = _omitted_if_null()
    created: float
    """Seconds since 1970."""
    current: bool
    """False if a later label has replaced it."""
    labeller: str | None
    prediction_id: str | None
    reason: Reason | None
    """Why the text was suggested, if it was."""
    dataset: str | None
    """The data set from which it was suggested."""


class LabelQuery(Request):
    limit: int = Field(100, ge=1, le=10_000)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}$")
    """The `next_cursor` of the previous page."""
    label: str | None = None
    """Only the texts that have this label."""
    containing: str | None = None
    """Only the texts that contain this, in any case."""
    history: bool = False
    """Also the labels that were replaced."""


class LabelHistory(Reply):
    object: Literal["list"] = "list"
    data: list[GivenLabel]


class LabelList(LabelHistory):
    total: int
    """The texts that have a label, whatever the filters."""
    counts: dict[str, int]
    """How many of them have each label. It lists every class of the model, and every new one."""
    next_cursor: str | None
    """Send it as `cursor` for the next page. Null on the last page."""


class DeletedLabels(Reply):
    deleted: int
    """Replaced labels count too."""
    total: int
    """The texts that still have a label."""


class SkipRequest(Request):
    model_config = examples({"items": [{"text": "asdf"}]})

    items: list[TextPair] = Field(min_length=1)
    skipped: bool = True
    """`false` lets these texts be offered again."""


class Skips(Reply):
    total: int
    """The texts that are skipped now."""
