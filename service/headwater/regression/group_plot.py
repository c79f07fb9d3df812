"""The picture of a mixed fit's group effects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from headwater.plots import canvas, marks
from headwater.plots.canvas import BLUE, GREY, floats
from headwater.plots.lettering import label
from headwater_models.regression.results import GroupEffect
from headwater_models.regression.statistics.tails import critical

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_GROUPINGS = 4
MOST_TERMS = 6
NAMED_LEVELS = 40
MOST_LEVELS = 300


def group_effects(effects: Sequence[GroupEffect], confidence: float) -> Figure:
    """A row of panels for each grouping, with its groups sorted by their first effect."""
    by_group: dict[str, list[GroupEffect]] = {}
    for effect in effects:
        by_group.setdefault(effect.group, []).append(effect)
    rows = [terms[:MOST_TERMS] for terms in list(by_group.values())[:MOST_GROUPINGS]]
    counts = [len(terms[0].levels) for terms in rows]
    heights = [1.2 + (0.17 * count if count <= NAMED_LEVELS else 2.6) for count in counts]
    columns = max(map(len, rows))
    figure = canvas.figure(max(6.4, 1.4 + 2.6 * columns), sum(heights) + 0.3)
    grid = figure.add_gridspec(len(rows), columns, height_ratios=heights)
    for row, (terms, count) in enumerate(zip(rows, counts, strict=True)):
        ranks = np.unique(np.linspace(0, count - 1, MOST_LEVELS).round().astype(np.intp))
        shown = np.argsort(floats(terms[0].estimates), kind="stable")[ranks]
        for column, effect in enumerate(terms):
            axes = figure.add_subplot(grid[row, column])
            y_name = "" if column else effect.group + ", ranked" * (count > NAMED_LEVELS)
            canvas.name_axes(axes, effect.term, "Deviation from the average", y_name, 28)
            values = floats(effect.estimates)[shown]
            margins = critical(confidence, None) * floats(effect.std_errors)[shown]
            axes.axvline(0, color=GREY, linewidth=1)
            width, alpha = (1.4, 1) if count <= NAMED_LEVELS else (0.6, 0.4)
            low, high = values - margins, values + margins
            axes.hlines(ranks + 1, low, high, color=BLUE, linewidth=width, alpha=alpha)
            marks.points(axes, values, floats(ranks + 1))
            if count <= NAMED_LEVELS:
                axes.set_yticks(ranks + 1, [label(effect.levels[i], 24) for i in shown], size=8)
            axes.tick_params(labelleft=not column)
    notes = [f"Lines: {100 * confidence:g}% intervals."]
    if max(counts) > MOST_LEVELS:
        notes.append(f"At most {MOST_LEVELS} groups, at even ranks.")
    if (drawn := sum(map(len, rows))) < len(effects):
        notes.append(f"{drawn} of {len(effects)} effects.")
    canvas.footnote(figure, " ".join(notes))
    return figure
