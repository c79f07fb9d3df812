"""The tables that neighbours are found in: a model's, or an uploaded file of word vectors."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anyio.to_thread
import numpy as np
import polars as pl
import torch
from torch import Tensor

from headwater.engine.loaded import LoadedModel, ServedModel
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError
from headwater.settings import MIB
from headwater.storage.read_locks import read_scope
from headwater.tables.sources import open_dataset
from headwater.tables.table import Table
from headwater_models.classifier.data import word_vectors
from headwater_models.language.token_table import token_text
from headwater_models.transformer.tokenizer import Tokenizer

_MAX_PIECES = 64
_WORD_BYTES = 200  # a word's string, and its entries in a list and a dictionary
_NUMBERS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class WordTable:
    vectors: Tensor  # (words, dimensions)
    name_of: Callable[[int], str]
    rows_of: Callable[[str, str], list[int]]
    """A word's rows. The second argument is its place in the request, for an error."""
    reply_fields: Mapping[str, Any]
    special: Collection[int] = ()
    unknown: set[int | None] = field(default_factory=set)


def of_model(served: ServedModel) -> WordTable:
    tokenizer = served.transformer.tokenizer
    # GPT-2's unknown token is its end token, which appears only when it is typed on purpose.
    unknown = {tokenizer.unknown_id} - {tokenizer.eos_id}
    return WordTable(
        served.transformer.network.word_table()[: tokenizer.size],
        partial(token_text, tokenizer),
        partial(_token_rows, tokenizer, unknown),
        served.reply_fields(),
        tokenizer.special_ids,
        unknown,
    )


def _token_rows(tokenizer: Tokenizer, unknown: set[int | None], word: str, place: str) -> list[int]:
    ids, param = tokenizer.encode(word, special=False).ids, place.partition("[")[0]
    if not 0 < len(ids) <= _MAX_PIECES:
        raise InvalidError(
            f"{place} has {len(ids):,} tokens. Send a word or a phrase of 1 to {_MAX_PIECES}; "
            "/v1/embeddings is for longer text.",
            param=param,
        )
    if set(ids) <= unknown and word.strip() != tokenizer.piece(ids[0]):
        raise InvalidError(
            f"{place} is not in this model's vocabulary, so it has no neighbours. "
            "Remove it, or choose a model that knows its characters, such as `multilingual`.",
            code="unknown_token",
            param=param,
        )
    return ids


async def of_file(runtime: Runtime, dataset: str) -> WordTable:
    """The data set is looked up each time, to check that it exists and is the caller's."""
    runtime.batcher.admit()
    datasets = runtime.storage.datasets
    stored = await anyio.to_thread.run_sync(datasets.get, dataset)

    async def load() -> LoadedModel:
        with read_scope():  # its own, since a load outlives the request that began it
            path = await anyio.to_thread.run_sync(datasets.path, dataset)
            table = await anyio.to_thread.run_sync(open_dataset, datasets, dataset)
            budget = runtime.settings.memory_budget_mb * MIB
            words, vectors = await asyncio.to_thread(_read, table, budget)
        fields = {"word_vectors": dataset, "precision": "fp32", "notices": []}
        found = WordTable(vectors, list(words).__getitem__, partial(_file_rows, words), fields)
        return LoadedModel(path, vectors.nbytes + len(words) * _WORD_BYTES, custom=found)

    found: WordTable = (await runtime.temporary(("word_vectors", stored.artifact), load)).custom
    return found


def _file_rows(words: Mapping[str, int], word: str, place: str) -> list[int]:
    if word not in words:
        plain = word.strip().lower()
        advice = f"It has {plain[:40]!r}." if plain in words else "Remove it."
        raise InvalidError(
            f"{place}, {word[:40]!r}, is not among this file's words. {advice}",
            code="unknown_token",
            param=place.partition("[")[0],
        )
    return [words[word]]


def _read(table: Table, budget: int) -> tuple[dict[str, int], Tensor]:
    """Each word's row, and the vectors. Of a repeated word the first is kept, as in gensim.

    Polars parses the numbers, since Python would hold up other requests for many seconds.
    """
    if table.format != "text":
        raise _bad_file("was read as a table. Upload the file again with `?format=text`.")
    _, first = next(word_vectors.parse(table.slice(0, 100).texts("text")))
    width = len(first)
    if (size := table.rows * (4 * width + _WORD_BYTES)) > budget:
        raise InvalidError(
            f"These word vectors need {size // MIB:,} MB, and memory_budget_mb is "
            f"{budget // MIB:,}. Upload only the file's first lines: its commonest words.",
            code="bad_word_vectors",
            param="word_vectors",
        )
    words: dict[str, int] = {}
    vectors = np.empty((table.rows, width), np.float32)
    start = 0
    for batch in table.cells.select(table.check("text", "text").text).collect_batches(
        chunk_size=max(1, _NUMBERS_AT_ONCE // width)
    ):
        names, numbers = _parse(batch.to_series(), start, width)
        start, before, kept = start + len(batch), len(words), []
        for at, name in enumerate(names):
            if name not in words:
                words[name] = len(words)
                kept.append(at)
        vectors[before : len(words)] = numbers[kept]
    return words, torch.from_numpy(vectors[: len(words)])


def _parse(lines: pl.Series, start: int, width: int) -> tuple[Sequence[str], Any]:
    """The words and numbers of the lines from row `start`, by the rules of `word_vectors.parse`."""
    line, row, fields = pl.col("line"), pl.col("row"), pl.col("fields")
    is_header = (row == 1) & line.str.contains(r"^\d+ \d+$")
    rows = (
        pl.DataFrame({"line": lines.str.strip_chars_end().str.replace_all("\t", " ", literal=True)})
        .with_row_index("row", start + 1)
        .filter((line != "") & ~is_header)
        .select(row, fields=line.str.split(" "))
        .select(
            row,
            word=fields.list.head((fields.list.len().cast(int) - width).clip(0)).list.join(" "),
            numbers=fields.list.tail(width).cast(pl.List(pl.Float32), strict=False),
            whole=fields.list.len() > width,
        )
    )
    if rows["whole"].all():
        numbers = rows["numbers"].list.to_array(width).to_numpy().reshape(-1, width)
        rows = rows.with_columns(whole=np.isfinite(numbers).all(1))
    if not rows["whole"].all():
        first = rows.filter(~pl.col("whole"))["row"][0]
        raise _bad_file(f"lacks a word and {width:,} finite numbers in row {first:,}. Correct it.")
    return rows["word"].to_list(), numbers


def _bad_file(fault: str) -> InvalidError:
    return InvalidError(f"`word_vectors` {fault}", code="bad_word_vectors", param="word_vectors")
