"""Column summaries, and pages of rows."""

import math

import polars as pl

from headwater.schemas.datasets import Cell, ColumnSummary, Level
from headwater.tables.table import StoredColumn, Table

LEVELS = 10
LEVEL_LENGTH = 200
BATCH_CELLS = 4_000_000


def summarize(table: Table) -> list[ColumnSummary]:
    """A few columns at a time, so that a long table is never in memory whole."""
    step = max(1, BATCH_CELLS // table.rows)
    summaries: list[ColumnSummary] = []
    for start in range(0, len(table.columns), step):
        columns = table.columns[start : start + step]
        frame = table.unchecked().frame(column.name for column in columns)
        summaries += map(_summary, columns, frame.iter_columns())
    return summaries


def _summary(column: StoredColumn, cells: pl.Series) -> ColumnSummary:
    values = cells.alias("value").drop_nulls()
    is_numeric = column.type in ("number", "integer")
    if is_numeric:
        values = values.sort()
    distinct = values.n_unique()
    levels = None
    if not is_numeric or distinct <= LEVELS:
        counts = values.value_counts().top_k(LEVELS, by=["count", "value"], reverse=[False, True])
        ordered = counts.sort("count", "value", descending=[True, False]).cast({"value": pl.String})
        levels = [Level(value=value[:LEVEL_LENGTH], count=n) for value, n in ordered.iter_rows()]
    statistics = _statistics(values.cast(pl.Float64)) if is_numeric and distinct else {}
    return ColumnSummary.model_validate(
        column.model_dump() | statistics | {"distinct": distinct, "levels": levels}
    )


def _statistics(values: pl.Series) -> dict[str, float]:
    # Scaled by a power of two, which is exact, so that no square overflows.
    scale = 2.0 ** (math.frexp(max(abs(values[0]), abs(values[-1])))[1] - 1)
    scaled = pl.Series(values.to_numpy() / scale).set_sorted()
    statistics = {
        "mean": scaled.mean(),
        "sd": scaled.std(),
        "q1": scaled.quantile(0.25, "linear"),  # R's and NumPy's default
        "median": scaled.median(),
        "q3": scaled.quantile(0.75, "linear"),
    }
    unscaled = {name: x * scale for name, x in statistics.items() if isinstance(x, float)}
    finite = {name: x for name, x in unscaled.items() if math.isfinite(x)}
    return finite | {"min": values[0], "max": values[-1]}


def page(table: Table, offset: int, limit: int) -> pl.DataFrame:
    """Rows under their columns' names, with text as it was typed."""
    cells = table.slice(offset, limit).cells
    return cells.select(pl.col(c.key).alias(c.name) for c in table.columns).collect()


def preview(table: Table, rows: int) -> list[dict[str, Cell]]:
    """The first rows, with long texts cut."""
    return [
        {
            name: f"{cell[:1000]}…" if isinstance(cell, str) and len(cell) > 1000 else cell
            for name, cell in row.items()
        }
        for row in page(table, 0, rows).iter_rows(named=True)
    ]
