"""Reads CSV, TSV and other delimited text, a block at a time.

Neither parser is enough alone. Polars is about seven times as fast as the `csv` module, but it pads
short rows silently, rejects `5" disk` and reports no line numbers. So `csv` parses the first rows,
and any block that Polars rejects or might misread.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TextIO

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import ReadOptions
from headwater.settings import MIB, Settings
from headwater.tables.assembly import Sheet, key, without_empty_rows
from headwater.tables.column_types import count
from headwater.tables.layout import NO_SEPARATOR, SAMPLE_ROWS, extent, find_header, is_truncated
from headwater.tables.table import quoted
from headwater_models.notices import Notice

BLOCK_CHARACTERS = 8 * MIB
BATCH_CELLS = 1_000_000

Record = tuple[int, list[str]]  # the line that a row starts on, and its cells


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
        self.short_lines: list[int] = []
        # `a, b, c`: the space belongs to the separator if it follows nearly all of them.
        first_line = sample.lstrip().partition("\n")[0]
        self.spaced = separator == " " or any(
            text.count(separator + " ") > 0.9 * text.count(separator) > 0
            for text in (sample if separator not in first_line else first_line, sample)
        )
        self.closes_cell = re.compile(r'[^"\s' + separator + r']("")*" +$').search
        self.quotes = options.quotes is not False
        if separator == "\t" and self.quotes and not _has_valid_quotes(sample, self.spaced):
            self.quotes = False
            message = (
                'Quotes in this file do not pair up, so `"` was read as an ordinary character.'
            )
            self.sheet.notices.append(Notice("quotes_kept", message))

    def _batches(self) -> Iterator[pl.DataFrame]:
        head = list(islice(self._records(self._lines()), SAMPLE_ROWS))
        self.settings.enforce("max_columns", max((extent(row) for _, row in head), default=0))
        header, start, notices = find_header([row for _, row in head], self.options.header_row)
        self.sheet.header = header[: self.settings.max_columns]
        self.sheet.notices += notices
        if not header:
            return
        yield self._frame(head[start:])
        while block := self._block():
            frame = self._parse_with_polars(block)
            if frame is not None:
                yield frame
                continue
            records = self._records_of(block)
            while batch := list(islice(records, 1 + BATCH_CELLS // len(header))):
                yield self._frame(batch)
        if self.short_lines:
            message = (
                f"Fewer cells than column names in {count(len(self.short_lines), 'row')}, first "
                f"on line {self.short_lines[0]:,}. The cells at the end were taken to be missing; "
                "`skip_last` leaves out footnotes."
            )
            self.sheet.notices.append(Notice("short_rows", message))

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
        reader = csv.reader(
            map(self._without_padding, lines),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=True,
        )
        before = self.lines_read
        try:
            for row in reader:
                start, self.lines_read = self.lines_read + 1, before + reader.line_num
                yield start, row
        except csv.Error:
            raise InvalidError(
                f"A cell that opens with a quote on line {self.lines_read + 1:,} does not end "
                'with one. Inside quotes, write `"` as `""`; or upload with `quotes=false` if '
                "quotes are ordinary characters in this file.",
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

    def _frame(self, records: Sequence[Record]) -> pl.DataFrame:
        width, named = len(self.sheet.header), extent(self.sheet.header)
        rows = []
        for line, row in records:
            if not any(map(str.strip, row)):
                continue
            if len(row) > width and extent(row) > width:
                raise self._too_wide(line, row)
            if len(row) < named:
                self.short_lines.append(line)
            rows.append(row[:width] + [""] * (width - len(row)))
        schema = dict.fromkeys(map(key, range(width)), pl.String)
        frame = pl.DataFrame(rows, schema=schema, orient="row")
        return frame.select(pl.when(pl.all() != "").then(pl.all()))

    def _too_wide(self, line: int, row: list[str]) -> InvalidError:
        header = self.sheet.header
        return InvalidError(
            f"Line {line:,} has {extent(row):,} cells, but the header has {len(header):,} names "
            f"({quoted(header)}). Put quotes around any cell that holds {self.separator!r}, or "
            "upload with `separator`, `header_row` or `format=text`.",
            code="ragged_row",
        )

    def _parse_with_polars(self, block: str) -> pl.DataFrame | None:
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
            return self._parse_with_polars(block)
        kept = without_empty_rows(frame)
        if self._has_short_rows(kept, block):
            return None
        self.lines_read += block.count("\n") if '"' in block else frame.height
        return kept

    def _has_short_rows(self, frame: pl.DataFrame, block: str) -> bool:
        if not frame.to_series(-1).has_nulls() or self.separator == NO_SEPARATOR:
            return False
        inside = sum(
            cells.str.count_matches(self.separator, literal=True).sum()
            for cells in frame.iter_columns()
            if cells.dtype == pl.String
        )
        return block.count(self.separator) - inside < frame.height * (frame.width - 1)


def _has_valid_quotes(sample: str, spaced: bool) -> bool:
    lines = io.StringIO(sample, newline="")
    try:
        for _ in csv.reader(lines, delimiter="\t", strict=True, skipinitialspace=spaced):
            pass
    except csv.Error:
        return is_truncated(sample) and lines.tell() == len(sample)  # the sample ends in a cell
    return True
