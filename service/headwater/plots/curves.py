"""Estimates along an axis of numbers or of levels, with their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from headwater.plots import marks
from headwater.plots.canvas import COLOURS, Floats, Values, floats
from headwater.plots.lettering import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = 14
MOST_LEVELS = 60


@dataclass(frozen=True)
class Curve:
    name: str
    x: Values  # numbers, or the positions of levels
    y: Values
    low: Values | None = None
    high: Values | None = None


def draw(
    axes: Axes, curves: Sequence[Curve], levels: Sequence[str] = (), first_colour: int = 0
) -> list[tuple[Any, str]]:
    """Lines with bands or, along `levels`, points with bars. Returns the legend's entries."""
    entries = []
    for index, curve in enumerate(curves):
        series, x = first_colour + index, floats(curve.x)
        colour = COLOURS[series % len(COLOURS)]
        style: dict[str, Any] = {"marker": "", "linewidth": 2.2}
        if levels:
            x = x + shift(index, len(curves))
            style = {"markersize": 6.5, "linewidth": 1.2 * (len(curves) > 1), "mec": "white"}
            style["marker"] = marks.marker_of(series)
        entries.append(
            (marks.line(axes, x, floats(curve.y), series, zorder=3, **style), curve.name)
        )
        if curve.low is not None and curve.high is not None:
            bounds = x, floats(curve.low), floats(curve.high)
            if levels:
                axes.vlines(*bounds, color=colour, linewidth=2, zorder=2.5)
            else:
                axes.fill_between(*bounds, color=colour, alpha=0.18, linewidth=0)
    if levels:
        names = [label(level, 24) for level in levels]
        crowded = len(names) * (marks.label_width(names) + 0.1) > 5
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(len(names)), names, **(slant if crowded else {}))
        axes.set_xlim(-0.5, len(names) - 0.5)
        axes.grid(False, axis="x")
    return entries


def shift(series: Any, count: int) -> Floats:
    """How far each series is moved sideways at a level, so that their bars do not overlap."""
    return np.asarray((series - (count - 1) / 2) * min(0.2, 0.7 / count))
