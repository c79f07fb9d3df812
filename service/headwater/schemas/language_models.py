"""Training a language model."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from headwater.schemas.base import DatasetId, ModelName, ModelRef, Reply, Request, examples
from headwater.schemas.datasets import ColumnName
from headwater_models.classifier.description import BaseVersion
from headwater_models.language.recipes.options import LanguageMetrics, LanguageOptions, Method
from headwater_models.notices import Notice
from headwater_models.training.plan import History, PeakMemory

Share = Annotated[float, Field(ge=0, le=0.4)]
Objective = Literal["next_token", "input_output", "masked_word"]
Policy = Literal["if_better", "always", "never"]


class LanguageModelRequest(LanguageOptions, Request):
    model_config = examples({"name": "plays", "dataset": "ds_0123456789abcdef", "method": "ngram"})

    name: ModelName
    dataset: DatasetId
    base: ModelRef | None = None
    """The served decoder or encoder that `finetune` starts from; `gpt2` by default."""
    text_column: ColumnName | None = None
    """By default `text`, unless the data have `input` and `output` columns."""
    input_column: ColumnName | None = None
    output_column: ColumnName | None = None
    documents: Literal["rows", "whole"] | None = None
    """Whether each row (or line) is a document, or the `whole` file is one running text.
    By default a table has rows, and a plain-text file is whole."""
    dev_fraction: Share | None = None
    """The share used for early stopping. By default 5%, up to 100,000 characters."""
    test_fraction: Share | None = None
    """The share that is only used for the metrics, with the same default."""
    test_dataset: DatasetId | None = None
    """Test on the part of this that `dataset` does not repeat, and hold out no test text."""
    promote: Policy = "if_better"
    """Whether the new version goes live. A name's first version always does."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.base and self.method != "finetune":
            raise ValueError(f"{self.method} trains from scratch: leave base out, or use finetune")
        if self.text_column and (self.input_column or self.output_column):
            raise ValueError("give either text_column, or input_column and output_column")
        if self.test_dataset and self.test_fraction:
            raise ValueError("with test_dataset, leave test_fraction out")
        return self


class LanguagePromotion(Reply):
    policy: Policy
    promoted: bool
    reason: str
    against: int | None = None
    """The version that was live."""
    bytes: int = 0
    """How much of the two versions' test texts neither trained on."""
    metric: Literal["bits_per_byte"] | None = None
    new_score: float | None = None
    live_score: float | None = None


class TextAccount(Reply):
    dataset: str
    sha256: str | None
    test_sha256: str | None = None
    train_bytes: int
    dev_bytes: int
    test_bytes: int
    train_tokens: int


class LanguageModelSummary(Reply):
    """What a version's record holds. It quotes none of the text."""

    method: Method
    objective: Objective
    base: BaseVersion | None
    data: TextAccount
    options: dict[str, Any]
    """The request, with the values that were chosen for it."""
    vocabulary_size: int
    parameters: int
    """Weights, or distinct n-grams."""
    metrics: LanguageMetrics
    promotion: LanguagePromotion
    notices: list[Notice]


class LanguageModelReport(LanguageModelSummary):
    history: History | None
    """The learning curve, in nats per token. Null for an n-gram model."""


class TrainedLanguageModel(Reply):
    """The `result` of a job that trained a language model."""

    model: str
    version: int
    metrics: LanguageMetrics
    method: Method
    promotion: LanguagePromotion
    notices: list[Notice]
    peak_memory: PeakMemory = None
