"""Recognizes the layout of R's `write.table`, whose header has no cell for the row names."""

import re
from collections.abc import Sequence

from headwater.schemas.datasets import ReadOptions
from headwater.tables.irregular_rows import Record
from headwater.tables.rows import Sample, extent, filled, is_blank


def short_header_position(
    records: Sequence[Record], separator: str, options: ReadOptions
) -> int | None:
    """The index of the header, if its rows start with a name for which it has no cell."""
    if options.row_names is False or options.header_row == 0:
        return None
    start = (options.header_row or 1) - 1
    used = [at for at in range(start, len(records)) if not is_blank(records[at].cells)]
    if len(used) < 2:
        return None
    if options.row_names:
        return used[0]
    header, *body = (records[at] for at in used)
    rows, width = [record.cells for record in body], extent(header.cells) + 1
    if (
        filled(header.cells) < width - 1
        or any(len(row) < width or extent(row) > width for row in rows)
        or 2 * sum(extent(row) == width for row in rows) <= len(rows)
        or len({row[0] for row in rows} - {""}) < len(rows)  # row names are unique
        or not Sample(rows).has_numbers(rows[0])  # otherwise a title, above the real header
    ):
        return None
    if all(record.text.startswith('"') for record in (header, *body)):
        return used[0]
    if width == 2:
        return None
    # Unquoted decimal commas also give each row one more cell.
    if separator == "," and any(
        all(re.fullmatch(r"-?\d+,\d+", f"{row[at]},{row[at + 1]}") for row in rows)
        for at in range(width - 1)
    ):
        return None
    return used[0] if _could_be_row_names([row[0] for row in rows]) else None


def _could_be_row_names(cells: list[str]) -> bool:
    """Words, or row numbers. Any other numbers are more likely a variable."""
    if not all(re.fullmatch(r"[-+\d.,eE]+", cell) for cell in cells):
        return True
    return cells == [str(number + 1) for number in range(len(cells))]
