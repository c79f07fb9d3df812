"""How a data set is cut into batches, and how their results return to its rows."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import polars as pl

from headwater.bulk import operations
from headwater.bulk.frequencies import Frequencies, read_frequencies
from headwater.bulk.operations import Columns
from headwater.bulk.regions import read_passages
from headwater.bulk.word_columns import word_columns
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError
from headwater.schemas.bulk import (
    BulkClassifyRequest,
    BulkEmbedRequest,
    BulkRequest,
    BulkScoreRequest,
    BulkTagRequest,
)
from headwater.settings import Settings
from headwater.tables.table import Table, quoted
from headwater_models.errors import InputError
from headwater_models.notices import Notice

# Checkpoints count batches, so a change to either needs a new name for them in `results`.
BATCH_INPUTS = 512
BATCH_CHARACTERS = 16_000
# The trial runs while the caller waits. Scoring is slow and has no length limit to check.
_TRIAL_CHARACTERS = 20_000
_SCORING_TRIAL_CHARACTERS = 40
_ROWS_AT_ONCE = 65_536


@dataclass(frozen=True)
class Batch:
    operation: Callable[[Runtime, Any], Awaitable[Columns]]
    inputs: Sequence[Any]
    locations: Sequence[str]
    """Where each input is in the data set, for messages."""

    async def run(self, runtime: Runtime) -> Columns:
        try:
            return await self.operation(runtime, self.inputs)
        except (InputError, InvalidError) as error:
            # Replace the input's index in the batch with its place in the data set.
            message, found = re.subn(
                r"\binputs\[(\d+)\]|^inputs\b",
                lambda match: self.locations[int(match[1] or 0)],
                error.message,
            )
            if not found:
                raise
            message = message[0].upper() + message[1:]
            raise InvalidError(message, code=error.code, param="text_column") from None


class _ByRow:
    """Each row is one input."""

    def __init__(self, table: Table, request: BulkRequest, settings: Settings) -> None:
        text = table.check(request.text_column, "text", "text_column").text
        second = pl.lit(None, pl.String)
        self._operation: Callable[[Runtime, Any], Awaitable[Columns]]
        present, clip = text.is_not_null(), _TRIAL_CHARACTERS
        match request:
            case BulkClassifyRequest():
                self._operation = partial(operations.classified, request)
                if request.text_pair_column:
                    second = table.check(request.text_pair_column, "text", "text_pair_column").text
                    present &= second.is_not_null()
            case BulkTagRequest():
                self._operation = partial(operations.tagged, request)
            case BulkScoreRequest():
                self._operation = partial(operations.scored, request)
                clip = _SCORING_TRIAL_CHARACTERS
                if request.context_column:
                    second = table.check(request.context_column, "text", "context_column").text
            case BulkEmbedRequest():
                self._operation = partial(operations.embedded, request)
        size = pl.col("text").str.len_chars() + pl.col("second").str.len_chars().fill_null(0)
        self._rows = table.rows
        self._cells = table.cells.with_columns(text=text, second=second, present=present).select(
            "text", "second", size=pl.when("present").then(size)
        )
        sizes = self._cells.select("size").collect(engine="streaming").to_series()
        longest = sizes.arg_max()
        if longest is None or sizes.null_count() == len(sizes):
            raise _no_text(request)
        settings.enforce("max_characters", sizes[longest], param="text_column")
        self._present = sizes.is_not_null()
        self._bounds = [
            (offset, *bounds)
            for offset in range(0, self._rows, BATCH_INPUTS)
            for bounds in _batch_bounds(sizes.slice(offset, BATCH_INPUTS).drop_nulls().to_list())
        ]
        self._rows_from = lru_cache(1)(self._read_rows)
        first, other, _ = self._cells.slice(longest, 1).collect().row(0)
        sample = (first[:clip], other and other[:clip])
        self.trial = Batch(self._operation, [sample], [f"the text in row {longest + 1:,}"])
        self.notices = _missing_text(sizes.null_count())
        self.columns: list[str] = []

    def __len__(self) -> int:
        return len(self._bounds)

    def batch(self, index: int) -> Batch:
        offset, start, stop = self._bounds[index]
        cells = self._rows_from(offset)[start:stop]
        locations = [f"the text in row {row:,}" for row in cells["row"]]
        return Batch(self._operation, cells.select("text", "second").rows(), locations)

    def _read_rows(self, offset: int) -> pl.DataFrame:
        numbered = self._cells.slice(offset, BATCH_INPUTS).with_row_index("row", offset + 1)
        return numbered.collect().drop_nulls("size")

    def arrange(self, results: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        text_rows = self._present.arg_true()
        placed = row = 0
        for frame in results:
            placed += frame.height
            stop = text_rows[placed] if placed < len(text_rows) else self._rows
            for start in range(row, stop, _ROWS_AT_ONCE):
                present = self._present[start : min(start + _ROWS_AT_ONCE, stop)]
                slots = pl.select(pl.when(present).then(present.cum_sum().cast(pl.Int64) - 1))
                yield frame.select(pl.all().gather(slots.to_series()))
                frame = frame[int(present.sum()) :]
            row = stop


class _ByRegion:
    """The rows of a group are joined into one input."""

    def __init__(
        self,
        table: Table,
        request: BulkScoreRequest,
        settings: Settings,
        frequencies: Frequencies | None,
    ) -> None:
        passages = read_passages(table, request.text_column, request.groups, request.order_by)
        self._operation = partial(operations.scored_by_region, request)
        self._regions, self._slots = passages.regions, passages.slots
        sizes = self._regions.list.join(request.separator).str.len_chars().to_list()
        if not sizes:
            raise _no_text(request)
        settings.enforce("max_characters", max(sizes), param="group_by")
        sample = self._regions[0][0][:_SCORING_TRIAL_CHARACTERS]
        self.trial = Batch(self._operation, [[sample]], ["the first text"])
        self._words, notices = word_columns(self._regions, frequencies, request.lags)
        self.columns = self._words.columns
        self.notices = passages.notices + notices + _missing_text(self._slots.null_count())
        self._bounds = list(_batch_bounds(sizes))
        # A failed job's message is stored, so it names a row and quotes no cell.
        counts = self._regions.list.len().cast(pl.Int64)
        rows = self._slots.cast(pl.Int64).to_frame("slot").with_row_index("row", offset=1)
        starts = rows.filter(pl.col("slot").is_in((counts.cum_sum() - counts).implode()))
        self._first_rows = starts.unique("slot", keep="first").sort("slot")["row"]

    def __len__(self) -> int:
        return len(self._bounds)

    def batch(self, index: int) -> Batch:
        own = slice(*self._bounds[index])
        locations = [f"the text that begins in row {row:,}" for row in self._first_rows[own]]
        return Batch(self._operation, self._regions[own].to_list(), locations)

    def arrange(self, results: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        regions = pl.concat(results).hstack(self._words)  # a few numbers for each distinct region
        for start in range(0, len(self._slots), _ROWS_AT_ONCE):
            yield regions.select(pl.all().gather(self._slots[start : start + _ROWS_AT_ONCE]))


# A plan's length is its number of batches. `trial` is a one-input batch, which finds most errors
# early and shows the model's columns. `arrange` turns the batches' results into consecutive pieces
# with a row for each row of the data set, and adds the plan's own `columns`.
Plan = _ByRow | _ByRegion


def plan_for(
    table: Table, request: BulkRequest, settings: Settings, counts: Table | None = None
) -> Plan:
    """Reads the data set, and that of the word `counts`, which blocks."""
    if isinstance(request, BulkScoreRequest) and request.by_region:
        frequencies = read_frequencies(counts, request, settings) if counts else None
        return _ByRegion(table, request, settings, frequencies)
    return _ByRow(table, request, settings)


def _batch_bounds(sizes: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The start and stop of each batch. An oversized input gets a batch of its own."""
    start = characters = 0
    for at, size in enumerate(sizes):
        if at > start and (characters + size > BATCH_CHARACTERS or at - start == BATCH_INPUTS):
            yield start, at
            start, characters = at, 0
        characters += size
    if sizes:
        yield start, len(sizes)


def _missing_text(rows: int) -> list[Notice]:
    message = f"{rows:,} of the rows have no text, so their new cells are empty."
    return [Notice("missing_text", message)] if rows else []


def _no_text(request: BulkRequest) -> InvalidError:
    return InvalidError(
        f"No row has text in column {quoted([request.text_column])}. Choose another column.",
        code="missing_value",
        param="text_column",
    )
