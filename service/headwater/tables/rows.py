"""Rows of unparsed cells, and what a sample of them shows about each column."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from headwater.tables.numerals import is_numeral
from headwater.tables.table import MISSING_MARKS

Row = Sequence[str]

SAMPLE_ROWS = 1024
VOTING_ROWS = 50
VOTING_CELLS = 20_000  # fewer rows vote in a wide table


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def extent(row: Row) -> int:
    """The row's width without its trailing empty cells."""
    return next((at + 1 for at in reversed(range(len(row))) if row[at].strip()), 0)


def cell_at(row: Row, at: int) -> str:
    return row[at].strip() if at < len(row) else ""


def is_word(cell: str) -> bool:
    """Whether a stripped cell is neither empty, a number, nor a marker for a missing one."""
    return bool(cell) and not is_numeral(cell) and cell.lower() not in MISSING_MARKS


class Sample:
    """The first rows of a table's data. Columns are identified by position."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows = [row for row in rows if not is_blank(row)]
        self._values: dict[int, Counter[str]] = {}
        self._kinds: dict[int, set[bool]] = {}

    @cached_property
    def numbers(self) -> set[int]:
        """The columns that mostly hold numbers. The first half may be titles, and is ignored."""
        rows = self.rows[len(self.rows) // 2 :][:VOTING_ROWS]
        rows = rows[: max(5, VOTING_CELLS // max(map(len, rows), default=1))]
        votes = Counter(at for row in rows for at, cell in enumerate(row) if is_numeral(cell))
        return {at for at, n in votes.items() if 2 * n > len(rows)}

    def values(self, at: int) -> Counter[str]:
        if at not in self._values:
            self._values[at] = Counter(filter(None, (cell_at(row, at) for row in self.rows)))
        return self._values[at]

    def is_category(self, at: int) -> bool:
        """Whether the column holds words that repeat."""
        return at not in self.numbers and 0 < 2 * len(self.values(at)) <= self.values(at).total()

    def is_prose(self, at: int) -> bool:
        """Whether most of the column's values have several words."""
        return 2 * sum(" " in value for value in self.values(at)) > len(self.values(at))

    def could_hold(self, at: int, cell: str) -> bool:
        """Whether the column has values of this cell's kind: words, or numbers."""
        if at not in self._kinds:
            self._kinds[at] = set(map(is_word, self.values(at)))
        return is_word(cell) in self._kinds[at]

    def is_typical(self, at: int, cell: str) -> bool:
        """Whether the cell is a number in a number column, or a value seen in another column."""
        return is_numeral(cell) if at in self.numbers else cell in self.values(at)

    def has_numbers(self, row: Row) -> bool:
        """Whether the row has numbers or missing values in all the number columns."""
        cells = [row[at].strip() for at in self.numbers if at < len(row)]
        return len(cells) == len(self.numbers) and any(cells) and not any(map(is_word, cells))
