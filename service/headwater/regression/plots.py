"""Pictures of fits and correlations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headwater.plots import canvas, curves, marks
from headwater.plots.canvas import BLUE, COLOURS, FAINT, GREY, INK, VERMILION, Values, floats
from headwater.plots.curves import Curve
from headwater.plots.lettering import label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TERMS = 60
MOST_PATHS = 200
NAMED_PATHS = 10
DARK = 0.6  # a stronger correlation's cell needs white text
NUMBERED_CELLS = 14  # up to this many columns, each cell shows its value


def fitted_curves(
    x: Values,
    y: Values,
    series: Values,
    fitted: Sequence[Curve],
    *,
    x_name: str,
    y_name: str,
    levels: Sequence[str] = (),
    by: str | None = None,
    note: str = "",
) -> Figure:
    """`series` is each row's curve. With `levels`, `x` holds positions among them."""
    figure, axes = canvas.panel(f"{y_name} against {x_name}", x_name, y_name, height=4.5)
    x, y, series = canvas.complete(x, y, series)
    if levels:  # spread each level's points sideways, the same way each time
        spread = np.random.default_rng(0).uniform(-1, 1, len(x)) * min(
            0.12, 0.2 / len(fitted) ** 1.5
        )
        x = x + curves.shift(series, len(fitted)) + spread
    else:
        marks.whole_ticks(axes, x)
    if by:
        shown = marks.sample(len(x))
        for index in range(len(fitted)):
            rows = shown[series[shown] == index]
            marks.points(axes, x[rows], y[rows], index, len(shown)).set_alpha(0.35)
        canvas.legend(axes, curves.draw(axes, fitted, levels), by)
        note += f" {len(shown):,} of {len(x):,} rows, at random." * (len(shown) < len(x))
    else:
        observed = marks.cloud(axes, x, y), f"Observed (n = {len(x):,})"
        place = canvas.legend if levels else canvas.legend_below
        place(axes, [observed, *curves.draw(axes, fitted, levels, first_colour=1)])
    # A polynomial of high degree can go far past the data, so limit the y axis.
    bottom, top = marks.span(y)
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, 2 * bottom - top), min(high, 2 * top - bottom))
    if note:
        canvas.footnote(figure, note)
    return figure


def decision_boundary(
    x1: Values,
    x2: Values,
    observed: Values,
    grid1: Values,
    grid2: Values,
    probs: Values,
    *,
    classes: Sequence[str],
    x_name: str,
    y_name: str,
) -> Figure:
    from matplotlib.colors import to_rgb

    figure, axes = canvas.panel("Decision boundary", x_name, y_name, width=6.0, height=4.6)
    x1, x2, observed = canvas.complete(x1, x2, observed)
    across, up = floats(grid1), floats(grid2)
    probs = np.nan_to_num(floats(probs))  # (up, across, classes)
    best = probs.argmax(-1)
    ranked = np.sort(probs, -1)
    lead = (ranked[..., -1] - ranked[..., -2])[..., None]
    hues = np.array([to_rgb(COLOURS[k % len(COLOURS)]) for k in range(len(classes))])
    bounds = (*marks.span(across), *marks.span(up))
    shading = 1 - 0.25 * lead * (1 - hues[best])
    axes.imshow(shading, extent=bounds, origin="lower", aspect="auto", interpolation="bilinear")
    axes.grid(False)
    if len(winners := np.unique(best)) > 1:
        logs = np.log(np.maximum(probs, 1e-300))  # linear in the predictors, so lines stay smooth
        for k in winners[:-1]:
            margin = logs[..., k] - np.delete(logs, k, -1).max(-1)
            axes.contour(across, up, margin, levels=[0], colors=INK, linewidths=1.2)
    shown = marks.sample(len(x1))
    entries = []
    for k, name in enumerate(classes):
        rows = shown[observed[shown] == k]
        entries.append((marks.points(axes, x1[rows], x2[rows], k, len(shown)), name))
        entries[-1][0].set_clip_on(False)  # the grid may end at the outermost points
    canvas.legend(axes, entries[:14], "Observed")
    sampled = f" {len(shown):,} of {len(x1):,} rows, at random." if len(shown) < len(x1) else ""
    canvas.footnote(figure, "Shade: the likeliest class, paler where it is in doubt." + sampled)
    return figure


def coefficients(
    terms: Sequence[str],
    estimates: Values,
    low: Values | None = None,
    high: Values | None = None,
    *,
    title: str = "Coefficients",
    x_name: str = "Estimate",
    interval: str = "95% confidence interval",
    note: str = "",
) -> Figure:
    values = floats(estimates)
    shown = np.sort(np.argsort(-np.abs(values), kind="stable")[:MOST_TERMS])
    names = [label(terms[i], 36) for i in shown]
    width, height = 5.6 + marks.label_width(names), 1.7 + 0.26 * len(shown)
    figure, axes = canvas.panel(title, x_name, width=width, height=height)
    rows, values = np.arange(len(shown)), values[shown]
    axes.axvline(0, color=GREY, linewidth=1)
    notes = []
    spans_zero = np.zeros(len(shown), dtype=bool)
    if low is not None and high is not None and not np.isnan(floats(low)).all():
        left, right = floats(low)[shown], floats(high)[shown]
        axes.hlines(rows, left, right, color=BLUE, linewidth=1.8)
        spans_zero = (left <= 0) & (right >= 0)
        notes.append(f"Lines: {interval}. Hollow: it includes 0.")
    for which, fill in ((~spans_zero, BLUE), (spans_zero, "white")):
        axes.plot(values[which], rows[which], "o", color=BLUE, markerfacecolor=fill, mew=1.4)
    # On different scales, a precise estimate can be too small to see, so each is also written out.
    place = axes.get_yaxis_transform()
    for row, value in enumerate(values):
        text = "not estimated" if np.isnan(value) else f"{value:.4g}".replace("-", "−")
        axes.text(1.02, row, text, transform=place, va="center", size=9)
    axes.set_yticks(rows, names)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    if len(shown) < len(terms):
        notes.append(f"The {len(shown)} largest of {len(terms):,}.")
    if notes or note:
        canvas.footnote(figure, " ".join([*notes, note]).strip())
    return figure


def shrinkage(
    lambdas: Values, paths: Values, terms: Sequence[str], *, chosen: float | None = None
) -> Figure:
    title = "Coefficients under a growing penalty"
    figure, axes = canvas.panel(title, "Penalty λ", "Standardised coefficient")
    order = np.argsort(floats(lambdas))
    x, values = floats(lambdas)[order], floats(paths)[order]  # (lambdas, terms)
    by_size = np.argsort(-np.nan_to_num(np.abs(values)).max(0), kind="stable")
    if len(rest := by_size[NAMED_PATHS:MOST_PATHS]):
        axes.plot(x, values[:, rest], color="#BDBDBD", linewidth=0.7)
        canvas.footnote(figure, f"The {NAMED_PATHS} largest of {len(terms):,} terms are named.")
    entries = [
        (marks.line(axes, x, values[:, term], kind, marker=""), terms[term])
        for kind, term in enumerate(by_size[:NAMED_PATHS])
    ]
    axes.axhline(0, color=GREY, linewidth=0.8)
    marks.use_log(axes.xaxis, x)
    if chosen is not None:
        entries.append((marks.choice(axes, chosen), f"Chosen: λ = {chosen:.3g}"))
    canvas.legend(axes, entries)
    return figure


def residuals(fitted: Values, residuals: Values, *, y_name: str = "Residual") -> Figure:
    from scipy.special import ndtri

    x, y = canvas.complete(fitted, residuals)
    figure = canvas.figure(9.6, 4.0)
    left, right = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    canvas.name_axes(left, "Residuals against fitted values", "Fitted value", y_name)
    marks.cloud(left, x, y)
    left.axhline(0, color=GREY, linewidth=1)
    if len(x) >= 30:
        groups = np.array_split(np.argsort(x), min(30, max(5, int(len(x) ** 0.4))))
        means = np.array([(x[rows].mean(), y[rows].mean()) for rows in groups])
        left.plot(*means.T, color=VERMILION)
        canvas.footnote(
            figure, "Left line: local means. Right line: normal, through the quartiles."
        )

    canvas.name_axes(right, "Normal Q–Q", "Normal quantile", y_name)
    ordered = np.sort(y)
    normal = ndtri((np.arange(len(y)) + 0.625) / (len(y) + 0.25))  # Blom's positions
    ranks: Any = slice(None)
    if len(y) > marks.MOST_POINTS:  # evenly along the axis, which keeps the whole of both tails
        ranks = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], 600)))
    marks.points(right, normal[ranks], ordered[ranks])
    q1, q3 = np.quantile(ordered, [0.25, 0.75])
    ends = normal[[0, -1]]
    right.plot(ends, (q1 + q3) / 2 + ends * (q3 - q1) / (2 * ndtri(0.75)), color=VERMILION, lw=1.2)
    return figure


def correlations(
    columns: Sequence[str],
    r: Values,
    p_adjusted: Values,
    *,
    alpha: float = 0.05,
    method: str = "Pearson",
    adjustment: str = "Bonferroni",
) -> Figure:
    from matplotlib import colormaps

    names = [label(name, 24) for name in columns]
    side = marks.matrix_side(len(names)) + marks.label_width(names)
    title = f"{method.capitalize()} correlations"
    figure, axes = canvas.panel(title, width=side + 1.3, height=side + 0.7)
    values = floats(r)
    significant = (floats(p_adjusted) < alpha) & ~np.eye(len(names), dtype=bool)
    colours = colormaps["RdBu"].with_extremes(bad=FAINT)
    image = marks.matrix(axes, values, names, cmap=colours, vmin=-1, vmax=1)
    marks.colour_key(axes, image, "r", ticks=[-1, -0.5, 0, 0.5, 1])
    dark = np.abs(values) > DARK
    sign = "*"
    if len(names) <= NUMBERED_CELLS:
        size = 8.0 if len(names) < 12 else 7.0
        for (row, column), value in np.ndenumerate(values):
            text = "n/a" if np.isnan(value) else f"{value:z.2f}".replace("-", "−")
            text += sign * int(significant[row, column])
            marks.write_in(axes, row, column, text, bool(dark[row, column]), size)
    else:
        sign, size = "•", min(3.5, 25 * side / len(names))
        for which, colour in ((dark, "white"), (~dark, INK)):
            down, across = np.nonzero(significant & which)
            many = len(down) > marks.MOST_POINTS
            axes.plot(across, down, "o", color=colour, markersize=size, mew=0, rasterized=many)
    how = "unadjusted" if adjustment.lower() == "none" else f"{adjustment.title()}-adjusted"
    canvas.footnote(figure, f"{sign} p < {alpha:g}, {how}")
    return figure
