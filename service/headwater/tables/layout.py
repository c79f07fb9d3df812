"""Infers from a file's first rows whether it is a table, and which separator it has."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Final

from headwater.tables.numerals import is_numeral
from headwater.tables.rows import SAMPLE_ROWS, extent, is_blank

SAMPLE_CHARACTERS = 2**18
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
COMMENT = re.compile(r" *#(\s|#|$)")
_QUOTED_NAMES = re.compile(r'"[^"\r\n]*"( "[^"\r\n]*")*[\r\n]')
_ONE_WORD_NAME = re.compile(r"[a-z][a-z0-9_]{0,30}|Texts?|Sentences?")

csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document


def is_truncated(sample: str) -> bool:
    """Whether the file may be longer than the sample, less any byte-order mark or `sep=` line."""
    return len(sample) > SAMPLE_CHARACTERS - 100


def _split(sample: str, separator: str, quotes: bool) -> list[list[str]]:
    quoting: Final = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    lines = io.StringIO(sample, newline="")
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    rows = [row for row in islice(reader, SAMPLE_ROWS) if not is_blank(row)]
    return rows[:-1] if is_truncated(sample) and len(rows) > 1 else rows


def _without_comments(rows: list[list[str]]) -> list[list[str]]:
    kept = [
        row
        for row in rows
        if not (
            row[0].startswith("#") and (len(row) == 1 or row[0] == "#" or COMMENT.match(row[0]))
        )
    ]
    return kept if len(kept) > 1 else rows


def find_separator(sample: str, quotes: bool, is_table: bool) -> str | None:
    """The separator that gives most rows one width, or None for plain text."""
    if quotes and _QUOTED_NAMES.match(sample) and _has_one_width(_split(sample, " ", quotes)):
        return " "  # as R's `write.table` writes by default
    best, best_agreement = None, 0.0 if is_table else AGREEMENT
    for separator in "\t;,|":
        if separator not in sample:
            continue
        # Tab-separated files often use `"` as an ordinary character.
        for quoting in {quotes, quotes and separator != "\t"}:
            rows = _without_comments(_split(sample, separator, quoting))
            agreement = _agreement(rows, separator)
            if agreement > best_agreement and (is_table or not _is_prose(rows, separator, sample)):
                best, best_agreement = separator, agreement
    if best:
        return best
    if _is_aligned(_without_comments(_split(sample, " ", quotes))):
        return " "
    rows = _split(sample, NO_SEPARATOR, quotes)
    is_table = is_table or _is_number_column([row[0] for row in _without_comments(rows)])
    has_name = len(rows) > 1 and _ONE_WORD_NAME.fullmatch(rows[0][0].strip())
    return NO_SEPARATOR if is_table or has_name else None


def _agreement(rows: list[list[str]], separator: str) -> float:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0.0
    width = widths.most_common(1)[0][0]
    start = next(at for at, row in enumerate(rows) if len(row) > 1)
    if start and separator == "," and all(_is_one_number(",".join(row)) for row in rows[1:]):
        return 0.0  # one column, with decimal commas
    fitting = [row for row in rows[start:] if len(row) == width or extent(row) == width]
    fitting += [row for row in rows[start:] if len(row) == extent(row) == width - 1 > 1]
    # Above a table of three or more rows, a title counts as a quarter of a mismatched row.
    titles = start / 4 if len(fitting) > 2 and start < TITLE_ROWS else start
    return len(fitting) / (len(rows) - start + titles)


def _is_one_number(line: str) -> bool:
    return is_numeral(line) and not re.search(r"\.\d*,.*[.,]|,\d{0,2}[.,]", line)


def _is_prose(rows: list[list[str]], separator: str, sample: str) -> bool:
    """Whether the rows are sentences that happen to have equal numbers of commas."""
    if separator not in ",;" or sample.count(separator + " ") < 0.8 * sample.count(separator):
        return False
    first = next(row for row in rows if len(row) > 1)
    has_numbers = sum(any(map(is_numeral, row)) for row in rows) > len(rows) / 2
    is_sentence = first[-1].rstrip().endswith((".", "!", "?", '"'))
    return not has_numbers and (is_sentence or any(len(cell.split()) > 3 for cell in first))


def _has_one_width(rows: list[list[str]]) -> bool:
    """Whether all rows have the header's width, or all have one more cell, for a row name."""
    widths = set(map(extent, rows[1:]))
    return len(widths) == 1 and max(widths) > 1 and max(widths) - extent(rows[0]) in (0, 1)


def _is_aligned(rows: list[list[str]]) -> bool:
    """Whether spaces separate a header and mostly numeric rows. Word vectors have no header."""
    if len(rows) < 3 or extent(rows[0]) < 2 or any(map(is_numeral, rows[0])):
        return False
    is_numeric = all(extent(rows[0]) <= 2 * sum(map(is_numeral, row)) + 1 for row in rows[1:3])
    return is_numeric and _has_one_width(rows[: max(3, len(rows) - 1)])


def _is_number_column(lines: list[str]) -> bool:
    """Whether the lines are a name above numbers."""
    numbers = sum(map(is_numeral, lines[1:]))
    return numbers > 0.8 * len(lines[1:]) and not re.search(r"\d \S+ \d", lines[1])
