"""Replies with an image instead of JSON, when the `Accept` header prefers one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends, Request, Response

from headwater.plots.canvas import render
from headwater.schemas.pictures import ImageFormat, Labels, Note, Title, XLabel, YLabel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEDIA_TYPES: dict[ImageFormat, str] = {
    "svg": "image/svg+xml",
    "png": "image/png",
    "pdf": "application/pdf",
}
PICTURES: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {
            "image/svg+xml": {"schema": {"type": "string"}},
            "image/png": {"schema": {"type": "string", "format": "binary"}},
            "application/pdf": {"schema": {"type": "string", "format": "binary"}},
        }
    }
}
HEADERS = {
    "Vary": "Accept",
    "X-Content-Type-Options": "nosniff",
    # An SVG that is opened in a browser tab could otherwise run scripts on this origin.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
}

# Pictures are drawn one at a time, on their own thread, so a queue of them blocks no other route.
_DRAWING_THREAD = ThreadPoolExecutor(1, thread_name_prefix="pictures")


@dataclass(frozen=True)
class Picture:
    format: ImageFormat
    labels: Labels

    async def draw(self, plot: "Callable[..., Figure]", /, *args: Any, **kwargs: Any) -> Response:
        """Call a function that returns a figure, off the event loop, and reply with the image."""
        figure = partial(plot, *args, **kwargs)
        image = await asyncio.wrap_future(
            _DRAWING_THREAD.submit(render, figure, self.format, self.labels)
        )
        return Response(image, media_type=MEDIA_TYPES[self.format], headers=HEADERS)


def preferred_image(accept: str) -> ImageFormat | None:
    """The image format that the header ranks above JSON (RFC 9110, section 12.5.1), if any."""
    ranges: dict[str, tuple[float, int]] = {}
    for position, entry in enumerate(accept.lower().replace(" ", "").split(",")):
        media_range, *parameters = entry.split(";")
        try:
            quality = float(next((p[2:] for p in parameters if p.startswith("q=")), 1))
        except ValueError:
            quality = 0
        ranges.setdefault(media_range, (quality, -position))

    def rank(media_type: str) -> tuple[float, int, int]:
        """By quality, then by how exactly the type was named, then by which came first."""
        for wildcards, name in enumerate((media_type, media_type.split("/")[0] + "/*", "*/*")):
            if name in ranges:
                return ranges[name][0], -wildcards, ranges[name][1]
        return 0, 0, 0

    best = max(MEDIA_TYPES, key=lambda format: rank(MEDIA_TYPES[format]))
    wanted = rank(MEDIA_TYPES[best])
    return best if wanted[0] > 0 and wanted > rank("application/json") else None


async def _picture_if_wanted(
    request: Request,
    title: Title = None,
    x_label: XLabel = None,
    y_label: YLabel = None,
    note: Note = None,
) -> Picture | None:
    format = preferred_image(request.headers.get("accept", ""))
    if format is None:
        return None
    return Picture(format, Labels(title=title, x_label=x_label, y_label=y_label, note=note))


PictureDep = Annotated[Picture | None, Depends(_picture_if_wanted)]
