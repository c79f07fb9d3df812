"""Elements that several plots share: scatters, heat maps and lines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from headwater.plots.canvas import BLUE, COLOURS, DASHES, GREY, INK, MARKERS, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.colors import Colormap, Normalize
    from matplotlib.image import AxesImage

MOST_POINTS = 4000
LINE_BUCKETS = 1000
MOST_TICKS = 100


def cloud(axes: Axes, x: Floats, y: Floats) -> Any:
    """Draws a scatter, or a two-dimensional histogram if there are too many points."""
    if len(x) <= MOST_POINTS:
        return points(axes, x, y)
    from matplotlib.colors import LogNorm
    from matplotlib.patches import Patch

    (left, right), (bottom, top), cells = span(x), span(y), (150, 100)
    across = np.minimum((x - left) / (right - left) * cells[0], cells[0] - 1).astype(np.intp)
    up = np.minimum((y - bottom) / (top - bottom) * cells[1], cells[1] - 1).astype(np.intp)
    counts = np.bincount(up * cells[0] + across, minlength=math.prod(cells))
    image = axes.imshow(
        np.ma.masked_equal(counts.reshape(cells[::-1]), 0),
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="auto",
        interpolation="none",
        cmap=blues(palest=0.35),  # so that a cell of one row is visible
        norm=LogNorm(1, max(10, counts.max())),
        zorder=1,
    )
    axes.use_sticky_edges = False
    axes.autoscale_view()
    colourbar = axes.figure.colorbar(
        image, ax=axes, label="Rows in a cell", shrink=0.6, format="%g"
    )
    colourbar.outline.set_visible(False)
    colourbar.minorticks_off()
    return Patch(color=BLUE)


def blues(palest: float) -> Colormap:
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap

    return ListedColormap(colormaps["Blues"](np.linspace(palest, 1, 256)))


def points(axes: Axes, x: Floats, y: Floats, series: int = 0, total: int | None = None) -> Any:
    """Draws a series in its own colour and marker. `total` counts the points of all series."""
    total = total or len(x)
    size, alpha = (5.5, 0.8) if total <= 150 else (4.5, 0.7) if total <= 1000 else (2.6, 0.45)
    marker = marker_of(series)
    colour = COLOURS[series % len(COLOURS)]
    size *= {"o": 1, "s": 0.92, "D": 0.9}.get(marker, 1.3)  # so that the areas look equal
    return axes.plot(x, y, marker, color=colour, markersize=size, alpha=alpha, mew=0)[0]


def marker_of(series: int) -> str:
    return MARKERS[(series + series // len(COLOURS)) % len(MARKERS)]


def sample(rows: int) -> NDArray[np.intp]:
    """The indices of the rows to draw: all of them, or a seeded sample of MOST_POINTS."""
    if rows <= MOST_POINTS:
        return np.arange(rows)
    return np.random.default_rng(0).choice(rows, MOST_POINTS, replace=False)


def span(values: Floats) -> tuple[float, float]:
    """The range of the values, widened if they are all nearly equal."""
    low, high = float(values.min()), float(values.max())
    if high - low <= max(1e-12 * abs(high), 1e-290):
        margin = max(0.5, 0.05 * abs(high))
        return low - margin, high + margin
    return low, high


def line(axes: Axes, x: Floats, y: Floats, series: int = 0, **style: Any) -> Any:
    """Draws a line. A long one is thinned to each bucket's minimum and maximum, to keep spikes."""
    if len(x) > 4 * LINE_BUCKETS:
        size = len(y) // LINE_BUCKETS
        buckets = np.nan_to_num(y[: len(y) // size * size]).reshape(-1, size)
        starts = np.arange(len(buckets)) * size
        extremes = [starts + buckets.argmin(1), starts + buckets.argmax(1)]
        keep = np.unique(np.concatenate([[0], *extremes, np.arange(buckets.size - 1, len(y))]))
        x, y = x[keep], y[keep]
    defaults: dict[str, Any] = {
        "color": COLOURS[series % len(COLOURS)],
        "linestyle": DASHES[series // len(COLOURS) % len(DASHES)],
        "marker": MARKERS[series % len(MARKERS)] if len(x) <= 30 else "",
        "markersize": 4.5,
        "linewidth": 1.8 if len(x) <= 300 else 1.1,
    }
    return axes.plot(x, y, **(defaults | style))[0]


def choice(axes: Axes, x: float) -> Any:
    """Marks the chosen value with a vertical line."""
    return axes.axvline(x, color=GREY, linestyle="--", linewidth=1)


def whole_ticks(axes: Axes, x: Floats) -> None:
    """Keeps the ticks on whole numbers if the values are whole, as years are."""
    axes.locator_params(axis="x", integer=bool((x == np.round(x)).all()))


def use_log(axis: Axis, values: Floats) -> None:
    """Sets a log scale (symlog if any value is not positive), with labels that need no TeX."""
    from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

    positive = values[values > 0]
    if not len(positive) or positive.max() < 5 * positive.min():
        return
    set_scale = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
    if len(positive) < len(values):
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    else:
        set_scale("log")
        if positive.max() < 100 * positive.min():
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FormatStrFormatter("%g"))
    axis.set_minor_formatter(NullFormatter())


def matrix_side(count: int) -> float:
    """Inches for a square matrix of this many rows."""
    return min(12.0, max(3.2, 0.5 * min(count, 10) + 0.12 * max(0, count - 10)))


def label_width(names: Sequence[str]) -> float:
    """The width of the longest tick label, in inches."""
    return 0.075 * max(map(len, names), default=0)


def fit_upright(names: Sequence[str]) -> bool:
    return len(names) * (label_width(names) + 0.1) < matrix_side(len(names))


def share_scale(top: float, lift: bool) -> Normalize:
    """A colour scale from 0 to `top`. `lift` takes square roots, to make small shares visible."""
    from matplotlib.colors import PowerNorm

    return PowerNorm(0.5 if lift else 1, 0, top)


def matrix(axes: Axes, values: Floats, names: Sequence[str], **colouring: Any) -> AxesImage:
    """A square heat map, with `names` (the results of `lettering.label`) along both axes."""
    image = axes.imshow(values, interpolation="none", **colouring)
    at = range(0, len(names), math.ceil(len(names) / MOST_TICKS))
    shown = [names[i] for i in at]
    size = min(9.0, 60 * matrix_side(len(names)) / len(shown))
    axes.set_yticks(at, shown, fontsize=size)
    if fit_upright(names):
        axes.set_xticks(at, shown, fontsize=size)
    else:
        angle = 45 if len(names) <= 20 else 90
        centre = "top" if angle == 45 else "center"
        axes.set_xticks(
            at, shown, fontsize=size, rotation=angle, rotation_mode="anchor", ha="right", va=centre
        )
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return image


def write_in(axes: Axes, row: int, column: int, text: str, dark: bool, size: float = 9) -> None:
    colour = "white" if dark else INK
    axes.text(column, row, text, ha="center", va="center", color=colour, size=size, in_layout=False)


def colour_key(axes: Axes, image: AxesImage, name: str, **options: Any) -> None:
    beside = axes.inset_axes((1.03, 0.15, 0.035, 0.7))
    colourbar = axes.figure.colorbar(image, cax=beside, label=name, **options)
    colourbar.outline.set_visible(False)
