"""Mixins that convert a reply to a frame or a picture, and display it in a notebook."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from pydantic import BaseModel, PrivateAttr

from headwater.errors import HeadwaterError
from headwater.schemas.pictures import ImageFormat

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png", "pdf": "application/pdf"}
SHOWN_ROWS = 30
Draw = Callable[[str, dict[str, Any]], bytes]


def flatten(record: Any) -> dict[str, Any]:
    """A record as one row: `probs` becomes `probs.<label>`, and lists of records are left out."""
    row: dict[str, Any] = {}
    fields = record.model_dump() if isinstance(record, BaseModel) else asdict(record)
    for name, value in fields.items():
        if isinstance(value, dict):
            row |= {f"{name}.{key}": inner for key, inner in value.items()}
        elif name not in ("bytes", "tokens", "words", "explanation", "roc"):
            row[name] = value
    return row


def columns(rows: Iterable[dict[str, Any]]) -> dict[str, list[Any]]:
    rows = list(rows)
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def polars_frame(rows: Iterable[dict[str, Any]]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(columns(rows), strict=False)


def pandas_frame(rows: Iterable[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns(rows))


class Tabular(BaseModel):
    """A reply whose main part is a table."""

    def _rows(self) -> Iterable[dict[str, Any]]:
        return map(flatten, dict(self)["results"])

    def to_polars(self) -> "pl.DataFrame":
        return polars_frame(self._rows())

    def to_pandas(self) -> "pd.DataFrame":
        return pandas_frame(self._rows())

    def _repr_html_(self) -> str:
        rows = list(self._rows())
        shown = {
            name: values
            for name, values in columns(rows[:SHOWN_ROWS]).items()
            if any(value is not None for value in values)
        }
        lines = [
            html_row("th", shown),
            *(html_row("td", row) for row in zip(*shown.values(), strict=True)),
        ]
        notes = [notice.message for notice in getattr(self, "notices", [])]
        if len(rows) > SHOWN_ROWS:
            notes.insert(0, f"The first {SHOWN_ROWS} of {len(rows):,} rows.")
        return html_section(f"<table>{''.join(lines)}</table>" + paragraphs(notes))


class Drawable(BaseModel):
    """A reply that has a picture. The server draws it when it is asked for."""

    _draw: Draw = PrivateAttr()

    def drawn_by(self, draw: Draw) -> Self:
        self._draw = draw
        return self

    def picture(self, format: ImageFormat = "svg", **options: Any) -> bytes:
        """`options` are the route's query parameters, such as `plot` and `x_label`."""
        return self._draw(MEDIA_TYPES[format], options)

    def save_picture(self, path: str | PathLike[str], **options: Any) -> None:
        """As PNG, SVG or PDF, by the file's extension."""
        format = Path(path).suffix.lower().removeprefix(".")
        if format not in MEDIA_TYPES:
            raise ValueError("A picture's name must end in .png, .svg or .pdf.")
        Path(path).write_bytes(self.picture(cast(ImageFormat, format), **options))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        html = self._repr_html_() if isinstance(self, Tabular) else ""
        with suppress(HeadwaterError):  # the numbers still show if there is nothing to draw
            image = b64encode(self.picture()).decode()
            html = (
                f'<img alt="{type(self).__name__}" src="data:image/svg+xml;base64,{image}">{html}'
            )
        return {"text/html": html} if html else {}


def html_section(content: str) -> str:
    # The classes keep a notebook's MathJax from reading users' dollar signs as TeX.
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)


def html_row(tag: str, cells: Iterable[Any]) -> str:
    texts = ("" if c is None else f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells)
    return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"
