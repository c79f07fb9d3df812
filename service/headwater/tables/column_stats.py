"""Statistics for inferring column types, collected a batch at a time.

All text cells of a batch are stacked and classified together, so a column adds little fixed cost.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import polars as pl

from headwater.tables.cell_kinds import Kind, classify
from headwater.tables.levels import EXACT_INTEGERS, level_name
from headwater.tables.numerals import Mark
from headwater.tables.table import MISSING_MARKS
from headwater.tables.totals import is_total_label

MAX_LEVELS = 1000
MAX_LEVEL_LENGTH = 100
EXAMPLES = 3
LOW_NUMBER, LOW_CELLS = -100, 8
MEASUREMENT_VALUES = 200  # more distinct fractions than this make a column continuous
NUMBERS = (Kind.NUMBER, Kind.POINT, Kind.COMMA, Kind.AMBIGUOUS_POINT, Kind.AMBIGUOUS_COMMA)


@dataclass(frozen=True)
class CellGroup:
    """A summary of some of a column's cells. Sizes read an ambiguous mark as a decimal mark."""

    count: int = 0
    examples: tuple[tuple[int, str], ...] = ()  # the first distinct cells, with their rows
    smallest: float = np.inf
    largest: float = 0.0
    fractional_with_point: bool = False
    fractional_with_comma: bool = False
    ends_in_zero: bool = False
    zero_padded: bool = False
    plain: bool = True
    tidy: bool = True
    canonical_integers: bool = True  # each cell is an Int64 that prints as it was typed

    def __add__(self, other: "CellGroup") -> "CellGroup":
        if not (self.count and other.count):
            return self if self.count else other
        return CellGroup(
            self.count + other.count,
            tuple(sorted(self.examples + other.examples))[:EXAMPLES],
            min(self.smallest, other.smallest),
            max(self.largest, other.largest),
            self.fractional_with_point or other.fractional_with_point,
            self.fractional_with_comma or other.fractional_with_comma,
            self.ends_in_zero or other.ends_in_zero,
            self.zero_padded or other.zero_padded,
            self.plain and other.plain,
            self.tidy and other.tidy,
            self.canonical_integers and other.canonical_integers,
        )

    def is_fractional(self, mark: Mark) -> bool:
        return self.fractional_with_point if mark == "point" else self.fractional_with_comma


_NO_CELLS = CellGroup()


@dataclass
class ColumnStats:
    localized: bool
    """Whether the file's writer chose the decimal mark. In JSON, `1.234` never means 1234."""
    measured: Mark | None = None
    """The decimal mark of a continuous column, whose later batches are stored as floats."""
    groups: dict[tuple[Kind, bool], CellGroup] = field(default_factory=dict)
    """By the cells' kind, and whether they have a unit."""
    markers: Counter[str] = field(default_factory=Counter)
    units: set[str] = field(default_factory=set)
    levels: set[str] | None = field(default_factory=set)
    """The distinct short cells other than fractions; None once there are over MAX_LEVELS."""
    low_cells: set[str] = field(default_factory=set)
    """A few distinct cells of LOW_NUMBER or less, enough to tell `-999` from a low range."""
    arrived_typed: bool = False
    has_total_label: bool = False

    def add(self, kind: Kind, group: CellGroup, has_unit: bool = False) -> None:
        self.groups[kind, has_unit] = self.groups.get((kind, has_unit), _NO_CELLS) + group

    def add_low(self, cells: Iterable[str]) -> None:
        if len(self.low_cells) < LOW_CELLS:
            self.low_cells.update(cells)

    def cells(self, *kinds: Kind, has_unit: bool | None = None) -> CellGroup:
        """The cells of these kinds, or of all kinds."""
        groups = (
            group
            for (kind, unit), group in self.groups.items()
            if (not kinds or kind in kinds) and has_unit in (None, unit)
        )
        return reduce(CellGroup.__add__, groups, _NO_CELLS)

    @property
    def unit(self) -> str | None:
        """The unit that most of the column's numbers carry, if they carry no other."""
        if len(self.units) != 1:
            return None
        bare = self.cells(*NUMBERS, has_unit=False)
        return min(self.units) if self.cells(has_unit=True).count > bare.count else None

    def numerals(self, *kinds: Kind) -> CellGroup:
        """The numbers of these kinds that have the column's unit, or none."""
        return self.cells(*kinds, has_unit=None if self.unit else False)

    def numbers(self, mark: Mark) -> CellGroup:
        """The cells that are numbers with this decimal mark."""
        return self.numerals(*(kind for kind in NUMBERS if kind != _only_with_other(mark)))

    def non_numbers(self, mark: Mark) -> CellGroup:
        """The cells that are neither numbers with this decimal mark nor missing values."""
        others = (Kind.WORD, Kind.BOOLEAN, _only_with_other(mark))
        if self.unit:
            return self.cells(*others)
        return self.cells(*others, has_unit=False) + self.cells(has_unit=True)

    def detect_measurements(self, cells: pl.Series, marks: Collection[Mark]) -> None:
        """Decide from the first batch whether the column is continuous, with one of `marks`."""
        commas = self.cells(Kind.COMMA).count > self.cells(Kind.AMBIGUOUS_POINT).count
        mark: Mark = "comma" if commas else "point"
        only_numbers = self.numbers(mark).count + self.markers.total() == self.cells().count
        if mark in marks and only_numbers and not self.units and self.cells().is_fractional(mark):
            self.measured = mark if cells.n_unique() > MEASUREMENT_VALUES else None


def _only_with_other(mark: Mark) -> Kind:
    return Kind.COMMA if mark == "point" else Kind.POINT


class TableStats:
    def __init__(self, localized: bool) -> None:
        self.localized = localized
        self.columns: dict[str, ColumnStats] = defaultdict(lambda: ColumnStats(localized))
        self.rows = 0

    def add(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Count a batch's cells, and return them in the form to store."""
        stored, texts = [], []
        for cells in batch.iter_columns():
            stats = self.columns[cells.name]
            if stats.measured and cells.dtype == pl.String:
                cells = _as_measurements(stats, cells)
            if cells.dtype == pl.String:
                texts.append(cells)
            elif cells.count():
                _add_typed(stats, cells, self.rows)
            stored.append(cells)
        if texts:
            self._add_texts(texts)
        self.rows += batch.height
        return pl.DataFrame(stored)

    def _add_texts(self, texts: list[pl.Series]) -> None:
        columns, height = [self.columns[cells.name] for cells in texts], len(texts[0])
        position, cell = pl.int_range(pl.len()), pl.col("cell")
        distinct = (
            pl.LazyFrame({"raw": pl.concat(texts, rechunk=True)})
            .with_columns(column=position // height, row=position % height + self.rows + 1)
            .group_by("column", "raw")
            .agg(pl.col("row").min(), count=pl.len())
            .with_columns(cell=pl.col("raw").str.strip_chars())
            .filter(cell != "")
            .collect()
        )
        cells = classify(distinct, self.localized)
        for at, kind, has_unit, rows, examples, count, *measures in _summarize(cells).iter_rows():
            group = CellGroup(count, tuple(zip(rows, examples, strict=True)), *measures)
            columns[at].add(Kind(kind), group, has_unit)
        markers = cells.filter(pl.col("kind") == Kind.MARKER.value).sort("cell")
        for at, marker, count in markers.select("column", "cell", "count").iter_rows():
            columns[at].markers[marker] += count
        for at, units in _distinct(cells.drop_nulls("unit"), "unit", 2):
            columns[at].units.update(units)
        short = cells.filter(cell.str.len_chars() <= MAX_LEVEL_LENGTH)
        low = short.filter(pl.max_horizontal("point", "comma") <= LOW_NUMBER)
        for at, found in _distinct(low, "cell", LOW_CELLS):
            columns[at].add_low(found)
        words = short.filter(pl.col("kind") == Kind.WORD.value)
        for at in words.filter(is_total_label(cell))["column"].unique():
            columns[at].has_total_label = True
        tracked = [at for at, stats in enumerate(columns) if stats.levels is not None]
        short = short.filter(pl.col("column").is_in(tracked), ~_is_fraction("point"))
        for at, found in _distinct(short, "cell", MAX_LEVELS + 1):
            levels = (columns[at].levels or set()).union(found)
            columns[at].levels = levels if len(levels) <= MAX_LEVELS else None


def _is_fraction(mark: Mark) -> pl.Expr:
    return (pl.col(mark) != pl.col(mark).floor()).fill_null(False)


def _distinct(cells: pl.DataFrame, name: str, limit: int) -> Iterable[tuple[int, list[str]]]:
    return cells.group_by("column").agg(pl.col(name).unique().head(limit)).iter_rows()


def _summarize(cells: pl.DataFrame) -> pl.DataFrame:
    """A row for each column, kind and presence of a unit, with the fields of `CellGroup`."""
    cell, raw = pl.col("cell"), pl.col("raw")
    cells = cells.with_columns(
        size=pl.min_horizontal(pl.col("point").abs(), pl.col("comma").abs()).fill_null(0),
        with_point=_is_fraction("point"),
        with_comma=_is_fraction("comma"),
        ends_in_zero=cell.str.contains("0[^0-9]*$"),
        zero_padded=cell.str.contains("^0[0-9]+$"),
        canonical=(raw.cast(pl.Int64, strict=False).cast(pl.String) == raw).fill_null(False),
    )
    groups = cells.sort("row").group_by("column", "kind", has_unit=pl.col("unit").is_not_null())
    return groups.agg(
        pl.col("row", "cell").head(EXAMPLES),
        pl.col("count").sum(),
        pl.col("size").min().alias("smallest"),
        pl.col("size").max(),
        pl.col("with_point", "with_comma", "ends_in_zero", "zero_padded").any(),
        pl.col("plain", "tidy", "canonical").all(),
    )


def _as_measurements(stats: ColumnStats, cells: pl.Series) -> pl.Series:
    """As floats, if each cell is a plain number or a missing-value marker."""
    digits = cells
    if stats.measured == "comma":
        if cells.str.contains(".", literal=True).any():
            return cells
        digits = cells.str.replace(",", ".", literal=True)
    numbers = digits.cast(pl.Float64, strict=False)
    if numbers.count() < cells.count():
        others = cells.filter(numbers.is_null()).drop_nulls().alias("cell")
        counts = dict(others.value_counts().sort("cell").iter_rows())
        if any(other.lower() not in MISSING_MARKS for other in counts):
            return cells
        stats.markers.update(counts)
        stats.add(Kind.MARKER, CellGroup(len(others)))
    return numbers


def _add_typed(stats: ColumnStats, cells: pl.Series, rows_before: int) -> None:
    stats.arrived_typed = True
    if cells.dtype == pl.Boolean:
        stats.add(Kind.BOOLEAN, CellGroup(cells.count()))
        return
    values = cells.drop_nulls().to_numpy().astype(np.float64, copy=False)
    if nans := int(np.isnan(values).sum()):
        stats.markers["NaN"] += nans
        stats.add(Kind.MARKER, CellGroup(nans))
    if (infinite := np.isinf(values)).any():
        row = rows_before + int(cells.is_infinite().arg_true()[0]) + 1
        stats.add(Kind.WORD, CellGroup(int(infinite.sum()), ((row, str(values[infinite][0])),)))
    values = values[np.isfinite(values)]
    if len(stats.low_cells) < LOW_CELLS:
        stats.add_low(map(level_name, np.unique(values[values <= LOW_NUMBER])[:LOW_CELLS].tolist()))
    sizes = np.abs(values)
    fractional = bool((sizes != np.floor(sizes)).any())
    numbers = CellGroup(
        count=len(sizes),
        largest=float(sizes.max(initial=0)),
        fractional_with_point=fractional,
        fractional_with_comma=fractional,
        canonical_integers=cells.dtype == pl.Int64,
    )
    stats.add(Kind.NUMBER, numbers)


def are_integers(numbers: CellGroup, mark: Mark) -> bool:
    """Whether these numbers can be stored as Int64 without loss."""
    exact = not numbers.is_fractional(mark) and numbers.largest < EXACT_INTEGERS
    return numbers.canonical_integers or exact
