"""Infers each column's type from its statistics, with notices and doubts."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from headwater.schemas.datasets import ColumnType, ReadOptions
from headwater.tables import numerals
from headwater.tables.cell_kinds import Kind
from headwater.tables.column_stats import NUMBERS, CellGroup, ColumnStats, are_integers
from headwater.tables.decimal_marks import FileStyle, choose_mark, file_style, is_currency
from headwater.tables.doubts import Doubt
from headwater.tables.missing_markers import marker_doubt, meaning_of
from headwater.tables.numerals import Mark
from headwater.tables.spellings import padding_matters, similar_groups
from headwater.tables.table import quoted, quoted_cells
from headwater_models.notices import Notice

STRAY_SHARE = 0.2  # a column with a larger share of non-numbers is text
MIXED_SHARE = 0.1  # a text column with a larger share of numbers may be meant as numbers
FEW_LEVELS = 20  # a column with more holds categories only if its values repeat
_CENSORED = re.compile(r"[<>≤≥]=? ?[0-9.,]+$")
_ATTACHED_UNIT = re.compile(r"[0-9][0-9.,]*(?:[kmc]?[gml]|lbs?|oz|k|h|min|m?s)", re.IGNORECASE)
_MISSING_CODE = re.compile(r"-(9{3,})(?:[.,]0+)?")


@dataclass(frozen=True)
class Plan:
    """How one column's cells become values."""

    type: ColumnType
    stats: ColumnStats
    mark: Mark = "point"
    notices: tuple[Notice, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    replacements: Mapping[str, str | None] = field(default_factory=dict)
    """For a text column: cells that become missing, or take another spelling."""

    @property
    def is_numeric(self) -> bool:
        return self.type in ("number", "integer")

    @property
    def stray(self) -> int:
        if not self.is_numeric:
            return 0
        return self.stats.non_numbers(self.mark).count + self.stats.cells(Kind.UNKNOWN).count

    @property
    def missing(self) -> int:
        """How many non-empty cells become missing."""
        markers = self.stats.markers
        if self.type == "text":
            return sum(markers[cell] for cell, value in self.replacements.items() if value is None)
        return self.stray + markers.total()

    @property
    def spelled(self) -> bool:
        """Whether the cells' original text must be stored beside their values."""
        if self.type == "text":
            return bool(self.replacements)
        if self.is_numeric and self.stats.cells(*NUMBERS).canonical_integers:
            return self.missing > 0
        return self.stray > 0 or not self.stats.arrived_typed

    def convert(self, cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        text = cells.cast(pl.String)
        if self.type == "text":
            if not self.replacements:
                return text
            return text.str.strip_chars().replace(dict(self.replacements))
        if self.type == "boolean":
            word = text.str.strip_chars().str.to_lowercase()
            return pl.when(word.is_in(["true", "false"])).then(word == "true")
        if self.stats.cells(*NUMBERS).canonical_integers:
            return cells.cast(pl.Int64, strict=False)
        numbers = self._parse(cells) if dtype == pl.String else numerals.plain(cells)
        return numbers.cast(pl.Int64) if self.type == "integer" else numbers

    def _parse(self, cells: pl.Expr) -> pl.Expr:
        stats, cells = self.stats, cells.str.strip_chars()
        found, plain = stats.cells(*NUMBERS), numerals.plain(cells)
        if self.mark == "comma" and stats.localized:
            plain = pl.when(~cells.str.contains(".", literal=True)).then(plain)
        elif found.plain:
            return plain
        tidied = cells if found.tidy else numerals.tidy(cells)
        if stats.unit:
            tidied = numerals.without_unit(tidied)
        return pl.coalesce(plain, numerals.written(tidied, self.mark))


def plan_columns(
    columns: Mapping[str, ColumnStats],
    options: ReadOptions,
    separator: str | None,
    categorical: Collection[str] = (),
) -> list[Plan]:
    """`columns` are by name. The `categorical` ones are categories by the file's own schema."""
    as_number = set(options.as_number)
    as_text = set(options.as_text) | (set(categorical) - as_number)
    inferred = {name: stats for name, stats in columns.items() if name not in as_text}
    style = file_style(inferred.values(), separator)
    plans = {
        name: _plan(name, stats, style, options.decimal, name in as_number)
        for name, stats in inferred.items()
    }
    in_numbers = {m for plan in plans.values() if plan.type != "text" for m in plan.stats.markers}
    merged = set(options.merge_spellings)
    for name, plan in plans.items():
        if plan.type == "text":
            plans[name] = plan = _with_composed_accents(_with_markers(name, plan, in_numbers))
        if name not in merged and plan.type != "boolean":
            plans[name] = replace(plan, doubts=plan.doubts + _similar_values(name, plan))
    return [plans.get(name) or Plan("text", stats) for name, stats in columns.items()]


def _plan(
    name: str, stats: ColumnStats, style: FileStyle, decimal: Mark | None, as_number: bool
) -> Plan:
    mark, ambiguous = choose_mark(name, stats, style, decimal)
    numbers, others = stats.numbers(mark), stats.non_numbers(mark)
    if not (as_number or stats.measured):
        booleans = stats.cells(Kind.BOOLEAN).count
        if booleans and booleans + stats.markers.total() == stats.cells().count:
            return Plan("boolean", stats, notices=_read_as_missing(name, stats.markers))
        if others.count >= numbers.count or is_mostly_text(numbers.count, others.count):
            return Plan("text", stats, doubts=_mixed_column(name, stats, others))
        if numbers.zero_padded and not numbers.is_fractional(mark):
            codes = padding_matters(stats.levels or ())
            return Plan("text", stats, doubts=() if codes else (leading_zeros(name),))
    notices = _read_as_missing(name, stats.markers)
    doubts: tuple[Doubt, ...] = (ambiguous,) if ambiguous else ()
    dropped = stats.cells(Kind.UNKNOWN) + (others if as_number else CellGroup())
    if dropped.count:
        message = (
            f"{count(dropped.count, 'cell')} without a number became missing: "
            f"{quoted_cells(name, dropped.examples)}."
        )
        notices += (Notice("read_as_missing", message),)
    if stats.unit:
        message = f"Column {quoted([name])} was read as numbers in the unit {quoted([stats.unit])}."
        notices += (Notice("unit_removed", message),)
    if not as_number:
        doubts += _non_numbers(name, others) + _zero_words(name, stats) + _mixed_units(name, stats)
        doubts += _missing_codes(name, stats)
    return Plan(
        "integer" if are_integers(numbers, mark) else "number", stats, mark, notices, doubts
    )


def is_mostly_text(numbers: int, others: int) -> bool:
    return others > max(2, STRAY_SHARE * (numbers + others))


def _read_as_missing(name: str, markers: Mapping[str, int]) -> tuple[Notice, ...]:
    message = (
        f"Column {quoted([name])}: {quoted(markers)} in {count(sum(markers.values()), 'row')} was "
        "read as missing. If it is a category, upload with `as_text` set to this column."
    )
    return (Notice("read_as_missing", message),) if markers else ()


def _non_numbers(name: str, others: CellGroup) -> tuple[Doubt, ...]:
    message = (
        f"{count(others.count, 'cell')} among numbers cannot be read as one: "
        f"{quoted_cells(name, others.examples)}. Leaving out those rows could bias a result. "
        "Correct them, or upload with `as_number` set to this column to make them missing."
    )
    if others.examples and others.examples[0][0] == 1:
        message += " If row 1 holds units or descriptions, upload with `skip_first=1`."
    doubt = Doubt("stray_values", message, "as_number", uses=("number",), non_numbers=True)
    return (doubt,) if others.count else ()


def _zero_words(name: str, stats: ColumnStats) -> tuple[Doubt, ...]:
    """`None` is how Python prints a missing value, but `none` and `nil` may mean 0."""
    words = tuple(m for m in stats.markers if m.lower() in ("none", "nil") and m != "None")
    message = (
        f"Column {quoted([name])} holds {quoted(words)} among numbers, which may mean zero. "
        "Write 0, or upload with that word in `missing`."
    )
    return (Doubt("stray_values", message, "missing", ("number",), words),) if words else ()


def _missing_codes(name: str, stats: ColumnStats) -> tuple[Doubt, ...]:
    """`-999` is a common code for a missing value, and plain to see if no number is near it."""
    codes = tuple(sorted(stats.low_cells))
    if not codes or not all(map(_MISSING_CODE.fullmatch, codes)):
        return ()
    message = (
        f"Column {quoted([name])} holds {quoted(codes)}, which may be a code for a missing value. "
        f"Upload with `missing={codes[0]}` if it is, or with `as_number` set to this column if not."
    )
    wholes = [re.split("[.,]", code)[0] for code in codes]
    as_stored = (*codes, *wholes, *(f"{whole}.0" for whole in wholes))
    return (Doubt("missing_code", message, "missing", ("number",), as_stored),)


def _mixed_units(name: str, stats: ColumnStats) -> tuple[Doubt, ...]:
    """Numbers without the unit may be on another scale: `0.03` among `2%`, `900` among `1.2 k`."""
    bare, unit = stats.cells(*NUMBERS, has_unit=False), stats.unit
    if not unit or not bare.largest or is_currency(unit):
        return ()
    marked = stats.cells(has_unit=True)
    if unit != "%" and marked.smallest / 10 < bare.smallest and bare.largest < 10 * marked.largest:
        return ()
    return (mixed_units(name, unit, bare.examples),)


def mixed_units(name: str, unit: str, examples: Collection[tuple[int, str]]) -> Doubt:
    message = (
        f"{quoted_cells(name, examples)} may be on another scale than the cells in "
        f"{quoted([unit])}. Write the unit in every cell, or upload with `as_number` set to this "
        "column if they are all in that unit."
    )
    return Doubt("mixed_units", message, "as_number", uses=("number",))


def _mixed_column(name: str, stats: ColumnStats, others: CellGroup) -> tuple[Doubt, ...]:
    numbers, levels = stats.cells(*NUMBERS).count, stats.levels or ()
    mixed = numbers > max(1, MIXED_SHARE * (numbers + stats.cells(Kind.WORD).count))
    censored = numbers and any(map(_CENSORED.match, levels))
    measures = sum(bool(_ATTACHED_UNIT.fullmatch(level)) for level in levels)
    if not (mixed or censored or measures > max(1, len(levels) / 2)):
        return ()
    return (mixed_column(name, f", such as {quoted_cells(None, others.examples)}"),)


def mixed_column(name: str, examples: str = "") -> Doubt:
    message = (
        f"Column {quoted([name])} has numbers that cannot all be read{examples}. Correct them, or "
        "upload with `as_number` set to this column to make them missing. If the values are "
        "categories, use `factor()` in the formula, or upload with `as_text`."
    )
    return Doubt("mixed_column", message, "as_number", uses=("type", "number"))


def leading_zeros(name: str) -> Doubt:
    message = (
        f"Column {quoted([name])} has numbers with leading zeros, which may be codes or "
        "quantities. For quantities, upload with `as_number` set to this column. For codes, use "
        "`factor()` in the formula, or upload with `as_text`."
    )
    return Doubt("leading_zeros", message, "as_number", uses=("type", "number"))


def _with_markers(name: str, plan: Plan, in_numbers: Collection[str]) -> Plan:
    stats = plan.stats
    if not stats.markers:
        return plan
    levels = (stats.levels or set()) - set(stats.markers)
    meanings = {m: meaning_of(m, levels, in_numbers, not stats.localized) for m in stats.markers}
    missing = {m: stats.markers[m] for m, meaning in meanings.items() if meaning == "missing"}
    doubtful = [marker for marker, meaning in meanings.items() if meaning == "doubtful"]
    if stats.levels is None:  # among so many values, one `.` is just another text
        doubtful = [marker for marker in doubtful if stats.markers[marker] > 1]
    return replace(
        plan,
        replacements=dict.fromkeys(missing),
        notices=_read_as_missing(name, missing),
        doubts=plan.doubts + ((marker_doubt(name, doubtful),) if doubtful else ()),
    )


def _with_composed_accents(plan: Plan) -> Plan:
    """`é` as one code point and as two is the same text, so a column with both needs no option."""
    levels = plan.stats.levels or set()
    forms = ((level, unicodedata.normalize("NFC", level)) for level in levels)
    twins = {level: form for level, form in forms if form != level and form in levels}
    return replace(plan, replacements={**plan.replacements, **twins})


def _similar_values(name: str, plan: Plan) -> tuple[Doubt, ...]:
    stats = plan.stats
    levels = (stats.levels or set()) - set(plan.replacements)
    if plan.is_numeric:  # equal numbers are one level already
        words = levels - set(stats.markers) if plan.stray else ()
        levels = {word for word in words if not numerals.is_numeral(word)}
    if len(levels) > max(FEW_LEVELS, 0.9 * stats.cells().count):
        return ()
    groups = similar_groups(levels)
    return (similar_values(name, groups),) if groups else ()


def similar_values(name: str, groups: list[list[str]]) -> Doubt:
    message = (
        f"Column {quoted([name])} holds {quoted(groups[0])}, which may be one value. Spell them "
        "the same, or upload with `merge_spellings` set to this column to merge such values, or "
        "with `as_text` to keep them apart."
    )
    cells = tuple(cell for group in groups for cell in group)
    return Doubt("similar_values", message, "merge_spellings", uses=("category",), cells=cells)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
