"""Infers a file's separator, and its header row below any titles, from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from statistics import median_high
from typing import Final

from headwater.errors import InvalidError
from headwater.tables.column_types import count
from headwater.tables.numerals import is_numeral
from headwater.tables.table import MISSING_MARKS, quoted
from headwater_models.notices import Notice

Row = Sequence[str]

SAMPLE_CHARACTERS = 2**18
SAMPLE_ROWS = 1024
TITLE_ROWS = 50
AGREEMENT = 0.6  # the share of rows that must have one width, for a file to be a table
NO_SEPARATOR = "\x1f"  # ASCII's unit separator, which no one-column file holds
SEPARATORS = {
    "tab": "\t",
    "semicolon": ";",
    "comma": ",",
    "pipe": "|",
    "space": " ",
    "none": NO_SEPARATOR,
}

csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def extent(row: Row) -> int:
    """The row's width without its trailing empty cells."""
    return next((at + 1 for at in reversed(range(len(row))) if row[at].strip()), 0)


def is_truncated(sample: str) -> bool:
    """Whether the file may be longer than the sample, less any byte-order mark or `sep=` line."""
    return len(sample) > SAMPLE_CHARACTERS - 100


def _split(sample: str, separator: str, quotes: bool) -> list[list[str]]:
    quoting: Final = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    lines = io.StringIO(sample, newline="")
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    rows = [row for row in islice(reader, SAMPLE_ROWS) if any(map(str.strip, row))]
    return rows[:-1] if is_truncated(sample) and len(rows) > 1 else rows


def find_separator(sample: str, quotes: bool, is_table: bool) -> str | None:
    """The separator that gives most rows one width, or None for plain text."""
    best, best_agreement = None, 0.0 if is_table else AGREEMENT
    for separator in "\t;,|":
        if separator not in sample:
            continue
        # Tab-separated files often use `"` as an ordinary character.
        for rows in (_split(sample, separator, q) for q in {quotes, quotes and separator != "\t"}):
            agreement = _agreement(rows, separator)
            if agreement > best_agreement and (is_table or not _is_prose(rows, separator, sample)):
                best, best_agreement = separator, agreement
    if best:
        return best
    if _is_aligned(_split(sample, " ", quotes)):
        return " "
    lines = [row[0] for row in _split(sample, NO_SEPARATOR, quotes)]
    return NO_SEPARATOR if is_table or _is_one_column(lines) else None


def _agreement(rows: list[list[str]], separator: str) -> float:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0.0
    width = widths.most_common(1)[0][0]
    start = next(at for at, row in enumerate(rows) if len(row) > 1)
    if start and separator == "," and all(is_numeral(",".join(row)) for row in rows[1:]):
        return 0.0  # one column, with decimal commas
    fitting = [row for row in rows[start:] if len(row) == width or extent(row) == width]
    fitting += [row for row in rows[start:] if len(row) == extent(row) == width - 1 > 1]
    # Above a table of three or more rows, a title counts as a quarter of a mismatched row.
    titles = start / 4 if len(fitting) > 2 and start < TITLE_ROWS else start
    return len(fitting) / (len(rows) - start + titles)


def _is_prose(rows: list[list[str]], separator: str, sample: str) -> bool:
    """Whether the rows are sentences that happen to have equal numbers of commas."""
    if separator not in ",;" or sample.count(separator + " ") < 0.8 * sample.count(separator):
        return False
    first = next(row for row in rows if len(row) > 1)
    has_numbers = sum(any(map(is_numeral, row)) for row in rows) > len(rows) / 2
    is_sentence = first[-1].rstrip().endswith((".", "!", "?", '"'))
    return not has_numbers and (is_sentence or any(len(cell.split()) > 3 for cell in first))


def _is_aligned(rows: list[list[str]]) -> bool:
    """Whether spaces separate a header and mostly numeric rows. Word vectors have no header."""
    if len(rows) < 3 or extent(rows[0]) < 2 or any(map(is_numeral, rows[0])):
        return False
    width = extent(rows[0])
    return all(extent(row) == width <= 2 * sum(map(is_numeral, row)) + 1 for row in rows[1:3]) and (
        all(extent(row) == width for row in rows[:-1])
    )


def _is_one_column(lines: list[str]) -> bool:
    """Whether the lines are a name above numbers, or a one-word name above anything."""
    if len(lines) < 2:
        return False
    if sum(map(is_numeral, lines[1:])) > 0.8 * len(lines[1:]):
        return not re.search(r"\d \S+ \d", lines[1])
    return bool(re.fullmatch(r"[a-z][a-z0-9_]{0,30}|Texts?|Sentences?", lines[0].strip()))


def find_header(rows: Sequence[Row], header_row: int | None) -> tuple[list[str], int, list[Notice]]:
    """The column names, how many rows precede the data, and what was assumed."""
    width = max(map(extent, rows), default=0)
    unnamed = [f"column_{at + 1}" for at in range(width)]
    if header_row == 0 or not width:
        return unnamed, 0, []
    if header_row:
        if header_row > len(rows):
            raise InvalidError(
                f"`header_row` is {header_row}, but the file has {count(len(rows), 'row')}.",
                param="header_row",
            )
        return list(rows[header_row - 1]), header_row, []
    at = _header_position(rows)
    titles = [" ".join(filter(None, row)) for row in rows[:at] if filled(row)]
    notices = []
    if titles:
        message = (
            f"Left out {count(len(titles), 'row')} above the table ({quoted(titles, 2)}). "
            "If the column names are not in the row after, upload with `header_row`."
        )
        notices.append(Notice("title_skipped", message))
    if all(is_numeral(cell) for cell in rows[at][: extent(rows[at])]):
        message = (
            f"Row {at + 1} holds only numbers, so it was read as data and the columns are called "
            f"{quoted(unnamed, 3)}. If those are the names, upload with `header_row={at + 1}`."
        )
        return unnamed, at, [*notices, Notice("no_header", message)]
    if _is_data(rows[at], _number_columns(rows[at + 1 :])):
        message = (
            f"The column names, {quoted(rows[at])}, look like data. "
            "If the file has no header, upload with `header_row=0`."
        )
        notices.append(Notice("doubtful_header", message))
    return list(rows[at]), at + 1, notices


def _number_columns(rows: Sequence[Row]) -> set[int]:
    body = [row for row in rows if filled(row)]
    body = body[len(body) // 2 :][:TITLE_ROWS]
    votes = Counter(at for row in body for at, cell in enumerate(row) if is_numeral(cell))
    return {at for at, n in votes.items() if 2 * n > len(body)}


def _is_data(row: Row, number_columns: set[int]) -> bool:
    cells = [row[at].strip() for at in number_columns if at < len(row)]
    values = sum(is_numeral(cell) or cell.lower() in MISSING_MARKS for cell in cells)
    return values > 0 and values + cells.count("") == len(number_columns)


def _header_position(rows: Sequence[Row]) -> int:
    """The index of the first row that is about as wide and as full as the rows of data."""
    body = [row for row in rows if filled(row)]
    body = body[len(body) // 2 :]
    width, cells = median_high(map(extent, body)), median_high(map(filled, body))
    number_columns = _number_columns(rows)
    nonempty = [at for at, row in enumerate(rows[:TITLE_ROWS]) if filled(row)]
    if not nonempty:
        return next(at for at, row in enumerate(rows) if filled(row))

    def could_be_names(row: Row) -> bool:
        # R and pandas leave the first column, of row names, without a name.
        lacks_first = not row[0].strip() and filled(row) == cells - 1
        return extent(row) >= width and (filled(row) > 0.6 * cells or lacks_first)

    first_data = next(
        (at for at in nonempty if _is_data(rows[at], number_columns) and extent(rows[at]) >= width),
        None,
    )
    above = [at for at in nonempty if first_data is None or at < first_data]
    candidates = [at for at in above if could_be_names(rows[at])]
    if not candidates:
        # Keep a header that is too short, so that the parser reports the mismatch.
        return above[-1] if above and filled(rows[above[-1]]) > 1 else first_data or nonempty[0]
    # A title or note can be as wide as the table. Recognize it by an empty row after it, or by
    # its form: `Rents, 2024`, `Exported:,today`, `# a, b`.
    last = candidates[-1]
    if first_data == last + 1 and last > candidates[0] and not any(map(is_numeral, rows[last])):
        title = rows[candidates[0]]
        if not filled(rows[last - 1]) or (len(title) == 2 and is_numeral(title[1])):
            return last
    is_note = re.compile(r"#.*|.*:").fullmatch
    return next((at for at in candidates if not is_note(rows[at][0].strip())), candidates[0])
