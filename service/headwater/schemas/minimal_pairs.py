"""Evaluating a language model on minimal pairs."""

from headwater.schemas.base import DatasetId, ModelRef, ModelReply, Reply, Request
from headwater.schemas.datasets import ColumnName
from headwater.schemas.score import Masking, ScoreOptions
from headwater.schemas.tokens import Bos


class PairOptions(Request):
    good_column: ColumnName = "sentence_good"
    """For a language model: the sentences that it should prefer."""
    bad_column: ColumnName = "sentence_bad"
    """For a language model: the sentences that it should find less probable."""
    bos: Bos = None
    masking: Masking = "token"
    """For a masked model: hide each token alone, or with the rest of its word to its right."""


class MinimalPairsRequest(PairOptions):
    model: ModelRef
    dataset: DatasetId
    by: ColumnName | None = None


class PairMetrics(Reply):
    accuracy: float
    """The share of pairs whose good sentence has the higher total log-probability."""
    ci_low: float
    """With `ci_high`, Wilson's 95% interval."""
    ci_high: float
    rows: int
    ties: int
    """The pairs with equal scores. They count as wrong."""
    mean_difference_bits: float | None
    """The bad sentence's surprisal less the good one's. Null if a sentence is impossible."""


class PairGroup(Reply):
    value: str | None
    metrics: PairMetrics


class MinimalPairsEvaluation(ModelReply):
    """The `result` of a job that evaluated a language model."""

    dataset: str
    sha256: str | None
    method: str
    options: ScoreOptions
    metrics: PairMetrics
    groups: list[PairGroup]
