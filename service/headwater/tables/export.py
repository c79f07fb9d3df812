"""Writes a table as CSV or Parquet, for downloads."""

import codecs
from pathlib import Path
from typing import Literal

import polars as pl

from headwater.tables import numerals
from headwater.tables.table import StoredColumn, Table

# A spreadsheet evaluates a cell that starts with one of these (OWASP, "CSV injection").
FORMULA_START = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
# A spreadsheet that splits cells at semicolons ignores quotes that open after a comma, so in later
# columns a formula can also start after a semicolon or a line end.
INNER_FORMULA_START = r'([;\r\n]"*)(=|[+\-@][^;\r\n]*[(|!])'
# These characters separate cells or rows in some spreadsheet's default settings.
NEEDS_QUOTES = r'[",;\t\r\n]'


def write(table: Table, path: Path, format: Literal["csv", "parquet"], *, escape: bool) -> None:
    """`escape` applies to CSV alone."""
    if format == "csv":
        write_csv(table, path, escape=escape)
    else:
        write_parquet(table, path)


def write_parquet(table: Table, path: Path) -> None:
    columns = (_typed(table, column).alias(column.name) for column in table.columns)
    table.cells.select(columns).sink_parquet(path)


def _typed(table: Table, column: StoredColumn) -> pl.Expr:
    if not column.categories:
        return pl.col(column.key)
    _, used = table.unchecked().codes(column.name)
    return column.value.cast(pl.Enum(list(dict.fromkeys([*column.categories, *used]))))


def write_csv(table: Table, path: Path, *, escape: bool = True) -> None:
    """UTF-8 with commas and decimal points. `escape` makes the file safe to open in a spreadsheet:
    formula-like text gets a `'`, and a file that is not ASCII gets a byte-order mark."""
    names = pl.LazyFrame([table.names], [c.key for c in table.columns], orient="row")
    cells = table.cells.select(_cells(column).alias(column.key) for column in table.columns)
    with path.open("wb") as file:
        if escape and not ("".join(table.names).isascii() and _is_ascii(cells)):
            file.write(codecs.BOM_UTF8)
        for part in (names, cells):
            if escape:
                text = [name for name, dtype in part.collect_schema().items() if dtype == pl.String]
                first = table.columns[0].key
                part = part.with_columns(_escape(pl.col(name), name == first) for name in text)
            file.flush()
            part.sink_csv(file, include_header=False, quote_style="never" if escape else None)


def _is_ascii(cells: pl.LazyFrame) -> bool:
    text = pl.col(pl.String)
    wide = pl.any_horizontal(text.str.len_bytes() != text.str.len_chars(), False)
    return cells.filter(wide).head(1).collect(engine="streaming").is_empty()


def _cells(column: StoredColumn) -> pl.Expr:
    text = column.text
    if column.type == "text":
        return text
    if not column.spelled:
        return column.value
    # Keep the spelling (`1.10`) wherever other programs will read it as the same number.
    same = numerals.plain(column.text) == column.value.cast(pl.Float64)
    return (
        pl.when(same).then(column.text)
        .when(column.value.is_not_null()).then(column.value.cast(pl.String))
        .otherwise(text)
    )  # fmt: skip


def _escape(text: pl.Expr, is_first_column: bool) -> pl.Expr:
    is_formula = text.str.contains(FORMULA_START) & numerals.plain(text).is_null()
    if not is_first_column:
        text = text.str.replace_all(INNER_FORMULA_START, "${1}'${2}")
    text = pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text)
    wrapped = text.str.replace_all('"', '""', literal=True).str.replace(r"(?s)^.*$", '"${0}"')
    return pl.when(text.str.contains(NEEDS_QUOTES)).then(wrapped).otherwise(text)
