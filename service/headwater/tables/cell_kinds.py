"""Classifies text cells as numbers, missing-value markers or words."""

from enum import IntEnum

import polars as pl

from headwater.tables import numerals
from headwater.tables.table import MISSING_MARKS, UNKNOWN_WORDS

MAX_NUMERAL_LENGTH = 48
_POINT_AND_THREE_DIGITS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"


class Kind(IntEnum):
    NUMBER = 0  # the same under either decimal mark: 12
    POINT = 1  # a number only with a decimal point: 1.5
    COMMA = 2  # a number only with a decimal comma: 1,5
    AMBIGUOUS_POINT = 3  # 1.250
    AMBIGUOUS_COMMA = 4  # 1,250
    MARKER = 5  # NA
    UNKNOWN = 6  # unknown
    BOOLEAN = 7
    WORD = 8


def classify(cells: pl.DataFrame, localized: bool) -> pl.DataFrame:
    """To a frame with the trimmed, non-empty texts `cell`, adds `kind`, `unit`, the values under
    each decimal mark (`point` and `comma`), and whether the cell is `plain` or needs no `tidy`.
    The rows are reordered. Unless `localized`, a plain `1.5` is a number under either mark."""
    cell, point, comma = pl.col("cell"), pl.col("point"), pl.col("comma")
    cells = cells.with_columns(point=numerals.plain(cell), unit=pl.lit(None, pl.String))
    cells = cells.with_columns(plain=point.is_not_null(), tidy=True)
    has_point = cell.str.contains(".", literal=True)
    grouped = cell.str.contains(_POINT_AND_THREE_DIGITS)
    as_comma = pl.when(~has_point).then(point).when(grouped).then((point * 1000).round())
    plain = cells.filter("plain").with_columns(comma=as_comma if localized else point)

    others = cells.filter(~pl.col("plain"))
    short = cell.str.len_bytes() <= MAX_NUMERAL_LENGTH
    may_be_number = others.select(short & cell.str.contains(r"^(?:US|[RAC])?\P{L}*\d")).to_series()
    formatted = _parse_formatted(others.filter(may_be_number))
    words = others.filter(~may_be_number).with_columns(comma=point)

    word = pl.when(short).then(cell).str.to_lowercase()
    kind = (
        pl.when(point.is_null() & comma.is_null()).then(
            pl.when(word.is_in(MISSING_MARKS)).then(Kind.MARKER.value)
            .when(word.is_in(UNKNOWN_WORDS)).then(Kind.UNKNOWN.value)
            .when(word.is_in(["true", "false"])).then(Kind.BOOLEAN.value)
            .otherwise(Kind.WORD.value)
        )
        .when(comma.is_null()).then(Kind.POINT.value)
        .when(point.is_null()).then(Kind.COMMA.value)
        .when(grouped | ((point != comma) & has_point)).then(Kind.AMBIGUOUS_POINT.value)
        .when(point != comma).then(Kind.AMBIGUOUS_COMMA.value)
        .otherwise(Kind.NUMBER.value)
    )  # fmt: skip
    return pl.concat([plain, formatted, words]).with_columns(kind=kind)


def _parse_formatted(cells: pl.DataFrame) -> pl.DataFrame:
    digits = pl.col("digits")
    cells = cells.with_columns(digits="cell", tidy=pl.col("cell").str.contains("^-?[0-9.,]+$"))
    untidy = cells.filter(~pl.col("tidy")).with_columns(digits=numerals.tidy(digits))
    untidy = untidy.with_columns(unit=numerals.unit(digits), digits=numerals.without_unit(digits))
    cells = pl.concat([cells.filter("tidy"), untidy]).with_columns(
        point=numerals.written(digits, "point"), comma=numerals.written(digits, "comma")
    )
    is_number = pl.col("point").is_not_null() | pl.col("comma").is_not_null()
    return cells.with_columns(unit=pl.when(is_number).then("unit")).drop("digits")
