"""Finds a data set's rows that hold the string, and writes the data set without them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from headwater.erasures.matching import ERASED, Search
from headwater.erasures.row_numbers import Removal
from headwater.schemas.erasures import LISTED, ErasedRows
from headwater.storage.datasets import StoredDataset
from headwater.tables.assembly import unused_name
from headwater.tables.doubts import Doubt
from headwater.tables.sources import ROW_GROUP_CELLS, Description, write_table
from headwater.tables.table import LINE_ENDS, StoredColumn, Table
from headwater_models.notices import Notice

_RENUMBERED = Notice(
    "rows_erased",
    "Some rows were erased on request. Other notices count rows as they were before that.",
)


@dataclass(frozen=True)
class DatasetChange:
    stored: StoredDataset
    removal: Removal
    cells: pl.DataFrame
    """The removed rows, as they are stored."""

    @property
    def description(self) -> Description:
        return Description.model_validate(self.stored.description)

    @property
    def deleted(self) -> bool:
        return len(self.removal.rows) == self.description.rows

    @property
    def summary(self) -> ErasedRows:
        rows = self.removal.rows
        return ErasedRows(
            id=self.stored.id, count=len(rows), rows=rows[:LISTED], deleted=self.deleted
        )

    def texts(self, name: str | None) -> list[str | None]:
        """A column's cells in the removed rows. All are None if there is no such column."""
        for column in self.description.columns:
            if column.name == name:
                return self.cells.select(column.text).to_series().to_list()
        return [None] * self.cells.height


def open_stored(stored: StoredDataset, file: Path) -> Table:
    cells = pl.scan_parquet(file, glob=False)
    return Description.model_validate(stored.description).table(cells, stored.sha256)


def find_rows(table: Table, search: Search, heartbeat: Callable[[], None]) -> list[int]:
    """Counted from 1. Any column counts, and so do cells as they were first spelled."""
    schema = table.cells.collect_schema()
    keys = [key for key, dtype in schema.items() if key != LINE_ENDS and search.searches(dtype)]
    found, start = np.zeros(table.rows, bool), 0
    size = min(100_000, ROW_GROUP_CELLS // max(1, len(keys)))
    for batch in table.cells.select(keys).collect_batches(chunk_size=size) if keys else ():
        for cells in batch:
            found[start : start + batch.height] |= search.in_cells(cells)
        start += batch.height
        heartbeat()
    if table.format == "text" and " " in search.folded:
        found |= search.across_lines(table.unchecked().texts(table.names[0]).to_list())
    rows: list[int] = (np.flatnonzero(found) + 1).tolist()
    return rows


def plan_change(
    stored: StoredDataset, table: Table, rows: list[int], search: Search
) -> DatasetChange | None:
    """None if neither its rows nor its description hold the string."""
    cells = table.cells.filter(_is_among(rows)) if rows else table.cells.clear()
    change = DatasetChange(stored, Removal(rows), cells.collect(engine="streaming"))
    search.add_found(filter(search.is_in, [*table.names, *found_cells(change, search)]))
    if rows or search.is_in(stored.name) or _described(change, search) != change.description:
        return change
    return None


def found_cells(change: DatasetChange, search: Search) -> set[str]:
    texts = (cells for cells in change.cells if cells.dtype == pl.String)
    return {cell for cells in texts for cell in cells.filter(search.in_cells(cells))}


def rewrite(change: DatasetChange, table: Table, search: Search, file: Path) -> dict[str, Any]:
    """Writes the remaining rows to `file`, and returns the data set's changed fields."""
    description = _described(change, search)
    kept = table.cells.filter(~_is_among(change.removal.rows))
    write_table(description.table(kept, ""), file)
    name = {"name": None} if search.is_in(change.stored.name) else {}
    return name | {"description": description.model_dump(mode="json")}


def _is_among(rows: list[int]) -> pl.Expr:
    return pl.int_range(1, pl.len() + 1).is_in(pl.Series(rows, dtype=pl.Int64).implode())


def _described(change: DatasetChange, search: Search) -> Description:
    before, removed = change.description, len(change.removal.rows)
    taken, columns = {column.name for column in before.columns}, []
    for column in before.columns:
        name = unused_name(ERASED, taken) if search.is_in(column.name) else column.name
        taken.add(name)
        columns.append(_column(column, change, search).model_copy(update={"name": name}))
    notices = _notices(before.notices, search)
    has_notices = notices or before.doubts or any(one.notices or one.doubts for one in columns)
    if removed and has_notices and _RENUMBERED not in notices:
        notices.append(_RENUMBERED)
    changed = {
        "rows": before.rows - removed,
        "columns": columns,
        "notices": notices,
        "doubts": before.doubts and _doubts(before.doubts, change.removal, search),
        "provenance": search.without(before.provenance),
        "read_options": search.without(before.read_options),
    }
    return before.model_copy(update=changed)


def _column(column: StoredColumn, change: DatasetChange, search: Search) -> StoredColumn:
    missing = stray = 0
    if change.cells.height:
        absent = column.value.is_null()
        counts = absent.sum().alias("missing"), (absent & column.label.is_not_null()).sum()
        missing, stray = change.cells.select(counts).row(0)
    categories = column.categories and [one for one in column.categories if not search.is_in(one)]
    changed = {
        "missing": column.missing - missing,
        "stray": max(column.stray - stray, 0),
        "notices": _notices(column.notices, search),
        "doubts": _doubts(column.doubts, change.removal, search),
        "categories": categories,
        "unit": None if search.is_in(column.unit) else column.unit,
    }
    return column.model_copy(update=changed)


def _notices(notices: list[Notice], search: Search) -> list[Notice]:
    return [Notice(one.code, search.without_quote(one.message)) for one in notices]


def _doubts(doubts: list[Doubt], removal: Removal, search: Search) -> list[Doubt]:
    """A doubt lapses if it was only about what is removed."""
    kept = []
    for doubt in doubts:
        cells = tuple(cell for cell in doubt.cells if not search.is_in(cell))
        rows, message = tuple(removal.numbers(doubt.rows)), search.without_quote(doubt.message)
        if message != doubt.message and doubt.option:
            message += f" Upload the file again with the option `{doubt.option}`."
        if (bool(cells), bool(rows)) == (bool(doubt.cells), bool(doubt.rows)):
            kept.append(replace(doubt, message=message, cells=cells, rows=rows))
    return kept
