"""Pictures of a data set's columns. `groups` maps each group's name to its values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headwater.plots import canvas, marks
from headwater.plots.canvas import BLUE, COLOURS, INK, Floats, Values, floats
from headwater.plots.lettering import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DENSITY_GRID = 1024
MAX_BINS = 80
MAX_OUTLIERS = 300


def density(values: Floats, cut: float = 3) -> tuple[Floats, Floats] | None:
    """A Gaussian kernel estimate with Silverman's bandwidth (R's `bw.nrd0`), on a grid that runs
    `cut` bandwidths past the data. Binning first makes it linear in the rows."""
    low, high = float(values.min()), float(values.max())
    if (low, high) != marks.span(values):
        return None
    unit = (values - low) / (high - low)
    q1, q3 = np.quantile(unit, [0.25, 0.75])
    spread = min(unit.std(ddof=1), (q3 - q1) / 1.34) or unit.std(ddof=1)
    bandwidth = max(0.9 * spread * len(unit) ** -0.2, 1 / DENSITY_GRID)
    counts, edges = np.histogram(unit, DENSITY_GRID, (-cut * bandwidth, 1 + cut * bandwidth))
    offsets = np.arange(1 - DENSITY_GRID, DENSITY_GRID) * (edges[1] - edges[0]) / bandwidth
    kernel = np.exp(-0.5 * offsets**2) / (np.sqrt(2 * np.pi) * bandwidth * len(unit))
    grid = (edges[1:] + edges[:-1]) / 2
    return low + grid * (high - low), np.convolve(kernel, counts, "valid") / (high - low)


def _edges(values: Floats, bins: int | None) -> Floats:
    low, high = marks.span(values)
    if bins is None:
        q1, q3 = np.quantile(values, [0.25, 0.75])
        by_spread = (high - low) * len(values) ** (1 / 3) / (2 * (q3 - q1)) if q3 > q1 else 0
        bins = int(min(MAX_BINS, max(by_spread, np.log2(len(values)) + 1, 5)))  # as NumPy's auto
        if (values == np.round(values)).all() and 1 <= high - low < 1e9 > abs(high):
            # Every bin must span equally many integers, or some bars would be too tall.
            step = 1 if high - low <= 30 else np.ceil((high - low + 1) / bins)
            return np.arange(np.ceil(low) - 0.5, high + step, step)
    return np.linspace(low, high, bins + 1)


def _without_missing(groups: Mapping[str, Values]) -> dict[str, Floats]:
    arrays = {name: floats(values) for name, values in groups.items()}
    canvas.complete(np.concatenate([[], *arrays.values()]))
    return {name: a[~np.isnan(a)] for name, a in arrays.items() if not np.isnan(a).all()}


def histogram(
    groups: Mapping[str, Values], *, name: str, by: str | None = None, bins: int | None = None
) -> Figure:
    fig, axes = canvas.panel(f"Distribution of {name}", name, "Rows")
    samples = _without_missing(groups)
    edges = _edges(np.concatenate(list(samples.values())), bins)
    entries = []
    for index, (group, values) in enumerate(samples.items()):
        colour = COLOURS[index % len(COLOURS)]
        counts = np.histogram(values, edges)[0]
        style: dict[str, Any] = {"color": colour, "alpha": 0.35, "edgecolor": "white", "lw": 0.5}
        bars = axes.bar(edges[:-1], counts, np.diff(edges), align="edge", **style)
        entries.append((bars, group))
        # A density curve is misleading for a few discrete values.
        if len(np.unique(values[:10_000])) > 10 and (curve := density(values)):
            inside = (curve[0] >= edges[0]) & (curve[0] <= edges[-1])
            height = curve[1] * len(values) * (edges[1] - edges[0])
            axes.plot(curve[0][inside], height[inside], color=colour)
    axes.locator_params(axis="y", integer=True)
    axes.locator_params(axis="x", integer=bool(edges[0] % 1 == 0.5 and edges[1] - edges[0] == 1))
    if by:
        canvas.legend(axes, entries, by)
    curves = " Line: kernel density, on the scale of the counts." if axes.lines else ""
    canvas.footnote(fig, f"n = {sum(map(len, samples.values())):,}.{curves}")
    return fig


def _rows_panel(
    title: str, x_name: str, y_name: str, names: list[str], row_height: float
) -> tuple[Figure, Axes]:
    """A panel with one row for each group, so that long names need no rotation."""
    width, height = 5.4 + marks.label_width(names), 1.7 + row_height * len(names)
    fig, axes = canvas.panel(title, x_name, y_name, width=width, height=height)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(False, axis="y")
    axes.tick_params(axis="y", length=0)
    return fig, axes


def _groups_panel(samples: dict[str, Floats], name: str, by: str | None) -> tuple[Figure, Axes]:
    names = [f"{label(group)} (n = {len(values):,})".strip() for group, values in samples.items()]
    title = f"{name} by {by}" if by else f"Distribution of {name}"
    return _rows_panel(title, name, "", names, 0.75 if len(names) <= 6 else 0.36)


def five_numbers(values: Floats) -> dict[str, Any]:
    """Tukey's box: whiskers reach the last value within 1.5 box lengths."""
    q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75])
    inside = (values >= q1 - 1.5 * (q3 - q1)) & (values <= q3 + 1.5 * (q3 - q1))
    outliers = np.unique(values[~inside])
    if len(outliers) > MAX_OUTLIERS:  # drop those that would overlap
        spots = np.round((outliers - outliers[0]) / (outliers[-1] - outliers[0]) * MAX_OUTLIERS)
        outliers = outliers[np.unique(spots, return_index=True)[1]]
    low, high = values[inside].min(initial=q1), values[inside].max(initial=q3)
    return {"q1": q1, "med": median, "q3": q3, "whislo": low, "whishi": high, "fliers": outliers}


def box(groups: Mapping[str, Values], *, name: str, by: str | None = None) -> Figure:
    samples = _without_missing(groups)
    fig, axes = _groups_panel(samples, name, by)
    axes.bxp(
        [five_numbers(values) for values in samples.values()],
        positions=range(len(samples)),
        widths=0.55,
        orientation="horizontal",
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": "#B3D5E8", "edgecolor": BLUE},
        medianprops={"color": INK, "linewidth": 1.8, "solid_capstyle": "butt"},
        whiskerprops={"color": BLUE},
        capprops={"color": BLUE},
        flierprops={"markersize": 3.5, "markerfacecolor": BLUE, "mew": 0, "alpha": 0.6},
    )
    canvas.footnote(fig, "Box: quartiles and median. Whiskers: values within 1.5 box lengths.")
    return fig


def violin(groups: Mapping[str, Values], *, name: str, by: str | None = None) -> Figure:
    samples = _without_missing(groups)
    fig, axes = _groups_panel(samples, name, by)
    for row, values in enumerate(samples.values()):
        if curve := density(values, cut=0):
            grid, half = curve[0][::3], 0.42 * curve[1][::3] / curve[1].max()
            axes.fill_between(grid, row - half, row + half, fc="#B3D5E8", ec=BLUE, linewidth=1)
        q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75])
        axes.hlines(row, q1, q3, color=INK, linewidth=4)
        axes.plot(median, row, "o", color="white", markeredgecolor=INK, markersize=5.5)
    canvas.footnote(fig, "Shape: kernel density. Bar: quartiles. Dot: median.")
    return fig


def bar(
    levels: Sequence[str],
    heights: Values,
    *,
    name: str,
    measure: str = "Rows",
    margins: Values | None = None,
) -> Figure:
    """`margins` are half the widths of 95% intervals."""
    values = floats(heights)
    canvas.complete(values)
    names = [label(level, 36) for level in levels]
    fig, axes = _rows_panel(f"{measure} by {name}", measure, "", names, 0.3)
    errors = None if margins is None else np.nan_to_num(floats(margins))
    bars = axes.barh(range(len(names)), values, 0.72, color=BLUE, xerr=errors, ecolor=INK)
    # Four digits are not grouped, since they may be a year.
    texts = [f"{x:,.0f}" if 9999.5 <= abs(x) < 1e12 else f"{x:.4g}" for x in values]
    axes.bar_label(bars, texts, padding=3, fontsize=9)
    axes.margins(x=0.14)
    if margins is None:
        axes.locator_params(axis="x", integer=True)
    else:
        canvas.footnote(fig, "Lines: 95% confidence intervals of the means.")
    return fig


def line(
    groups: Mapping[str, tuple[Any, Values]], *, x_name: str, y_name: str, by: str | None = None
) -> Figure:
    """Each group's x is in order, and holds numbers or NumPy dates."""
    from matplotlib.dates import ConciseDateFormatter

    fig, axes = canvas.panel(f"{y_name} over {x_name}", x_name, y_name, width=7.2)
    entries = []
    for index, (group, (x, y)) in enumerate(groups.items()):
        is_time = np.asarray(x).dtype.kind == "M"
        x = x if is_time else floats(x)
        entries.append((marks.line(axes, x, floats(y), index), group))
        if is_time:
            ticks = axes.xaxis.get_major_locator()
            axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
        else:
            marks.whole_ticks(axes, x)
    if by:
        canvas.legend(axes, entries, by)
    return fig


def scatter(
    groups: Mapping[str, tuple[Values, Values]], *, x_name: str, y_name: str, by: str | None = None
) -> Figure:
    fig, axes = canvas.panel(f"{y_name} against {x_name}", x_name, y_name)
    x, y, group_of = canvas.complete(
        np.concatenate([floats(x) for x, _ in groups.values()]),
        np.concatenate([floats(y) for _, y in groups.values()]),
        np.repeat(range(len(groups)), [np.size(x) for x, _ in groups.values()]),
    )
    marks.whole_ticks(axes, x)
    note = f"n = {len(x):,}."
    if by:
        shown = marks.sample(len(x))
        entries = []
        for index, group in enumerate(groups):
            rows = shown[group_of[shown] == index]
            entries.append((marks.points(axes, x[rows], y[rows], index, len(shown)), group))
        canvas.legend(axes, entries, by)
        note += f" {len(shown):,} of them are shown, at random." if len(shown) < len(x) else ""
    else:
        marks.cloud(axes, x, y)
    canvas.footnote(fig, note)
    return fig
