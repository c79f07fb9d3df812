"""Statistics for inferring a column's type, collected a batch at a time."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from headwater.tables import numerals
from headwater.tables.numerals import Mark
from headwater.tables.table import MISSING_MARKS

EXACT_INTEGERS = 2.0**53
MAX_NUMERAL_LENGTH = 48
MAX_LEVELS = 500
MEASUREMENT_VALUES = 200  # more distinct fractions than this make a column continuous


@dataclass
class NumberCounts:
    """How many cells are numbers under each decimal mark."""

    same: int = 0
    only_point: int = 0
    only_comma: int = 0
    ambiguous_dotted: int = 0  # 1.234
    ambiguous_comma: int = 0  # 1,234
    ambiguous_example: str = ""
    fractional: set[Mark] = field(default_factory=set)

    @property
    def ambiguous(self) -> int:
        return self.ambiguous_dotted + self.ambiguous_comma

    @property
    def total(self) -> int:
        return self.same + self.ambiguous + self.only_point + self.only_comma

    def under(self, mark: Mark) -> int:
        return self.total - (self.only_comma if mark == "point" else self.only_point)

    def add(self, cells: pl.Series, point: pl.Series, comma: pl.Series) -> None:
        if cells.is_empty():
            return
        self.same += int((point == comma).sum())
        self.only_point += int((point.is_not_null() & comma.is_null()).sum())
        self.only_comma += int((point.is_null() & comma.is_not_null()).sum())
        if len(ambiguous := cells.filter(point != comma)):
            dotted = int(ambiguous.str.contains(".", literal=True).sum())
            self.ambiguous_dotted += dotted
            self.ambiguous_comma += len(ambiguous) - dotted
            self.ambiguous_example = self.ambiguous_example or ambiguous[0]
        if not _are_whole(point):
            self.fractional.add("point")
        if not _are_whole(comma):
            self.fractional.add("comma")


def _are_whole(numbers: pl.Series) -> bool:
    values = numbers.drop_nulls().to_numpy()
    return bool((values == values.round()).all() and (abs(values) < EXACT_INTEGERS).all())


@dataclass
class ColumnStats:
    """`localized` is true where the file's writer chose the decimal mark, as in CSV. In JSON or
    Parquet, `1.234` never means 1234."""

    localized: bool
    filled: int = 0
    booleans: int = 0
    marks: Counter[str] = field(default_factory=Counter)
    bare: NumberCounts = field(default_factory=NumberCounts)
    with_unit: NumberCounts = field(default_factory=NumberCounts)
    units: set[str] = field(default_factory=set)
    zero_padded: str = ""
    all_plain: bool = True
    all_tidy: bool = True
    canonical_integers: bool = True
    """Whether each cell is an integer that prints as it was typed, or a missing-value marker."""
    measured: Mark | None = None
    arrived_typed: bool = False
    words: set[str] | None = field(default_factory=set)
    """The distinct cells that are not numbers; None once there are over MAX_LEVELS."""

    def add(self, cells: pl.Series) -> pl.Series:
        """Count a batch's cells, and return them in the form to store."""
        if cells.dtype == pl.String and self.measured:
            cells = self._as_measurements(cells)
        if cells.count():
            add = self._add_text if cells.dtype == pl.String else self._add_typed
            add(cells.drop_nulls())
        return cells

    def detect_measurements(self, cells: pl.Series, marks: Collection[Mark]) -> None:
        """Decide from the first batch whether the column holds measurements, written with one of
        `marks`. Later batches of such a column are stored as floats, without their text."""
        bare = self.bare
        mark: Mark = "comma" if bare.only_comma > bare.ambiguous_dotted else "point"
        all_numbers = bare.under(mark) + self.marks.total() == self.filled
        if mark in marks and all_numbers and mark in bare.fractional:
            self.measured = mark if cells.n_unique() > MEASUREMENT_VALUES else None

    def _as_measurements(self, cells: pl.Series) -> pl.Series:
        """As floats, if each cell is a plain number or a missing-value marker."""
        digits = cells
        if self.measured == "comma":
            if cells.str.contains(".", literal=True).any():
                return cells
            digits = cells.str.replace(",", ".", literal=True)
        numbers = digits.cast(pl.Float64, strict=False)
        if numbers.count() == cells.count() or self._add_markers(cells.filter(numbers.is_null())):
            return numbers
        return cells

    def _add_markers(self, cells: pl.Series) -> bool:
        """Count these cells if all of them are missing-value markers."""
        counts = dict(cells.drop_nulls().alias("mark").value_counts().sort("mark").iter_rows())
        if any(mark.lower() not in MISSING_MARKS for mark in counts):
            return False
        self.marks.update(counts)
        self.filled += sum(counts.values())
        return True

    def _add_typed(self, cells: pl.Series) -> None:
        self.arrived_typed = True
        self.filled += len(cells)
        if cells.dtype == pl.Boolean:
            self.booleans += len(cells)
            self.canonical_integers = False
        elif cells.dtype == pl.Int64:
            self._add_integers(cells)
        else:
            self.canonical_integers = False
            self.bare.same += int(cells.is_finite().sum())
            if nans := int(cells.is_nan().sum()):
                self.marks["NaN"] += nans
            if len(self.bare.fractional) < 2 and not _are_whole(cells.filter(cells.is_finite())):
                self.bare.fractional |= {"point", "comma"}

    def _add_integers(self, integers: pl.Series) -> None:
        self.bare.same += len(integers)
        if not _are_whole(integers.cast(pl.Float64)):  # too large to pass through a float
            self.bare.fractional |= {"point", "comma"}

    def _add_text(self, cells: pl.Series) -> None:
        if self.canonical_integers:
            integers = cells.cast(pl.Int64, strict=False)
            if (integers.cast(pl.String) == cells).all() and (
                not integers.has_nulls() or self._add_markers(cells.filter(integers.is_null()))
            ):
                self.filled += integers.count()
                self._add_integers(integers.drop_nulls())
                return
            self.canonical_integers = False
        cells = cells.str.strip_chars()
        cells = cells.filter(cells != "")
        self.filled += len(cells)
        numbers = cells.cast(pl.Float64, strict=False)
        is_plain = numbers.is_finite().fill_null(False)
        if is_plain.any():
            self._add_plain(cells.filter(is_plain), numbers.filter(is_plain))
        if not is_plain.all():
            self._add_others(cells.filter(~is_plain))

    def _add_plain(self, cells: pl.Series, numbers: pl.Series) -> None:
        if not self.zero_padded and len(zeros := cells.filter(cells.str.contains("^0[0-9]+$"))):
            self.zero_padded = zeros[0]
        as_comma = numbers
        if self.localized:
            cell = pl.col("cell")
            grouped = cell.str.contains(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$")
            as_comma = (
                pl.DataFrame({"cell": cells, "number": numbers})
                .select(
                    pl.when(~cell.str.contains(".", literal=True))
                    .then("number")
                    .when(grouped)
                    .then((pl.col("number") * 1000).round())
                )
                .to_series()
            )
        self.bare.add(cells, numbers, as_comma)

    def _add_others(self, cells: pl.Series) -> None:
        if self.words is not None:
            self.words.update(cells.unique().head(MAX_LEVELS + 1))
            self.words = self.words if len(self.words) <= MAX_LEVELS else None
        cells = cells.filter(cells.str.len_bytes() <= MAX_NUMERAL_LENGTH)
        lowered = cells.str.to_lowercase()
        self.booleans += int(lowered.is_in(["true", "false"]).sum())
        if len(marks := cells.filter(lowered.is_in(MISSING_MARKS))):
            self.marks.update(dict(marks.alias("mark").value_counts().sort("mark").iter_rows()))
        candidates = cells.filter(cells.str.contains(r"^(?:US|[RAC])?\P{L}*\d"))
        if candidates.is_empty():
            return
        self.all_plain = False
        tidied = pl.col("tidied")
        read = candidates.to_frame("cell").with_columns(tidied="cell", unit=pl.lit(None, pl.String))
        if not candidates.str.contains("^-?[0-9.,]+$").all():
            self.all_tidy = False
            read = read.with_columns(tidied=numerals.tidy(tidied)).with_columns(
                unit=numerals.unit(tidied), tidied=numerals.without_unit(tidied)
            )
        read = read.with_columns(
            point=numerals.written(tidied, "point"), comma=numerals.written(tidied, "comma")
        ).filter(pl.col("point").is_not_null() | pl.col("comma").is_not_null())
        for counts, has_unit in ((self.bare, False), (self.with_unit, True)):
            part = read.filter(pl.col("unit").is_not_null() == has_unit)
            counts.add(part["cell"], part["point"], part["comma"])
        self.units.update(read["unit"].drop_nulls().unique().head(2))

    @property
    def unit(self) -> str | None:
        """The unit that most of the column's numbers carry, if they carry no other."""
        if len(self.units) == 1 and self.with_unit.total > self.bare.total:
            return next(iter(self.units))
        return None

    @property
    def counts(self) -> NumberCounts:
        return self.with_unit if self.unit else self.bare

    def numbers(self, mark: Mark) -> int:
        return self.bare.under(mark) + (self.with_unit.under(mark) if self.unit else 0)

    def is_whole(self, mark: Mark) -> bool:
        fractional = self.bare.fractional | self.counts.fractional
        return self.canonical_integers or mark not in fractional
