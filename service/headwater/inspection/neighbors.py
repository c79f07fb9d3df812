"""The nearest neighbours of words, or of their sum, in a static table."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from headwater.engine.runtime import Runtime
from headwater.errors import ForbiddenError, InvalidError
from headwater.inspection import word_tables
from headwater.inspection.word_tables import WordTable
from headwater.schemas.neighbors import Neighbor, Neighborhood, NeighborsReply, NeighborsRequest
from headwater.schemas.text import read_inputs
from headwater.storage.callers import current_caller
from headwater_models.inspection.neighbors import Query, Word, directions, nearest
from headwater_models.notices import Notice

# A neighbour takes about this much memory while the reply is built, and far less on the wire.
_NEIGHBOR_BYTES = 1000
# Comparing a word with this many of a table's numbers costs about one token's forward pass.
_NUMBERS_PER_TOKEN = 3_000_000


@dataclass(frozen=True)
class Found:
    reply: NeighborsReply
    table: WordTable
    queries: list[Query]
    terms: list[str]
    """The words of a sum."""

    def points(self) -> tuple[list[str], list[str], NDArray[np.float32]]:
        """The names, groups and directions of the words, the queries and their neighbours."""
        table, names = self.table.vectors, list(self.terms)
        groups = ["Given"] * len(names)
        vectors = [directions(table, self.queries[0].words)] if names else []
        for result, query in zip(self.reply.results, self.queries, strict=True):
            names += [result.text, *(one.token for one in result.neighbors)]
            groups += [result.text] * (1 + len(result.neighbors))
            vectors.append(query.direction(table)[None])
            vectors += [directions(table, [[one.id]]) for one in result.neighbors]
        return names, groups, torch.cat(vectors).numpy()


async def neighbors(runtime: Runtime, request: NeighborsRequest, *, drawn: bool = False) -> Found:
    given = {
        param: [text for text, _ in read_inputs(words, runtime.settings, param=param)]
        for param, words in _given_words(request).items()
    }
    count = len(given["inputs"]) if "inputs" in given else 1
    table = await _table(runtime, request)
    each = max(_NEIGHBOR_BYTES, table.vectors[0].nbytes * drawn)
    runtime.settings.enforce("max_reply_bytes", count * request.top_k * each, param="top_k")

    def look_up() -> dict[str, list[Word]]:
        return {
            param: [table.rows_of(word, f"{param}[{at}]") for at, word in enumerate(words)]
            for param, words in given.items()
        }

    rows = await asyncio.to_thread(look_up)
    if "inputs" in rows:
        texts, queries, terms = given["inputs"], [Query([ids]) for ids in rows["inputs"]], []
    else:
        terms = [word.strip() for word in (*request.positive, *request.negative)]
        signs = "+" * len(request.positive) + "−" * len(request.negative)
        texts = [" ".join(map(" ".join, zip(signs, terms, strict=True))).removeprefix("+ ")]
        queries = [Query(rows["positive"], rows["negative"])]
    cost = max(8, table.vectors.numel() // _NUMBERS_PER_TOKEN)
    found = await runtime.map(_Search(table, request.top_k), queries, cost=lambda _: cost)

    def reply() -> NeighborsReply:
        results = [
            Neighborhood(
                text=text,
                ids=[id_ for ids in query.words for id_ in ids],
                neighbors=[
                    Neighbor(id=id_, token=table.name_of(id_), similarity=cosine)
                    for id_, cosine in near
                ],
            )
            for text, query, near in zip(texts, queries, found, strict=True)
        ]
        words = [ids for query in queries for ids in query.words]
        notices = [*table.reply_fields["notices"], *_notices(words, table)]
        return NeighborsReply(results=results, **{**table.reply_fields, "notices": notices})

    return Found(await asyncio.to_thread(reply), table, queries, terms)


@dataclass(frozen=True)
class _Search:
    table: WordTable
    top_k: int

    def __call__(self, queries: Sequence[Query]) -> list[list[tuple[int, float]]]:
        return nearest(self.table.vectors, queries, self.top_k, self.table.special)


def _given_words(request: NeighborsRequest) -> dict[str, str | list[str]]:
    if (request.inputs is not None) == bool(request.positive or request.negative):
        raise InvalidError(
            "Send either `inputs`, for each word's neighbours, or `positive` and `negative`, for "
            "those of the words' sum.",
            param="inputs",
        )
    if request.inputs is not None:
        return {"inputs": request.inputs}
    return {"positive": request.positive, "negative": request.negative}


async def _table(runtime: Runtime, request: NeighborsRequest) -> WordTable:
    if request.word_vectors is None:
        served = await runtime.model(request.model, exact=True)
        return await asyncio.to_thread(word_tables.of_model, served)
    if current_caller.get().role == "inference":
        raise ForbiddenError(
            "This key is for inference only, and `word_vectors` reads a data set. Name a `model`, "
            "or use a key that may read data sets.",
            code="inference_only_key",
            param="word_vectors",
        )
    if "model" in request.model_fields_set:
        raise InvalidError("Send either `model` or `word_vectors`.", param="model")
    return await word_tables.of_file(runtime, request.word_vectors)


def _notices(words: Sequence[Word], table: WordTable) -> list[Notice]:
    notices = []
    if count := sum(len(ids) > 1 for ids in words):
        message = f"{count:,} of the inputs have several tokens, whose vectors were averaged."
        notices.append(Notice("several_tokens", message))
    if count := sum(not table.unknown.isdisjoint(ids) for ids in words):
        message = (
            f"{count:,} of the inputs hold characters that this model reads as its unknown token."
        )
        notices.append(Notice("unknown_token", message))
    return notices
