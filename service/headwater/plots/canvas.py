"""The style and layout that all plots share, and rendering to SVG, PNG or PDF."""

from __future__ import annotations

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from headwater.plots import lettering
from headwater.schemas.pictures import ImageFormat, Labels
from headwater_models.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Floats = NDArray[np.float64]
Values = Sequence[Any] | NDArray[Any]  # numbers, nested or not, with None or NaN for a gap

# Okabe and Ito's palette, which stays distinct under each common colour blindness. Dark grey
# replaces their yellow, which is too faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#4D4D4D")
BLUE, VERMILION = COLOURS[:2]
INK, GREY, FAINT = "#222222", "#737373", "#E4E4E4"
MARKERS = "os^DvPX"
DASHES = ("-", "--", ":", "-.")
CHARACTERS_PER_INCH = 12.5  # of text at the default size
UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
MAX_MAGNITUDE = 1e300  # with larger values, the length of an axis overflows

STYLE: dict[str, Any] = {
    "text.parse_math": False,  # `$` does not start a formula
    "text.usetex": False,
    "svg.fonttype": "none",  # text stays text, to select, search and edit
    "svg.hashsalt": "headwater",  # makes the output reproducible
    "pdf.fonttype": 42,  # embedded TrueType. Journals refuse the default, Type 3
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
_RENDER_LOCK = threading.Lock()
# An SVG's viewer supplies the glyphs that this machine lacks.
warnings.filterwarnings("ignore", message=r"Glyph \d+ .* missing from font")


def render(draw: Callable[[], Figure], format: ImageFormat, labels: Labels | None = None) -> bytes:
    """Calls `draw` with STYLE applied, and returns the image. Thread-safe and blocking."""
    import matplotlib

    with _RENDER_LOCK, np.errstate(all="ignore"), lettering.for_format(format) as fonts:
        style: Any = STYLE | {"font.family": fonts}
        with matplotlib.rc_context(style):
            file, fig = io.BytesIO(), draw()
            if labels:
                _relabel(fig, labels)
            dpi = 300 if format == "pdf" else None  # of the parts that are images
            fig.savefig(file, format=format, metadata=UNDATED.get(format), dpi=dpi)
            return file.getvalue()


def _relabel(fig: Figure, labels: Labels) -> None:
    """A label replaces the first panel's, in every panel that has the same one."""
    panels = [axes for axes in fig.axes if axes.get_label() != "<colorbar>"]
    width, height = fig.get_size_inches()
    for text, name, inches in ((labels.x_label, "xaxis", width), (labels.y_label, "yaxis", height)):
        shown = [getattr(axes, name).label for axes in panels]
        if text is not None:
            for each in [each for each in shown if each.get_text() == shown[0].get_text()]:
                each.set_text(_wrapped(text, 0.75 * inches))
    if labels.note is not None:
        footnote(fig, labels.note)
    if labels.title is not None:
        if fig.get_suptitle() or len(panels) > 1:
            heading(fig, labels.title)
        else:
            panels[0].set_title(_wrapped(labels.title, 0.65 * width))


def _wrapped(text: str, inches: float, lines: int = 4) -> str:
    width = int(inches * CHARACTERS_PER_INCH)
    return textwrap.fill(lettering.label(text, 1000), width, max_lines=lines, placeholder="…")


def heading(fig: Figure, title: str) -> None:
    """The title of a figure of several panels."""
    text = _wrapped(title, 0.8 * fig.get_figwidth())
    fig.suptitle(text, x=0.01, ha="left", fontsize=11, fontweight="bold")


def figure(width: float = 6.4, height: float = 4.2) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def panel(
    title: str, x_name: str = "", y_name: str = "", *, width: float = 6.4, height: float = 4.2
) -> tuple[Figure, Axes]:
    """A figure with one pair of axes."""
    fig = figure(width, height)
    axes = fig.add_subplot()
    name_axes(axes, title, x_name, y_name, max_chars=int(width * 9))
    return fig, axes


def name_axes(axes: Axes, title: str, x_name: str, y_name: str, max_chars: int = 56) -> None:
    axes.set_title(lettering.label(title, max_chars))
    axes.set_xlabel(lettering.label(x_name, max_chars + 16))
    axes.set_ylabel(lettering.label(y_name, 44))


def footnote(fig: Figure, text: str) -> None:
    """Wraps a note under the figure, and makes the figure taller to hold it."""
    text = _wrapped(text, fig.get_figwidth())
    fig.supxlabel(text, x=0.01, ha="left", fontsize=10, color=COLOURS[-1])
    fig.set_figheight(fig.get_figheight() + 0.17 * text.count("\n"))


def legend(axes: Axes, entries: list[tuple[Any, str]], title: str | None = None) -> None:
    """Puts a legend to the right of the axes, and widens the figure to fit it."""
    names = [lettering.label(name, 34) for _, name in entries]
    heading = lettering.label(title, 24) if title else None
    handles = [handle for handle, _ in entries]
    axes.legend(
        handles, names, title=heading, loc="upper left", bbox_to_anchor=(1.01, 1), alignment="left"
    )
    fig = axes.get_figure(root=True)
    if fig is not None:
        longest = max(map(len, [*names, heading or ""]))
        fig.set_figwidth(fig.get_figwidth() + 0.07 * longest)


def legend_below(axes: Axes, entries: list[tuple[Any, str]]) -> None:
    """Puts a legend of a few short names in one row under the axes."""
    names = [lettering.label(name) for _, name in entries]
    handles = [handle for handle, _ in entries]
    axes.legend(
        handles, names, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=4, columnspacing=1.4
    )


def floats(values: Any) -> Floats:
    """A float array in which None and huge values are NaN, which matplotlib leaves as a gap."""
    array = np.asarray(values, dtype=np.float64)
    return np.where(np.abs(array) < MAX_MAGNITUDE, array, np.nan)


def complete(*columns: Any) -> list[Floats]:
    """Drops the rows that lack a value in any column, and raises if none is left."""
    arrays = [floats(column) for column in columns]
    keep = ~np.any([np.isnan(array) for array in arrays], axis=0)
    if not keep.any():
        raise InputError("There is nothing to draw: no row has a value.", code="nothing_to_draw")
    return [array[keep] for array in arrays]
