"""The columns that each operation adds, computed by the same calls as its route."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson
import polars as pl

from headwater.bulk.regions import lay_out
from headwater.classifiers.classify import classify, describe
from headwater.embeddings.embed import embed
from headwater.engine.runtime import Runtime
from headwater.language_models.score import score
from headwater.schemas.base import ModelReply
from headwater.schemas.bulk import (
    BulkClassifyRequest,
    BulkEmbedRequest,
    BulkScoreRequest,
    BulkTagRequest,
)
from headwater.schemas.classify import ClassifyRequest
from headwater.schemas.score import ScoreOptions, ScoreReply, ScoreRequest
from headwater.schemas.taggers import TagRequest
from headwater.schemas.text import Pair, TextPair
from headwater.taggers.tag import tag

FLAGS = ("truncated", "windowed")


@dataclass(frozen=True)
class Columns:
    frame: pl.DataFrame
    answered: ModelReply
    options: dict[str, Any] = field(default_factory=dict)
    """The values used for options whose defaults depend on the model."""


async def classified(
    request: BulkClassifyRequest, runtime: Runtime, rows: Sequence[Pair]
) -> Columns:
    loaded = (await runtime.model(request.model, "classify")).loaded
    description = describe(loaded)
    overflow = request.overflow or ("window" if loaded.custom else "error")
    inputs: list[str | TextPair] = [TextPair(text=text, text_pair=pair) for text, pair in rows]
    reply = await classify(
        runtime, ClassifyRequest(model=request.model, inputs=inputs, overflow=overflow)
    )
    results, labels = reply.results, description.labels
    if description.task == "single_label":
        columns = [
            pl.Series("prediction", [one.label for one in results], pl.String),
            _numbers("prediction_prob", [one.prob for one in results]),
        ]
    elif description.task == "multi_label":
        joined = ["|".join(one.labels or ()) or None for one in results]
        columns = [pl.Series("prediction", joined, pl.String)]
    elif len(labels) > 1:
        columns = _by_label("prediction_", labels, [one.values for one in results])
    else:
        columns = [_numbers("prediction", [one.value for one in results])]
    if description.safeguarded:
        columns.append(pl.Series("abstained", [one.abstained for one in results], pl.String))
    if description.fast:
        columns.append(pl.Series("stage", [one.stage for one in results], pl.String))
    if request.probs and description.task != "numeric":
        columns += _by_label("prob_", labels, [one.probs for one in results])
    columns += _flags([(one.truncated, one.windows > 1) for one in results])
    return Columns(pl.DataFrame(columns), reply, {"overflow": overflow})


async def tagged(request: BulkTagRequest, runtime: Runtime, rows: Sequence[Pair]) -> Columns:
    """`spans` is JSON text, in the form that training reads."""
    texts = [text for text, _ in rows]
    reply = await tag(
        runtime, TagRequest(model=request.model, inputs=texts, overflow=request.overflow)
    )
    spans = [[span.model_dump() for span in result.spans] for result in reply.results]
    columns = [
        pl.Series("spans", [orjson.dumps(own).decode() for own in spans], pl.String),
        pl.Series("span_count", list(map(len, spans)), pl.Int64),
        *_flags([(result.truncated, result.windowed) for result in reply.results]),
    ]
    return Columns(pl.DataFrame(columns), reply)


async def embedded(request: BulkEmbedRequest, runtime: Runtime, rows: Sequence[Pair]) -> Columns:
    found = await embed(
        runtime,
        request.model,
        [text for text, _ in rows],
        overflow=request.overflow,
        normalize=request.normalize,
        dimensions=request.dimensions,
    )
    names = [f"embedding_{index}" for index in range(found.vectors.shape[1])]
    cut, windows = set(found.cut), request.overflow == "window"
    flags = _flags([(at in cut and not windows, at in cut and windows) for at in range(len(rows))])
    pooling = (await runtime.model(request.model)).transformer.pooling
    # A model that drops dimensions after normalising matches neither true nor false.
    own = None if pooling.dimensions and not request.dimensions else pooling.normalize
    return Columns(
        pl.DataFrame(found.vectors, names, orient="row").hstack(flags),
        found.answered,
        {"normalize": own if request.normalize is None else request.normalize},
    )


async def scored(request: BulkScoreRequest, runtime: Runtime, rows: Sequence[Pair]) -> Columns:
    """Each row is (text, context)."""
    contexts = [context or "" for _, context in rows] if request.context_column else None
    texts = [text for text, _ in rows]
    reply = await _score(runtime, request, inputs=texts, context=contexts, detail="totals")
    results = reply.results
    columns = [
        _numbers("logprob", [one.logprob for one in results]),
        _numbers("surprisal_bits", [one.surprisal_bits for one in results]),
        _numbers("perplexity", [one.perplexity for one in results]),
        pl.Series("token_count", [one.token_count for one in results], pl.Int64),
        *_flags([(one.truncated, one.windowed) for one in results]),
    ]
    return Columns(pl.DataFrame(columns), reply, _used(reply))


async def scored_by_region(
    request: BulkScoreRequest, runtime: Runtime, passages: Sequence[Sequence[str]]
) -> Columns:
    """A row for each region of each passage."""
    laid_out = [lay_out(regions, request.separator) for regions in passages]
    texts, spans = [text for text, _ in laid_out], [own for _, own in laid_out]
    reply = await _score(runtime, request, inputs=texts, spans=spans, detail="words")
    words = [word for result in reply.results for word in result.words]
    owners = [index for index, result in enumerate(reply.results) for _ in result.words]
    measures = [
        _numbers("surprisal_bits", [word.surprisal_bits for word in words]),
        _numbers("entropy_bits", [word.entropy_bits for word in words]),
        pl.Series("length", [len(region) for regions in passages for region in regions]),
        pl.Series("token_count", [word.token_count for word in words]),
    ]
    lagged = [
        pl.col(column).shift(lag).over(pl.Series(owners)).alias(name.format(lag))
        for lag in range(1, request.lags + 1)
        for column, name in [("surprisal_bits", "surprisal_lag{}_bits"), ("length", "length_lag{}")]
    ]
    flags = _flags([(reply.results[at].truncated, reply.results[at].windowed) for at in owners])
    return Columns(pl.DataFrame(measures).with_columns(lagged).hstack(flags), reply, _used(reply))


async def _score(runtime: Runtime, request: BulkScoreRequest, **fields: Any) -> ScoreReply:
    options = request.model_dump(include={"model", *ScoreOptions.model_fields})
    return await score(runtime, ScoreRequest(**options, **fields))


def _used(reply: ScoreReply) -> dict[str, Any]:
    return reply.options.model_dump() | {"method": reply.method}


def _numbers(name: str, values: Sequence[float | None]) -> pl.Series:
    return pl.Series(name, values, pl.Float64)


def _by_label(
    prefix: str, labels: Sequence[str], rows: Sequence[dict[str, float] | None]
) -> list[pl.Series]:
    return [_numbers(prefix + label, [(row or {})[label] for row in rows]) for label in labels]


def _flags(rows: Sequence[tuple[bool, bool]]) -> list[pl.Series]:
    return [pl.Series(name, [row[at] for row in rows], pl.Boolean) for at, name in enumerate(FLAGS)]
