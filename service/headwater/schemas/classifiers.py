"""Training a classifier, and evaluating one."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from headwater.schemas.base import DatasetId, ModelName, ModelRef, Reply, Request, examples
from headwater.schemas.datasets import ColumnName
from headwater_models.classifier.options import BASELINES, Options
from headwater_models.classifier.report import Figures, HeldOut, Metrics, Promotion, Trial
from headwater_models.notices import Notice
from headwater_models.transformer.kinds import Task

Label = Annotated[str, Field(min_length=1, max_length=1000)]
IndicatorColumns = Annotated[list[ColumnName], Field(min_length=2, max_length=1000)]
ClassName = Annotated[Label, StringConstraints(strip_whitespace=True)]
ClassDescription = Annotated[str, Field(max_length=2000)]
_CLASSES = Field(min_length=2, max_length=1000)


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
    """Any served encoder or decoder."""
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
    scored_rows: Literal["all", "ordinary", "suggested"] = "all"
    """`ordinary` leaves out the rows that were suggested for being hard; `suggested` has them."""
    method: str
    trials: list[Trial]
    promotion: Promotion
    notices: list[Notice]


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
