"""Decides whether `NA` and the like mean "missing" in a text column, or are values."""

import re
from collections.abc import Collection, Iterable
from typing import Literal

from headwater.tables.doubts import Doubt
from headwater.tables.table import quoted

Meaning = Literal["missing", "value", "doubtful"]

_ORDINARY_WORDS = {"none", "nil", "missing"}
# Beside one of these, `NA` is North America.
_REGIONS = {"eu", "eur", "europe", "emea", "apac", "asia", "latam", "africa", "oceania"}


def meaning_of(
    marker: str, levels: Collection[str], in_numbers: Collection[str], has_null: bool
) -> Meaning:
    """`levels` are the column's other values, and `in_numbers` the markers in the file's number
    columns. A format that `has_null`, such as JSON, needs no marker."""
    if marker.lower() in _ORDINARY_WORDS:
        return "doubtful" if marker in in_numbers and marker != "missing" else "value"
    if marker == "NA" and any(level.lower() in _REGIONS for level in levels):
        return "value"
    if marker in ("-", "--", "–") and any(level.startswith("+") for level in levels):
        return "value"
    codes = levels and all(re.fullmatch("[A-Z][A-Za-z]?", level) for level in levels)
    if marker.lower() == "na" and codes and any(len(level) == 2 for level in set(levels) - {"No"}):
        return "doubtful" if marker in in_numbers else "value"  # Namibia, or sodium
    if marker in in_numbers:
        return "missing"
    return "value" if has_null else "doubtful"


def marker_doubt(name: str, markers: Iterable[str]) -> Doubt:
    cells = tuple(markers)
    message = (
        f"Column {quoted([name])} holds {quoted(cells)}, which may be a category or mean that the "
        f"value is missing. Upload with `missing={cells[0]}` if it is missing, or with `as_text` "
        "set to this column if it is a category."
    )
    return Doubt("kept_as_value", message, "missing", uses=("category",), cells=cells)
