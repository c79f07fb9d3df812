"""Parses formatted numbers: `1,234.5`, `1.234,5`, `1 234`, `−3`, `(3)`, `$3`, `3 kg`."""

from typing import Literal

import polars as pl

Mark = Literal["point", "comma"]

_CURRENCY = r"\p{Sc}"
_UNIT_BEFORE = rf"^(?<sign>-?)(?:US|[RAC])?(?<unit>{_CURRENCY}) ?"
_UNIT_AFTER = rf"(?<digit>[0-9])(?<unit> ?(?:{_CURRENCY}|%|°[CF]?)| \p{{L}}[\p{{L}}/23]{{0,5}})$"


def _grammar(decimal: str, group: str) -> str:
    whole = "|".join(
        [
            "[0-9]+",
            rf"[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+",
            r"[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+",
            rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}",  # lakhs and crores
        ]
    )
    return rf"^[+-]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


_GRAMMAR: dict[Mark, str] = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}


def plain(cells: pl.Expr) -> pl.Expr:
    """Unformatted numbers such as `-1.5e3`, correctly rounded; null for anything else."""
    numbers = cells.cast(pl.Float64, strict=False)
    return pl.when(numbers.is_finite()).then(numbers)


def tidy(cells: pl.Expr) -> pl.Expr:
    """Normalize digits and spaces to ASCII, and every negative form to a leading hyphen."""
    return (
        cells.str.replace("[0-9][²³¹⁰-⁹]", "^")  # or NFKC would turn 10² into 102
        .str.normalize("NFKC")
        .str.replace("^[−–]", "-")
        .str.replace(r"^\((.*[0-9].*)\)$", "-${1}")
        .str.replace("^(.*[0-9])-$", "-${1}")
    )


def unit(tidied: pl.Expr) -> pl.Expr:
    before, after = tidied.str.extract(_UNIT_BEFORE, 2), tidied.str.extract(_UNIT_AFTER, 2)
    return pl.concat_str(before, after, ignore_nulls=True).str.strip_chars().replace("", None)


def without_unit(tidied: pl.Expr) -> pl.Expr:
    return tidied.str.replace(_UNIT_BEFORE, "${sign}").str.replace(_UNIT_AFTER, "${digit}")


def written(tidied: pl.Expr, mark: Mark) -> pl.Expr:
    """Parse formatted numbers with this decimal mark; null for anything else."""
    digits = tidied.str.replace_all("[, '’]" if mark == "point" else "[. '’]", "")
    if mark == "comma":
        digits = digits.str.replace(",", ".", literal=True)
    return pl.when(tidied.str.contains(_GRAMMAR[mark])).then(plain(digits))


def is_numeral(cell: str) -> bool:
    """Whether a cell looks like a number. A fast approximation, for finding the header."""
    cell = cell.strip()
    return any(c.isdigit() for c in cell[:4]) and not cell.strip(
        "0123456789+-−.,eE%$€£() '\xa0\u202f"
    )
