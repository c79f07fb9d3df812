"""Builds a typed table from a format reader's batches of cells, in bounded memory."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import Format, ReadOptions
from headwater.settings import MIB, Settings
from headwater.tables.column_stats import ColumnStats
from headwater.tables.column_types import Plan, plan_columns, stray_notice
from headwater.tables.numerals import Mark
from headwater.tables.table import (
    MISSING_MARKS,
    StoredColumn,
    Table,
    quoted,
    trimmed,
    unknown_column,
)
from headwater_models.notices import Notice

HELD_BYTES = 96 * MIB  # in memory; later batches go to disk
MAX_NAME_LENGTH = 1000
TOTAL_ROW = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt|mean|average|合计|合計|итого):?$"


def key(position: int) -> str:
    return f"c{position}"


@dataclass
class Sheet:
    """The output of a format reader. A batch's columns are named by `key`, and hold String,
    Float64, Int64 or Boolean. `header` and `notices` are complete after the last batch."""

    format: Format
    header: list[str] = field(default_factory=list)
    batches: Iterable[pl.DataFrame] = ()
    notices: list[Notice] = field(default_factory=list)
    semicolons: bool = False
    plain_floats: set[str] = field(default_factory=set)
    """Filled in after the first batch: columns that the reader may parse straight to floats."""


class Spool:
    """Stores batches in order: in memory up to a limit, then as files in `folder`."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.parts: list[pl.LazyFrame] = []
        self.rows = 0
        self.size = 0.0

    def add(self, batch: pl.DataFrame) -> None:
        self.rows += batch.height
        self.size += batch.estimated_size()
        if self.folder is None or self.size < HELD_BYTES:
            self.parts.append(batch.lazy())
        else:
            path = self.folder / f"part-{len(self.parts)}.parquet"
            batch.write_parquet(path, compression="lz4", statistics=False)
            self.parts.append(pl.scan_parquet(path, glob=False))


def assemble(sheet: Sheet, options: ReadOptions, settings: Settings, folder: Path | None) -> Table:
    """Infer column types. The table is lazy, and may read from files in `folder`."""
    localized = sheet.format in ("csv", "tsv", "xlsx")
    all_stats: dict[str, ColumnStats] = defaultdict(lambda: ColumnStats(localized))
    spool = Spool(folder)
    last = pl.DataFrame()
    for batch in _without_last(sheet.batches, options.skip_last):
        if batch.height:
            last = pl.DataFrame(
                [all_stats[c.name].add(c) for c in _apply_missing(batch, options.missing)]
            )
            if not spool.rows and localized:
                sheet.plain_floats = _detect_measurements(last, all_stats, sheet, options)
            spool.add(last)
            settings.enforce("max_unpacked_bytes", spool.size)
    names, notices = _name_columns(sheet.header, all_stats)
    if not spool.rows or not (names or folder is None):  # inline rows may all be `{}`
        found = f" below the header {quoted(names.values())}" if names else ""
        raise InvalidError(
            f"There are no rows of data{found}. A table needs column names and at least one row.",
            code="empty_table",
        )
    for param, asked in (("as_text", options.as_text), ("as_number", options.as_number)):
        for name in set(asked) - set(names.values()):
            raise unknown_column(name, list(names.values()), param)
    by_name = {name: all_stats[key] for key, name in names.items()}
    plans = dict(zip(names, plan_columns(by_name, options, sheet.semicolons), strict=True))
    if not plans:
        return Table(pl.LazyFrame(), [], spool.rows, sheet.format, [])
    cells = pl.concat(_convert(part, plans) for part in spool.parts)
    columns = [_describe(key, names[key], plan, cells, spool.rows) for key, plan in plans.items()]
    notices += _decimal_comma(plans, options) + _total_row(last, plans)
    return Table(cells, columns, spool.rows, sheet.format, sheet.notices + notices)


def _detect_measurements(
    first: pl.DataFrame, all_stats: dict[str, ColumnStats], sheet: Sheet, options: ReadOptions
) -> set[str]:
    """Flag the continuous columns. Returns those that can be parsed directly as floats."""
    plain = set()
    for name, cells in zip(sheet.header, first, strict=False):
        stats = all_stats[cells.name]
        marks: set[Mark] = {options.decimal} if options.decimal else {"point", "comma"}
        if sheet.semicolons and not options.decimal and not stats.bare.only_point:
            marks.discard("point")  # each `1.234` may turn out to mean 1234
        if name.strip() not in options.as_text:
            stats.detect_measurements(cells, marks)
        if stats.measured == "point" and stats.all_plain and not stats.marks:
            plain.add(cells.name)
    return plain


def without_empty_rows(batch: pl.DataFrame) -> pl.DataFrame:
    empty = pl.repeat(True, batch.height, eager=True)
    for cells in batch.iter_columns():
        is_text = cells.dtype == pl.String
        empty &= (cells.str.strip_chars() == "").fill_null(True) if is_text else cells.is_null()
        if not empty.any():
            return batch
    return batch.filter(~empty)


def _without_last(batches: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    pending: deque[pl.DataFrame] = deque()
    height = 0
    for batch in batches:
        pending.append(batch)
        height += batch.height
        while pending and height - pending[0].height >= rows:
            height -= pending[0].height
            yield pending.popleft()
    if pending:
        yield pending[0].head(max(0, height - rows))


def _apply_missing(batch: pl.DataFrame, missing: list[str]) -> pl.DataFrame:
    """Empty the cells that the caller declared missing."""
    if not missing:
        return batch
    numbers = pl.Series(missing).cast(pl.Float64, strict=False).drop_nulls().to_list()
    return batch.with_columns(
        pl.when(
            ~pl.col(name).cast(pl.String).str.strip_chars().is_in(missing)
            & ~pl.col(name).cast(pl.Float64, strict=False).is_in(numbers).fill_null(False)
        ).then(name)
        for name, dtype in batch.schema.items()
        if dtype != pl.Boolean
    )


def _name_columns(
    header: list[str], all_stats: dict[str, ColumnStats]
) -> tuple[dict[str, str], list[Notice]]:
    """Unique column names by key. A column with no name and no values is dropped."""
    header = [name.strip()[:MAX_NAME_LENGTH] for name in header]
    taken = set(header)
    names: dict[str, str] = {}
    seen: set[str] = set()
    given = []
    for position, name in enumerate(header):
        if not name and not all_stats[key(position)].filled:
            continue
        if not name or name in seen:
            name = unused_name(name or f"column_{position + 1}", taken)
            taken.add(name)
            given.append(name)
        seen.add(name)
        names[key(position)] = name
    if not given:
        return names, []
    message = (
        f"Columns with no name, or with a repeated one, are now called {quoted(given)}. "
        "If the names are in another row, upload with `header_row`."
    )
    return names, [Notice("columns_named", message)]


def unused_name(name: str, taken: set[str]) -> str:
    candidates = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _convert(part: pl.LazyFrame, plans: dict[str, Plan]) -> pl.LazyFrame:
    schema = part.collect_schema()
    part = part.with_columns(pl.lit(None, pl.String).alias(k) for k in plans if k not in schema)
    columns = []
    for name, plan in plans.items():
        columns.append(plan.convert(pl.col(name), schema.get(name, pl.String())).alias(name))
        if plan.spelled:
            columns.append(pl.col(name).cast(pl.String).alias(f"{name}_spelling"))
    return part.select(columns)


def _describe(key: str, name: str, plan: Plan, cells: pl.LazyFrame, rows: int) -> StoredColumn:
    column = StoredColumn(
        name=name,
        type=plan.type,
        missing=rows - plan.stats.filled + plan.missing,
        stray=plan.stray,
        key=key,
        spelled=plan.spelled,
        notices=list(plan.notices),
    )
    if not plan.stray:
        return column
    examples = (
        cells.select(value=column.value, cell=trimmed(column.text))
        .with_row_index("row", offset=1)
        .filter(pl.col("value").is_null(), ~pl.col("cell").str.to_lowercase().is_in(MISSING_MARKS))
        .select("row", "cell")
        .head(3)
        .collect()
    )
    stray = stray_notice(name, plan.stray, examples.rows())
    return column.model_copy(update={"notices": [stray, *plan.notices]})


def _decimal_comma(plans: dict[str, Plan], options: ReadOptions) -> list[Notice]:
    if options.decimal or not any(plan.mark == "comma" for plan in plans.values()):
        return []
    message = (
        "Numbers were read with a decimal comma, so that `1.234,5` is 1234.5. "
        "`decimal=comma` confirms it, and `decimal=point` overrules it."
    )
    return [Notice("decimal_comma", message)]


def _total_row(last: pl.DataFrame, plans: dict[str, Plan]) -> list[Notice]:
    cells = (cell for cell in last.row(-1) if cell is not None)
    label = str(next(cells, "")).strip()
    has_numbers = any(plan.type in ("number", "integer") for plan in plans.values())
    if not (has_numbers and pl.Series([label]).str.contains(TOTAL_ROW).item()):
        return []
    message = (
        f"The last row begins with {quoted([label])} and was read as data. "
        "If it sums up the others, upload with `skip_last=1`."
    )
    return [Notice("total_row", message)]
