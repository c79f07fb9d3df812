"""The one style, and the way from a figure to SVG or PNG."""

from __future__ import annotations

import io
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from headwater.plots import lettering
from headwater_models.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ImageFormat = Literal["svg", "png"]
Floats = NDArray[np.float64]
Values = Sequence[Any] | NDArray[Any]  # numbers, nested or not, with None or NaN for a gap

# Okabe and Ito's palette, which stays distinct under each common colour blindness. Their yellow is
# too faint on white, and gives way to a dark grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#4D4D4D")
BLUE, VERMILION = COLOURS[:2]
INK, GREY, FAINT = "#222222", "#737373", "#E4E4E4"
MARKERS = "os^DvPX"
DASHES = ("-", "--", ":", "-.")
LARGEST = 1e300  # past this, an axis's length overflows

STYLE: dict[str, Any] = {
    "text.parse_math": False,  # `$` is a dollar
    "text.usetex": False,
    "svg.fonttype": "none",  # text stays text, to select, search and edit
    "svg.hashsalt": "headwater",  # the same picture is the same bytes
    "savefig.dpi": 160,
    "font.size": 10,
    "text.color": INK,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titlepad": 9,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.offset_threshold": 6,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "lines.linewidth": 1.8,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.title_fontsize": 9,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
}

# matplotlib's settings and font caches belong to the whole process.
_DRAWING = threading.Lock()
# An SVG's viewer supplies the glyphs that this machine lacks.
warnings.filterwarnings("ignore", message=r"Glyph \d+ .* missing from font")


def render(draw: Callable[[], Figure], format: ImageFormat) -> bytes:
    """Call `draw` in the house style. Safe from any thread; blocks."""
    import matplotlib

    with _DRAWING, np.errstate(all="ignore"), lettering.for_format(format) as fonts:
        style: Any = STYLE | {"font.family": fonts}
        with matplotlib.rc_context(style):
            file = io.BytesIO()
            metadata = {"Date": None} if format == "svg" else None
            draw().savefig(file, format=format, metadata=metadata)
            return file.getvalue()


def figure(width: float = 6.4, height: float = 4.2) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def panel(
    title: str, x_name: str = "", y_name: str = "", *, width: float = 6.4, height: float = 4.2
) -> tuple[Figure, Axes]:
    """A figure with one pair of axes."""
    sheet = figure(width, height)
    axes = sheet.add_subplot()
    name_axes(axes, title, x_name, y_name, room=int(width * 9))
    return sheet, axes


def name_axes(axes: Axes, title: str, x_name: str, y_name: str, room: int = 56) -> None:
    axes.set_title(lettering.label(title, room))
    axes.set_xlabel(lettering.label(x_name, room + 16))
    axes.set_ylabel(lettering.label(y_name, 44))


def footnote(sheet: Figure, text: str) -> None:
    room = int(sheet.get_figwidth() * 15)
    sheet.supxlabel(lettering.label(text, room), x=0.01, ha="left", fontsize=8, color=GREY)


def legend(axes: Axes, entries: list[tuple[Any, str]], title: str | None = None) -> None:
    """To the right of the axes, where it hides nothing, in room that is added for it."""
    names = [lettering.label(name, 34) for _, name in entries]
    heading = lettering.label(title, 24) if title else None
    handles = [handle for handle, _ in entries]
    axes.legend(
        handles, names, title=heading, loc="upper left", bbox_to_anchor=(1.01, 1), alignment="left"
    )
    sheet = axes.get_figure(root=True)
    if sheet is not None:
        longest = max(map(len, [*names, heading or ""]))
        sheet.set_figwidth(sheet.get_figwidth() + 0.07 * longest)


def legend_below(axes: Axes, entries: list[tuple[Any, str]]) -> None:
    """In one row under the axes, for a few short names."""
    names = [lettering.label(name) for _, name in entries]
    handles = [handle for handle, _ in entries]
    place = (0.5, -0.15)
    axes.legend(
        handles, names, loc="upper center", bbox_to_anchor=place, ncols=4, columnspacing=1.4
    )


def floats(values: Any) -> Floats:
    """With NaN, which matplotlib leaves as a gap, for None and for what no axis can hold."""
    array = np.asarray(values, dtype=np.float64)
    return np.where(np.abs(array) < LARGEST, array, np.nan)


def complete(*columns: Any) -> list[Floats]:
    """The rows that have a value in each column."""
    arrays = [floats(column) for column in columns]
    keep = ~np.any([np.isnan(array) for array in arrays], axis=0)
    if not keep.any():
        raise InputError("There is nothing to draw: no row has a value.", code="nothing_to_draw")
    return [array[keep] for array in arrays]
