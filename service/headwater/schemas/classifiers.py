"""Training a classifier, and evaluating one."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from headwater.schemas.base import DatasetId, ModelName, ModelRef, Reply, Request, examples
from headwater.schemas.datasets import ColumnName
from headwater_models.classifier.options import BASELINES, Options
from headwater_models.classifier.report import (
    BaseChoice,
    FastReport,
    Figures,
    HeldOut,
    Metrics,
    Promotion,
    ScoredRows,
    Trial,
)
from headwater_models.notices import Notice
from headwater_models.training.plan import PeakMemory
from headwater_models.transformer.kinds import Task

Label = Annotated[str, Field(min_length=1, max_length=1000)]
IndicatorColumns = Annotated[list[ColumnName], Field(min_length=2, max_length=1000)]
ClassName = Annotated[Label, StringConstraints(strip_whitespace=True)]
ClassDescription = Annotated[str, Field(max_length=2000)]
_CLASSES = Field(min_length=2, max_length=1000)
AUTO_BASE = "auto"


class LabeledColumns(Request):
    """The columns of a data set that hold its texts and their labels."""

    text_column: ColumnName = "text"
    text_pair_column: ColumnName | None = None
    """The second text of a pair. By default `text_pair`, if there is such a column."""
    label_column: ColumnName | IndicatorColumns | None = "label"
    """A column of labels or numbers; or one column of ones and zeros for each label. In training
    with `labels` the column may be absent, and null ignores it."""
    label_separator: str = Field("|", min_length=1, max_length=10)
    """The separator between the labels of a row that has several."""
    skip_bad_rows: bool = False
    """Leave out rows without a text or a label, instead of refusing the data."""


class Replay(Request):
    """What a version took from its name's history. Copy it unchanged from a report's `request`."""

    sha256: str = Field(max_length=64)
    """Of the texts, their labels and their split. The request is refused if these have changed."""
    split: str
    """Each row's part of the split, compressed."""
    labels_of: ModelName | None = None
    """The model whose stored labels were trained on."""
    labels_until: int | None = Field(None, ge=0, lt=2**31 - 1)
    """The serial number of the last of those labels. Null takes them all."""
    least_abstain_below: float = Field(0, ge=0, le=1)
    """The lowest threshold for abstaining, which came from the version that was live."""
    stored_vectors: bool = False
    """Whether the head was fitted on vectors that are rounded for storage, as in retraining."""


class ClassifierFields(Options, LabeledColumns):
    dataset: DatasetId | None = None
    """Needed unless `labels` is given."""
    labels: (
        Annotated[list[ClassName], _CLASSES]
        | Annotated[dict[ClassName, ClassDescription | None], _CLASSES]
        | None
    ) = None
    """The classes' names, or a description for each name. These alone make a classifier, and the
    data set's rows without a label then improve it."""
    base: ModelRef = "minilm"
    """Any served encoder or decoder. `auto` takes the best of several encoders on a sample."""
    base_candidates: list[ModelRef] | None = Field(None, min_length=1, max_length=8)
    """The served models that `base: auto` tries, in place of its own few."""
    max_latency_ms: float | None = Field(None, gt=0)
    """The longest that the encoder of `base: auto` may take for one text of median length. By
    default four times MiniLM's time, or no limit with `base_candidates`."""
    task: Literal["auto"] | Task = "auto"
    """`auto` infers the task from the label column."""
    dev_dataset: DatasetId | None = None
    test_dataset: DatasetId | None = None
    """Used for the report alone."""
    split_column: ColumnName | None = None
    """A column that says `train`, `dev` or `test`."""
    word_vectors: DatasetId | None = None
    """An uploaded GloVe file, for a baseline to use in place of the base's embedding table."""
    promote: Literal["if_better", "always", "never"] = "if_better"
    """Whether the new version goes live. A name's first version always does. `if_better` needs it
    to score no worse than the live version, and to keep that version's labels and abstention."""
    replay: Replay | None = None
    """From a report's `request`: repeats that version's split and stored labels."""


class RetrainRequest(ClassifierFields):
    """A field that is left out keeps the value that was sent for the live version."""

    model_config = examples({})

    name: ModelName | None = None
    """If given, the name in the path."""


class ClassifierRequest(ClassifierFields):
    model_config = examples(
        {"name": "reviews", "dataset": "ds_0123456789abcdef"},
        {"name": "tickets", "labels": ["billing", "delivery", "returns"]},
    )

    name: ModelName

    @property
    def datasets(self) -> tuple[str | None, ...]:
        return self.dataset, self.dev_dataset, self.test_dataset

    @property
    def descriptions(self) -> dict[str, str | None]:
        """For each of the `labels`."""
        return self.labels if isinstance(self.labels, dict) else dict.fromkeys(self.labels or ())

    @model_validator(mode="after")
    def _has_classes(self) -> Self:
        if not self.labels:
            if self.label_column is None:
                raise ValueError("Without a `label_column`, name the classes in `labels`.")
            return self
        if len({name.casefold() for name in self.labels}) < len(self.labels):
            raise ValueError("`labels` has a name twice, or two that differ only in case.")
        if self.task == "numeric":
            raise ValueError("`labels` names classes, and `task: numeric` has none.")
        if self.mlp or self.method in BASELINES:
            raise ValueError(
                "Only a linear head on a transformer can start from `labels`. Leave out `head`, "
                "and the methods `mlp` and `cnn`."
            )
        if self.split_column and not self.dataset:
            raise ValueError("`split_column` needs a `dataset`.")
        return self

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.word_vectors and self.method not in BASELINES:
            raise ValueError("`word_vectors` is for the methods `mlp` and `cnn`.")
        if self.method in BASELINES and (self.fast or self.base == AUTO_BASE):
            option = "fast" if self.fast else "base: auto"
            raise ValueError(f"`{option}` is for an encoder, and `mlp` and `cnn` have none.")
        if (self.base_candidates or self.max_latency_ms) and self.base != AUTO_BASE:
            raise ValueError("`base_candidates` and `max_latency_ms` need `base: auto`.")
        if self.dev_dataset and (self.folds or self.dev_fraction):
            raise ValueError("With `dev_dataset`, leave out `folds` and `dev_fraction`.")
        if self.test_dataset and self.test_fraction:
            raise ValueError("With `test_dataset`, leave out `test_fraction`.")
        return self


class TrainedClassifier(Reply):
    """The `result` of a job that trained a classifier."""

    model: str
    version: int
    metrics: Metrics
    measured_on: HeldOut | None
    """Null if the version has not been measured: `metrics.rows` is then 0."""
    scored_rows: ScoredRows = "all"
    """`ordinary` leaves out the rows that were suggested for being hard; `suggested` has them.
    `outside_base_sample` leaves out those that chose the base."""
    method: str
    fast: FastReport | None = None
    """Null if the version has no fast stage."""
    base_choice: BaseChoice | None = None
    """Null unless the request had `base: auto`."""
    trials: list[Trial]
    promotion: Promotion
    notices: list[Notice]
    peak_memory: PeakMemory = None


class EvaluationRequest(LabeledColumns):
    model_config = examples({"model": "reviews@1", "dataset": "ds_0123456789abcdef", "by": "shop"})

    model: ModelRef
    dataset: DatasetId
    by: ColumnName | None = None
    """Also give the figures for each value of this column."""
    label_map: dict[Label, Label] = Field({}, max_length=1000)
    """The model's label for each label that the data spell differently."""
    include_trained: bool = False
    """Also score the rows that the version trained on, which makes the figures too high."""
    unseen_by: list[ModelRef] = Field([], max_length=16)
    """Also leave out the rows that these versions trained on, to score several on the same rows."""
    fast: bool = True
    """False scores the encoder alone, if the version has a fast stage."""

    @model_validator(mode="after")
    def _has_labels(self) -> Self:
        if self.label_column is None:
            raise ValueError("An evaluation needs a `label_column`.")
        return self


class Group(Reply):
    value: str | None
    metrics: Metrics


class Evaluation(Figures):
    """The `result` of a job that evaluated a classifier."""

    model: str
    version: int
    dataset: str
    sha256: str | None
    groups: list[Group]
    trained_rows: int | None
    """Rows whose text, or a copy of it, this version trained on. They are not scored without
    `include_trained`. Null for a model that was not trained here."""
    untrained: Metrics | None
    """The figures without those rows, if there are some of each kind."""
    notices: list[Notice]


class SplitRows(Reply):
    """Row numbers in the training data set, counted from 1 after the header."""

    train: list[int]
    dev: list[int]
    test: list[int]
    folds: list[list[int]]
