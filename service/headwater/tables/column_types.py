"""From a column's tally to its type, with a notice wherever another reading was possible."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from headwater.schemas.datasets import ColumnType, ReadOptions
from headwater.tables import numerals
from headwater.tables.numerals import Mark
from headwater.tables.table import quoted
from headwater.tables.tally import Tally
from headwater_models.notices import Notice

STRAY_SHARE = 0.2  # more words than this, and the column is text
MIXED_SHARE = 0.1  # more numbers than this, and a text column gets a notice


@dataclass(frozen=True)
class Plan:
    """How one column's cells become values."""

    type: ColumnType
    tally: Tally
    mark: Mark = "point"
    stray: int = 0
    notices: tuple[Notice, ...] = ()

    @property
    def missing(self) -> int:
        """Among the cells that are not empty."""
        return 0 if self.type == "text" else self.stray + self.tally.marks.total()

    @property
    def spelled(self) -> bool:
        """Whether the values alone would lose how the cells were typed."""
        if self.type == "text":
            return False
        if self.tally.canonical_integers:
            return bool(self.tally.marks)
        return self.stray > 0 or not self.tally.arrived_typed

    def convert(self, cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if self.type == "text":
            return cells.cast(pl.String)
        if self.type == "boolean":
            word = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
            return pl.when(word.is_in(["true", "false"])).then(word == "true")
        if self.tally.canonical_integers:
            return cells.cast(pl.Int64, strict=False)
        numbers = self._parse(cells) if dtype == pl.String else numerals.plain(cells)
        return numbers.cast(pl.Int64) if self.type == "integer" else numbers

    def _parse(self, cells: pl.Expr) -> pl.Expr:
        cells = cells.str.strip_chars()
        plain = numerals.plain(cells)
        if self.mark == "comma" and self.tally.localized:
            plain = pl.when(~cells.str.contains(".", literal=True)).then(plain)
        elif self.tally.all_plain:
            return plain
        tidied = cells if self.tally.all_tidy else numerals.tidy(cells)
        if self.tally.unit:
            tidied = numerals.without_unit(tidied)
        return pl.coalesce(plain, numerals.written(tidied, self.mark))


def plan_columns(tallies: dict[str, Tally], options: ReadOptions, semicolons: bool) -> list[Plan]:
    """`semicolons` separate cells mostly where the comma is the decimal mark."""
    shown = {
        name: _shown_mark(tally, semicolons)
        for name, tally in tallies.items()
        if name not in options.as_text and 2 * tally.readings.total > tally.filled
    }
    marks = {mark for mark in shown.values() if mark}
    elsewhere = marks.pop() if len(marks) == 1 else None
    plans = []
    for name, tally in tallies.items():
        mark = options.decimal or _shown_mark(tally, semicolons)
        doubt = None
        if mark is None:
            mark, doubt = _guess_mark(name, tally, elsewhere, semicolons)
        plans.append(_plan(name, tally, mark, doubt, options))
    return plans


def _shown_mark(tally: Tally, semicolons: bool) -> Mark | None:
    """The decimal mark that the column's own cells leave no doubt about."""
    readings = tally.readings
    if tally.measured:
        return tally.measured if readings.only_point or tally.measured == "comma" else None
    if readings.only_comma > readings.only_point + (0 if semicolons else readings.ambiguous_dotted):
        return "comma"
    return "point" if readings.only_point else None


def _guess_mark(
    name: str, tally: Tally, elsewhere: Mark | None, semicolons: bool
) -> tuple[Mark, Notice | None]:
    readings = tally.readings
    mark: Mark
    if not readings.ambiguous:
        return "point", None
    if tally.measured or readings.ambiguous_dotted > readings.ambiguous_comma:
        mark = "comma" if semicolons and elsewhere == "comma" else "point"
        settled = elsewhere == "point" or (elsewhere is None and not semicolons)
    else:
        mark = elsewhere or ("comma" if semicolons else "point")
        settled = elsewhere == "comma"
    if settled:
        return mark, None
    example = readings.ambiguous_example
    as_fraction = ("." in example) == (mark == "point")
    return mark, Notice(
        "ambiguous_number",
        f"In column {quoted([name])}, the mark in {quoted([example])} was read as "
        f"{'a decimal mark' if as_fraction else 'a thousands separator'}. If that is wrong, "
        f"upload with `decimal={'comma' if mark == 'point' else 'point'}`; "
        f"`decimal={mark}` confirms it.",
    )


def _plan(name: str, tally: Tally, mark: Mark, doubt: Notice | None, options: ReadOptions) -> Plan:
    column = f"Column {quoted([name])}"
    numbers = tally.numbers(mark)
    values = tally.filled - tally.marks.total()
    words = values - numbers
    if name in options.as_text:
        return Plan("text", tally)
    if name not in options.as_number and not tally.measured:
        if tally.booleans and tally.booleans == values:
            return Plan("boolean", tally, notices=_read_as_missing(column, tally))
        if numbers <= words or words > max(2, STRAY_SHARE * values):
            return Plan("text", tally, notices=_kept_as_text(column, tally))
        if tally.zero_padded and tally.is_whole(mark):
            padded = Notice(
                "leading_zeros",
                f"{column} was kept as text, because {quoted([tally.zero_padded])} has a leading "
                "zero. If these are quantities, upload with `as_number` set to this column.",
            )
            return Plan("text", tally, notices=(padded,))
    notices = _read_as_missing(column, tally) + ((doubt,) if doubt else ())
    if tally.unit:
        message = (
            f"{column} was read as numbers, without the unit {quoted([tally.unit])}. "
            "To keep it, upload with `as_text` set to this column."
        )
        notices += (Notice("unit_removed", message),)
    return Plan("integer" if tally.is_whole(mark) else "number", tally, mark, words, notices)


def _read_as_missing(column: str, tally: Tally) -> tuple[Notice, ...]:
    if not tally.marks:
        return ()
    message = (
        f"{column}: {quoted(tally.marks)} in {count(tally.marks.total(), 'row')} was read as "
        "missing. If it is a category, upload with `as_text` set to this column."
    )
    return (Notice("read_as_missing", message),)


def _kept_as_text(column: str, tally: Tally) -> tuple[Notice, ...]:
    notices = []
    numbers = tally.bare.total + tally.with_unit.total
    values = tally.filled - tally.marks.total()
    if numbers > MIXED_SHARE * values:
        message = (
            f"{column} was read as text, though {numbers:,} of its {values:,} values look like "
            "numbers. Upload with `as_number` set to this column to make the others missing, "
            "or with `as_text` to confirm."
        )
        notices.append(Notice("mixed_column", message))
    if tally.marks:
        message = (
            f"{column}: {quoted(tally.marks)} in {count(tally.marks.total(), 'row')} was kept as "
            f"a value. If it means missing, upload with `missing={next(iter(tally.marks))}`."
        )
        notices.append(Notice("kept_as_value", message))
    if alike := _alike(tally.words or set()):
        message = (
            f"{column} holds {quoted(alike)}, which count as different values. "
            "If they are one, spell them alike in the file."
        )
        notices.append(Notice("similar_values", message))
    return tuple(notices)


def _alike(words: set[str]) -> list[str]:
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
