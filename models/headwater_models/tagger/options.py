"""A tagger's training options. Imports no torch: requests use these too."""

from typing import Self

from pydantic import Field, model_validator

from headwater_models import records
from headwater_models.training.plan import Processes, Shard, check_shard


class TaggerOptions(records.Options):
    """An option left null is chosen from the data and the base, and the report gives its value."""

    epochs: float | None = Field(None, gt=0, le=10_000)
    """Passes over the training texts. In each, those with spans are repeated if they are few."""
    learning_rate: float | None = Field(None, gt=0, le=1e6)
    """The encoder's peak rate."""
    batch_size: int | None = Field(None, ge=1, le=4096)
    """Texts in each step. A long text counts once for each of its windows."""
    max_length: int | None = Field(None, ge=8, le=32_768)
    """The tokens in a window. By default it fits the longest training text, from 128 up to the
    base's limit."""
    dev_fraction: float | None = Field(None, ge=0.01, le=0.4)
    """The share of the rows to hold out. By default a tenth, and at most 2,000; a fifth of fewer
    than 500."""
    seed: int = Field(0, ge=0, le=2**32 - 1)
    """Decides the split, the order of the batches and the head's first weights."""
    processes: Processes = 1
    shard: Shard = False

    @model_validator(mode="after")
    def _can_be_sharded(self) -> Self:
        if self.shard:
            check_shard(self)
        return self
