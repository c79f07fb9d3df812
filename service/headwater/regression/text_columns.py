"""Embeds a regression's text columns with a served encoder, and finds copies among them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from headwater.embeddings.embed import embed
from headwater.regression.context import Context
from headwater.regression.fit_plan import check_memory
from headwater.regression.sample_reader import LoadedSample
from headwater_models.notices import Notice
from headwater_models.regression.model import TextEncoder
from headwater_models.regression.numerics.blocks import Floats, Indices
from headwater_models.regression.validation.copies import find_copies

BATCH = 512


async def embed_texts(
    context: Context, model: str, loaded: LoadedSample
) -> tuple[LoadedSample, TextEncoder | None]:
    """Add the texts' vectors to the sample, embedding each distinct text once. Missing is NaN."""
    sample, texts, pool = loaded.sample, loaded.texts, context.pool
    if not texts:
        return loaded, None
    served = await context.runtime.model(model)
    version, width = served.version, served.transformer.embedding_width
    vectors, notices = {}, list(loaded.notices)
    for name, cells in texts.items():
        check_memory(8 * len(cells) * width * len(texts), context.settings)
        rows_of = await pool.run(partial(_rows_by_text, cells, sample.rows))
        distinct, windowed = list(rows_of), 0
        context.settings.enforce("max_characters", len(distinct[-1]) if distinct else 0, param=name)
        vectors[name] = await pool.run(partial(np.full, (len(cells), width), np.nan, order="F"))
        for start in range(0, len(distinct), BATCH):
            batch = distinct[start : start + BATCH]
            embedded = await embed(
                context.runtime, version.key, batch, overflow="window", param=name
            )
            windowed += len(embedded.cut)
            rows = [rows_of[text] for text in batch]
            await pool.run(partial(_fill, vectors[name], rows, embedded.vectors))
        if windowed:
            message = f"{windowed:,} texts in {name} were too long, and were read in windows."
            notices.append(Notice("windowed", message))
    encoder = TextEncoder(version.name, version.version, version.source, version.revision)
    return replace(loaded, sample=replace(sample, vectors=vectors), notices=notices), encoder


def mark_copies(loaded: LoadedSample) -> LoadedSample:
    """Record which rows have copies of a text, so that validation keeps them together."""
    if not loaded.texts:
        return loaded
    rows = loaded.sample.rows
    copies = np.zeros(rows[-1] + 1, np.intp)
    copies[rows] = find_copies([cells.gather(rows).to_list() for cells in loaded.texts.values()])
    return replace(loaded, sample=replace(loaded.sample, copies=copies))


def _rows_by_text(cells: pl.Series, rows: Indices) -> dict[str, list[int]]:
    """The shortest text first."""
    rows_of: dict[str, list[int]] = {}
    for row, text in zip(rows.tolist(), cells.gather(rows), strict=True):
        if text is not None:
            rows_of.setdefault(text, []).append(row)
    return {text: rows_of[text] for text in sorted(rows_of, key=len)}


def _fill(matrix: Floats, rows: list[list[int]], vectors: Iterable[ArrayLike]) -> None:
    for positions, vector in zip(rows, vectors, strict=True):
        matrix[positions] = vector
