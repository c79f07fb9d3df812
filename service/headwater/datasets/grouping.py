"""Reads a table's columns as arrays to plot, grouped by the levels of another column."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headwater.errors import InvalidError
from headwater.tables.table import Table, quoted

Array = NDArray[Any]
MAX_BARS = 30


def _split(table: Table, rows: pl.DataFrame, by: str | None, limit: int) -> dict[str, pl.DataFrame]:
    """Complete rows, by level, in the levels' order."""
    if by is not None:
        cells, order = table.categories(by, "by")
        rows = rows.with_columns(level=cells)
    frame = rows.drop_nulls()
    if frame.is_empty():
        raise InvalidError("There is nothing to draw: no row has a value.", code="nothing_to_draw")
    if by is None:
        return {"": frame}
    if (levels := frame["level"].n_unique()) > limit:
        raise InvalidError(
            f"Column {quoted([by])} has {levels:,} values, and this picture can show {limit} "
            "groups. Group by another column. Box and bar plots allow the largest number.",
            code="too_many_groups",
            param="by",
        )
    groups = frame.partition_by("level", as_dict=True)
    return {level: groups[level,] for level in order if (level,) in groups}


def values_by(table: Table, column: str, by: str | None, limit: int) -> dict[str, Array]:
    frame = pl.DataFrame({"y": table.numbers(column, "column")})
    return {level: rows["y"].to_numpy() for level, rows in _split(table, frame, by, limit).items()}


def points_by(
    table: Table, x: str, y: str, by: str | None, limit: int
) -> dict[str, tuple[Array, Array]]:
    frame = pl.DataFrame({"x": table.numbers(x, "x"), "y": table.numbers(y, "column")})
    return _pairs(_split(table, frame, by, limit))


def lines_by(
    table: Table, x: str | None, y: str, by: str | None, limit: int
) -> tuple[dict[str, tuple[Array, Array]], bool]:
    """Each line in order of x, and whether rows that share an x were averaged."""
    frame = pl.DataFrame({"x": _x_values(table, x), "y": table.numbers(y, "column")})
    groups = _split(table, frame, by, limit)
    means = {
        level: rows.group_by("x").agg(pl.col("y").mean()).sort("x")
        for level, rows in groups.items()
    }
    averaged = any(means[level].height < rows.height for level, rows in groups.items())
    return _pairs(means), averaged


def _pairs(groups: dict[str, pl.DataFrame]) -> dict[str, tuple[Array, Array]]:
    return {level: (rows["x"].to_numpy(), rows["y"].to_numpy()) for level, rows in groups.items()}


def _x_values(table: Table, x: str | None) -> pl.Series:
    if x is None:
        return pl.int_range(1, table.rows + 1, eager=True)
    if table.column(x, "x").type != "text":
        return table.numbers(x)
    cells = table.labels(x)
    text = pl.first().str.replace(" ", "T").str.replace("Z$", "+00:00")
    timestamps = pl.coalesce(
        text.str.to_datetime(form, strict=False, time_unit="us").dt.replace_time_zone(None)
        for form in ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%+", "%Y-%m")
    ).alias("x")
    dates = cells.to_frame().select(
        pl.when(timestamps.dt.year().is_between(1000, 8000)).then(timestamps)
    )
    if len(others := cells.filter(dates["x"].is_null()).drop_nulls()):
        raise InvalidError(
            f"Column {quoted([x])} holds {quoted([others[0]])}, and a line needs numbers or dates "
            "such as 2024-01-31. For categories, draw `plot=bar` with `by`.",
            code="not_numeric",
            param="x",
        )
    return dates["x"]


def counts_of(table: Table, column: str) -> tuple[list[str], list[int]]:
    """Counts each value. Text with no declared order is by frequency. Rare values are pooled."""
    cells, order = table.unchecked().categories(column, "column")
    counts = cells.alias("level").drop_nulls().value_counts()
    counts = counts.sort("count", "level", descending=[True, False])
    shown, rest = counts.head(MAX_BARS), counts.slice(MAX_BARS)
    if table.column(column).type != "text" or table.column(column).categories:
        shown = shown.sort(pl.col("level").cast(pl.Enum(order)))
    levels, heights = shown["level"].to_list(), shown["count"].to_list()
    extra = {f"({rest.height:,} others)": int(rest["count"].sum()), "(missing)": cells.null_count()}
    for name, n in extra.items():
        if n:
            levels.append(name)
            heights.append(n)
    return levels, heights


def means_by(table: Table, column: str, by: str) -> tuple[list[str], Array, Array]:
    """Each level's mean, and half the width of its 95% t interval."""
    from scipy.special import stdtrit

    groups = values_by(table, column, by, 2 * MAX_BARS)
    n = np.array([len(values) for values in groups.values()])
    means = np.array([values.mean() for values in groups.values()])
    sd = np.array([values.std(ddof=1) if len(values) > 1 else np.nan for values in groups.values()])
    return list(groups), means, stdtrit(n - 1, 0.975) * sd / np.sqrt(n)
