"""Reads a table's columns into a regression sample, and reports the dropped rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from headwater.errors import InvalidError
from headwater.regression.filtering import check_condition, matching_rows
from headwater.schemas.regressions import Condition
from headwater.tables.table import Table
from headwater_models.notices import Notice
from headwater_models.regression.design.expressions import Expression
from headwater_models.regression.design.sample import Categories, Sample
from headwater_models.regression.design.terms import listing
from headwater_models.regression.model import Notation
from headwater_models.regression.numerics.blocks import Floats, Mask, each, heartbeat
from headwater_models.regression.results import Dropped

READ_CELLS = 1_000_000  # per read, to bound the memory of concatenating chunks
LISTED_ROWS = 100


@dataclass(frozen=True)
class Needs:
    """The columns that an analysis reads, by the form in which it needs them."""

    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    weights: str | None = None  # one of `numbers`
    counts: str | None = None  # one of `numbers`
    trials: tuple[Expression, ...] = ()  # of `numbers`: the successes, and the trials or failures

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.numbers + self.categories + self.texts))


@dataclass(frozen=True)
class LoadedSample:
    sample: Sample  # the texts are not embedded yet
    texts: dict[str, pl.Series]
    dropped: list[Dropped]
    notices: list[Notice]
    notations: dict[str, Notation] = field(default_factory=dict)  # of the number columns


class RowFilter:
    """Counts each dropped row once, under the first reason that applies."""

    def __init__(self, table: Table, where: Sequence[Condition]) -> None:
        self.kept = np.ones(table.rows, bool)
        self.dropped: list[Dropped] = []
        matches = [(condition, matching_rows(table, condition)) for condition in where]
        for condition, passing in matches:
            self.drop(~passing, "where", condition.column)
            # A doubtful cell matters only in a row that the other conditions keep.
            relevant = np.ones(table.rows, bool)
            for other, rows in matches:
                if other.column != condition.column or other.op == "not_missing":
                    relevant &= rows
            check_condition(table.using(relevant), condition)
        self.table = table.using(self.kept.copy())
        """Read columns from this, which ignores doubts about the rows that `where` drops."""

    def drop(
        self, rows: Mask, reason: Literal["where", "missing", "zero_weight"], column: str
    ) -> None:
        lost = np.flatnonzero(rows & self.kept)
        if len(lost):
            self.kept[lost] = False
            first = (lost[:LISTED_ROWS] + 1).tolist()
            self.dropped.append(Dropped(reason=reason, column=column, count=len(lost), rows=first))

    def notices(self) -> list[Notice]:
        """A notice of the dropped rows. Raises if no row is left."""
        causes = {"where": "fail `where` on", "missing": "lack", "zero_weight": "have a zero"}
        parts = listing([f"{d.count:,} {causes[d.reason]} {d.column}" for d in self.dropped])
        if not self.kept.any():
            raise InvalidError(
                f"No rows are left of {len(self.kept):,}: {parts or 'the table is empty'}. "
                "Loosen `where`, or leave out the columns that are mostly missing.",
                code="no_rows",
            )
        lost = sum(dropped.count for dropped in self.dropped)
        message = f"{lost:,} of {len(self.kept):,} rows were dropped: {parts}. See `dropped`."
        return [Notice("rows_dropped", message)] if lost else []


def read_sample(table: Table, needs: Needs, where: Sequence[Condition]) -> LoadedSample:
    """The rows that pass `where` and have every column needed."""
    row_filter = RowFilter(table, where)
    table, filtered = row_filter.table, row_filter.kept.copy()
    numbers = read_numbers(table, needs.numbers)
    categories = {}
    for name in dict.fromkeys(needs.categories):
        heartbeat()
        categories[name] = Categories(*table.codes(name))
    texts = {name: table.texts(name).str.strip_chars().replace("", None) for name in needs.texts}
    for name in needs.names:
        if name in numbers and table.column(name).missing:
            row_filter.drop(np.isnan(numbers[name]), "missing", name)
        if name in categories:
            row_filter.drop(categories[name].codes < 0, "missing", name)
        if name in texts:
            row_filter.drop(texts[name].is_null().to_numpy(), "missing", name)
    for name in filter(None, [needs.weights, needs.counts]):
        row_filter.drop(numbers[name] == 0, "zero_weight", name)
    if needs.trials:
        whole = Sample(np.arange(table.rows), numbers)
        successes, other = (part.values(whole) == 0 for part in needs.trials)
        row_filter.drop(successes & other, "zero_weight", needs.trials[1].text)
    notices = table.notices([*needs.names, *(c.column for c in where)]) + row_filter.notices()
    incomplete = Sample(np.flatnonzero(filtered & ~row_filter.kept), numbers)
    sample = Sample(np.flatnonzero(row_filter.kept), numbers, categories, incomplete=incomplete)
    sample = sample.counted(needs.counts) if needs.counts else sample
    columns = map(table.column, numbers)
    notations = {column.name: Notation(column.unit, column.decimal_comma) for column in columns}
    return LoadedSample(sample, texts, row_filter.dropped, notices, notations)


def read_numbers(table: Table, names: Iterable[str]) -> dict[str, Floats]:
    """Float columns, with NaN for missing values."""
    wanted = list(dict.fromkeys(names))
    for name in wanted:
        if table.column(name).type == "text":
            table.numbers(name)  # raises, unless the column is empty
    step = max(READ_CELLS // max(table.rows, 1), 1)
    # One large array gets huge pages from NumPy, so it causes far fewer page faults.
    block = np.empty((len(wanted), table.rows))

    def read(start: int) -> None:
        for row, cells in enumerate(table.frame(wanted[start : start + step]), start):
            pieces = cells.alias("cells").cast(pl.Float64, strict=False).get_chunks()
            np.concatenate([piece.to_numpy() for piece in pieces], out=block[row])

    each(read, range(0, len(wanted), step), block.size)
    return dict(zip(wanted, block, strict=True))
