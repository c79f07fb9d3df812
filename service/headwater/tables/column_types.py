"""Infers each column's type from its statistics, with notices of what was assumed."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from headwater.schemas.datasets import ColumnType, ReadOptions
from headwater.tables import numerals
from headwater.tables.column_stats import ColumnStats
from headwater.tables.numerals import Mark
from headwater.tables.table import quoted
from headwater_models.notices import Notice

STRAY_SHARE = 0.2  # a column with a larger share of non-numbers is text
MIXED_SHARE = 0.1  # a text column with a larger share of numbers gets a notice


@dataclass(frozen=True)
class Plan:
    """How one column's cells become values."""

    type: ColumnType
    stats: ColumnStats
    mark: Mark = "point"
    stray: int = 0
    notices: tuple[Notice, ...] = ()

    @property
    def missing(self) -> int:
        """How many non-empty cells become missing."""
        return 0 if self.type == "text" else self.stray + self.stats.marks.total()

    @property
    def spelled(self) -> bool:
        """Whether the cells' original text must be stored beside their values."""
        if self.type == "text":
            return False
        if self.stats.canonical_integers:
            return bool(self.stats.marks)
        return self.stray > 0 or not self.stats.arrived_typed

    def convert(self, cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if self.type == "text":
            return cells.cast(pl.String)
        if self.type == "boolean":
            word = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
            return pl.when(word.is_in(["true", "false"])).then(word == "true")
        if self.stats.canonical_integers:
            return cells.cast(pl.Int64, strict=False)
        numbers = self._parse(cells) if dtype == pl.String else numerals.plain(cells)
        return numbers.cast(pl.Int64) if self.type == "integer" else numbers

    def _parse(self, cells: pl.Expr) -> pl.Expr:
        cells = cells.str.strip_chars()
        plain = numerals.plain(cells)
        if self.mark == "comma" and self.stats.localized:
            plain = pl.when(~cells.str.contains(".", literal=True)).then(plain)
        elif self.stats.all_plain:
            return plain
        tidied = cells if self.stats.all_tidy else numerals.tidy(cells)
        if self.stats.unit:
            tidied = numerals.without_unit(tidied)
        return pl.coalesce(plain, numerals.written(tidied, self.mark))


def plan_columns(
    all_stats: dict[str, ColumnStats], options: ReadOptions, semicolons: bool
) -> list[Plan]:
    """Semicolon-separated files mostly come from locales with a decimal comma."""
    shown = {
        name: _evident_mark(stats, semicolons)
        for name, stats in all_stats.items()
        if name not in options.as_text and 2 * stats.counts.total > stats.filled
    }
    marks = {mark for mark in shown.values() if mark}
    elsewhere = marks.pop() if len(marks) == 1 else None
    plans = []
    for name, stats in all_stats.items():
        mark = options.decimal or _evident_mark(stats, semicolons)
        doubt = None
        if mark is None:
            mark, doubt = _guess_mark(name, stats, elsewhere, semicolons)
        plans.append(_plan(name, stats, mark, doubt, options))
    return plans


def _evident_mark(stats: ColumnStats, semicolons: bool) -> Mark | None:
    """The decimal mark, if the column's own cells determine it."""
    counts = stats.counts
    if stats.measured:
        return stats.measured if counts.only_point or stats.measured == "comma" else None
    if counts.only_comma > counts.only_point + (0 if semicolons else counts.ambiguous_dotted):
        return "comma"
    return "point" if counts.only_point else None


def _guess_mark(
    name: str, stats: ColumnStats, elsewhere: Mark | None, semicolons: bool
) -> tuple[Mark, Notice | None]:
    counts = stats.counts
    mark: Mark
    if not counts.ambiguous:
        return "point", None
    if stats.measured or counts.ambiguous_dotted > counts.ambiguous_comma:
        mark = "comma" if semicolons and elsewhere == "comma" else "point"
        settled = elsewhere == "point" or (elsewhere is None and not semicolons)
    else:
        mark = elsewhere or ("comma" if semicolons else "point")
        settled = elsewhere == "comma"
    if settled:
        return mark, None
    example = counts.ambiguous_example
    as_fraction = ("." in example) == (mark == "point")
    return mark, Notice(
        "ambiguous_number",
        f"In column {quoted([name])}, the mark in {quoted([example])} was read as "
        f"{'a decimal mark' if as_fraction else 'a thousands separator'}. If that is wrong, "
        f"upload with `decimal={'comma' if mark == 'point' else 'point'}`; "
        f"`decimal={mark}` confirms it.",
    )


def _plan(
    name: str, stats: ColumnStats, mark: Mark, doubt: Notice | None, options: ReadOptions
) -> Plan:
    column = f"Column {quoted([name])}"
    numbers = stats.numbers(mark)
    values = stats.filled - stats.marks.total()
    words = values - numbers
    if name in options.as_text:
        return Plan("text", stats)
    if name not in options.as_number and not stats.measured:
        if stats.booleans and stats.booleans == values:
            return Plan("boolean", stats, notices=_read_as_missing(column, stats))
        if numbers <= words or words > max(2, STRAY_SHARE * values):
            return Plan("text", stats, notices=_kept_as_text(column, stats))
        if stats.zero_padded and stats.is_whole(mark):
            padded = Notice(
                "leading_zeros",
                f"{column} was kept as text, because {quoted([stats.zero_padded])} has a leading "
                "zero. If these are quantities, upload with `as_number` set to this column.",
            )
            return Plan("text", stats, notices=(padded,))
    notices = _read_as_missing(column, stats) + ((doubt,) if doubt else ())
    if stats.unit:
        message = (
            f"{column} was read as numbers, without the unit {quoted([stats.unit])}. "
            "To keep it, upload with `as_text` set to this column."
        )
        notices += (Notice("unit_removed", message),)
    return Plan("integer" if stats.is_whole(mark) else "number", stats, mark, words, notices)


def _read_as_missing(column: str, stats: ColumnStats) -> tuple[Notice, ...]:
    if not stats.marks:
        return ()
    message = (
        f"{column}: {quoted(stats.marks)} in {count(stats.marks.total(), 'row')} was read as "
        "missing. If it is a category, upload with `as_text` set to this column."
    )
    return (Notice("read_as_missing", message),)


def _kept_as_text(column: str, stats: ColumnStats) -> tuple[Notice, ...]:
    notices = []
    numbers = stats.bare.total + stats.with_unit.total
    values = stats.filled - stats.marks.total()
    if numbers > MIXED_SHARE * values:
        message = (
            f"{column} was read as text, though {numbers:,} of its {values:,} values look like "
            "numbers. Upload with `as_number` set to this column to make the others missing, "
            "or with `as_text` to confirm."
        )
        notices.append(Notice("mixed_column", message))
    if stats.marks:
        message = (
            f"{column}: {quoted(stats.marks)} in {count(stats.marks.total(), 'row')} was kept as "
            f"a value. If it means missing, upload with `missing={next(iter(stats.marks))}`."
        )
        notices.append(Notice("kept_as_value", message))
    if similar := _similar_values(stats.words or set()):
        message = (
            f"{column} holds {quoted(similar)}, which count as different values. "
            "If they are one, spell them the same in the file."
        )
        notices.append(Notice("similar_values", message))
    return tuple(notices)


def _similar_values(words: set[str]) -> list[str]:
    """Values that differ only in case, spacing, Unicode form or a full stop."""
    spellings = defaultdict(list)
    for word in sorted(word for word in words if len(word) <= 100):
        folded = unicodedata.normalize("NFKC", word).casefold()
        spellings[" ".join(folded.rstrip(".").split())].append(word)
    return next((found for found in spellings.values() if len(found) > 1), [])


def stray_notice(name: str, stray: int, examples: list[tuple[int, str]]) -> Notice:
    shown = ", ".join(f"{quoted([cell])} in row {row:,}" for row, cell in examples)
    return Notice(
        "stray_values",
        f"Column {quoted([name])} holds numbers, so {count(stray, 'other value')} became missing "
        f"({shown}). Correct the file, list such values in `missing`, or upload with `as_text` "
        "set to this column.",
    )


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
