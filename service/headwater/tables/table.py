"""A typed table, stored or inline, read a column at a time."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headwater.errors import InvalidError
from headwater.schemas.datasets import Column, DateOrder, Format
from headwater.tables.doubts import Doubt, Use
from headwater.tables.levels import (
    EXACT_INTEGERS,
    Codes,
    alphabetical,
    encode,
    level_name,
    numbers_first,
)
from headwater.tables.spellings import merged_spellings
from headwater_models.notices import Notice

LINE_ENDS = "line_ends"


class StoredColumn(Column):
    """A column's metadata. Its cells are stored under `key`, because Polars would treat a
    user's column name such as `*` or `^a.*$` as a pattern."""

    key: str
    spelled: bool = False
    """Whether the cells are also stored as their original text, under `<key>_spelling`."""
    notices: list[Notice] = []
    doubts: list[Doubt] = []
    unit: str | None = None
    decimal_comma: bool = False
    categories: list[str] | None = None
    """The levels in order, if the file declares the column categorical. Empty for no order."""
    is_list: bool = False
    """Whether the cells were lists, whose items are joined by `|`."""
    spellings: Literal["merge", "keep"] | None = None
    """What the upload's options say about values such as `Yes` and `yes`."""
    date_order: DateOrder | None = None

    @property
    def value(self) -> pl.Expr:
        return trimmed(pl.col(self.key)) if self.type == "text" else pl.col(self.key)

    @property
    def text(self) -> pl.Expr:
        return pl.col(f"{self.key}_spelling" if self.spelled else self.key).cast(pl.String)

    @property
    def label(self) -> pl.Expr:
        """The trimmed text, with null for missing."""
        if self.type == "text":
            return self.value
        label = trimmed(self.text)
        marks = [mark for mark in MISSING_MARKS if mark != "none"]  # a likely name for a class
        return pl.when(label.str.to_lowercase().is_in(marks).not_()).then(label)


def trimmed(cells: pl.Expr) -> pl.Expr:
    stripped = cells.str.strip_chars()
    return pl.when(stripped != "").then(stripped)


def quoted(words: Iterable[str], limit: int = 5) -> str:
    """A few short examples for a message."""
    shown = [f"`{word[:40]}…`" if len(word) > 40 else f"`{word}`" for word in words]
    rest = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def quoted_cells(column: str | None, cells: Iterable[tuple[int, str]]) -> str:
    """Cells with their rows, for a message."""
    shown = ", ".join(f"{quoted([cell])} in row {row:,}" for row, cell in cells)
    return shown if column is None else f"{shown} of column {quoted([column])}"


def unknown_column(
    name: str, names: list[str], param: str | None, advice: str = ""
) -> InvalidError:
    folded = {known.casefold(): known for known in names}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    hint = f" Did you mean {quoted([folded[close[0]]])}?" if close else ""
    return InvalidError(
        f"There is no column {quoted([name])}.{hint} The columns are {quoted(names, 20)}.{advice}",
        code="unknown_column",
        param=param,
    )


@dataclass(frozen=True)
class Table:
    """Methods that return cells block while they read, and raise if a doubt affects them."""

    cells: pl.LazyFrame
    columns: list[StoredColumn]
    rows: int
    format: Format
    file_notices: list[Notice]
    sha256: str | None = None
    doubts: list[Doubt] = field(default_factory=list)
    """Those that concern every column."""
    inline: bool = False
    checked: bool = True
    ignored_doubt: str | None = None
    used_rows: NDArray[np.bool_] | None = None
    read_options: dict[str, Any] | None = None
    """Those that its upload gave, until it is stored."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _by_name(self) -> dict[str, StoredColumn]:
        return {column.name: column for column in self.columns}

    def column(self, name: str, param: str | None = None) -> StoredColumn:
        if name in self._by_name:
            return self._by_name[name]
        advice = ""
        if self.format == "text":
            advice = " The file was read as plain text. If it is a table, upload with `format=csv`."
        elif any(notice.code == "no_header" for notice in self.file_notices):
            advice = " If the file's first row holds the names, upload it with `header_row=1`."
        raise unknown_column(name, self.names, param, advice)

    def unchecked(self) -> "Table":
        """The same table, whose methods ignore doubts. For showing cells, not for computing."""
        return replace(self, checked=False)

    def ignoring(self, code: str) -> "Table":
        """The same table, for a caller that deals with one kind of doubt itself."""
        return replace(self, ignored_doubt=code)

    def using(self, rows: NDArray[np.bool_]) -> "Table":
        """The same table, for a caller that uses only these rows. Doubts about others lapse."""
        return replace(self, used_rows=None if rows.all() else rows)

    def check(self, name: str, use: Use, param: str | None = None) -> StoredColumn:
        """The column, unless a doubt affects this use of it."""
        column = self.column(name, param)
        for doubt in [*column.doubts, *self.doubts] if self.checked else []:
            if use in doubt.uses and self._applies(doubt, column):
                inline = " Inline `rows` take no upload options: correct them, or upload them."
                message = doubt.message + inline * self.inline
                raise InvalidError(message, code=doubt.code, param=doubt.option or param)
        return column

    def is_categorical(self, name: str, param: str | None = None) -> bool:
        """Whether the column holds categories, for a request that does not say."""
        return self.check(name, "type", param).type in ("text", "boolean")

    def frame(self, names: Iterable[str]) -> pl.DataFrame:
        """Typed values, with null for missing."""
        columns = (
            self.check(name, "category" if self.column(name).type == "text" else "number")
            for name in dict.fromkeys(names)
        )
        return self.cells.select(column.value.alias(column.name) for column in columns).collect()

    def texts(self, name: str, param: str | None = None) -> pl.Series:
        """Any column exactly as it was typed, with null for an empty cell."""
        return self._series(self.check(name, "text", param).text)

    def labels(self, name: str, param: str | None = None) -> pl.Series:
        """Any column as trimmed text, with null for missing. Equal whole numbers (`1`, `1.0`)
        get one spelling, and so do equal booleans."""
        column = self.check(name, "category", param)
        labels = self._series(column.label)
        if column.type == "text" or not column.spelled:
            return labels
        counts = dict(labels.drop_nulls().alias("label").value_counts().iter_rows())
        equal = {k: n for k, n in counts.items() if _WHOLE_OR_BOOLEAN.fullmatch(k)}
        return labels.replace(merged) if (merged := merged_spellings(equal)) else labels

    def codes(self, name: str, param: str | None = None) -> tuple[Codes, tuple[str, ...]]:
        """Each row's position among the column's levels, and the levels: in their declared order,
        or numbers by value and texts without regard to case."""
        column = self.check(name, "category", param)
        cells = self._series(column.value)
        values = cells.drop_nulls().unique()
        if column.type == "text" and column.categories is None:
            values = alphabetical(values)
        elif column.stray or (cells.dtype.is_float() and (values.abs() >= EXACT_INTEGERS).any()):
            cells = self._exact_levels(column, cells, param)
            values = pl.Series(numbers_first(cells.drop_nulls().unique().to_list()))
        elif column.type == "text":
            declared = {level.strip(): at for at, level in enumerate(column.categories or [])}
            levels = sorted(numbers_first(values.to_list()), key=lambda v: declared.get(v, np.inf))
            values = pl.Series(levels, dtype=pl.String)
        else:
            return encode(cells, values.sort()), tuple(map(level_name, values.sort()))
        return encode(cells, values), tuple(values)

    def categories(self, name: str, param: str | None = None) -> tuple[pl.Series, tuple[str, ...]]:
        """As `codes`, but with each row's level itself, and null for missing."""
        codes, levels = self.codes(name, param)
        return pl.Series([*levels, None], dtype=pl.String).gather(codes), levels

    def numbers(self, name: str, param: str | None = None) -> pl.Series:
        column = self.check(name, "number", param)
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
        lines = self.check(name or "text", "text", "text_column").text
        if self.format == "text":
            lines = lines.fill_null("") + pl.col(LINE_ENDS)
        else:
            lines = lines.drop_nulls() + "\n"
        return str(self._series(lines.str.join("")).item())

    def notices(self, names: Iterable[str]) -> list[Notice]:
        """The notices of the file and of these columns."""
        columns = [self.column(name) for name in dict.fromkeys(names)]
        return self.file_notices + [notice for column in columns for notice in column.notices]

    def upload_notices(self) -> list[Notice]:
        """Every notice, and then every doubt."""
        doubts = [*self.doubts, *(doubt for column in self.columns for doubt in column.doubts)]
        return self.notices(self.names) + [doubt.notice for doubt in doubts]

    def slice(self, offset: int, length: int) -> "Table":
        offset = min(offset, self.rows)
        length = min(length, self.rows - offset)
        return replace(self, cells=self.cells.slice(offset, length), rows=length, used_rows=None)

    def _series(self, cells: pl.Expr) -> pl.Series:
        return self.cells.select(cells).collect().to_series()

    def _applies(self, doubt: Doubt, column: StoredColumn) -> bool:
        """Whether the rows in use include some that the doubt is about."""
        used, text = self.used_rows, trimmed(column.text)
        if doubt.code == self.ignored_doubt:
            return False
        if doubt.non_numbers:
            says_missing = text.str.to_lowercase().is_in(MISSING_MARKS + UNKNOWN_WORDS)
            affected = column.value.is_null() & ~says_missing
        elif doubt.cells and used is not None:
            affected = text.is_in(doubt.cells)
        elif doubt.rows and used is not None:
            return bool(0 < used[np.array(doubt.rows) - 1].sum() < used.sum())
        else:
            return True
        found = self._series(affected.fill_null(False)).to_numpy()
        return bool((found if used is None else found[used]).any())

    def _exact_levels(
        self, column: StoredColumn, values: pl.Series, param: str | None
    ) -> pl.Series:
        """A number column's levels as text, with its non-numbers, and every digit of long ids."""
        labels = self._series(column.label)
        pairs = pl.DataFrame({"label": labels, "value": values}).drop_nulls("label")
        names = {}
        for label, value in pairs.unique(maintain_order=True).iter_rows():
            inexact = isinstance(value, float) and abs(value) >= EXACT_INTEGERS
            if inexact and self.checked and re.search(r"[.,][0-9]{4,}[1-9]0*[eE]", label):
                raise InvalidError(
                    f"Column {quoted([column.name])} holds {quoted([label])}, which looks like a "
                    "long id that was rounded, so distinct ids may have merged. Write the ids as "
                    "text, or upload with `as_text` set to this column if they are exact.",
                    code="rounded_ids",
                    param=param or "as_text",
                )
            is_id = inexact and label.lstrip("+-").isdigit()
            names[label] = label if value is None or is_id else level_name(value)
        return labels.replace(names)


_WHOLE_OR_BOOLEAN = re.compile(r"[+-]?[0-9]+(\.0*)?|true|false", re.IGNORECASE)

# What spreadsheets and statistics packages write for a missing number, in lower case.
MISSING_MARKS = [
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "nil", "missing", "\\n"),
    *("?", ".", "..", "-", "--", "–", "—"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!"),
    *("#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data"),
]
# What people write for a missing number. Unlike the markers, these are levels of a category.
UNKNOWN_WORDS = [
    *("unknown", "unk", "not known", "n/k", "don't know", "dk", "refused", "no answer", "no data"),
    *("not available", "not applicable", "not recorded", "not measured", "not reported"),
    *("not stated", "tbd", "pending", "undefined", "error", "k.a.", "unbekannt", "inconnu"),
]
