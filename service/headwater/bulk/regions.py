"""Rebuild texts from a table that has one word or region per row."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from headwater.errors import InvalidError
from headwater.tables.table import Table, quoted, trimmed
from headwater_models.notices import Notice

_GAPS = "gaps_in_order"


@dataclass(frozen=True)
class Passages:
    regions: pl.Series
    """Each distinct passage once, as the list of its regions."""
    slots: pl.Series
    """For each row of the table, its region's index among all passages laid end to end.
    Null if no row with its group and order has text."""
    notices: list[Notice]


def read_passages(
    table: Table, text_column: str, group_by: Sequence[str], order_by: str | None
) -> Passages:
    """Rows with equal groups and order are one region, as in a table of several readers."""
    groups = [_complete(table.labels(name, "group_by"), "group_by") for name in group_by]
    keys = pl.DataFrame([group.alias(f"group_{index}") for index, group in enumerate(groups)])
    rows = pl.DataFrame({"text": table.texts(text_column, "text_column")}).select(
        text=trimmed(pl.col("text")),
        passage=keys.select(pl.struct(pl.all()).rank("dense")).to_series() if groups else 0,
        order=(
            _complete(table.numbers(order_by, "order_by"), "order_by")
            if order_by
            else pl.int_range(pl.len())
        ),
    )
    place = ["passage", "order"]
    regions = rows.drop_nulls().unique().sort(place)
    if regions.select(place).is_duplicated().any():
        raise _disagreement(rows)

    passages = regions.group_by("passage", maintain_order=True).agg("text")
    size = pl.col("text").list.len()
    distinct = passages.unique("text", maintain_order=True).select(
        "text", first=size.cum_sum() - size
    )
    firsts = passages.join(distinct, on="text").select("passage", "first")
    slots = regions.join(firsts, on="passage", maintain_order="left").select(
        *place, slot=pl.col("first") + pl.int_range(pl.len()).over("passage")
    )
    return Passages(
        regions=distinct["text"],
        slots=rows.join(slots, on=place, how="left", maintain_order="left")["slot"],
        notices=_gaps(rows, order_by) if order_by else [],
    )


def lay_out(regions: Sequence[str], separator: str) -> tuple[str, list[tuple[int, int]]]:
    """A passage's text, and the span of each region."""
    spans, start = [], 0
    for region in regions:
        spans.append((start, start + len(region)))
        start += len(region) + len(separator)
    return separator.join(regions), spans


def _complete(column: pl.Series, param: str) -> pl.Series:
    if column.has_nulls():
        row = column.is_null().arg_true()[0] + 1
        raise InvalidError(
            f"Column {quoted([column.name])} has no value in row {row:,}, so that row has no "
            "place in a text. Fill it in, or leave the row out.",
            code="missing_value",
            param=param,
        )
    return column


def _disagreement(rows: pl.DataFrame) -> InvalidError:
    numbered = rows.with_row_index("row", offset=1).drop_nulls()
    beside_first = numbered.with_columns(
        pl.col("row", "text").first().over("passage", "order").name.prefix("first_")
    )
    clash = beside_first.filter(pl.col("text") != pl.col("first_text")).row(0, named=True)
    return InvalidError(
        f"Rows {clash['first_row']} and {clash['row']} have the same group and order but different "
        f"text ({quoted([clash['first_text'], clash['text']])}). Add the column that tells their "
        "texts apart, such as the condition, to `group_by`.",
        code="ambiguous_order",
        param="group_by",
    )


def _gaps(rows: pl.DataFrame, order_by: str) -> list[Notice]:
    """Reading data often arrive with outliers removed, and then words are missing from the text."""
    positions = rows.select("passage", "order").unique().sort("passage", "order")
    steps = positions.select("passage", step=pl.col("order").diff().over("passage"))
    broken = steps.filter(pl.col("step") > 1)["passage"].n_unique()
    if not broken or not (steps["step"] == 1).any():
        return []
    return [Notice(_GAPS, f"{quoted([order_by])} skips numbers in {broken:,} of the texts.")]


def refuse_gaps(notices: Sequence[Notice]) -> None:
    for notice in notices:
        if notice.code == _GAPS:
            raise InvalidError(
                f"{notice.message} If rows were removed, the words after them would be scored "
                "without that context: score the complete texts, and filter afterwards. If no word "
                "is missing, set `allow_gaps` to true.",
                code=_GAPS,
                param="allow_gaps",
            )
