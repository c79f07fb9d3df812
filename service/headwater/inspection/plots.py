"""Pictures of word vectors and attention maps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from headwater.plots import canvas, marks
from headwater.plots.canvas import VERMILION, Floats, Values, floats
from headwater.plots.lettering import label
from headwater_models.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NAMED_WORDS = 150
THUMBNAIL = 96  # cells per side


def word_vectors(
    words: Sequence[str], vectors: Values, *, groups: Sequence[str] | None = None
) -> Figure:
    """A scatter plot of the vectors' first two principal components."""
    if len(words) < 2:
        raise InputError("A picture of vectors needs two words or more.", code="nothing_to_draw")
    shown = np.sort(marks.sample(len(words)))
    plane, shares = _principal_plane(np.nan_to_num(floats(vectors))[shown])
    x_name, y_name = (f"Component {k + 1} ({shares[k]:.0%} of the variance)" for k in (0, 1))
    figure, axes = canvas.panel("Word vectors", x_name, y_name, width=7.0, height=5.4)
    members = np.array([groups[i] if groups else "" for i in shown], dtype=object)
    x, y = plane.T
    entries = [
        (marks.points(axes, x[members == group], y[members == group], kind, len(shown)), group)
        for kind, group in enumerate(dict.fromkeys(members))
    ]
    if len(entries) > 1:
        canvas.legend(axes, entries[:14])
    axes.margins(0.12)
    named = _name_points(axes, [label(words[i], 20) for i in shown[:NAMED_WORDS]], plane)
    if named < len(words):
        canvas.footnote(figure, f"{named:,} of {len(words):,} words are labelled.")
    return figure


def _principal_plane(vectors: Floats) -> tuple[Floats, Floats]:
    centred = np.pad(vectors - vectors.mean(0), ((0, 0), (0, max(0, 2 - vectors.shape[1]))))
    left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    plane = left[:, :2] * sizes[:2]
    plane *= np.where(plane[0] > 0, -1, 1)  # fix the signs, which differ between machines
    return plane, sizes[:2] ** 2 / ((sizes**2).sum() or 1)


def _name_points(axes: Axes, names: list[str], plane: Floats) -> int:
    """Label each point where the label overlaps nothing. Returns how many labels fit."""
    spans = np.array([marks.span(plane[:, 0]), marks.span(plane[:, 1])])
    at = (plane - spans[:, 0]) / np.ptp(spans, axis=1) * (330, 255)  # roughly, in points
    taken = [(x - 2, y - 2, x + 2, y + 2) for x, y in at[: len(names)]]
    for name, point, (x, y) in zip(names, plane, at, strict=False):
        width, height = 5.4 * len(name), 10
        for dx, dy in [(dx, dy) for dy in (-4, 3, -12, 13, -22) for dx in (5, -5 - width)]:
            box = (x + dx, y + dy, x + dx + width, y + dy + height)
            if not any(
                box[0] < other[2] and other[0] < box[2] and box[1] < other[3] and other[1] < box[3]
                for other in taken
            ):
                taken.append(box)
                offset, side = ((5, dy), "left") if dx > 0 else ((-5, dy), "right")
                axes.annotate(
                    name, point, offset, textcoords="offset points", size=9, ha=side, va="bottom"
                ).set_in_layout(False)
                break
    return len(taken) - len(names)


def attention_map(
    tokens: Sequence[str], weights: Values, *, title: str, boundary: int | None = None
) -> Figure:
    names = [label(text.strip(" ") or "␣", 16) for text in tokens]
    side = marks.matrix_side(len(names)) + marks.label_width(names)
    figure, axes = canvas.panel(
        title, "Attends to (key)", "From (query)", width=side + 1.6, height=side + 0.8
    )
    values = floats(weights)
    scale = marks.share_scale(float(np.nan_to_num(values).max()) or 1.0, lift=False)
    image = marks.matrix(axes, values, names, cmap="Blues", norm=scale)
    marks.colour_key(axes, image, "Attention weight")
    if boundary:
        axes.axvline(boundary - 0.5, color=VERMILION, linewidth=1)
        axes.axhline(boundary - 0.5, color=VERMILION, linewidth=1)
    return figure


def attention_grid(attention: Values, layers: Sequence[int], heads: Sequence[int | str]) -> Figure:
    """All the maps as one image, which draws far faster than a panel each."""
    maps = _thumbnails(np.asarray(attention, dtype=np.float32))  # (layer, head, query, key)
    side = maps.shape[-1]
    title, captions = "Attention by head", []
    if len(heads) == 1:
        which = f"head {heads[0]}" if isinstance(heads[0], int) else heads[0]
        title, captions = f"Attention by layer: {which}", [f"Layer {n}" for n in layers]
    elif len(layers) == 1:
        title, captions = f"Attention in layer {layers[0]}", [f"Head {n}" for n in heads]
    if captions:  # wrap a single row or column into a grid
        across = min(len(captions), max(4, math.ceil(len(captions) ** 0.5)))
        spare = ((0, -len(captions) % across), (0, 0), (0, 0))
        strip = np.pad(maps.reshape(-1, side, side), spare, constant_values=np.nan)
        maps = strip.reshape(-1, across, side, side)
    down, across = maps.shape[:2]
    gap = side // (6 if captions else 8)
    pitch = side + gap
    tiles = np.pad(maps, ((0, 0), (0, 0), (gap, 0), (gap, 0)), constant_values=np.nan)
    mosaic = tiles.transpose(0, 2, 1, 3).reshape(down * pitch, -1)[0 if captions else gap :, gap:]

    each = min(1.7, 9 / max(down, across))
    names = ("", "") if captions else ("Head", "Layer")
    width, height = max(4.8, each * across + 1.5), each * down + (0.9 if captions else 1.3)
    figure, axes = canvas.panel(title, *names, width=width, height=height)
    colours = marks.blues(palest=0.07).with_extremes(bad="white")  # so that zero differs from a gap
    scale = marks.share_scale(1.0, lift=True)
    image = axes.imshow(mosaic, cmap=colours, norm=scale, interpolation_stage="rgba")
    for at, caption in enumerate(captions):
        axes.text(at % across * pitch, at // across * pitch + gap - 1, caption, va="bottom", size=9)
    for axis, numbers in ((axes.xaxis, heads), (axes.yaxis, layers)):
        shown = [] if captions else [str(number) for number in numbers]
        axis.set_ticks(np.arange(len(shown)) * pitch + side / 2, shown)
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    marks.colour_key(axes, image, "Attention weight", ticks=[0, 0.05, 0.25, 0.5, 1], format="%g")
    canvas.footnote(figure, "In each map, a row's token attends to the columns' tokens.")
    return figure


def _thumbnails(maps: NDArray[np.float32]) -> NDArray[np.float32]:
    """Long texts keep the largest weight of each block, so that thin lines survive."""
    starts = np.arange(0, maps.shape[-1], math.ceil(maps.shape[-1] / THUMBNAIL))
    maps = np.maximum.reduceat(np.maximum.reduceat(maps, starts, 3), starts, 2)
    zoom = THUMBNAIL // len(starts)
    return maps.repeat(zoom, 2).repeat(zoom, 3)
