"""Derives doubts and units for data sets and fits stored by 0.1.x, which recorded only notices."""

import re
from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from headwater.tables import column_types
from headwater.tables.column_stats import MAX_LEVELS
from headwater.tables.doubts import Doubt
from headwater.tables.missing_markers import marker_doubt, meaning_of
from headwater.tables.spellings import padding_matters, similar_groups
from headwater.tables.table import MISSING_MARKS, StoredColumn, Table, quoted, trimmed
from headwater.tables.totals import find_summary_rows, total_doubt
from headwater_models.notices import Notice
from headwater_models.regression.model import Notation

LABEL_SEARCH_ROWS = 10_000  # the search runs each time that the data set is opened
_UNIT = re.compile(r"Column `(.*)` was read as numbers, without the unit `(.*?)`\. ", re.DOTALL)


def notations_in(notices: Iterable[Notice]) -> dict[str, Notation]:
    """The units that an old fit's notices mention. Names of over 40 characters were cut."""
    found = (_UNIT.match(notice.message) for notice in notices if notice.code == "unit_removed")
    return {match[1]: Notation(match[2]) for match in found if match}


def with_doubts(table: Table) -> Table:
    """The same cells, with the doubts that its notices and its last rows show."""
    in_numbers = {
        marker
        for column in table.columns
        for notice in column.notices
        if notice.code == "read_as_missing"
        for marker in re.findall("`(.*?)`", notice.message.rpartition("`: ")[2])
    }
    columns = [_column_with_doubts(table, c, in_numbers) if c.notices else c for c in table.columns]
    codes = {notice.code for notice in table.file_notices}
    labelled = "total_row" in codes or table.rows <= LABEL_SEARCH_ROWS
    summary = find_summary_rows(table, table.columns[:1] if labelled else [])
    doubts = []
    if rows := [*summary.doubtful, *summary.footer]:
        doubts.append(total_doubt(rows))
    if "short_rows" in codes and len(columns) > 2:
        doubts += _short_rows(table)
    return replace(table, columns=columns, doubts=doubts)


def _column_with_doubts(table: Table, column: StoredColumn, in_numbers: set[str]) -> StoredColumn:
    name, notices = column.name, {notice.code: notice.message for notice in column.notices}
    unit = next((notation.unit for notation in notations_in(column.notices).values()), None)
    text = trimmed(column.text)
    doubts = []
    if "decimal mark" in notices.get("ambiguous_number", ""):
        message = notices["ambiguous_number"]
        doubts.append(Doubt("ambiguous_number", message, "decimal", uses=("number",)))
    # So many cells without a number show that the upload had `as_number`.
    if column.stray and not column_types.is_mostly_text(table.rows - column.missing, column.stray):
        message = notices["stray_values"].replace("`as_text`", "`as_number`")
        doubts.append(Doubt("stray_values", message, "as_number", ("number",), non_numbers=True))
    if "mixed_column" in notices:
        doubts.append(column_types.mixed_column(name))
    if "leading_zeros" in notices and not padding_matters(_levels(table, column)):
        doubts.append(column_types.leading_zeros(name))
    if unit == "%":
        bare = ~text.str.contains("%") & (column.value != 0)
        cells = table.cells.select(pl.when(bare).then(text)).with_row_index(offset=1).drop_nulls()
        if examples := cells.head(3).collect().rows():
            doubts.append(column_types.mixed_units(name, unit, examples))
    if notices.keys() & {"similar_values", "kept_as_value"}:
        levels = _levels(table, column)
        markers = {level for level in levels if level.lower() in MISSING_MARKS}
        has_null = table.format not in ("csv", "tsv", "xlsx")
        meanings = {m: meaning_of(m, levels - markers, in_numbers, has_null) for m in markers}
        if doubtful := sorted(marker for marker in markers if meanings[marker] != "value"):
            doubts.append(marker_doubt(name, doubtful))
        if "similar_values" in notices and (groups := similar_groups(levels)):
            doubts.append(column_types.similar_values(name, groups))
    return column.model_copy(update={"doubts": doubts, "unit": unit})


def _levels(table: Table, column: StoredColumn) -> set[str]:
    """The first distinct values: enough for any column of categories."""
    distinct = column.value.drop_nulls().unique(maintain_order=True).head(MAX_LEVELS)
    return set(table.cells.select(distinct).collect().to_series())


def _short_rows(table: Table) -> list[Doubt]:
    """Rows were padded at the end, so a cell that was lacking in the middle shifted the others."""
    second, last = table.columns[1], table.columns[-1]
    may_be_short = trimmed(second.text).is_not_null() & trimmed(last.text).is_null()
    if not table.cells.select(may_be_short.any()).collect().item():
        return []
    message = (
        f"Some rows had fewer cells than column names, so cells before {quoted([last.name])} may "
        "be in the wrong column. Correct the file, or upload it again with `pad_rows=true` if "
        "only cells at the end are lacking."
    )
    return [Doubt("short_rows", message, "pad_rows", uses=("number", "category"))]
