"""Tells a table with no header from one whose column names are years or other numbers."""

import re
from collections.abc import Sequence
from itertools import pairwise

from headwater.tables.numerals import is_numeral
from headwater.tables.rows import VOTING_ROWS, Row, Sample, cell_at, extent, is_word

YEARS = range(1800, 2101)
COMPARED_COLUMNS = 100
_NUMBER = re.compile(r"-?\d*[.,]?\d+([eE][+-]?\d\d?)?")
_TEXT_COLUMN = re.compile(r"(?i)(\w+ )?(text|message|sentence|review|comment|body|content|tweet)s?")


def first_row_is_data(rows: Sequence[Row]) -> bool | None:
    """False if the first row holds column names, and None if it could be either."""
    row = rows[0]
    body = Sample(other for other in rows[1:] if other != row)  # a header may be repeated
    cells = [cell.strip() for cell in row[: extent(row)]]
    all_numbers = all(map(is_numeral, cells))
    if not body.numbers:
        return all_numbers or _words_are_data(cells, body)
    columns = [at for at in sorted(body.numbers) if is_numeral(cell_at(row, at))]
    if not all_numbers and not (columns and body.has_numbers(row)):
        return False
    if any(cell in body.values(at) for at, cell in enumerate(cells) if is_word(cell)):
        return True
    return _numbers_are_data(cells, columns[:COMPARED_COLUMNS], body, all_numbers)


def _words_are_data(cells: list[str], body: Sample) -> bool | None:
    """A row of words is data if its labels recur below. A name can too, as in `text,spam`."""
    recurring = 0
    for at, cell in enumerate(cells):
        if cell in body.values(at):
            recurring += body.is_category(at) or len(body.values(at)) <= 5
        elif cell and body.is_category(at) and body.values(at).total() > 5 * len(body.values(at)):
            return False
    if not recurring or len(cells) == 1 or any(map(_TEXT_COLUMN.fullmatch, cells)):
        return False
    return True if recurring == len(cells) or any(map(body.is_prose, range(len(cells)))) else None


def _numbers_are_data(
    cells: list[str], columns: list[int], body: Sample, all_numbers: bool
) -> bool | None:
    rows = body.rows[:VOTING_ROWS]
    by_column = [[cell_at(row, at) for row in rows] for at in columns]
    first = _floats([cells[at] for at in columns])
    below = [_floats([cell_at(row, at) for at in columns]) for row in rows]
    if not first:
        return True
    if not all_numbers and all(
        _symbols(cells[at]) not in {"", *map(_symbols, column)}
        for at, column in zip(columns, by_column, strict=True)
    ):
        return False  # such as `2024-01`, `18-24` or `25%`, above plain numbers
    if not cells[0] and all(cell_at(row, 0) for row in rows) and first == sorted(first):
        return False  # an index column has no name
    if _are_years(first) and 2 * sum(map(_are_years, below)) < len(below):
        return False
    values = list(map(_floats, by_column))
    outlying = all(map(_is_outlier, first, values))
    if _is_evenly_spaced(first) and not any(map(_is_evenly_spaced, below)):
        if all_numbers and first != list(range(len(first))):  # pandas numbers its columns from 0
            return None if outlying else True
        has_fractions = all(any(x % 1 for x in column) for column in values)
        return False if outlying or has_fractions or len(first) > 3 else None
    if cells in (["0"], ["0", "1"]) and all("." in cell for row in rows for cell in row):
        return None  # too few of pandas's column numbers to be sure
    if all_numbers or not outlying:
        return True
    return False if all(map(_is_year, first)) else None


def _floats(cells: list[str]) -> list[float]:
    """The approximate values of the cells that are numbers."""
    matches = (_NUMBER.search(cell) for cell in cells if is_numeral(cell))
    return [float(match[0].replace(",", ".")) for match in matches if match]


def _symbols(cell: str) -> str:
    return re.sub(r"^[-−+(]|[eE][-+]?|[\d.,'\s)]", "", cell)


def _is_year(x: float) -> bool:
    return x % 1 == 0 and int(x) in YEARS


def _are_years(numbers: list[float]) -> bool:
    steps = [b - a for a, b in pairwise(numbers)]
    ordered = all(0 < step <= 25 for step in steps) or all(-25 <= step < 0 for step in steps)
    return bool(steps) and ordered and all(map(_is_year, numbers))


def _is_evenly_spaced(numbers: list[float]) -> bool:
    steps = {b - a for a, b in pairwise(numbers)}
    return len(numbers) > 2 and len(steps) == 1 and min(steps) > 0 and numbers[0] % 1 == 0


def _is_outlier(x: float, column: list[float]) -> bool:
    low, high = min(column, default=x), max(column, default=x)
    margin = 10 * (high - low) or 10 * max(1, abs(high))
    return not low - margin <= x <= high + margin
