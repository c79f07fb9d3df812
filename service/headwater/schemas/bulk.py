"""Jobs that run a text operation over a stored data set."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from headwater.schemas.base import DatasetId, ModelRef, Reply, Request, examples
from headwater.schemas.datasets import ColumnName
from headwater.schemas.embeddings import EmbeddingOptions
from headwater.schemas.score import ScoreOptions
from headwater.schemas.text import Overflow
from headwater_models.notices import Notice


class BulkSource(Request):
    dataset: DatasetId
    text_column: ColumnName = "text"
    prefix: str = Field("", max_length=100)
    """Put before the name of each new column."""
    name: str | None = Field(None, max_length=255)
    """A label for the new data set."""


class BulkClassifyRequest(BulkSource):
    model_config = examples({"dataset": "ds_0123456789abcdef0123", "model": "sentiment"})

    model: ModelRef
    text_pair_column: ColumnName | None = None
    probs: bool = True
    """Add a column for each label's probability."""
    overflow: Overflow | None = None
    """The default is `window` for a classifier trained here, and `error` for any other."""


class BulkTagRequest(BulkSource):
    model_config = examples({"dataset": "ds_0123456789abcdef0123", "model": "names"})

    model: ModelRef
    overflow: Overflow = "window"


class BulkScoreRequest(ScoreOptions, BulkSource):
    model_config = examples(
        {
            "dataset": "ds_0123456789abcdef0123",
            "text_column": "word",
            "group_by": ["item"],
            "order_by": "position",
        }
    )

    model: ModelRef = "gpt2"
    context_column: ColumnName | None = None
    """Read before each row's text but not scored. No space is added."""
    group_by: ColumnName | Annotated[list[ColumnName], Field(max_length=16)] = []
    """With this or `order_by`, a row is one word or region, and each group makes one text."""
    order_by: ColumnName | None = None
    """A column of numbers that orders a group's rows. By default they keep the file's order."""
    allow_gaps: bool = False
    """Accept an `order_by` that skips numbers. By default it is refused: words may be missing."""
    separator: Literal[" ", ""] = " "
    """What stands between a group's words or regions."""
    lags: int = Field(2, ge=0, le=16)
    """For how many earlier rows of the group to repeat surprisal, length and frequency."""
    frequency_dataset: DatasetId | None = None
    """A table of words and their counts, or a corpus. It adds the column `log_frequency`."""
    frequency_word_column: ColumnName | None = None
    """Its column of words or text. The default is `word`, or else `text`."""
    frequency_count_column: ColumnName | None = None
    """Its column of counts. By default one named `count`, `FREQcount`, `frequency`, `freq` or `n`;
    with none, the data set is a corpus."""

    @property
    def groups(self) -> list[str]:
        return [self.group_by] if isinstance(self.group_by, str) else self.group_by

    @property
    def by_region(self) -> bool:
        return bool(self.group_by or self.order_by)

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        if self.by_region and self.context_column:
            raise ValueError("A group's earlier rows are its context: leave `context_column` out.")
        for name in ("space_correction", "frequency_dataset"):
            if not self.by_region and getattr(self, name):
                raise ValueError(f"`{name}` is for words. Add `group_by` or `order_by`.")
        if (
            self.frequency_word_column or self.frequency_count_column
        ) and not self.frequency_dataset:
            raise ValueError("The columns of frequencies need `frequency_dataset`.")
        return self


class BulkEmbedRequest(EmbeddingOptions, BulkSource):
    model_config = examples({"dataset": "ds_0123456789abcdef0123", "model": "minilm"})


BulkRequest = BulkClassifyRequest | BulkTagRequest | BulkScoreRequest | BulkEmbedRequest
Operation = Literal["classify", "tag", "score", "embed"]
REQUESTS: dict[Operation, type[BulkRequest]] = {
    "classify": BulkClassifyRequest,
    "tag": BulkTagRequest,
    "score": BulkScoreRequest,
    "embed": BulkEmbedRequest,
}


class BulkSpec(Request):
    """A queued job. Every later release must be able to read it."""

    format: Literal[1] = 1
    operation: Operation
    request: dict[str, Any]
    """With its model pinned to a version."""
    parts: list[tuple[int, int]] = []
    """The first batch of each part, and the one after its last. Empty if the job is not split."""
    part: int | None = None
    """In the spec of a part, which of them it is."""


class Provenance(Reply):
    """What to cite for a bulk job's numbers."""

    operation: Operation
    job: str
    dataset: str
    dataset_sha256: str | None
    frequency_sha256: str | None = None
    model: str
    version: int
    source: str
    revision: str | None
    precision: str
    """Such as `fp32`; or `bf16, fp32` if workers of both kinds computed rows."""
    options: dict[str, Any]
    """As used, with the defaults filled in."""
    headwater_version: str


class BulkResult(Reply):
    """The `result` of a bulk job."""

    dataset: str
    rows: int
    columns: list[str]
    """The names of the new columns."""
    provenance: Provenance
    notices: list[Notice]
