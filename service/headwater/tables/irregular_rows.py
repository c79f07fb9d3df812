"""Decides what to do with a delimited file's comments, and with rows of the wrong width."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from headwater.errors import InvalidError
from headwater.schemas.datasets import ReadOptions
from headwater.tables.column_types import count
from headwater.tables.layout import COMMENT
from headwater.tables.rows import Sample, extent, filled, is_blank, is_word
from headwater.tables.table import MISSING_MARKS, quoted
from headwater_models.notices import Notice

CODE_FENCE = "```"  # ends a table that was copied from Markdown
_FOOTNOTE = re.compile(
    r"(?i)[*†©]|(sources?|notes?|(grand )?totals?|sum|generated|exported)\b|[^\W\d][^:]*:(\s|$)"
)


class Record(NamedTuple):
    line: int
    """The number of the row's first line."""
    text: str
    """That line, unparsed."""
    cells: list[str]

    @property
    def starts_with_hash(self) -> bool:
        return self.text.lstrip(" ").startswith("#")


class RowChecker:
    """Gives each row the header's width, if the file shows which cells belong to which column."""

    def __init__(
        self, header: list[str], sample: Sample, separator: str, options: ReadOptions
    ) -> None:
        self.header = header
        self.named = extent(header)
        self.sample = sample
        self.separator = separator
        self.options = options
        self.rows = 0
        self.comments = 0
        self.short_rows = 0
        self.first_short_line = 0
        # An error is held, with its row's index, until it is clear that `skip_last` does not cover
        # the row. A footnote's error is also dropped if only irregular rows follow it.
        self._error: tuple[int, InvalidError] | None = None
        self._footnote: tuple[int, InvalidError] | None = None
        self._rows_in_footer = 0

    def check(self, records: Sequence[Record]) -> list[list[str]]:
        """The rows of data among these records."""
        width = len(self.header)
        rows: list[list[str]] = []
        for record in records:
            row = record.cells
            if record.starts_with_hash and self._is_comment(record):
                self.comments += 1
            elif not is_blank(row) and record.text.rstrip() != CODE_FENCE:
                if len(row) < self.named or (len(row) > width and extent(row) > width):
                    row = self._irregular_row(record, self.rows + len(rows))
                rows.append(row[:width] + [""] * (width - len(row)))
        self.count_rows(len(rows))
        return rows

    def count_rows(self, rows: int) -> None:
        """Counts rows of data, and raises any error that can no longer be dropped."""
        self.rows += rows
        kept = self.rows - self.options.skip_last
        if self._footnote and self._footnote[0] + self._rows_in_footer < kept:
            raise self._footnote[1]
        if self._error and self._error[0] < kept:
            raise self._error[1]

    def notices(self) -> list[Notice]:
        notices = []
        if self.comments:
            message = (
                f"Left out {count(self.comments, 'comment line')} that began with `#`. "
                "To keep them, upload with `comments=false`."
            )
            notices.append(Notice("comments_skipped", message))
        if self.short_rows:
            message = (
                f"Fewer cells than column names in {count(self.short_rows, 'row')}, first on line "
                f"{self.first_short_line:,}. The cells at the end were taken to be missing."
            )
            notices.append(Notice("short_rows", message))
        return notices

    def _is_comment(self, record: Record) -> bool:
        if self.options.comments is not None:
            return self.options.comments
        cells, sample = [cell.strip() for cell in record.cells], self.sample
        if cells[0].lower() in MISSING_MARKS:  # such as `#N/A`
            return False
        if 0 in sample.numbers:
            return True
        has_form = bool(COMMENT.match(record.text))  # unlike `#1` or `#hashtag`
        if len(cells) < self.named or extent(cells) > len(self.header):
            return has_form or len(cells) == 1
        if not (has_form or self.comments):
            return False
        if filled(cells) == 1 < self.named or any(
            is_word(cell) and not sample.is_typical(at, cell)
            for at, cell in enumerate(cells)
            if at in sample.numbers or (at and has_form and sample.is_category(at))
        ):
            return True
        rest_is_data = self.named == 1 or any(
            sample.is_typical(at, cell) for at, cell in enumerate(cells) if at
        )
        if rest_is_data and sample.is_prose(0):
            return False
        if not has_form and sum(value[0] == "#" for value in sample.values(0)) > 2:
            return False
        raise InvalidError(
            f"Line {record.line:,} starts with `#`, and could be a comment or a row of data. "
            "Upload with `comments=true` to drop such lines, or `comments=false` to keep them.",
            code="ambiguous_comment",
            param="comments",
        )

    def _irregular_row(self, record: Record, index: int) -> list[str]:
        row = record.cells
        if is_short := len(row) < self.named:
            self.short_rows += 1
            self.first_short_line = self.first_short_line or record.line
        if not (is_short and (self.options.pad_rows or self._lacks_only_last_cells(row))):
            if self._is_footnote(row):
                self._footnote = self._footnote or (index, self._ragged(record))
                row = [self.separator.join(row)]
            else:
                self._error = self._error or (index, self._ragged(record))
        self._rows_in_footer += bool(self._footnote)
        return row

    def _is_footnote(self, row: list[str]) -> bool:
        first = row[0].strip()
        # A space follows each comma of a sentence. The parser drops it if the whole file has them.
        is_sentence = is_word(first) and all(cell.startswith(" ") for cell in row[1:])
        if len(row) < self.named:
            return bool(_FOOTNOTE.match(first)) or (is_sentence and (len(row) == 1 or " " in first))
        return is_sentence and bool(_FOOTNOTE.match(first))

    def _lacks_only_last_cells(self, row: list[str]) -> bool:
        """A cell missing from anywhere else would have moved the last cell out of a later column.
        So the row is unambiguous if that cell suits its own column, and no later one."""
        sample, last = self.sample, extent(row) - 1
        cell = row[last].strip()
        if any(is_word(row[at].strip()) for at in sample.numbers if at <= last):
            return False
        later = range(last + 1, self.named)
        if is_word(cell):
            is_label = sample.values(last)[cell] > 1
            if any(cell in sample.values(at) for at in later):
                return False
            return is_label or all(
                sample.is_category(at) or not sample.could_hold(at, cell) for at in later
            )
        if last not in sample.numbers and sample.values(last)[cell] < 2:
            return False
        return not any(sample.could_hold(at, cell) for at in later)

    def _ragged(self, record: Record) -> InvalidError:
        is_short = len(record.cells) < self.named
        cells = len(record.cells) if is_short else extent(record.cells)
        if record.starts_with_hash:
            param, advice = "comments", "If it is a comment, upload with `comments=true`."
        elif is_short:
            param, advice = (
                "pad_rows",
                "Add the empty cells; or upload with `pad_rows=true` if the missing cells are the "
                "last ones, or with `skip_last` to leave out rows at the end.",
            )
        else:
            param, advice = (
                "separator",
                f"Put quotes around any cell that holds {self.separator!r}, or upload with "
                "`separator`, `header_row` or `format=text`. If each row starts with its own "
                "name, as R writes them, use `row_names=true`.",
            )
        return InvalidError(
            f"Line {record.line:,} has {count(cells, 'cell')}, but the header has "
            f"{count(len(self.header), 'name')} ({quoted(self.header)}). {advice}",
            code="ragged_row",
            param=param,
        )
