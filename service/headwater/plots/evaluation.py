"""Learning curves, error curves, ROC curves, confusion matrices and calibration plots."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headwater.plots import canvas, marks
from headwater.plots.canvas import BLUE, COLOURS, GREY, INK, VERMILION, Floats, Values, floats
from headwater.plots.lettering import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Roc = tuple[Values, Values, float | None]  # false and true positive rates, and the area
MAX_ANNOTATED_CLASSES = 20  # a larger confusion matrix shows no counts
LOG_RANGE = 100  # values that differ by more than this factor get a logarithmic axis


def learning_curve(
    curves: Mapping[str, tuple[Values, Values]],
    *,
    x_name: str = "Step",
    y_name: str = "Loss",
    chosen: float | None = None,
) -> Figure:
    fig, axes = canvas.panel("Learning curve", x_name, y_name, height=4.5)
    series = {name: (floats(x), floats(y)) for name, (x, y) in curves.items() if np.size(x)}
    steps, losses = (np.concatenate([[], *(xy[i] for xy in series.values())]) for i in (0, 1))
    canvas.complete(steps, losses)
    entries = [
        (marks.line(axes, *xy, index), name) for index, (name, xy) in enumerate(series.items())
    ]
    if chosen is not None:
        entries.append((marks.choice(axes, chosen), "Kept"))
    _choose_scales(axes, steps, losses)
    canvas.legend_below(axes, entries)
    return fig


def error_curve(
    x: Values,
    training: Values,
    held_out: Values,
    *,
    x_name: str,
    y_name: str = "Mean squared error",
    std_error: Values | None = None,
    chosen: float | None = None,
    log_x: bool = False,
) -> Figure:
    fig, axes = canvas.panel("Training and held-out error", x_name, y_name, height=4.5)
    order = np.argsort(floats(x))
    at, train, test = floats(x)[order], floats(training)[order], floats(held_out)[order]
    entries = [(marks.line(axes, at, train, 0), "Training")]
    entries.append((marks.line(axes, at, test, 1), "Held out"))
    _choose_scales(axes, at, np.concatenate([train, test]))
    if std_error is not None and not np.isnan(spread := floats(std_error)[order]).all():
        low = np.maximum(test - spread, np.nanmin([train, test]) / 2)
        band = axes.fill_between(at, low, test + spread, color=VERMILION, alpha=0.15, lw=0)
        entries.append((band, "± 1 standard error"))
    if log_x:
        marks.use_log(axes.xaxis, at)
    if chosen is not None:
        entries.append((marks.choice(axes, chosen), f"Chosen: {chosen:.3g}"))
    canvas.legend_below(axes, entries)
    return fig


def _choose_scales(axes: Axes, x: Floats, y: Floats) -> None:
    """Uses integer ticks for counts, and a logarithmic axis for a loss that diverged."""
    if (x == np.round(x)).all():
        axes.locator_params(axis="x", integer=True)
    known = y[~np.isnan(y)]
    if len(known) and known.max() > LOG_RANGE * known.min() > 0:
        marks.use_log(axes.yaxis, known)


def roc(curves: Mapping[str, Roc], *, micro: Roc | None = None) -> Figure:
    names = "ROC", "False positive rate", "True positive rate"
    fig, axes = canvas.panel(*names, width=5.2, height=4.6)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    defined = {name: curve for name, curve in curves.items() if curve[2] is not None}
    named = list(defined)
    if len(named) > len(COLOURS):
        named = sorted(named, key=lambda name: defined[name][2] or 0)[:5]
        for name in [name for name in defined if name not in named][:300]:
            _roc_line(axes, defined[name], 0, color="#C8C8C8", linewidth=0.6)
        canvas.footnote(fig, f"Named: the 5 of {len(defined):,} classes with the lowest AUC.")
    entries = [
        (_roc_line(axes, defined[name], index), f"{label(name, 25)} ({defined[name][2]:.3f})")
        for index, name in enumerate(named)
    ]
    if micro is not None and micro[2] is not None:
        drawn = _roc_line(axes, micro, 0, color=INK, linestyle="--", linewidth=2)
        entries.insert(0, (drawn, f"Micro-average ({micro[2]:.3f})"))
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    canvas.legend(axes, entries, "Class (AUC)")
    return fig


def _roc_line(axes: Axes, curve: Roc, index: int, **style: Any) -> Any:
    style = {"marker": "", "linewidth": 1.6} | style
    return marks.line(axes, floats(curve[0]), floats(curve[1]), index, **style)


def confusion(labels: Sequence[str], counts: Values) -> Figure:
    names = [label(name, 30) for name in labels]
    side = marks.matrix_side(len(names)) + marks.label_width(names)
    rotated = not marks.fit_upright(names)
    height = marks.matrix_side(len(names)) + rotated * 0.8 * marks.label_width(names) + 1
    fig, axes = canvas.panel(
        "Confusion matrix", "Predicted", "True", width=side + 1.6, height=height
    )
    rows = floats(counts)
    shares = rows / np.maximum(rows.sum(1, keepdims=True), 1)
    annotated = len(names) <= MAX_ANNOTATED_CLASSES
    scale = marks.share_scale(1.0, lift=not annotated)
    image = marks.matrix(axes, shares, names, cmap="Blues", norm=scale)
    marks.colour_key(axes, image, "Share of the true class", format="{x:.0%}")
    if annotated:
        size = 11 if len(names) <= 5 else 8 if len(names) <= 12 else 6.5
        for (row, column), n in np.ndenumerate(rows):
            if n or len(names) <= 5:
                marks.write_in(axes, row, column, f"{n:,.0f}", shares[row, column] > 0.55, size)
    return fig


def calibration(
    confidence: Values, accuracy: Values, counts: Values, *, error: float | None = None
) -> Figure:
    x, y, n = canvas.complete(confidence, accuracy, np.where(floats(counts) > 0, counts, np.nan))
    fig = canvas.figure(5.2, 5.8)
    top, bottom = fig.subplots(2, sharex=True, height_ratios=[4, 1])
    title = "Calibration" if error is None else f"Calibration (expected error {error:.3f})"
    canvas.name_axes(top, title, "", "Share correct")
    canvas.name_axes(bottom, "", "Predicted probability", "Rows")
    ideal = top.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1.2)[0]
    z = 1.96  # Wilson's interval, which stays accurate in a bin of few rows
    centre = (y + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * np.sqrt(y * (1 - y) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    spread = top.vlines(x, centre - half, centre + half, color=BLUE, alpha=0.35, linewidth=2.5)
    entries = [marks.line(top, x, y), spread, ideal]
    top.legend(entries, ["Observed", "95% interval", "Perfect"], loc="upper left")
    top.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    bottom.bar(x, n, width=0.03, color=BLUE)
    fig.align_ylabels()
    return fig
