"""Pictures of effects, predictions and comparisons."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from headwater.errors import InvalidError
from headwater.plots import canvas, curves, marks
from headwater.plots.canvas import floats
from headwater.plots.curves import MOST_CURVES, MOST_LEVELS, Curve
from headwater.plots.lettering import label
from headwater.regression import plots
from headwater_models.regression.effects.grid import value_text
from headwater_models.regression.effects.records import Effect, Effects
from headwater_models.regression.reports.analyses import TITLES, effect_conditions, effect_name
from headwater_models.regression.results import Comparison, Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 12


def effects(found: Effects) -> Figure:
    canvas.complete([row.estimate for row in found.results])
    if found.kind == "means":
        return _means(found)
    rows, by = found.results, ", ".join(found.by)
    names = [
        " | ".join(filter(None, [effect_name(row), row.by and f"{by} = {row.by}", row.class_]))
        for row in rows
    ]
    return plots.coefficients(
        names,
        *([getattr(row, field) for row in rows] for field in ("estimate", "ci_low", "ci_high")),
        title=TITLES[found.kind].rsplit(" ", 1)[0],
        x_name=f"Change in {found.quantity}",
        interval=f"{100 * found.confidence:g}% confidence interval",
        note=" ".join(effect_conditions(found)),
    )


def _means(found: Effects) -> Figure:
    """Along the first variable. Classes are the lines if nothing else is, and otherwise panels."""
    along, *others = found.variable
    others += found.by
    values = list(dict.fromkeys(row.at[along] for row in found.results))
    discrete = len(values) <= 2 or isinstance(values[0], str)
    places = {value: index if discrete else float(value) for index, value in enumerate(values)}
    panels: dict[str, dict[str, list[Effect]]] = {}
    for row in found.results:
        line = ", ".join(value_text(row.at[name]) for name in others) or row.class_ or ""
        panels.setdefault((row.class_ or "") * bool(others), {}).setdefault(line, []).append(row)
    lines = len(next(iter(panels.values())))
    if len(panels) > MOST_PANELS or lines > MOST_CURVES or len(values) * discrete > MOST_LEVELS:
        raise InvalidError(
            f"A picture holds {MOST_LEVELS} levels, {MOST_CURVES} lines and {MOST_PANELS} panels, "
            f"and this needs {len(values) * discrete}, {lines} and {len(panels)}. Choose some "
            "levels with `at`.",
            code="too_many_groups",
            param="at",
        )
    across = min(len(panels), 2 if len(panels) == 4 else 3)
    down = math.ceil(len(panels) / across)
    figure = canvas.figure(
        *((6.4, 4.2) if len(panels) == 1 else (1 + 2.7 * across, 1 + 2.7 * down))
    )
    for index, (name, by_line) in enumerate(panels.items()):
        axes = figure.add_subplot(down, across, index + 1, sharey=figure.axes[0] if index else None)
        title = f"Class {name}" if name else "Estimated marginal means"
        canvas.name_axes(axes, title, along, found.quantity * (index % across == 0))
        drawn = [
            Curve(
                line,
                [places[row.at[along]] for row in rows],
                *([getattr(row, f) for row in rows] for f in ("estimate", "ci_low", "ci_high")),
            )
            for line, rows in by_line.items()
        ]
        entries = curves.draw(axes, drawn, [value_text(value) for value in values if discrete])
        if not discrete and np.ptp(floats(values)) >= 4:
            marks.whole_ticks(axes, floats(values)[[0, -1]])
        if index == across - 1 and (others or lines > 1):
            canvas.legend(axes, entries, ", ".join(others) or "Class")
    if len(panels) > 1:
        canvas.heading(figure, "Estimated marginal means")
    notes = effect_conditions(found)
    if found.test:
        mark = "Bars" if discrete else "Bands"
        notes.insert(0, f"{mark}: {100 * found.confidence:g}% confidence intervals.")
    canvas.footnote(figure, " ".join(notes))
    return figure


def predictions(results: Sequence[Prediction], confidence: float) -> Figure:
    """Each row's value with its intervals or, with three or more classes, their probabilities."""
    canvas.complete([result.value for result in results])
    classes = list(next((result.probs for result in results if result.probs), {}))
    figure, axes = canvas.panel("Predictions", "Row", "Probability" if classes else "Value")
    rows = np.arange(1.0, len(results) + 1)
    marks.whole_ticks(axes, rows)
    if len(classes) > 2:
        entries = []
        for index, name in enumerate(classes[:MOST_CURVES]):
            probs = floats([result.probs and result.probs[name] for result in results])
            entries.append((marks.points(axes, rows, probs, index, len(rows) * len(classes)), name))
        canvas.legend(axes, entries, "Class")
        if len(classes) > MOST_CURVES:
            canvas.footnote(figure, f"The first {MOST_CURVES} of {len(classes)} classes.")
        return figure
    entries = [(marks.points(axes, rows, floats([result.value for result in results])), "Value")]
    for field, name, alpha in (("ci", "confidence", 1), ("prediction", "prediction", 0.3)):
        low, high = (
            floats([getattr(r, f"{field}_{end}") for r in results]) for end in ("low", "high")
        )
        if not np.isnan(low).all():
            width, many = 2 if len(rows) <= 100 else 0.6, len(rows) > marks.MOST_POINTS
            bars = axes.vlines(rows, low, high, canvas.BLUE, alpha=alpha, lw=width, rasterized=many)
            entries.append((bars, f"{100 * confidence:g}% {name} interval"))
    canvas.legend_below(axes, entries)
    return figure


def comparison(found: Comparison) -> Figure:
    """Each criterion as a distance from the best model's, on the scale of a deviance."""
    models, names = found.models, [label(model.formula, 48) for model in found.models]
    criteria = {
        "AIC": floats([model.aic for model in models]),
        "BIC": floats([model.bic for model in models]),
        "−2 × held-out log-likelihood": -2 * floats([m.held_out.log_likelihood for m in models]),
    }
    criteria = {name: values for name, values in criteria.items() if not np.isnan(values).all()}
    criteria = criteria or {
        "Held-out mean deviance": floats([m.held_out.mean_deviance for m in models])
    }
    width, height = 4.6 + marks.label_width(names), 1.6 + 0.45 * len(names)
    x_name = "Above the best model (lower is better)"
    figure, axes = canvas.panel("Comparison of models", x_name, width=width, height=height)
    entries = []
    for index, (name, values) in enumerate(criteria.items()):
        places = np.arange(len(names)) + curves.shift(index, len(criteria))
        entries.append((marks.points(axes, values - np.nanmin(values), places, index), name))
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    canvas.legend(axes, entries)
    return figure
