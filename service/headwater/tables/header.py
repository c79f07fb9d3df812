"""Finds a table's column names, below any titles and above any rows that describe the columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median_high

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import ReadOptions
from headwater.tables.column_types import count
from headwater.tables.headerless import first_row_is_data
from headwater.tables.layout import COMMENT, TITLE_ROWS
from headwater.tables.numerals import is_numeral
from headwater.tables.rows import Row, Sample, extent, filled, is_blank
from headwater.tables.subheaders import count_subheaders
from headwater.tables.table import quoted
from headwater_models.notices import Notice

REPEATED_HEADER = Notice("header_repeated", "Left out the rows that repeat the column names.")


@dataclass(frozen=True)
class Header:
    names: list[str]
    start: int
    """How many rows precede the data."""
    notices: list[Notice] = field(default_factory=list)


def find_header(rows: Sequence[Row], options: ReadOptions) -> Header:
    """`rows` are the file's first rows, blank ones included."""
    header = _find_names(rows, options.header_row)
    body = [at for at in range(header.start, len(rows)) if not is_blank(rows[at])]
    skipped = options.skip_first
    if skipped is None:
        skipped = count_subheaders([rows[at] for at in body]) if header.start else 0
    if not (skipped and body):
        return header
    notices = header.notices
    if options.skip_first is None:
        message = (
            f"Left out {count(skipped, 'row')} of descriptions or units below the column names "
            f"({quoted(filter(None, rows[body[0]]), 2)}). To keep all rows, upload with "
            "`skip_first=0`."
        )
        notices = [*notices, Notice("subheader_skipped", message)]
    return Header(header.names, body[:skipped][-1] + 1, notices)


def without_repeated_header(
    batch: pl.DataFrame, names: list[str], notices: list[Notice]
) -> pl.DataFrame:
    """Drops the header rows that joining several files leaves among the data."""
    if filled(names) < 2:
        return batch
    is_header = pl.repeat(True, batch.height, eager=True)
    for cells, name in zip(batch.iter_columns(), names, strict=False):
        if cells.dtype != pl.String:
            return batch
        is_header &= (
            cells.fill_null("").str.strip_chars().str.strip_prefix("\ufeff") == name.strip()
        )
        if not is_header.any():
            return batch
    if REPEATED_HEADER not in notices:
        notices.append(REPEATED_HEADER)
    return batch.filter(~is_header)


def _find_names(rows: Sequence[Row], header_row: int | None) -> Header:
    unnamed = [f"column_{at + 1}" for at in range(max(map(extent, rows), default=0))]
    if header_row == 0 or not unnamed:
        return Header(unnamed, 0)
    if header_row:
        if header_row > len(rows):
            raise InvalidError(
                f"`header_row` is {header_row}, but the file has {count(len(rows), 'row')}.",
                param="header_row",
            )
        return Header(list(rows[header_row - 1]), header_row)
    at = _header_position(rows)
    titles = [" ".join(filter(None, row)) for row in rows[:at] if not is_blank(row)]
    notices = []
    if titles:
        message = (
            f"Left out {count(len(titles), 'row')} above the table ({quoted(titles, 2)}). "
            "If the column names are not in the row after, upload with `header_row`."
        )
        notices.append(Notice("title_skipped", message))
    is_data = first_row_is_data(rows[at:])
    if is_data is None:
        raise InvalidError(
            f"Row {at + 1} ({quoted(rows[at])}) could be the column names or the first row of "
            f"data. Upload with `header_row={at + 1}` for names, or `header_row=0` for data.",
            code="ambiguous_header",
            param="header_row",
        )
    if not is_data:
        return Header(list(rows[at]), at + 1, notices)
    message = (
        f"Row {at + 1} is like the rows below it, so it was read as data and the columns are "
        f"called {quoted(unnamed, 3)}. If it holds the names, upload with `header_row={at + 1}`."
    )
    return Header(unnamed, at, [*notices, Notice("no_header", message)])


def _header_position(rows: Sequence[Row]) -> int:
    """The index of the first row that is about as wide and as full as the rows of data."""
    sample = Sample(rows)
    body = sample.rows[len(sample.rows) // 2 :]
    width, cells = median_high(map(extent, body)), median_high(map(filled, body))
    nonempty = [at for at, row in enumerate(rows) if not is_blank(row)][:TITLE_ROWS]

    def could_be_names(row: Row) -> bool:
        # R and pandas leave the first column, of row names, without a name.
        lacks_first = not row[0].strip() and filled(row) == cells - 1
        return extent(row) >= width and (filled(row) > 0.6 * cells or lacks_first)

    first_data = next(
        (at for at in nonempty if sample.has_numbers(rows[at]) and extent(rows[at]) >= width), None
    )
    above = [at for at in nonempty if first_data is None or at < first_data]
    candidates = [at for at in above if could_be_names(rows[at])]
    if not candidates:
        if first_data and first_row_is_data(rows[first_data:]) is not True:
            return first_data  # years as names, below a title
        # Keep a header that is too short, so that the parser reports the mismatch.
        return above[-1] if above and filled(rows[above[-1]]) > 1 else first_data or nonempty[0]
    # A title or note can be as wide as the table. Recognize it by an empty row after it, or by
    # its form: `Rents, 2024`, `Exported:,today`, `# a, b`.
    last = candidates[-1]
    if first_data == last + 1 and last > candidates[0] and not any(map(is_numeral, rows[last])):
        title = rows[candidates[0]]
        if is_blank(rows[last - 1]) or (len(title) == 2 and is_numeral(title[1])):
            return last

    def is_note(row: Row) -> bool:
        if first_data is not None and row[0].lstrip().startswith("#"):
            return True
        return bool(COMMENT.match(row[0]) and row[0].strip() != "#") or row[0].rstrip()[-1:] == ":"

    return next((at for at in candidates if not is_note(rows[at])), candidates[0])
