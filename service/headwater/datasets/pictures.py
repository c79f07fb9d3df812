"""Chooses and prepares the plot that a request's options ask for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from headwater.datasets import grouping, plots
from headwater.errors import InvalidError
from headwater.plots.canvas import COLOURS
from headwater.schemas.datasets import PlotOptions
from headwater.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_BOXES = 60


def prepare(table: Table, options: PlotOptions) -> Callable[[], Figure]:
    """Reads the columns, and returns a function that draws them."""
    name, x, by = options.column, options.x, options.by
    is_numeric = table.column(name, "column").type in ("number", "integer")
    plot = options.plot or ("scatter" if x else "histogram" if is_numeric else "bar")
    if x is not None and plot not in ("line", "scatter"):
        raise InvalidError(f"A {plot} plot has no `x`. To form groups, use `by`.", param="x")
    if options.bins is not None and plot != "histogram":
        raise InvalidError("Only a histogram has `bins`.", param="bins")
    match plot:
        case "histogram":
            groups = grouping.values_by(table, name, by, len(COLOURS))
            return partial(plots.histogram, groups, name=name, by=by, bins=options.bins)
        case "box" | "violin":
            groups = grouping.values_by(table, name, by, MAX_BOXES)
            return partial(plots.box if plot == "box" else plots.violin, groups, name=name, by=by)
        case "bar" if by is not None:
            levels, means, margins = grouping.means_by(table, name, by)
            measure = f"Mean {name}"
            return partial(plots.bar, levels, means, name=by, measure=measure, margins=margins)
        case "bar":
            return partial(plots.bar, *grouping.counts_of(table, name), name=name)
        case "line":
            lines, averaged = grouping.lines_by(table, x, name, by, 2 * len(COLOURS))
            y_name = f"Mean {name}" if averaged else name
            return partial(plots.line, lines, x_name=x or "row", y_name=y_name, by=by)
    if x is None:
        raise InvalidError("A scatter plot needs a second column, `x`.", param="x")
    points = grouping.points_by(table, x, name, by, 2 * len(COLOURS))
    return partial(plots.scatter, points, x_name=x, y_name=name, by=by)
