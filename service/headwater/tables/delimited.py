"""Reads CSV, TSV and other delimited text, a block at a time.

Neither parser is enough alone. Polars is about seven times as fast as the `csv` module, but it pads
short rows silently, rejects `5" disk` and reports no line numbers. So `csv` parses the first rows,
and any block that Polars rejects or might misread.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TextIO

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import ReadOptions
from headwater.settings import MIB, Settings
from headwater.tables.assembly import Sheet, key, without_empty_rows
from headwater.tables.header import find_header, without_repeated_header
from headwater.tables.irregular_rows import Record, RowChecker
from headwater.tables.layout import COMMENT, NO_SEPARATOR
from headwater.tables.quoting import QuoteCheck
from headwater.tables.row_names import short_header_position
from headwater.tables.rows import SAMPLE_ROWS, Sample, extent, filled, is_blank
from headwater_models.notices import Notice

BLOCK_CHARACTERS = 8 * MIB
BATCH_CELLS = 1_000_000


class DelimitedParser:
    """The file is parsed as `sheet.batches` is consumed."""

    def __init__(
        self, file: TextIO, separator: str, sample: str, options: ReadOptions, settings: Settings
    ) -> None:
        self.file = file
        self.separator = separator
        self.options = options
        self.settings = settings
        self.sheet = Sheet("tsv" if separator == "\t" else "csv", separator=separator)
        self.sheet.batches = self._batches()
        self.lines_read = 0
        # `a, b, c`: the space belongs to the separator if it follows nearly all of them.
        first_line = sample.lstrip().partition("\n")[0]
        self.spaced = separator == " " or any(
            text.count(separator + " ") > 0.9 * text.count(separator) > 0
            for text in (sample if separator not in first_line else first_line, sample)
        )
        self.closes_cell = re.compile(r'[^"\s' + separator + r']("")*" +$').search
        self.quote_check = QuoteCheck(sample, separator)
        self.quotes = options.quotes is not False
        if options.quotes is None and self.quote_check.is_unquoted_tsv(self.spaced):
            self.quotes = False
            message = (
                'Quotes in this file do not wrap cells, so `"` was read as an ordinary character.'
            )
            self.sheet.notices.append(Notice("quotes_kept", message))

    def _batches(self) -> Iterator[pl.DataFrame]:
        head = list(islice(self._records(self._lines()), SAMPLE_ROWS))
        widths = (extent(record.cells) for record in head if not COMMENT.match(record.text))
        self.settings.enforce("max_columns", max(widths, default=0))
        start = self._read_header(head)
        if not (header := self.sheet.header):
            return
        data = Sample(record.cells for record in head[start:] if not COMMENT.match(record.text))
        checker = RowChecker(header, data, self.separator, self.options)
        checker.comments = sum(
            record.starts_with_hash and record.cells != header for record in head[:start]
        )
        for frame in chain([self._frame(head[start:], checker)], self._rest(checker)):
            yield without_repeated_header(frame, header, self.sheet.notices)
        self.sheet.notices += checker.notices()

    def _read_header(self, head: list[Record]) -> int:
        """Sets the column names. Returns how many records precede the data."""
        if self.options.comments is None and self.options.header_row is None:
            head = _blank_comments(head)
        rows, options = [record.cells for record in head], self.options
        if (at := short_header_position(head, self.separator, options)) is not None:
            rows[at] = ["", *rows[at]]
            options = options.model_copy(update={"header_row": at + 1})
        header = find_header(rows, options)
        self.sheet.header = header.names[: self.settings.max_columns]
        self.sheet.notices += header.notices
        return header.start

    def _rest(self, checker: RowChecker) -> Iterator[pl.DataFrame]:
        while block := self._block():
            if (frame := self._parse_with_polars(block, checker)) is not None:
                checker.count_rows(frame.height)
                yield frame
                continue
            records = self._records_of(block)
            while batch := list(islice(records, 1 + BATCH_CELLS // len(self.sheet.header))):
                yield self._frame(batch, checker)

    def _lines(self) -> Iterator[str]:
        while line := self.file.readline(self.settings.max_body_bytes + 1):
            self.settings.enforce("max_body_bytes", len(line))
            yield line

    def _block(self) -> str:
        """The next block of whole lines. It ends outside quotes, unless they are unbalanced."""
        lines = self._lines()
        pieces = [self.file.read(BLOCK_CHARACTERS), next(lines, "")]
        inside = self.quotes and sum(piece.count('"') for piece in pieces if '"' in piece) % 2
        while inside and len(pieces) < SAMPLE_ROWS and (line := next(lines, "")):
            pieces.append(line)
            inside = (inside + line.count('"')) % 2
        return "".join(pieces)

    def _records(self, lines: Iterable[str]) -> Iterator[Record]:
        text = ""  # the first line of the row that is being parsed

        def prepared(line: str) -> str:
            nonlocal text
            if not text:
                text = line
                if self.options.comments and line.lstrip(" ").startswith("#"):
                    return "\n"  # a comment's quotes need not pair up
            return self._without_padding(line)

        reader = csv.reader(
            map(prepared, lines),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=True,
        )
        before = self.lines_read
        try:
            for row in reader:
                start, self.lines_read = self.lines_read + 1, before + reader.line_num
                yield Record(start, text, row)
                text = ""
        except csv.Error:
            comment = ", or `comments=true` if the line is a comment" if COMMENT.match(text) else ""
            raise InvalidError(
                f"A cell that opens with a quote on line {self.lines_read + 1:,} does not end "
                'with one. Inside quotes, write `"` as `""`; or upload with `quotes=false` if '
                f"quotes are ordinary characters in this file{comment}.",
                code="unclosed_quote",
                param="quotes",
            ) from None

    def _without_padding(self, line: str) -> str:
        """Removes spaces between a closing quote and the end of its line, which `csv` rejects."""
        body = line.rstrip("\r\n")
        if self.quotes and body.endswith(" ") and self.closes_cell(body):
            return body.rstrip(" ") + line[len(body) :]
        return line

    def _records_of(self, block: str) -> Iterator[Record]:
        """The block's rows. The last one may continue past the end of the block."""
        lines = io.StringIO(block, newline="")
        for record in self._records(chain(lines, self._lines())):
            yield record
            if lines.tell() == len(block):
                return

    def _frame(self, records: Sequence[Record], checker: RowChecker) -> pl.DataFrame:
        width = len(self.sheet.header)
        for record in records if self.options.quotes is None else ():
            if '"' in record.text and self.quote_check.hides_rows(
                record.cells, width, checker.sample
            ):
                raise InvalidError(
                    f"A quote on line {record.line:,} is closed only on a later line, and the "
                    "lines between look like rows. Upload with `quotes=false` if quotes are "
                    "ordinary characters in this file, or `quotes=true` if those lines are a cell.",
                    code="ambiguous_quote",
                    param="quotes",
                )
        rows = checker.check(records)
        # By column, since a Polars expression for each one is slow in a wide table.
        columns = zip(*rows, strict=True) if rows else [()] * width
        cells = {key(at): [cell or None for cell in column] for at, column in enumerate(columns)}
        return pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String))

    def _parse_with_polars(self, block: str, checker: RowChecker) -> pl.DataFrame | None:
        """Returns None if Polars might read the block differently from the `csv` module."""
        if self.spaced or ("\r" in block and block.count("\r") != block.count("\r\n")):
            return None
        floats, keys = self.sheet.plain_floats, map(key, range(len(self.sheet.header)))
        try:
            frame = pl.read_csv(
                block.encode(),
                has_header=False,
                separator=self.separator,
                quote_char='"' if self.quotes else None,
                schema={name: pl.Float64 if name in floats else pl.String for name in keys},
            )
        except (pl.exceptions.PolarsError, OSError):
            if not floats:
                return None
            floats.clear()
            return self._parse_with_polars(block, checker)
        lines = block.count("\n") if '"' in block else frame.height
        if (
            self._has_short_rows(frame, block)
            or ("#" in block and self._may_have_comments(block, checker))
            or (lines >= frame.height and '"' in block and self._hides_rows(frame, checker.sample))
        ):
            return None
        self.lines_read += lines
        return without_empty_rows(frame)

    def _has_short_rows(self, frame: pl.DataFrame, block: str) -> bool:
        if not frame.to_series(-1).has_nulls() or self.separator == NO_SEPARATOR:
            return False
        inside = sum(
            cells.str.count_matches(self.separator, literal=True).sum()
            for cells in frame.iter_columns()
            if cells.dtype == pl.String
        )
        return block.count(self.separator) - inside < frame.height * (frame.width - 1)

    def _may_have_comments(self, block: str, checker: RowChecker) -> bool:
        if self.options.comments is False:
            return False
        any_hash = self.options.comments or checker.comments or 0 in checker.sample.numbers
        return bool(re.search(r"\n *#" if any_hash else r"\n *#[\s#]", f"\n{block}"))

    def _hides_rows(self, frame: pl.DataFrame, data: Sample) -> bool:
        if self.options.quotes is not None or not self.quotes:
            return False
        text = pl.col(pl.String)
        suspect = text.str.contains("\n", literal=True) & (
            text.str.count_matches(self.separator, literal=True) >= frame.width - 1
        )
        rows = frame.filter(pl.any_horizontal(suspect, False)).cast(pl.String).fill_null("")
        return any(self.quote_check.hides_rows(row, frame.width, data) for row in rows.iter_rows())


def _blank_comments(head: list[Record]) -> list[Record]:
    """Empties the `#` lines that cannot be the header, because they are not as wide as the data."""
    others = [r.cells for r in head if not r.starts_with_hash and not is_blank(r.cells)]
    if len(others) < 2:
        return head
    width = Counter(map(len, others)).most_common(1)[0][0]

    def is_comment(record: Record) -> bool:
        has_form = COMMENT.match(record.text)
        if len(record.cells) == width:
            return bool(has_form) and filled(record.cells) == 1 < width
        return bool(has_form) or (record.starts_with_hash and len(record.cells) == 1)

    return [record._replace(cells=[]) if is_comment(record) else record for record in head]
