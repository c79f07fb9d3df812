"""Encodes a column's cells as positions in an ordered list of levels."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import polars as pl
from numpy.typing import NDArray

Codes = NDArray[np.intp]  # -1 is missing

EXACT_INTEGERS = 2.0**53  # floats tell whole numbers apart below this


def encode(cells: pl.Series, values: pl.Series) -> Codes:
    """Each cell's position among the distinct `values`."""
    if not len(values):
        return np.full(len(cells), -1, np.intp)
    codes = cells.alias("cells").replace_strict(values, np.arange(len(values)), default=-1)
    return codes.to_numpy().astype(np.intp, copy=False)


def level_name(value: float | bool) -> str:
    """`2` for 2.0, and `true` for True."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < EXACT_INTEGERS
    return str(int(value)) if whole else str(value).lower()


def alphabetical(texts: pl.Series) -> pl.Series:
    """Sorted without regard to case."""
    text = pl.col("text")
    return texts.to_frame("text").sort(text.str.to_lowercase(), text).to_series()


def numbers_first(texts: Sequence[str]) -> list[str]:
    """Numbers by value, then other texts without regard to case."""

    def position(text: str) -> tuple[bool, Decimal, str, str]:
        is_number = re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]{1,3})?", text)
        return not is_number, Decimal(text if is_number else 0), text.lower(), text

    return sorted(texts, key=position)
