"""Reads a table's texts and labels as classifier examples."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import polars as pl

from headwater.classifiers.label_cells import (
    FLAGS,
    Labels,
    check_separator,
    parse_list,
    split_cells,
)
from headwater.errors import InvalidError
from headwater.schemas.classifiers import LabeledColumns
from headwater.settings import Settings
from headwater.tables.column_types import similar_values
from headwater.tables.spellings import merged_spellings, respell, similar_groups
from headwater.tables.table import Table, quoted
from headwater_models.classifier.data.examples import Examples, Truth
from headwater_models.notices import Notice
from headwater_models.transformer.kinds import Task

PAIR_COLUMN = "text_pair"
LIST_SEPARATOR = "|"  # between the items of a cell that was a list
MAX_LABEL_CHARACTERS = 1000
MAX_LIST_CHARACTERS = 10_000  # enough for a vector over the most labels allowed
# Squares of larger targets overflow fp32.
MAX_TARGET = 1e18
_TRAIN_WITH_LABELS = " Training can also learn from such rows, if `labels` names the classes."
_INDICATORS = FLAGS | {"yes": True, "no": False}


@dataclass(frozen=True)
class RowReader:
    table: Table
    columns: LabeledColumns
    settings: Settings
    param: str = "dataset"
    """The field that named this data set."""
    partial: bool = False
    """Whether a row without a label is passed over as unlabelled, rather than taken for a fault."""

    def read(self, task: Task, known: Collection[str] = ()) -> tuple[Examples, list[Notice]]:
        """A label that differs only in spelling from one of the `known` labels becomes that one."""
        columns = self.columns
        truths = self._truths(task, known) if columns.label_column else []
        rows = [row for row, truth in enumerate(truths, 1) if truth is not None or not self.partial]
        truths = [truths[row - 1] for row in rows]
        texts = self._texts(columns.text_column, "text_column", rows)
        pairs: Sequence[str | None] = [None] * len(texts)
        needed: list[tuple[str, str, Sequence[object]]] = [("text", "text_column", texts)]
        if columns.text_pair_column:
            pairs = self._texts(columns.text_pair_column, "text_pair_column", rows)
            needed.append(("second text", "text_pair_column", pairs))
        needed.append(("number" if task == "numeric" else "label", "label_column", truths))

        bad: set[int] = set()
        faults: dict[str, str] = {}
        for what, param, cells in needed:
            if empty := [row for row, cell in zip(rows, cells, strict=True) if cell is None]:
                column = quoted(names_of(getattr(columns, param)))
                faults[param] = f"column {column} has no {what} in {rows_named(empty)}"
                bad.update(empty)
        if faults and not columns.skip_bad_rows:
            unlabelled = "label_column" in faults and task != "numeric" and self.param == "dataset"
            raise InvalidError(
                f"In `{self.param}`, {', and '.join(faults.values())}, counting from 1 after the "
                f"header. Fix the file, or set `skip_bad_rows`.{_TRAIN_WITH_LABELS * unlabelled}",
                code="missing_value",
                param=next(iter(faults)),
            )
        examples = Examples(task, [], [], [])
        for row, text, pair, truth in zip(rows, texts, pairs, truths, strict=True):
            if row not in bad and text is not None and truth is not None:
                examples.texts.append((text, pair))
                examples.truths.append(truth)
                examples.rows.append(row)
        if not examples and not self.partial:
            raise InvalidError(
                f"`{self.param}` has no row with both a text and a label. Check the columns.",
                code="too_few_rows",
                param=self.param,
            )
        notices = self.table.notices(
            name for _, p, _ in needed for name in names_of(getattr(columns, p))
        )
        if bad:
            message = f"In `{self.param}`, {rows_named(sorted(bad))} lacked a text or a label."
            notices.append(Notice("rows_skipped", message))
        return examples, notices

    def infer_task(self, known: Collection[str] = ()) -> Task:
        name = self.columns.label_column
        if not isinstance(name, str):
            return "multi_label" if name else "single_label"
        column = self.table.column(name, "label_column")
        cells = self._label_cells(name)
        labels = cells.drop_nulls().unique().to_list()
        if known and not column.is_list and set(labels) <= set(known):
            return "single_label"
        lists = [items for label in labels if (items := parse_list(label)) is not None]
        if (
            any(len(items) != 1 for items in lists)
            or (column.is_list and cells.has_nulls() and not self.partial)
            or any(cells.str.contains(s, literal=True).any() for s in self._separators(name))
        ):
            return "multi_label"
        numeric = column.type in ("number", "integer")
        if not lists and column.categories is None:
            task = "`single_label` or `numeric`" if numeric else "`single_label`"
            check_separator(labels, numeric, f"If not, set `task` to {task}.")
        if not numeric or self.partial:
            return "single_label"
        values = self.table.unchecked().numbers(name).drop_nulls()
        distinct = values.unique().sort()
        if (values != values.round()).any():
            return "numeric" if len(distinct) > 5 else "single_label"
        # Integers are class ids if they are few, or are repeated and count up from 0 or 1.
        coded = len(distinct) and distinct[0] in (0, 1) and distinct[-1] <= len(distinct)
        repeated = len(values) >= 3 * len(distinct)
        classes = len(distinct) <= 10 or (repeated and (coded or len(distinct) <= 20))
        return "single_label" if classes else "numeric"

    def _texts(self, name: str, param: str, rows: list[int]) -> list[str | None]:
        column = self.table.texts(name, param)
        longest = column.str.len_chars().max()
        self.settings.enforce("max_characters", cast(int, longest or 0), param=param)
        cells: list[str | None] = column.gather(pl.Series(rows, dtype=pl.Int64) - 1).to_list()
        return [cell if cell and not cell.isspace() else None for cell in cells]

    def _truths(self, task: Task, known: Collection[str]) -> Sequence[Truth | None]:
        name = self.columns.label_column
        if not isinstance(name, str):
            return self._from_indicators(names_of(name), task)
        if task == "numeric":
            numbers = self.table.numbers(name, "label_column")
            huge = (numbers.abs() > MAX_TARGET).arg_true() + 1
            self._refuse(name, huge.to_list(), f"a number beyond {MAX_TARGET:g}", "Rescale it")
            return numbers.to_list()
        cells = self._label_cells(name)
        counts = dict(cells.drop_nulls().value_counts().iter_rows())
        labels_of = self._split(name, counts, task, known)
        too_long = [
            cell
            for cell, labels in labels_of.items()
            if any(len(label) > MAX_LABEL_CHARACTERS for label in labels)
        ]
        self._refuse_long(name, cells.is_in(too_long))
        spelling = self._spellings(name, labels_of, counts, known)
        truths = {
            cell: tuple(sorted({spelling.get(label, label) for label in labels}))
            for cell, labels in labels_of.items()
        }
        empty = () if task == "multi_label" and not self.partial else None
        return [truths.get(cell, empty) for cell in cells]

    def _label_cells(self, name: str) -> pl.Series:
        table = self.table.ignoring("similar_values")  # `_spellings` checks the split labels
        cells = table.labels(name, "label_column").alias("cell")
        self._refuse_long(name, cells.str.len_chars() > MAX_LIST_CHARACTERS)
        return cells

    def _refuse_long(self, name: str, is_long: pl.Series) -> None:
        problem = f"a label of over {MAX_LABEL_CHARACTERS:,} characters"
        rows = (is_long.arg_true() + 1).to_list()
        self._refuse(name, rows, problem, "Check that it is the column of labels")

    def _separators(self, name: str) -> list[str]:
        column, separator = self.table.column(name), self.columns.label_separator
        if column.decimal_comma and not column.spelled and separator == ",":
            raise InvalidError(
                f"Column {quoted([name])} was stored as numbers with a decimal comma. To split it "
                "into labels, upload the file with `as_text` set to this column.",
                code="ambiguous_labels",
                param="as_text",
            )
        return [separator, LIST_SEPARATOR] if column.is_list else [separator]

    def _split(
        self, name: str, cells: Collection[str], task: Task, known: Collection[str]
    ) -> dict[str, Labels]:
        """Each distinct cell's labels."""
        if task == "single_label":
            lists = {cell: parse_list(cell) for cell in set(cells) - set(known)}
            wrapped = {cell: items for cell, items in lists.items() if items and len(items) == 1}
            # Only a column of nothing but one-item lists is unwrapped: `[12]` may be a name.
            wrapped = wrapped if len(wrapped) == len(lists) else {}
            return {cell: wrapped.get(cell, (cell,)) for cell in cells}
        labels_of = split_cells(cells, self._separators(name))
        if all(labels == (cell,) for cell, labels in labels_of.items()):  # nothing was split
            unknown = set(cells) - set(known)
            fix = "If not, write each cell as a list."
            check_separator({*unknown, *known} if unknown else (), False, fix)
        return labels_of

    def _spellings(
        self,
        name: str,
        labels_of: Mapping[str, Labels],
        cell_counts: Mapping[str, int],
        known: Collection[str],
    ) -> dict[str, str]:
        """The labels that take another spelling. Raises if two labels may be one."""
        choice = self.table.column(name).spellings
        if choice == "keep":
            return {}
        counts: Counter[str] = Counter()
        for cell, labels in labels_of.items():
            counts.update(dict.fromkeys(labels, cell_counts[cell]))
        merged = merged_spellings(counts) if choice == "merge" else {}
        respelled = respell(counts, known)
        spelling = {label: merged.get(label, label) for label in counts}
        spelling = {label: respelled.get(new, new) for label, new in spelling.items()}
        if groups := similar_groups(spelling.values()):
            doubt = similar_values(name, groups)
            raise InvalidError(doubt.message, code=doubt.code, param=doubt.option)
        return spelling

    def _from_indicators(self, names: list[str], task: Task) -> list[Truth | None]:
        if task != "multi_label":
            raise InvalidError(
                "Several label columns make a multi-label task. Name one, or leave out `task`.",
                param="label_column",
            )
        names = sorted(set(names))
        flags = []
        for name in names:
            cells = self._label_cells(name).str.to_lowercase().to_list()
            bad = [row for row, cell in enumerate(cells, 1) if cell and cell not in _INDICATORS]
            self._refuse(name, bad, "something other than 1 or 0", "Fix the file")
            flags.append([_INDICATORS.get(cell) for cell in cells])
        if self.partial:  # an unlabelled row has every cell empty, so a single gap is a fault
            gaps = enumerate(zip(*flags, strict=True), 1)
            bad = [row for row, cells in gaps if 0 < cells.count(None) < len(names)]
            if bad and not self.columns.skip_bad_rows:
                empty = next(n for n, c in zip(names, flags, strict=True) if c[bad[0] - 1] is None)
                self._refuse(empty, bad[:1], "no value", "Fill in the row, or set `skip_bad_rows`")
        return [
            None if None in row else tuple(name for name, on in zip(names, row, strict=True) if on)
            for row in zip(*flags, strict=True)
        ]

    def _refuse(self, name: str, rows: list[int], problem: str, fix: str) -> None:
        if rows:
            raise InvalidError(
                f"In `{self.param}`, column {quoted([name])} has {problem} in "
                f"{rows_named(rows)}. {fix}.",
                code="bad_label",
                param="label_column",
            )


def names_of(columns: str | list[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else columns or []


def rows_named(rows: Sequence[int]) -> str:
    rest = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{rest}"
