"""A typed table, stored or inline, read a column at a time."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import Column, Format
from headwater_models.notices import Notice

LINE_ENDS = "line_ends"


class StoredColumn(Column):
    """A column's metadata. Its cells are stored under `key`, because Polars would treat a
    user's column name such as `*` or `^a.*$` as a pattern."""

    key: str
    spelled: bool = False
    """Whether the cells are also stored as their original text, under `<key>_spelling`."""
    notices: list[Notice] = []

    @property
    def value(self) -> pl.Expr:
        return trimmed(pl.col(self.key)) if self.type == "text" else pl.col(self.key)

    @property
    def text(self) -> pl.Expr:
        return pl.col(f"{self.key}_spelling" if self.spelled else self.key).cast(pl.String)


def trimmed(cells: pl.Expr) -> pl.Expr:
    stripped = cells.str.strip_chars()
    return pl.when(stripped != "").then(stripped)


def quoted(words: Iterable[str], limit: int = 5) -> str:
    """A few short examples for a message."""
    shown = [f"`{word[:40]}…`" if len(word) > 40 else f"`{word}`" for word in words]
    rest = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def unknown_column(name: str, names: list[str], param: str | None) -> InvalidError:
    folded = {known.casefold(): known for known in names}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    advice = f" Did you mean {quoted([folded[close[0]]])}?" if close else ""
    return InvalidError(
        f"There is no column {quoted([name])}.{advice} The columns are {quoted(names, 20)}.",
        code="unknown_column",
        param=param,
    )


@dataclass(frozen=True)
class Table:
    """Methods that return cells block while they read."""

    cells: pl.LazyFrame
    columns: list[StoredColumn]
    rows: int
    format: Format
    file_notices: list[Notice]
    sha256: str | None = None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _by_name(self) -> dict[str, StoredColumn]:
        return {column.name: column for column in self.columns}

    def column(self, name: str, param: str | None = None) -> StoredColumn:
        if name in self._by_name:
            return self._by_name[name]
        if self.format == "text":
            raise InvalidError(
                f"There is no column {quoted([name])}: the file was read as plain text, with the "
                "one column `text`. If it is a table, upload it with `format=csv`.",
                code="unknown_column",
                param=param,
            )
        raise unknown_column(name, self.names, param)

    def frame(
        self, names: Iterable[str], categorical: Collection[str] = (), param: str | None = None
    ) -> pl.DataFrame:
        """Typed values, with null for missing. A `categorical` column keeps its non-numbers."""
        columns = [self.column(name, param) for name in dict.fromkeys(names)]
        return self.cells.select(
            (self._label(c) if c.stray and c.name in categorical else c.value).alias(c.name)
            for c in columns
        ).collect()

    def texts(self, name: str, param: str | None = None) -> pl.Series:
        """Any column exactly as it was typed, with null for an empty cell."""
        return self._series(self.column(name, param).text)

    def labels(self, name: str, param: str | None = None) -> pl.Series:
        """Any column as trimmed text, with null for missing."""
        return self._series(self._label(self.column(name, param)))

    def numbers(self, name: str, param: str | None = None) -> pl.Series:
        column = self.column(name, param)
        if column.type == "text" and column.missing < self.rows:
            raise InvalidError(
                f"Column {quoted([name])} holds text, and numbers are needed here. Choose another, "
                "or upload the file with `as_number` set to this column.",
                code="not_numeric",
                param=param,
            )
        return self._series(column.value.cast(pl.Float64, strict=False))

    def corpus(self, name: str | None = None) -> str:
        """A plain-text file's exact text, or else a column's cells, one a line."""
        lines = self.column(name or "text", "text_column").text
        if self.format == "text":
            lines = lines.fill_null("") + pl.col(LINE_ENDS)
        else:
            lines = lines.drop_nulls() + "\n"
        return str(self._series(lines.str.join("")).item())

    def notices(self, names: Iterable[str]) -> list[Notice]:
        """The notices of the file and of these columns."""
        columns = [self.column(name) for name in dict.fromkeys(names)]
        return self.file_notices + [notice for column in columns for notice in column.notices]

    def slice(self, offset: int, length: int) -> "Table":
        offset = min(offset, self.rows)
        length = min(length, self.rows - offset)
        return replace(self, cells=self.cells.slice(offset, length), rows=length)

    def _series(self, cells: pl.Expr) -> pl.Series:
        return self.cells.select(cells).collect().to_series()

    @staticmethod
    def _label(column: StoredColumn) -> pl.Expr:
        label = trimmed(column.text)
        if column.type == "text":
            return label
        marks = [mark for mark in MISSING_MARKS if mark != "none"]  # a likely name for a class
        return pl.when(label.str.to_lowercase().is_in(marks).not_()).then(label)


# What spreadsheets and statistics packages write for a missing number, in lower case.
MISSING_MARKS = [
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "nil", "missing", "\\n"),
    *("?", ".", "..", "-", "--", "–", "—"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
]
