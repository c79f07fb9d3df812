"""Evaluates a `where` condition on a table."""

import operator
import re
from typing import get_args

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import DateOrder
from headwater.schemas.regressions import Condition
from headwater.tables.cell_kinds import Kind, classify
from headwater.tables.dates import parse_dates
from headwater.tables.levels import EXACT_INTEGERS
from headwater.tables.spellings import normalize, respell
from headwater.tables.table import MISSING_MARKS, UNKNOWN_WORDS, StoredColumn, Table, quoted
from headwater_models.regression.design.terms import level_text
from headwater_models.regression.numerics.blocks import Mask
from headwater_models.regression.options import Level

ORDERING = ("lt", "le", "gt", "ge")
FEW_LEVELS = 12  # so few words are a scale, such as low to high, and not an alphabetical list


def matching_rows(table: Table, condition: Condition) -> Mask:
    """Doubts about the column are for `check_condition` to raise."""
    column, op = table.column(condition.column, "where"), condition.op
    table = table.unchecked()
    cells = table.frame([column.name]).to_series().alias("cells")
    given = _values(condition)
    if op in ("missing", "not_missing"):
        passed = cells.is_null() == (op == "missing")
    elif not cells.count():
        passed = cells.is_not_null()
    elif cells.dtype.is_numeric():
        passed = _compare_numbers(table, cells, condition)
    elif cells.dtype == pl.Boolean:
        passed = _compare(cells.cast(pl.String), op, _texts(given).str.to_lowercase())
    else:
        levels = cells.drop_nulls().unique(maintain_order=True)
        passing = levels.filter(_compare_texts(column, levels, op, _texts(given)))
        passed = cells.is_in(passing.implode())
    return passed.fill_null(False).to_numpy()


def check_condition(table: Table, condition: Condition) -> None:
    """Raises if a doubt about the column could change which of the rows in use pass."""
    # A row of totals compares like any other, and a condition is a way to leave it out.
    table = table.ignoring("total_row")
    column, op = table.column(condition.column), condition.op
    if column.type != "text":
        table.check(column.name, "text" if op.endswith("missing") else "number", "where")
        return
    named = {normalize(text) for text in _texts(_values(condition))}
    for doubt in column.doubts:
        cells = {normalize(cell) for cell in doubt.cells}
        if doubt.code == "similar_values" and op not in ORDERING:
            matters = bool(cells & named)
        else:  # `NA` passes `ne` and `not_missing` only if it is a value
            matters = (
                doubt.code == "kept_as_value" and op not in ("eq", "in") and not cells <= named
            )
        if matters:
            table.check(column.name, "category", "where")
    table.check(column.name, "text", "where")


def _values(condition: Condition) -> list[Level]:
    value = condition.value
    return [] if value is None else value if isinstance(value, list) else [value]


def _texts(values: list[Level]) -> pl.Series:
    return pl.Series([level_text(value) for value in values], dtype=pl.String)


def _compare(cells: pl.Series, op: str, values: pl.Series) -> pl.Series:
    if op in ("in", "not_in"):
        return cells.is_in(values.implode()) == (op == "in")
    passed: pl.Series = getattr(operator, op)(cells, values)
    return passed


def _compare_numbers(table: Table, cells: pl.Series, condition: Condition) -> pl.Series:
    name, op, given = condition.column, condition.op, _values(condition)
    numbers = [_number(value, name) for value in given]
    # Whole numbers past 2^53, such as ids, would collide as floats.
    if cells.dtype.is_integer() and all(isinstance(n, int) and abs(n) < 2**63 for n in numbers):
        return _compare(cells, op, pl.Series(numbers, dtype=pl.Int64))
    if op not in ORDERING and any(abs(number) >= EXACT_INTEGERS for number in numbers):
        ids, levels = table.categories(name)
        if any(re.fullmatch("[0-9]{16,}", level) for level in levels):
            if not all(isinstance(number, int) for number in numbers):
                message = f"Column {quoted([name])} holds long ids. Give each `value` as a string."
                raise InvalidError(message, code="rounded_ids", param="where")
            return _compare(ids, op, pl.Series([str(number) for number in numbers]))
    return _compare(cells.cast(pl.Float64), op, pl.Series(map(float, numbers), dtype=pl.Float64))


def _number(value: Level, column: str) -> float:
    try:
        is_whole = re.fullmatch("-?[0-9]{1,300}", str(value))
        return int(value) if is_whole else float(value)
    except (ValueError, OverflowError):
        raise InvalidError(
            f"Column {quoted([column])} holds numbers, and {quoted([str(value)])} is not one.",
            code="not_numeric",
            param="where",
        ) from None


def _compare_texts(column: StoredColumn, cells: pl.Series, op: str, values: pl.Series) -> pl.Series:
    """Which distinct `cells` pass, compared as what they stand for."""
    if op in ORDERING and column.categories and values[0] in column.categories:
        rank = {level.strip(): at for at, level in enumerate(column.categories)}
        return _compare(cells.replace_strict(rank), op, values.replace_strict(rank))
    if op not in ORDERING and values.is_in(cells.implode()).all():
        return _compare(cells, op, values)
    present = pl.select(
        pl.when(~pl.lit(cells).str.to_lowercase().is_in(MISSING_MARKS + UNKNOWN_WORDS)).then(cells)
    ).to_series()
    if (as_dates := _compare_dates(column, present, op, values)) is not None:
        return as_dates
    if op not in ORDERING:
        if column.spellings != "keep" and (meant := respell(values, cells)):
            value = min(meant)
            cause = f"it holds {quoted([meant[value]])} and not {quoted([value])}"
            raise _incomparable(column, f"{cause}. Spell `value` as the file does")
        return _compare(cells, op, values)
    if _sorts_as_text(present.drop_nulls(), values[0]):
        return _compare(present, op, values)
    limit = values.cast(pl.Float64, strict=False)
    if limit.is_finite().all(ignore_nulls=False) and cells.cast(pl.Float64, strict=False).count():
        return _compare(_as_numbers(column, present), op, limit)
    raise _incomparable(
        column,
        f"the order of {quoted(values)} among values such as {quoted(cells.head(3))} is not known. "
        "List the values to keep with `in`, or for dates give a whole date such as 2024-01-31",
    )


def _compare_dates(
    column: StoredColumn, cells: pl.Series, op: str, values: pl.Series
) -> pl.Series | None:
    """None unless the values and some cells are dates. Tries each order of day and month."""
    orders: tuple[DateOrder, ...] = (
        (column.date_order,) if column.date_order else get_args(DateOrder)
    )
    if not column.date_order and cells.str.contains(r"^\d\d?\.\d\d?\.\d{4}").any():
        orders = ("dmy",)  # no country puts the month first with full stops
    results: list[pl.Series] = []
    unread: list[pl.Series] = []
    for order in orders:
        limits = parse_dates(values, order, short_years=True)
        if limits.has_nulls():
            continue
        dates = parse_dates(cells, order, short_years=True)
        if dates.count() == cells.count():
            results.append(_compare(dates, op, limits))
        elif dates.count():
            unread.append(cells.filter(dates.is_null()).drop_nulls())
    if not results and unread and op in ORDERING:
        cause = f"{quoted(min(unread, key=pl.Series.len))} is not a date like the others"
        raise _incomparable(column, f"{cause}. Correct it, or upload with such cells in `missing`")
    if any(not result.equals(results[0]) for result in results):
        raise InvalidError(
            f"Which rows pass depends on the order of day, month and year, in {quoted(values)} or "
            f"in column {quoted([column.name])} ({quoted(cells.drop_nulls().head(2))}). Write "
            "`value` as in 2024-01-31, and upload with `date_order` set to `dmy`, `mdy` or `ymd`.",
            code="ambiguous_date",
            param="date_order",
        )
    return results[0] if results else None


def _sorts_as_text(cells: pl.Series, value: str) -> bool:
    """True for names, and for codes of one width whose largest part is first, as in `2024-Q1`."""
    shape = re.sub("[0-9]", "9", value)
    if "9" not in shape:
        return not (len(cells) <= FEW_LEVELS and len(value) > 2 and value in cells)
    shapes = cells.str.replace_all("[0-9]", "9").unique()
    largest_first = r"^(?:[^9-]*9+[^9]*$|9999(?:[^9.,]|$)|99:99(?::99)?$)"
    whole = shapes.str.contains(f"^{re.escape(shape)}(?:[^9.,]|$)".replace(r"\ ", " ")).all()
    one_width = len(shapes) == 1 or shapes.str.starts_with("9999-99-99").all()
    return bool(one_width and whole and shapes.str.contains(largest_first).all())


def _as_numbers(column: StoredColumn, cells: pl.Series) -> pl.Series:
    read = classify(cells.to_frame("cell").with_row_index().drop_nulls(), localized=False)
    is_number = pl.col("kind").is_in([Kind.NUMBER.value, Kind.POINT.value])
    if len(others := read.filter(~is_number | pl.col("unit").is_not_null()).sort("index")["cell"]):
        raise _incomparable(
            column,
            f"{quoted(others)} is not a number. Correct the file, or upload with `as_number` set "
            "to this column to make such cells missing",
        )
    return cells.replace_strict(read["cell"], read["point"], return_dtype=pl.Float64)


def _incomparable(column: StoredColumn, cause: str) -> InvalidError:
    message = f"`where` cannot compare column {quoted([column.name])}: {cause}."
    return InvalidError(message, code="not_comparable", param="where")
