"""Regression's replies, which print as summaries, and convert to frames and pictures."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from html import escape
from itertools import combinations, islice
from typing import TYPE_CHECKING, Any, Literal

from headwater.client.connection import PART_INPUTS
from headwater.client.display import (
    Drawable,
    Tabular,
    flatten,
    html_row,
    html_section,
    pandas_frame,
    paragraphs,
    polars_frame,
)
from headwater.schemas.effects import EffectsReply
from headwater.schemas.predict import PredictReply
from headwater.schemas.regressions import RegressionReply
from headwater_models.regression import results
from headwater_models.regression.reports import analyses
from headwater_models.regression.reports.markup import Table, aligned, printable
from headwater_models.regression.reports.summary import Block, summary_blocks

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Rows = Iterable[dict[str, Any]]
Part = Literal["coefficients", "term_tests", "random_effects", "group_effects", "covariance"]

PRINTED_ROWS = 60


class Summary(str):
    """Text that a prompt or a notebook shows as `print` does."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return html_section(f"<pre>{escape(self)}</pre>")


class Summarized(Tabular, Drawable):
    def _blocks(self, rows: int | None) -> Iterable[Block]:
        """A table may stop after one more than `rows`."""
        raise NotImplementedError

    def summary(self) -> Summary:
        """As `print` shows it, but with every row of a long table."""
        return _as_text(self._blocks(None))

    def __repr__(self) -> str:
        return str(_as_text(self._shortened()))

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return html_section("".join(map(_as_html, self._shortened())))

    def _shortened(self) -> Iterator[Block]:
        for block in self._blocks(PRINTED_ROWS):
            if isinstance(block, Table) and len(block.body) > PRINTED_ROWS:
                note = f"The first {PRINTED_ROWS} rows. summary() and to_pandas() have them all."
                block = replace(block, body=block.body[:PRINTED_ROWS], notes=[note, *block.notes])
            yield block


class Regression(RegressionReply, Summarized):
    def _blocks(self, rows: int | None) -> Iterable[Block]:
        return summary_blocks(self)

    def _rows(self, part: Part = "coefficients") -> Rows:
        if part == "coefficients":
            return map(flatten, [*self.coefficients, *(self.thresholds or [])])
        if part not in ("term_tests", "random_effects", "group_effects", "covariance"):
            raise ValueError(f"A fit has no table {part!r}.")
        if getattr(self, part) is None:
            need = "`covariance=True`" if part == "covariance" else "a mixed model"
            raise ValueError(f"This fit has no {part}, which needs {need}.")
        if part == "covariance":
            names = [row.title for row in self.coefficients]
            rows = zip(names, self.covariance or [], strict=True)
            return ({"(term)": name} | dict(zip(names, row, strict=True)) for name, row in rows)
        if part == "group_effects":
            return (
                {
                    "group": one.group,
                    "term": one.term,
                    "level": level,
                    "estimate": b,
                    "std_error": e,
                }
                for one in self.group_effects or []
                for level, b, e in zip(one.levels, one.estimates, one.std_errors, strict=True)
            )
        return map(flatten, getattr(self, part))

    def to_polars(self, part: Part = "coefficients") -> "pl.DataFrame":
        """The coefficients include an ordinal fit's thresholds."""
        return polars_frame(self._rows(part))

    def to_pandas(self, part: Part = "coefficients") -> "pd.DataFrame":
        """The coefficients include an ordinal fit's thresholds."""
        return pandas_frame(self._rows(part))


class Effects(EffectsReply, Summarized):
    def _blocks(self, rows: int | None) -> Iterable[Block]:
        return [analyses.effects_table(self)]


class Predictions(PredictReply, Summarized):
    def _blocks(self, rows: int | None) -> Iterable[Block]:
        shown = self.results[: rows and rows + 1]
        return [analyses.predictions_table(f"{self.model}@{self.version}", shown, self.notices)]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if len(self.results) > PART_INPUTS:  # drawing would send all the rows again
            return {"text/html": self._repr_html_()}
        return super()._repr_mimebundle_(**options)


class Comparison(results.Comparison, Summarized):
    def _blocks(self, rows: int | None) -> Iterable[Block]:
        return [analyses.comparison_table(self)]

    def _rows(self) -> Rows:
        return map(flatten, self.models)


class Sweep(results.SweepResult, Summarized):
    def _blocks(self, rows: int | None) -> Iterable[Block]:
        return [analyses.sweep_table(self)]

    def _rows(self) -> Rows:
        return map(flatten, self.points)


class Correlations(results.Correlations, Summarized):
    def _blocks(self, rows: int | None) -> Iterable[Block]:
        pairs = islice(combinations(range(len(self.columns)), 2), rows and rows + 1)
        return [analyses.correlations_table(self, list(pairs))]

    def _rows(self) -> Rows:
        """One for each distinct pair."""
        fields = ("r", "n", "covariance", "ci_low", "ci_high", "p_value", "log10_p", "p_adjusted")
        return (
            {"first": first, "second": second} | {f: getattr(self, f)[i][j] for f in fields}
            for i, first in enumerate(self.columns)
            for j, second in enumerate(self.columns)
            if i < j
        )


def _as_text(blocks: Iterable[Block]) -> Summary:
    def lines(block: Block) -> list[str]:
        if isinstance(block, Table):
            return [block.title, *aligned([block.header, *block.body]), *block.notes]
        return block

    return Summary("\n\n".join("\n".join(map(printable, lines(block))) for block in blocks))


def _as_html(block: Block) -> str:
    if not isinstance(block, Table):
        return paragraphs(block)
    rows = [html_row("th", block.header), *(html_row("td", row) for row in block.body)]
    return f"{paragraphs([block.title])}<table>{''.join(rows)}</table>{paragraphs(block.notes)}"
