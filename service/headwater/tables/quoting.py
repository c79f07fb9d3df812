"""Detects files in which `"` is an ordinary character. If one text starts with it and a later one
ends with it, a CSV parser reads all the rows between them as one cell."""

import csv
import io
import re
from collections import Counter

from headwater.tables.layout import NO_SEPARATOR, is_truncated
from headwater.tables.rows import Row, Sample

_LINE_END = re.compile(r"\r\n|\r|\n")


class QuoteCheck:
    def __init__(self, sample: str, separator: str) -> None:
        self.sample = sample
        self.separator = separator
        # Spreadsheets end rows with CRLF, and the lines inside a cell with LF.
        self.newline = match[0] if (match := _LINE_END.search(sample)) else "\n"
        # A writer that quotes cells leaves doubled quotes, or one-line cells with a separator.
        mark = re.escape(separator)
        escaped = rf'[^"{mark}\r\n]""|(?:^|{mark})"[^"\r\n{mark}]*{mark}[^"\r\n]*"(?:{mark}|\r?$)'
        self.writer_quotes = '"' in sample and bool(re.search(escaped, sample, re.MULTILINE))

    def is_unquoted_tsv(self, spaced: bool) -> bool:
        """Whether the sample's quotes do not pair up, or pair up across cells."""
        if self.separator != "\t" or '"' not in self.sample:
            return False
        lines = io.StringIO(self.sample, newline="")
        try:
            rows = list(csv.reader(lines, delimiter="\t", strict=True, skipinitialspace=spaced))
        except csv.Error:
            return not (is_truncated(self.sample) and lines.tell() == len(self.sample))
        tabs = Counter(line.count("\t") for line in self.sample.split(self.newline) if "\t" in line)
        if '""' in self.sample or not tabs:
            return False
        return any(self._hidden_rows(row, tabs.most_common(1)[0][0] + 1) for row in rows)

    def hides_rows(self, row: Row, width: int, data: Sample) -> bool:
        """Whether a row that spans lines is more likely several rows."""
        hidden = self._hidden_rows(row, width)
        if len(hidden) < 2:
            return False
        # Texts often hold commas, so with those the lines' other cells must look like data too.
        is_rare_in_text = self.separator in "\t|"
        if is_rare_in_text and not self.writer_quotes:
            return True
        return (is_rare_in_text or not self.writer_quotes) and any(
            all(data.is_typical(at, line[at]) for line in hidden if line[at] != row[at])
            for at in range(min(width, len(row)))
            if self.newline not in row[at]
        )

    def _hidden_rows(self, row: Row, width: int) -> list[list[str]]:
        """The row's lines split without regard to quotes, if each then has `width` cells."""
        if self.separator == NO_SEPARATOR or not any(self.separator in cell for cell in row):
            return []
        lines = self.separator.join(row).split(self.newline)
        rows = [line.split(self.separator) for line in lines if line]
        return rows if all(len(cells) == width for cells in rows) else []
