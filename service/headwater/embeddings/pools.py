"""Reads a data set's texts a part at a time, and embeds the parts that are not stored yet."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headwater.schemas.text import Pair
from headwater.storage.pools import PART_ROWS, Pool, PoolPart, Pools
from headwater.tables.table import Table
from headwater_models.duplicates import copy_key

Vectors = NDArray[np.float32]
Embed = Callable[[list[Pair]], Vectors]

SAMPLE_PARTS = 10
SAMPLE_CHARACTERS = 2_500_000
_CHARACTERS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class PartTexts:
    part: int
    rows: list[int]
    texts: list[Pair]

    def embedded(self, vectors: Vectors) -> PoolPart:
        keys = np.array([copy_key(text) for text in self.texts], np.int64)
        return PoolPart(np.array(self.rows, np.int64), keys, vectors.astype(np.float32))


@dataclass(frozen=True)
class PoolTexts:
    """A pool's texts. Rows are dealt to parts at random, so that each part is a fair sample."""

    pool: Pool
    cells: pl.LazyFrame
    """`row`, `text` and `text_pair`, for the rows in which neither text is blank."""
    order: NDArray[np.int64]
    """Those rows, shuffled."""
    characters: int
    longest: int

    @classmethod
    def of(cls, table: Table, pool: Pool) -> "PoolTexts":
        text = table.check(pool.text_column, "text", "text_column").text
        pair, filled = pl.lit(None, pl.String), text.str.contains(r"\S")
        if pool.text_pair_column:
            pair = table.check(pool.text_pair_column, "text", "text_pair_column").text
            filled &= pair.str.contains(r"\S")
        cells = table.cells.with_row_index("row", offset=1).filter(filled)
        cells = cells.select(pl.col("row").cast(pl.Int64), text=text, text_pair=pair)
        size = pl.sum_horizontal(pl.col("text", "text_pair").str.len_chars()).cast(pl.Int64)
        sizes = cells.select("row", size=size).collect(engine="streaming")
        # The legacy generator, because its numbers are the same in every release of NumPy.
        order = np.random.RandomState(0).permutation(sizes["row"].to_numpy())
        lengths = sizes["size"].to_numpy()
        pool = replace(pool, sha256=table.sha256)
        return cls(pool, cells, order, int(lengths.sum()), int(lengths.max(initial=0)))

    @property
    def parts(self) -> range:
        return range(math.ceil(len(self.order) / PART_ROWS))

    @property
    def sample_parts(self) -> range:
        """All of an ordinary pool, and as many of a large one's parts as can be embedded soon."""
        return self.parts[: min(SAMPLE_PARTS, self._parts_within(SAMPLE_CHARACTERS))]

    def read(self, parts: Sequence[int]) -> Iterator[PartTexts]:
        """Several parts are read in each pass over the file."""
        step = self._parts_within(_CHARACTERS_AT_ONCE)
        for start in range(0, len(parts), step):
            rows = {part: self._rows(part) for part in parts[start : start + step]}
            texts = self.at(row for some in rows.values() for row in some)
            for part, some in rows.items():
                yield PartTexts(part, some, [texts[row] for row in some])

    def at(self, rows: Iterable[int]) -> dict[int, Pair]:
        wanted = pl.col("row").is_in(pl.Series(rows, dtype=pl.Int64).implode())
        found = self.cells.filter(wanted).collect(engine="streaming")
        return {row: (text, pair) for row, text, pair in found.iter_rows()}

    def _rows(self, part: int) -> list[int]:
        return sorted(self.order[part * PART_ROWS : (part + 1) * PART_ROWS].tolist())

    def _parts_within(self, characters: int) -> int:
        return max(1, math.ceil(characters * len(self.order) / max(1, self.characters) / PART_ROWS))


def has_sample(pools: Pools, texts: PoolTexts) -> bool:
    return pools.stored_parts(texts.pool).issuperset(texts.sample_parts)


def pool_sample(pools: Pools, texts: PoolTexts, embed: Embed) -> PoolPart:
    """The vectors of `sample_parts`, in the order of their rows. The pool must have a text."""
    parts = []
    for part in texts.sample_parts:
        if (content := pools.read(texts.pool, part)) is None:
            [found] = texts.read([part])
            pools.add(texts.pool, part, content := found.embedded(embed(found.texts)))
        parts.append(content)
    whole = PoolPart.joined(parts)
    return whole.take(np.argsort(whole.rows))
