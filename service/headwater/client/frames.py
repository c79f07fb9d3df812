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
    columns = []
    for name, column in frame.items():
        values = column.to_numpy()
        if values.dtype.kind not in "fiubM":
            values = column.astype(object).where(column.notna(), None).tolist()
        columns.append(pl.Series(str(name), values, strict=False, nan_to_null=True))
    return pl.DataFrame(columns)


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
