"""Converts pandas and Polars frames for requests. Polars is imported on first use."""

import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl


def is_frame(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "shape")


def to_polars(frame: Any) -> "pl.DataFrame":
    """Column by column, since Polars's own conversion needs pyarrow. A named index is kept."""
    import polars as pl

    if isinstance(frame, pl.DataFrame):
        return frame
    if any(frame.index.names):
        frame = frame.reset_index()
    return pl.DataFrame([_series(str(name), column) for name, column in frame.items()])


def _series(name: str, column: Any) -> "pl.Series":
    import polars as pl

    if column.dtype.name == "category":
        labels = [_label(category) for category in column.cat.categories]
        cells = [labels[code] if code >= 0 else None for code in column.cat.codes.tolist()]
        return pl.Series(name, cells, dtype=pl.Enum(list(dict.fromkeys(labels))))
    values = column.to_numpy()
    if values.dtype.kind not in "fiubM":
        values = column.astype(object).where(column.notna(), None).tolist()
        if column.dtype.name.startswith(("interval", "period")):
            values = [None if value is None else str(value) for value in values]
    return pl.Series(name, values, strict=False, nan_to_null=True)


def _label(category: Any) -> str:
    """A category as the text that the same value has in a CSV file or a JSON row."""
    if isinstance(category, bool):
        return str(category).lower()
    if isinstance(category, float) and category.is_integer():
        return str(int(category))
    return str(category)


def to_parquet(frame: Any) -> bytes:
    file = io.BytesIO()
    to_polars(frame).write_parquet(file)
    return file.getvalue()


def as_rows(rows: Any) -> list[Any]:
    if is_frame(rows):
        return to_polars(rows).to_dicts()
    return [rows] if isinstance(rows, dict) else list(rows)


def as_inputs(inputs: Any) -> list[Any]:
    """A text or a `{text, text_pair}`; or any iterable of them, in which a 2-tuple is a pair."""
    if is_frame(inputs):
        frame = to_polars(inputs)
        return frame.select("text", *({"text_pair"} & set(frame.columns))).to_dicts()
    return [
        dict(zip(("text", "text_pair"), item, strict=True)) if isinstance(item, tuple) else item
        for item in ([inputs] if isinstance(inputs, str | dict) else inputs)
    ]
