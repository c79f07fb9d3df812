"""The `fit` picture: the rows, and fitted values along a predictor by the levels of another."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from headwater.engine.kind import Drawing
from headwater.errors import InvalidError
from headwater.plots.curves import MOST_CURVES, MOST_LEVELS, Curve
from headwater.regression import plots
from headwater_models.regression.design.sample import Categories
from headwater_models.regression.effects.scales import response_quantity
from headwater_models.regression.fitting import Regression
from headwater_models.regression.numerics.blocks import Floats, Indices
from headwater_models.regression.numerics.frequencies import quantiles
from headwater_models.regression.profiles import profile
from headwater_models.regression.results import Fit

POINTS = 200


@dataclass(frozen=True)
class _Values:
    """The values that a column is drawn at."""

    drawn: Floats  # numbers, or the positions of levels
    observed: Floats
    levels: tuple[str, ...] = ()

    def column(self, positions: Indices) -> Floats | Categories:
        return Categories(positions, self.levels) if self.levels else self.drawn[positions]


def fit_curves(regression: Regression, x_name: str, by: str | None) -> Drawing:
    """By default there is a line for each level of the first column that interacts with `x`."""
    result, outcome, sample = (
        regression.result,
        regression.estimate.outcome,
        regression.estimate.sample,
    )
    specification = outcome.specification
    by = by or _partner(regression, x_name)
    x, lines = _values(regression, x_name, lines=False), by and _values(regression, by, lines=True)
    if len(x.levels) > MOST_LEVELS or (lines and len(lines.drawn) > MOST_CURVES):
        raise InvalidError(
            f"A picture holds {MOST_LEVELS} levels of `x` and {MOST_CURVES} of `by`. Name other "
            "columns, or choose levels with `at` in POST /v1/regressions/effects.",
            code="too_many_groups",
            param="x" if len(x.levels) > MOST_LEVELS else "by",
        )
    names, series = ["Fitted"], np.zeros(len(sample), np.intp)
    if lines:
        names = list(lines.levels) or [f"{value:.4g}" for value in lines.drawn]
        series = np.searchsorted((lines.drawn[1:] + lines.drawn[:-1]) / 2, lines.observed)
    along, fitted = np.arange(len(x.drawn)), []
    for index, name in enumerate(names):
        varied = {x_name: x.column(along)}
        if by and lines:
            varied[by] = lines.column(0 * along + index)
        found = profile(regression.model, sample, varied, result.confidence)
        fitted.append(
            Curve(name, x.drawn, found["value"], found.get("ci_low"), found.get("ci_high"))
        )
    notes = []
    if result.standard_errors:
        notes.append(f"{'Bars' if x.levels else 'Band'}: {interval_name(result)}.")
    if lines and not lines.levels and not np.isin(lines.observed, lines.drawn).all():
        notes.append(f"Lines are at the quartiles of {by}; a point has the nearest one's colour.")
    if specification.random:
        notes.append("For an average group.")
    if specification.exposure or any({*f.sources} - {x_name, by} for f in specification.factors):
        notes.append("Other numbers are at their means, and categories at their reference levels.")
    classes = outcome.family.max_classes
    return partial(
        plots.fitted_curves,
        x.observed,
        regression.estimate.objective.y if classes else outcome.variable.values(sample),
        series,
        fitted,
        x_name=x_name,
        y_name=response_quantity(outcome),
        levels=x.levels,
        by=by,
        note=" ".join(notes),
    )


def interval_name(fit: Fit) -> str:
    kind = {"classical": "", "clustered": " (clustered)"}.get(str(fit.standard_errors), " (robust)")
    return f"{100 * fit.confidence:g}% confidence interval{kind}"


def _partner(regression: Regression, column: str) -> str | None:
    levels = regression.model.layout.declared.levels
    for term in regression.estimate.outcome.specification.terms:
        sources = [name for factor in term for name in factor.sources]
        for name in sources if len(term) > 1 and column in sources else ():
            if name != column and len(levels.get(name, ())) <= MOST_CURVES:
                return name
    return None


def _values(regression: Regression, column: str, *, lines: bool) -> _Values:
    sample = regression.estimate.sample
    if levels := regression.model.layout.declared.levels.get(column):
        codes = sample.category(column).recoded(levels)
        return _Values(np.arange(len(levels), dtype=float), codes.astype(float), levels)
    values = sample.number(column)
    if not lines:
        return _Values(np.linspace(values.min(), values.max(), POINTS), values)
    if len(drawn := np.unique(values)) > 3:
        drawn = np.unique(quantiles(values, sample.counts, np.array([0.25, 0.5, 0.75])))
    return _Values(drawn, values)
