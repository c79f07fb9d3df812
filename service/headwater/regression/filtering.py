"""Evaluates a `where` condition on a table."""

import operator

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.regressions import Condition
from headwater.tables.table import Table, quoted
from headwater_models.regression.design.terms import level_text
from headwater_models.regression.numerics.blocks import Mask
from headwater_models.regression.options import Level


def matching_rows(table: Table, condition: Condition) -> Mask:
    name, op = condition.column, condition.op
    cells = table.frame([name], param="where").to_series().alias("cells")
    if op in ("missing", "not_missing"):
        return (cells.is_null() == (op == "missing")).to_numpy()
    given = condition.value if isinstance(condition.value, list) else [condition.value]
    if cells.dtype.is_numeric():
        numbers = [_number(value, name) for value in given]
        # Whole numbers past 2^53, such as identifiers, would collide as doubles.
        whole = cells.dtype.is_integer() and all(isinstance(n, int) for n in numbers)
        values = pl.Series(numbers if whole else [float(n) for n in numbers])
        values = values.cast(pl.Int64 if whole else pl.Float64)
    else:
        texts = [level_text(value) or "" for value in given]
        lower = cells.dtype == pl.Boolean
        values = pl.Series([text.lower() if lower else text for text in texts], dtype=pl.String)
    cells = cells.cast(values.dtype)
    if op in ("in", "not_in"):
        passed = cells.is_in(values.implode()) == (op == "in")
    else:
        passed = getattr(operator, op)(cells, values)
    return passed.fill_null(False).to_numpy()


def _number(value: Level | None, column: str) -> float:
    if isinstance(value, int) and abs(value) < 2**63:
        return int(value)
    try:
        return float(value)  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        raise InvalidError(
            f"Column {quoted([column])} holds numbers, and {quoted([str(value)])} is not one.",
            code="not_numeric",
            param="where",
        ) from None
