"""The query options that every picture takes."""

from typing import Annotated, Literal

from pydantic import Field

from headwater.schemas.base import Request

ImageFormat = Literal["svg", "png", "pdf"]
Title = Annotated[
    str | None, Field(max_length=200, description="For a picture: its title. Empty for none.")
]
XLabel = Annotated[
    str | None, Field(max_length=200, description="For a picture: the horizontal axis's label.")
]
YLabel = Annotated[
    str | None, Field(max_length=200, description="For a picture: the vertical axis's label.")
]
Note = Annotated[
    str | None, Field(max_length=500, description="For a picture: its footnote. Empty for none.")
]


class Labels(Request):
    title: Title = None
    x_label: XLabel = None
    y_label: YLabel = None
    note: Note = None
