"""Training a tagger, evaluating one, and POST /v1/tag."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from headwater.schemas.base import (
    DatasetId,
    ModelName,
    ModelRef,
    ModelReply,
    Reply,
    Request,
    examples,
)
from headwater.schemas.datasets import ColumnName
from headwater.schemas.text import Overflow, Texts
from headwater_models.classifier.description import BaseVersion
from headwater_models.notices import Notice
from headwater_models.tagger.options import TaggerOptions
from headwater_models.tagger.report import SpanFigures, SpanMetrics, SpanMistake
from headwater_models.training.plan import History

SpanLabel = Annotated[str, Field(min_length=1, max_length=1000)]


class TagRequest(Request):
    model_config = examples({"model": "names", "inputs": ["Ada Lovelace lived in London."]})

    model: ModelRef
    inputs: Texts
    overflow: Overflow = "window"


class TaggedSpan(Reply):
    label: str
    """What the span is, such as `PER`."""
    start: int
    """The offset of its first character, in Unicode code points of the text as it was sent."""
    end: int
    """The offset just after its last character."""
    text: str
    """The characters from `start` to `end`."""
    prob: float
    """The mean, over its words, of the probability of each word's tag."""


class Tagging(Reply):
    spans: list[TaggedSpan]
    """In the order of the text, and without overlaps."""
    truncated: bool = False
    """Whether part of the text went unread."""
    windowed: bool = False
    """Whether the text was read in several overlapping pieces."""


class TagReply(ModelReply):
    results: list[Tagging]
    """One for each input, in order."""


class SpanFormat(Request):
    spans_column: ColumnName | None = None
    """For a tagger, the column of spans. By default `spans`, or the one that holds spans."""
    offsets: Literal["auto", "code_points", "utf16"] = "auto"
    """For a tagger, what the spans' offsets count. doccano counts UTF-16 units, in which an emoji
    is two. `auto` takes the reading under which more spans fit their words."""


class SpanColumns(SpanFormat):
    """The columns of a data set that hold its texts and their spans."""

    text_column: ColumnName | None = None
    """By default `text`, or Label Studio's `data.text`."""
    label_map: dict[SpanLabel, SpanLabel] = Field({}, max_length=1000)
    """A new name for each of these labels of the data. `O` leaves a label's spans out."""
    skip_bad_rows: bool = False
    """Leave out rows whose spans overlap or miss their text, instead of refusing the data."""


class TaggerReplay(Request):
    """What a version took from its name's history. Copy it unchanged from a report's `request`."""

    sha256: str | None = Field(max_length=64)
    """Of the data set. The request is refused if that has changed."""
    held_out: list[int] = Field(min_length=1, max_length=1_000_000)
    """The rows that were held out, counted from 1."""


class TaggerRequest(TaggerOptions, SpanColumns):
    model_config = examples({"name": "names", "dataset": "ds_0123456789abcdef"})

    name: ModelName
    dataset: DatasetId
    base: ModelRef = "minilm"
    dev_dataset: DatasetId | None = None
    """Rows to measure and compare versions on, in place of a share of `dataset`."""
    test_dataset: DatasetId | None = None
    """Rows for the report's scores."""
    promote: Literal["if_better", "always", "never"] = "if_better"
    """Whether the new version goes live. A name's first version always does. `if_better` needs it
    to score no worse than the live version, and to keep that version's labels."""
    replay: TaggerReplay | None = None
    """Repeats an earlier version's split. A report's `request` has it."""

    @property
    def datasets(self) -> tuple[str | None, ...]:
        return self.dataset, self.dev_dataset, self.test_dataset

    @model_validator(mode="after")
    def _has_one_dev_split(self) -> Self:
        if self.dev_dataset and self.dev_fraction:
            raise ValueError("With `dev_dataset`, leave out `dev_fraction`.")
        if self.dev_dataset and self.replay:
            raise ValueError("With `dev_dataset`, leave out `replay`.")
        return self


class TaggerPromotion(Reply):
    policy: str
    """The request's `promote`."""
    against: int | None
    """The version that was live."""
    promoted: bool
    """Whether this version went live."""
    reason: str
    """Why it did or did not."""
    rows: int = 0
    """The rows on which the two were compared."""
    metric: str | None = None
    """What the two scores are."""
    new_score: float | None = None
    """This version's score on those rows."""
    live_score: float | None = None
    """The live version's score on those rows."""


class TaggerData(Reply):
    dataset: str
    """The id of the training data."""
    sha256: str | None
    """The hash of its table."""
    train_rows: int
    """The rows that were trained on."""
    dev_rows: int
    """The held-out rows."""
    test_rows: int
    """The rows of `test_dataset` that were scored."""


class TaggerSummary(Reply):
    """A version's record, and with `model` and `version` the `result` of its job."""

    labels: list[str]
    """The labels of its spans."""
    base: BaseVersion
    """The model that training began from."""
    data: TaggerData
    """How the rows were divided."""
    options: dict[str, Any]
    """The request, with the values that were chosen."""
    measured_on: Literal["dev", "test"]
    """The rows that the scores are of. The version did not train on them."""
    metrics: SpanMetrics
    """The scores over all labels."""
    promotion: TaggerPromotion
    """Whether it went live, and why."""
    notices: list[Notice]
    """What was done that you may not expect."""


class TaggerReport(SpanFigures, TaggerSummary):
    history: History
    """The learning curve. Its `dev_score` is F1."""


class TaggerEvaluationRequest(SpanColumns):
    model: ModelRef
    dataset: DatasetId
    by: ColumnName | None = None
    include_trained: bool = False


class SpanGroup(Reply):
    value: str | None
    """A value of the column `by`."""
    metrics: SpanMetrics
    """The scores of its rows."""


class TaggerEvaluation(SpanFigures):
    """The `result` of a job that evaluated a tagger."""

    model: str
    version: int
    dataset: str
    sha256: str | None
    mistakes: list[SpanMistake]
    """The commonest, with their texts. They are erased with the data set."""
    groups: list[SpanGroup]
    """With `by`, the largest first."""
    trained_rows: int | None
    """Rows whose text, or a copy of it, this version trained on. They are not scored without
    `include_trained`. Null for a model that was not trained here."""
    notices: list[Notice]
