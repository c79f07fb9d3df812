"""Writes a table as CSV or Parquet, for downloads."""

from pathlib import Path

import polars as pl

from headwater.tables import numerals
from headwater.tables.table import StoredColumn, Table

# A spreadsheet evaluates a cell that starts with one of these (OWASP, "CSV injection").
FORMULA_START = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"


def write_parquet(table: Table, path: Path) -> None:
    table.cells.select(pl.col(c.key).alias(c.name) for c in table.columns).sink_parquet(path)


def write_csv(table: Table, path: Path, *, escape: bool = True) -> None:
    """UTF-8 with commas and decimal points. `escape` puts `'` before formula-like text."""
    names = pl.DataFrame([table.names], orient="row")
    cells = table.cells.select(_cells(column, escape).alias(column.key) for column in table.columns)
    with path.open("wb") as file:
        names = names.select(_escape_formula(pl.all())) if escape else names
        names.write_csv(file, include_header=False)
        cells.sink_csv(file, include_header=False)


def _cells(column: StoredColumn, escape: bool) -> pl.Expr:
    text = _escape_formula(column.text) if escape else column.text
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


def _escape_formula(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(FORMULA_START) & numerals.plain(text).is_null()
    return pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text)
