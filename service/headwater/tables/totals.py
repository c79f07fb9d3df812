"""Finds rows that summarize other rows (totals, subtotals, means), and notes below a table."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headwater.tables.doubts import Doubt
from headwater.tables.table import StoredColumn, Table, trimmed

Floats = NDArray[np.float64]

_TOTAL = (
    "(grand |sub-?)?(total[se]?|totaal|totalt)|sum|suma|summa|somme|soma|(zwischen|gesamt)?summe"
    "|(ins)?gesamt|razem|celkem|toplam|итого|всего|合计|总计|合計|総計|小計|小计|합계|overall|all"
)
_AVERAGE = "mean|average|avg|median|sd|stdev|std\\.? ?dev|mittelwert|durchschnitt|moyenne|平均"
_STATISTIC = r"(?i)^(min|max|minimum|maximum|range|count|n|variance):?$"  # only below a total
_CREDIT = r"(?i)^(sources?|quelle|notes?|exported|generated|updated)\b.*:"
EDGE_ROWS = 100  # at each end, read first to decide whether the whole table must be
LAST_ROWS = 3  # that may be totals without a label
CHECKED_PER_LABEL = 10
MAX_NAME_WORDS = 4
MOST = 0.75  # of the rows with one label, which must match for all of them to count
BATCH_CELLS = 4_000_000
MAX_LISTED_ROWS = 10_000


def is_total_label(cells: pl.Expr) -> pl.Expr:
    return cells.str.contains(rf"(?i)^\W*({_TOTAL}|{_AVERAGE})(\W.{{0,30}})?$|\s(sub)?totals?:?$")


@dataclass(frozen=True)
class SummaryRows:
    """Row positions, counted from 0."""

    footer: range
    """The last rows, if the file shows that they are totals and notes."""
    doubtful: list[int]


@dataclass(frozen=True)
class _Candidate:
    row: int
    label: str | None = None
    blank: bool = False  # it lacks the first cell, which the rows before it have

    def average(self, others: Floats) -> Floats:
        """The statistic that the label names, and by default the mean."""
        label = (self.label or "").lower()
        if label.startswith(("sd", "std")):
            return np.asarray(np.nanstd(others, axis=0, ddof=1))
        return np.asarray((np.nanmedian if "median" in label else np.nanmean)(others, axis=0))


@dataclass
class _Evidence:
    """How many of a row's numbers agree with a set of other rows."""

    sums: int = 0  # the sum of the others, and larger than each
    balances: int = 0  # the sum of others of both signs, or their mean, median or SD
    conflicts: int = 0
    large: int = 0  # over half the sum, and larger than each
    terms: int = 0  # the most non-zero terms in a matching sum
    ratios: frozenset[float] = frozenset()  # of such sums to their largest term

    def add(self, row: Floats, others: Floats, candidate: _Candidate) -> None:
        """`others` is (rows, columns)."""
        usable = ~np.isnan(row) & ((~np.isnan(others)).sum(axis=0) >= 2)
        row, others = row[usable], others[:, usable]
        if not len(row):
            return
        total, largest = np.nansum(others, axis=0), np.nanmax(np.abs(others), axis=0)
        terms = (np.nan_to_num(others) != 0).sum(axis=0)
        rounding = _last_place(row) / 2
        slack = np.clip(rounding * (np.sqrt(terms) + 1), 1e-9 * abs(total), 0.01 * abs(total))
        is_sum, exceeds = (abs(row - total) <= slack) & np.isfinite(total), abs(row) > largest
        spread = np.nanmax(others, axis=0) - np.nanmin(others, axis=0)
        is_average = abs(row - candidate.average(others)) <= np.minimum(rounding, spread / 200)
        sums = is_sum & exceeds
        if not (candidate.label or candidate.blank):
            is_average &= spread == 0
            # In a series that doubles, each value is about the sum of those before it.
            sums &= (terms >= 3) & ~np.isclose(row, 2 * others[-1], rtol=0.05)
        self.sums += int(sums.sum())
        is_balance = is_sum & ~exceeds & (row != 0) & (terms >= 3) & bool(candidate.label)
        self.balances += int((is_balance | (is_average & (spread > 0))).sum())
        self.conflicts += int((~is_sum & ~is_average).sum())
        self.large += int((exceeds & (abs(row) > abs(total) / 2)).sum())
        self.terms = max(self.terms, int(terms[sums].max(initial=0)))
        self.ratios |= set(np.round(row[sums] / largest[sums], 6).tolist())

    def is_certain(self, candidate: _Candidate) -> bool:
        if candidate.label:
            return self.sums > 0 or (self.balances > 0 and not self.conflicts)
        if candidate.blank and not self.conflicts and (self.sums or self.balances > 1):
            return True
        # Proportional columns have one ratio: they repeat a coincidence, and do not confirm it.
        enough_rows = self.terms >= (4 if self.conflicts else 3)
        return len(self.ratios) > 1 and enough_rows and self.conflicts <= self.sums

    def is_possible(self, candidate: _Candidate) -> bool:
        if candidate.label:
            return self.large > 0 or self.balances > self.conflicts
        if not self.conflicts:
            return self.sums > 0 or (candidate.blank and self.balances > 0)
        return self.conflicts <= self.sums and (candidate.blank or self.terms >= 8)


def find_summary_rows(table: Table, label_columns: Sequence[StoredColumn]) -> SummaryRows:
    """`label_columns` are those that may hold a label such as `Total`."""
    numeric = [column for column in table.columns if column.type in ("number", "integer")]
    if not numeric or table.rows < 3:
        return SummaryRows(range(0), [])
    start = max(0, table.rows - EDGE_ROWS)
    tail = table.slice(start, EDGE_ROWS)
    numbers = _numbers(tail, numeric)
    first_cells = tail.cells.select(trimmed(table.columns[0].text)).collect().to_series()
    is_statistic = first_cells.str.contains(_STATISTIC).fill_null(False).to_numpy()
    # `Source: a survey, 2024` has the width of a two-column table, and a number.
    only_years = ((numbers >= 1900) & (numbers <= 2100)).sum(axis=1) == np.isfinite(numbers).sum(1)
    is_credit = first_cells.str.contains(_CREDIT).fill_null(False).to_numpy() & only_years
    with_numbers = np.flatnonzero(~np.isnan(numbers).all(axis=1) & ~is_statistic & ~is_credit)
    if not len(with_numbers):
        return SummaryRows(range(0), [])
    end = start + int(with_numbers[-1]) + 1  # only notes can follow

    labels = _labels(table, [column for column in label_columns if _holds_names(tail, column)])
    candidates = _labelled_candidates(labels)
    for at in with_numbers[-LAST_ROWS:].tolist():
        blank = first_cells[at] is None and first_cells[:at].null_count() < min(LAST_ROWS, at)
        if start + at not in labels and (blank or _stands_out(numbers[at], numbers[:at])):
            candidates.append(_Candidate(start + at, blank=blank))
    head = _numbers(table.slice(0, EDGE_ROWS), numeric) if start else numbers
    if 0 not in labels and _stands_out(head[0], head[1:]):
        candidates.append(_Candidate(0))

    certain, possible = _classify(table, numeric, candidates, labels, end)
    certain |= _blank_subtotals(table, numeric, labels, end)
    footer = end
    while footer - 1 in certain:
        footer -= 1
    if doubtful := sorted(row for row in certain | possible if row < footer):
        return SummaryRows(range(0), doubtful + list(range(footer, end)))
    dated = is_credit[end - start :] & np.isfinite(numbers[end - start :]).any(axis=1)
    if footer < end or dated.any() or _are_notes(tail.slice(end - start, EDGE_ROWS)):
        return SummaryRows(range(footer, table.rows), [])
    return SummaryRows(range(0), [])


def total_doubt(rows: Sequence[int]) -> Doubt:
    """`rows` are counted from 0."""
    numbers = tuple(row + 1 for row in rows)
    shown = ", ".join(f"{row:,}" for row in numbers[:5]) + ", …" * (len(numbers) > 5)
    message = (
        f"Row{'s' * (len(rows) > 1)} {shown} may hold totals or averages of other rows. Upload "
        "with `totals=drop` to leave such rows out, or with `totals=keep` if they are data."
    )
    listed = numbers if len(numbers) <= MAX_LISTED_ROWS else ()
    return Doubt("total_row", message, "totals", uses=("number",), rows=listed)


def _numbers(table: Table, columns: Sequence[StoredColumn]) -> Floats:
    """(rows, columns), with NaN for missing."""
    cells = table.cells.select(pl.col([column.key for column in columns]).cast(pl.Float64))
    return np.asarray(cells.collect().to_numpy(), np.float64)


def _last_place(values: Floats) -> Floats:
    """The place value of each number's last decimal: 0.01 for 1.25, and 1 for 30."""
    places = 10.0 ** -np.arange(10)[:, None]
    is_multiple = np.isclose(values / places, np.round(values / places), rtol=1e-13, atol=0)
    return np.asarray(np.where(is_multiple, places, 1e-10).max(axis=0), np.float64)


def _stands_out(row: Floats, others: Floats) -> bool:
    """A cheap first test for an unlabelled total: some number is at least its neighbours' sum."""
    with np.errstate(over="ignore", invalid="ignore"):
        largest = np.nan_to_num(abs(others)).max(axis=0, initial=0)
        exceeds = (abs(row) > largest) & (abs(row) > 0.9 * abs(np.nansum(others, axis=0)))
    return len(others) >= 2 and bool(exceeds.any())


def _holds_names(sample: Table, column: StoredColumn) -> bool:
    """False for free text, in which "average" or "total junk" is no label."""
    words = column.text.str.count_matches(r"\S+").median()
    return bool((sample.cells.select(words).collect().item() or 0) <= MAX_NAME_WORDS)


def _labels(table: Table, columns: Sequence[StoredColumn]) -> dict[int, str]:
    """The labels such as `Total`, by row."""
    if not columns:
        return {}
    texts = [trimmed(column.text) for column in columns]
    label = pl.coalesce(pl.when(is_total_label(text)).then(text) for text in texts)
    found = table.cells.select(label=label).with_row_index().drop_nulls()
    return dict(found.collect(engine="streaming").iter_rows())


def _blank_subtotals(
    table: Table, numeric: Sequence[StoredColumn], labels: dict[int, str], end: int
) -> set[int]:
    """The rows without a name, if there are several and they sum their sections."""
    first = table.columns[0]
    if first.type != "text" or not 2 <= first.missing <= table.rows / 2:
        return set()
    blank = table.cells.select(first.value.is_null().arg_true()).collect().to_series()
    rows = [row for row in blank if row < end and row not in labels]
    candidates = [_Candidate(row, blank=True) for row in rows[-CHECKED_PER_LABEL:]]
    certain, _ = _classify(table, numeric, candidates, labels | dict.fromkeys(rows, ""), end)
    return set(rows) if len(certain) >= max(2, MOST * len(candidates)) else set()


def _labelled_candidates(labels: dict[int, str]) -> list[_Candidate]:
    """A bounded sample of the labelled rows, which includes the last ones."""
    rows_of = defaultdict(list)
    for row, label in labels.items():
        rows_of[label].append(row)
    rows = sorted(row for rows in rows_of.values() for row in rows[-CHECKED_PER_LABEL:])
    return [_Candidate(row, labels[row]) for row in rows[-EDGE_ROWS:]]


def _classify(
    table: Table,
    numeric: Sequence[StoredColumn],
    candidates: Sequence[_Candidate],
    labels: dict[int, str],
    end: int,
) -> tuple[set[int], set[int]]:
    """The rows that are certainly summaries, and those that possibly are."""
    evidence: dict[_Candidate, dict[int, _Evidence]] = {
        candidate: defaultdict(_Evidence) for candidate in candidates
    }
    step = max(1, BATCH_CELLS // table.rows)
    labelled = np.fromiter(labels, np.intp)
    for start in range(0, len(numeric) if candidates else 0, step):
        numbers = _numbers(table, numeric[start : start + step])
        for candidate in candidates:
            for at, rows in enumerate(_summarized(candidate, labelled, end)):
                with warnings.catch_warnings(action="ignore"):  # overflow gives no match
                    evidence[candidate][at].add(numbers[candidate.row], numbers[rows], candidate)
    certain = {c.row for c in candidates if any(e.is_certain(c) for e in evidence[c].values())}
    near_end = (c for c in candidates if not c.label or c.row >= end - LAST_ROWS or not c.row)
    possible = {c.row for c in near_end if evidence[c][0].is_possible(c)}
    # A repeated label, such as a rating of `average`, marks summaries in all its rows or in none.
    for label in {candidate.label for candidate in candidates if candidate.label}:
        checked = {candidate.row for candidate in candidates if candidate.label == label}
        if len(checked) > 1 and len(checked & certain) >= MOST * len(checked):
            certain |= {row for row, other in labels.items() if other == label}
        elif len(checked) > 1:
            certain, possible = certain - checked, possible - checked
    return certain, possible


def _summarized(
    candidate: _Candidate, labelled: NDArray[np.intp], end: int
) -> Iterator[NDArray[np.intp]]:
    """The sets of rows that a candidate may summarize: first the table, then its own section."""
    row = candidate.row
    before, after = labelled[labelled < row], labelled[labelled > row]
    if len(before) + len(after) < 2 * CHECKED_PER_LABEL or row >= end - LAST_ROWS:
        rows = np.arange(row) if row >= end - LAST_ROWS and row else np.delete(np.arange(end), row)
        yield rows[~np.isin(rows, labelled)]
    else:
        yield np.arange(0)
    if row in labelled:
        yield np.arange(before.max(initial=-1) + 1, row)
        yield np.arange(row + 1, after.min(initial=end))


def _are_notes(rows: Table) -> bool:
    """Whether these rows hold nothing but words in a first column of numbers."""
    first, *others = rows.columns
    if not rows.rows or not others or first.type == "text":
        return False
    empty = pl.all_horizontal(pl.col([column.key for column in others]).is_null())
    has_words = first.text.str.contains(r"\p{L}{2}.*[\s:]|^\s*\*").fill_null(False)
    return bool(rows.cells.select((empty & has_words).all()).collect().item())
