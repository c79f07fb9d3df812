"""Evaluates a language model on pairs of a good and a bad sentence."""

import asyncio
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.stats import binomtest

from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError
from headwater.jobs.context import JobContext, with_heartbeat
from headwater.language_models.score import score
from headwater.schemas.base import ModelReply
from headwater.schemas.minimal_pairs import (
    MinimalPairsEvaluation,
    MinimalPairsRequest,
    PairGroup,
    PairMetrics,
)
from headwater.schemas.score import ScoreReply, ScoreRequest
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.tables.groups import group_positions
from headwater.tables.sources import open_dataset
from headwater.tables.table import Table, quoted, trimmed
from headwater_models.batching import chunk_by_cost
from headwater_models.notices import Notice

_BATCH_CHARACTERS = 16_000
_TIE = 1e-6  # relative; equal tokens in different batches can round this far apart


class MinimalPairsSpec(BaseModel):
    """A queued job. Its request names a version."""

    format: Literal[1] = 1
    request: MinimalPairsRequest


@dataclass(frozen=True)
class _Pairs:
    good: pl.Series
    bad: pl.Series
    groups: dict[str | None, list[int]]
    sha256: str | None


def check_evaluation(
    request: MinimalPairsRequest, kind: str, storage: Storage, settings: Settings
) -> MinimalPairsSpec:
    if request.masking != "token" and kind == "causal_lm":
        raise InvalidError("masking needs a masked model. Leave it out.", param="masking")
    if request.good_column == request.bad_column:
        message = "`good_column` and `bad_column` are the same. Name two columns."
        raise InvalidError(message, param="bad_column")
    _read(request, storage, settings)
    key = storage.catalog.resolve(request.model).key
    return MinimalPairsSpec(request=request.model_copy(update={"model": key}))


def run(job: JobContext) -> dict[str, Any]:
    request = MinimalPairsSpec.model_validate(job.spec).request
    pairs = _read(request, job.storage, job.settings)
    texts = pl.concat([pairs.good, pairs.bad]).unique(maintain_order=True).to_list()
    bits, reply, notices = asyncio.run(_surprisals(job, request, texts))
    good, bad = (np.array([bits[text] for text in side]) for side in (pairs.good, pairs.bad))
    return MinimalPairsEvaluation(
        **reply.model_dump(include={*ModelReply.model_fields, "method", "options"} - {"notices"}),
        notices=notices,
        dataset=request.dataset,
        sha256=pairs.sha256,
        metrics=_metrics(good, bad),
        groups=[
            PairGroup(value=value, metrics=_metrics(good[rows], bad[rows]))
            for value, rows in pairs.groups.items()
        ],
    ).model_dump(mode="json")


def _read(request: MinimalPairsRequest, storage: Storage, settings: Settings) -> _Pairs:
    table = open_dataset(storage.datasets, request.dataset)
    good = _sentences(table, request.good_column, "good_column", settings)
    bad = _sentences(table, request.bad_column, "bad_column", settings)
    groups = group_positions(table.labels(request.by, "by")) if request.by else {}
    return _Pairs(good, bad, groups, table.sha256)


def _sentences(table: Table, column: str, param: str, settings: Settings) -> pl.Series:
    """Trimmed, since a stray space would change a sentence's tokens and score."""
    texts = pl.select(text=trimmed(pl.lit(table.texts(column, param))))["text"]
    if texts.has_nulls():
        row = texts.is_null().arg_true()[0] + 1
        raise InvalidError(
            f"Column {quoted([column])} has no sentence in row {row:,}. Fill it in, or leave the "
            "row out.",
            code="missing_value",
            param=param,
        )
    settings.enforce("max_characters", max(texts.str.len_chars(), default=0), param=param)
    return texts


async def _surprisals(
    job: JobContext, request: MinimalPairsRequest, texts: list[str]
) -> tuple[dict[str, float], ScoreReply, list[Notice]]:
    """Each text's surprisal in bits, the last batch's reply, and one notice of each code."""
    changed = {"max_inputs": _BATCH_CHARACTERS, "precision": "fp32"}
    runtime = Runtime(job.settings.model_copy(update=changed), job.storage, job.kinds())
    options = request.model_dump(include={"model", "bos", "masking"})
    bits: dict[str, float] = {}
    notices: dict[str, Notice] = {}
    try:
        for batch in chunk_by_cost(texts, len, _BATCH_CHARACTERS):
            scoring = score(runtime, ScoreRequest(**options, inputs=batch, detail="totals"))
            reply = await with_heartbeat(scoring, lambda: job.report(len(bits) / len(texts)))
            for text, result in zip(batch, reply.results, strict=True):
                unscored = np.inf if result.token_count else 0.0
                bits[text] = unscored if result.surprisal_bits is None else result.surprisal_bits
            notices |= {notice.code: notice for notice in reply.notices}
    finally:
        await runtime.close()
    return bits, reply, list(notices.values())


def _metrics(good: NDArray[np.float64], bad: NDArray[np.float64]) -> PairMetrics:
    """From surprisals."""
    tied = np.isclose(good, bad, rtol=_TIE, atol=0)
    right = binomtest(int(((good < bad) & ~tied).sum()), len(good))
    interval = right.proportion_ci(method="wilson")
    possible = np.isfinite(good + bad).all()
    return PairMetrics(
        accuracy=right.statistic,
        ci_low=interval.low,
        ci_high=interval.high,
        rows=len(good),
        ties=int(tied.sum()),
        mean_difference_bits=float((bad - good).mean()) if possible else None,
    )
