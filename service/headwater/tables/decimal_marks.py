"""Chooses each column's decimal mark, and doubts `1.250` where the file does not settle it."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from headwater.tables.cell_kinds import Kind
from headwater.tables.column_stats import NUMBERS, CellGroup, ColumnStats
from headwater.tables.doubts import Doubt
from headwater.tables.numerals import Mark
from headwater.tables.table import quoted_cells

HUNDREDS = 100  # numbers this large are at home beside thousands


@dataclass(frozen=True)
class FileStyle:
    """What the whole file says about its decimal mark."""

    separator: str | None
    mark: Mark | None
    """The mark of the columns that show one, if they agree."""


def file_style(columns: Iterable[ColumnStats], separator: str | None) -> FileStyle:
    numeric = (c for c in columns if 2 * c.numerals(*NUMBERS).count > c.cells().count)
    marks = {mark for stats in numeric if (mark := _evident_mark(stats, separator))}
    return FileStyle(separator, marks.pop() if len(marks) == 1 else None)


def choose_mark(
    name: str, stats: ColumnStats, style: FileStyle, asked: Mark | None
) -> tuple[Mark, Doubt | None]:
    points, commas = stats.numerals(Kind.AMBIGUOUS_POINT), stats.numerals(Kind.AMBIGUOUS_COMMA)
    evident = _evident_mark(stats, style.separator)
    mark: Mark
    if not stats.localized and asked != "point" and _are_padded_thousands(stats, points):
        message = (
            f"The point in {quoted_cells(name, points.examples)} may group thousands, which this "
            "format does not allow. Remove it, or upload with `decimal=point` if it is a decimal."
        )
        return asked or evident or "point", _doubt(message)
    if asked or not (points.count or commas.count):
        return asked or evident or "point", None
    if evident:
        mark, settled = evident, _suit_the_column(stats, evident, style)
    elif points.count and commas.count:
        mark, settled = "point", False
    elif points.count:
        mark, settled = _mark_for_points(stats, points, style)
    else:
        mark, settled = _mark_for_commas(stats, commas, style)
    message = (
        f"The mark in {quoted_cells(name, (points + commas).examples)} could be a decimal mark or "
        "group thousands. Upload with `decimal=point` if `1.250` is 1¼ and `1,250` is 1250, or "
        "with `decimal=comma` for the reverse."
    )
    return mark, None if settled else _doubt(message)


def is_currency(unit: str | None) -> bool:
    return bool(unit) and all(unicodedata.category(letter) == "Sc" for letter in unit or "")


def _doubt(message: str) -> Doubt:
    return Doubt("ambiguous_number", message, "decimal", uses=("number",))


def _evident_mark(stats: ColumnStats, separator: str | None) -> Mark | None:
    """The decimal mark, if the column's own cells determine it."""
    points, commas = stats.numerals(Kind.POINT).count, stats.numerals(Kind.COMMA).count
    if stats.measured:
        return stats.measured if points or stats.measured == "comma" else None
    # Semicolon-separated files mostly come from locales with a decimal comma.
    likely_points = 0 if separator == ";" else stats.numerals(Kind.AMBIGUOUS_POINT).count
    if commas > points + likely_points:
        return "comma"
    return "point" if points else None


def _suit_the_column(stats: ColumnStats, mark: Mark, style: FileStyle) -> bool:
    """False for `3.125` among `2,5` and `4,75`: a slip of the mark is as likely as 3125."""
    if not stats.localized or (mark == "point" and style.separator == ","):
        return True
    thousands = stats.numerals(Kind.AMBIGUOUS_POINT if mark == "comma" else Kind.AMBIGUOUS_COMMA)
    others = stats.numerals(Kind.NUMBER, Kind.POINT, Kind.COMMA)
    return not thousands.count or others.largest >= HUNDREDS


def _are_padded_thousands(stats: ColumnStats, ambiguous: CellGroup) -> bool:
    """A writer that prints `990` without decimals would not print `1.250` for 1.25."""
    return ambiguous.ends_in_zero and _whole_numbers_exceed(stats, ambiguous, ambiguous.largest)


def _whole_numbers_exceed(stats: ColumnStats, ambiguous: CellGroup, size: float) -> bool:
    """Whether the column's other numbers are all whole, and reach past `size` or the hundreds."""
    others = stats.numerals(Kind.NUMBER, Kind.POINT, Kind.COMMA)
    if others.fractional_with_point or others.fractional_with_comma:
        return False
    return others.largest > min(size, max(HUNDREDS - 1, 10 * ambiguous.smallest))


def _look_like_thousands(stats: ColumnStats, ambiguous: CellGroup) -> bool:
    far_smaller = _whole_numbers_exceed(stats, ambiguous, float("inf"))
    return far_smaller or _are_padded_thousands(stats, ambiguous) or is_currency(stats.unit)


def _mark_for_points(stats: ColumnStats, points: CellGroup, style: FileStyle) -> tuple[Mark, bool]:
    """The mark of a column whose only marks are as in `1.250`, and whether that is certain."""
    if not stats.localized:
        return "point", True
    thousands = _look_like_thousands(stats, points)
    if style.mark == "comma":
        certain = not stats.measured and (thousands or style.separator == ";")
        return "comma" if certain else "point", certain
    if style.mark == "point":
        return "point", not _are_padded_thousands(stats, points)
    return "point", not thousands and style.separator != ";"


def _mark_for_commas(stats: ColumnStats, commas: CellGroup, style: FileStyle) -> tuple[Mark, bool]:
    """The mark of a column whose only marks are as in `1,250`, and whether that is certain."""
    if style.mark:
        return style.mark, style.mark == "point" or not _are_padded_thousands(stats, commas)
    if style.separator == ";":
        return "comma", False
    english = style.separator == "," or not stats.localized
    return "point", english or _look_like_thousands(stats, commas)
