"""Builds a typed table from a format reader's batches of cells, in bounded memory."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from tempfile import mkdtemp

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import Format, ReadOptions
from headwater.settings import MIB, Settings
from headwater.tables.cell_kinds import Kind
from headwater.tables.column_stats import MEASUREMENT_VALUES, TableStats
from headwater.tables.column_types import Plan, plan_columns
from headwater.tables.doubts import Doubt
from headwater.tables.numerals import Mark
from headwater.tables.spellings import merged_spellings
from headwater.tables.table import StoredColumn, Table, quoted, trimmed, unknown_column
from headwater.tables.totals import find_summary_rows, total_doubt
from headwater_models.notices import Notice

HELD_BYTES = 96 * MIB  # in memory; later batches go to disk
CONVERTED_BYTES = 16 * MIB  # a smaller table is converted once, and a larger one on each read
MAX_NAME_LENGTH = 1000


def key(position: int) -> str:
    return f"c{position}"


def _never_cancelled() -> None:
    pass


@dataclass
class Sheet:
    """The output of a format reader. A batch's columns are named by `key`, and hold String,
    Float64, Int64 or Boolean. `header` and `notices` are complete after the last batch."""

    format: Format
    header: list[str] = field(default_factory=list)
    batches: Iterable[pl.DataFrame] = ()
    notices: list[Notice] = field(default_factory=list)
    separator: str | None = None
    doubts: dict[str | None, list[Doubt]] = field(default_factory=lambda: defaultdict(list))
    """By column key, or under None for every column."""
    categories: dict[str, list[str]] = field(default_factory=dict)
    """The columns that the file declares categorical, with their levels if these are ordered."""
    lists: set[str] = field(default_factory=set)
    """The columns whose cells were lists."""
    check_cancelled: Callable[[], None] = _never_cancelled
    """Raises once the upload's caller has left."""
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
    """Infer column types, and leave out a footer. The table may read from files in `folder`."""
    stats, spool = TableStats(localized=sheet.format in ("csv", "tsv", "xlsx")), Spool(folder)
    for batch in _without_last(sheet.batches, options.skip_last):
        if batch.height:
            batch = stats.add(_apply_missing(batch, options.missing))
            if not spool.rows and stats.localized and batch.height > MEASUREMENT_VALUES:
                sheet.plain_floats = _detect_measurements(batch, stats, sheet, options)
            spool.add(batch)
            settings.enforce("max_unpacked_bytes", spool.size)
    names, notices = _name_columns(sheet.header, stats)
    if not spool.rows or not (names or folder is None):  # inline rows may all be `{}`
        found = f" below the header {quoted(names.values())}" if names else ""
        raise InvalidError(
            f"There are no rows of data{found}. A table needs column names and at least one row.",
            code="empty_table",
        )
    for param in ("as_text", "as_number", "merge_spellings"):
        for name in set(getattr(options, param)) - set(names.values()):
            raise unknown_column(name, list(names.values()), param)
    if not names:
        return Table(pl.LazyFrame(), [], spool.rows, sheet.format, [])
    sheet.notices += notices
    table = _typed_table(sheet, names, spool, stats, options)
    if options.totals == "keep":
        return table

    sheet.check_cancelled()
    labelled = [column for column in table.columns if stats.columns[column.key].has_total_label]
    summary = find_summary_rows(table, labelled)
    if summary.doubtful and options.totals != "drop":
        return replace(table, doubts=[*table.doubts, total_doubt(summary.doubtful)])
    if not (rows := [*summary.doubtful, *summary.footer]):
        return table
    sheet.notices.append(_rows_left_out(rows))
    return _typed_table(sheet, names, *_without_rows(spool, stats, rows), options)


def _typed_table(
    sheet: Sheet, names: dict[str, str], spool: Spool, stats: TableStats, options: ReadOptions
) -> Table:
    sheet.check_cancelled()
    by_name = {name: stats.columns[key] for key, name in names.items()}
    declared = [name for key, name in names.items() if key in sheet.categories]
    plans = dict(zip(names, plan_columns(by_name, options, sheet.separator, declared), strict=True))
    merged, kept = set(options.merge_spellings), set(options.as_text)
    columns = []
    for key, plan in plans.items():
        sheet.check_cancelled()
        name = names[key]
        if name in merged and plan.type == "text":
            plans[key] = plan = _with_merged_spellings(plan, key, spool)
        column = StoredColumn(
            name=name,
            type=plan.type,
            missing=spool.rows - plan.stats.cells().count + plan.missing,
            stray=plan.stray,
            key=key,
            spelled=plan.spelled,
            notices=list(plan.notices),
            doubts=[*sheet.doubts.get(key, []), *plan.doubts],
            unit=plan.stats.unit if plan.is_numeric else None,
            decimal_comma=plan.mark == "comma",
            categories=sheet.categories.get(key) if plan.type == "text" else None,
            is_list=key in sheet.lists,
            spellings="merge" if name in merged else "keep" if name in kept else None,
            date_order=options.date_order,
        )
        columns.append(column)
    cells = pl.concat(_convert(part, plans) for part in spool.parts)
    if spool.size < CONVERTED_BYTES:
        cells = cells.collect().lazy()
    notices = sheet.notices + _decimal_comma(plans, options)
    return Table(
        cells, columns, spool.rows, sheet.format, notices, None, sheet.doubts.get(None, [])
    )


def _with_merged_spellings(plan: Plan, key: str, spool: Spool) -> Plan:
    parts = (part for part in spool.parts if key in part.collect_schema())
    cells = pl.concat(part.select(cell=trimmed(pl.col(key).cast(pl.String))) for part in parts)
    counts = dict(cells.drop_nulls().group_by("cell").len().collect().iter_rows())
    values = {cell: n for cell, n in counts.items() if cell not in plan.replacements}
    merged = merged_spellings(values)
    earlier = {cell: new and merged.get(new, new) for cell, new in plan.replacements.items()}
    return replace(plan, replacements={**merged, **earlier})


def _without_rows(spool: Spool, stats: TableStats, rows: list[int]) -> tuple[Spool, TableStats]:
    """The batches without these rows, and their statistics."""
    folder = spool.folder and Path(mkdtemp(dir=spool.folder))
    kept, kept_stats, offset = Spool(folder), TableStats(stats.localized), 0
    for part in spool.parts:
        batch = part.collect()
        position, offset = pl.int_range(pl.len()) + offset, offset + batch.height
        if (batch := batch.filter(~position.is_in(rows))).height:
            kept.add(kept_stats.add(batch))
            for key, column in kept_stats.columns.items():
                column.measured = stats.columns[key].measured
    return kept, kept_stats


def _detect_measurements(
    first: pl.DataFrame, table_stats: TableStats, sheet: Sheet, options: ReadOptions
) -> set[str]:
    """Flag the continuous columns. Returns those that can be parsed directly as floats."""
    plain = set()
    for name, cells in zip(sheet.header, first, strict=False):
        stats = table_stats.columns[cells.name]
        marks: set[Mark] = {options.decimal} if options.decimal else {"point", "comma"}
        if sheet.separator == ";" and not options.decimal and not stats.cells(Kind.POINT).count:
            marks.discard("point")  # each `1.234` may turn out to mean 1234
        if name.strip() not in options.as_text:
            stats.detect_measurements(cells, marks)
        if stats.measured == "point" and stats.cells().plain and not stats.markers:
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


def _name_columns(header: list[str], stats: TableStats) -> tuple[dict[str, str], list[Notice]]:
    """Unique column names by key. A column with no name and no values is dropped."""
    header = [name.strip()[:MAX_NAME_LENGTH] for name in header]
    taken = set(header)
    names: dict[str, str] = {}
    seen: set[str] = set()
    given = []
    for position, name in enumerate(header):
        if not name and not stats.columns[key(position)].groups:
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


def _decimal_comma(plans: dict[str, Plan], options: ReadOptions) -> list[Notice]:
    commas = (plan for plan in plans.values() if plan.mark == "comma")
    if options.decimal or all(any(d.option == "decimal" for d in plan.doubts) for plan in commas):
        return []
    message = "Numbers were read with a decimal comma, so that `1.234,5` is 1234.5."
    return [Notice("decimal_comma", message)]


def _rows_left_out(rows: list[int]) -> Notice:
    message = (
        f"Left out {len(rows):,} row{'s' * (len(rows) > 1)} of totals or notes, starting at row "
        f"{rows[0] + 1:,}. `totals=keep` keeps them."
    )
    return Notice("total_row", message)
