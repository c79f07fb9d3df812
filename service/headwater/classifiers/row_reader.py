"""Reads a table's texts and labels as classifier examples."""

from collections.abc import Sequence
from dataclasses import dataclass

from headwater.errors import InvalidError
from headwater.schemas.classifiers import LabeledColumns
from headwater.settings import Settings
from headwater.tables.table import Table, quoted
from headwater_models.classifier.data.examples import Examples, Truth
from headwater_models.notices import Notice
from headwater_models.transformer.kinds import Task

PAIR_COLUMN = "text_pair"
MAX_LABEL_CHARACTERS = 1000
# Squares of larger targets overflow fp32.
MAX_TARGET = 1e18
_INDICATORS = {"1": True, "1.0": True, "true": True, "yes": True}
_INDICATORS |= {"0": False, "0.0": False, "false": False, "no": False}


@dataclass(frozen=True)
class RowReader:
    table: Table
    columns: LabeledColumns
    settings: Settings
    param: str = "dataset"
    """The field that named this data set."""

    def read(self, task: Task) -> tuple[Examples, list[Notice]]:
        columns = self.columns
        texts = self._texts(columns.text_column, "text_column")
        pairs: Sequence[str | None] = [None] * len(texts)
        needed: list[tuple[str, str, Sequence[object]]] = [("text", "text_column", texts)]
        if columns.text_pair_column:
            pairs = self._texts(columns.text_pair_column, "text_pair_column")
            needed.append(("second text", "text_pair_column", pairs))
        truths = self._truths(task)
        needed.append(("number" if task == "numeric" else "label", "label_column", truths))

        bad: set[int] = set()
        for what, param, cells in needed:
            empty = [row for row, cell in enumerate(cells, start=1) if cell is None]
            if empty and not columns.skip_bad_rows:
                raise InvalidError(
                    f"In `{self.param}`, column {quoted(names_of(getattr(columns, param)))} has no "
                    f"{what} in {rows_named(empty)}, counting from 1 after the header. Fix the "
                    "file, or set `skip_bad_rows`.",
                    code="missing_value",
                    param=param,
                )
            bad.update(empty)
        examples = Examples(task, [], [], [])
        for row, (text, pair, truth) in enumerate(zip(texts, pairs, truths, strict=True), start=1):
            if row not in bad and text is not None and truth is not None:
                examples.texts.append((text, pair))
                examples.truths.append(truth)
                examples.rows.append(row)
        if not examples:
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

    def infer_task(self) -> Task:
        name = self.columns.label_column
        if not isinstance(name, str):
            return "multi_label"
        cells = self.table.labels(name, "label_column").drop_nulls()
        if self.table.column(name).type in ("text", "boolean"):
            several = cells.str.contains(self.columns.label_separator, literal=True).any()
            return "multi_label" if several else "single_label"
        values = self.table.numbers(name).drop_nulls()
        distinct = values.unique().sort()
        if (values != values.round()).any():
            return "numeric" if len(distinct) > 5 else "single_label"
        # Integers are class ids if they are few, or are repeated and count up from 0 or 1.
        coded = len(distinct) and distinct[0] in (0, 1) and distinct[-1] <= len(distinct)
        repeated = len(values) >= 3 * len(distinct)
        classes = len(distinct) <= 10 or (repeated and (coded or len(distinct) <= 20))
        return "single_label" if classes else "numeric"

    def _texts(self, name: str, param: str) -> list[str | None]:
        cells: list[str | None] = self.table.texts(name, param).to_list()
        longest = max((len(cell) for cell in cells if cell), default=0)
        self.settings.enforce("max_characters", longest, param=param)
        return [cell if cell and not cell.isspace() else None for cell in cells]

    def _truths(self, task: Task) -> Sequence[Truth | None]:
        name = self.columns.label_column
        if not isinstance(name, str):
            return self._from_indicators(name, task)
        if task == "numeric":
            numbers = self.table.numbers(name, "label_column")
            huge = (numbers.abs() > MAX_TARGET).arg_true() + 1
            self._refuse(name, huge.to_list(), f"a number beyond {MAX_TARGET:g}", "Rescale it")
            return numbers.to_list()
        cells = self.table.labels(name, "label_column")
        long = (cells.str.len_chars() > MAX_LABEL_CHARACTERS).arg_true() + 1
        problem = f"a label of over {MAX_LABEL_CHARACTERS:,} characters"
        self._refuse(name, long.to_list(), problem, "Check that it is the column of labels")
        if task == "single_label":
            return [cell and (cell,) for cell in cells]
        parts = ((cell or "").split(self.columns.label_separator) for cell in cells)
        return [tuple(sorted({label.strip() for label in labels} - {""})) for labels in parts]

    def _from_indicators(self, names: list[str], task: Task) -> list[Truth | None]:
        if task != "multi_label":
            raise InvalidError(
                "Several label columns make a multi-label task. Name one, or leave out `task`.",
                param="label_column",
            )
        names = sorted(set(names))
        flags = []
        for name in names:
            cells = self.table.labels(name, "label_column").str.to_lowercase().to_list()
            bad = [row for row, cell in enumerate(cells, 1) if cell and cell not in _INDICATORS]
            self._refuse(name, bad, "something other than 1 or 0", "Fix the file")
            flags.append([_INDICATORS.get(cell) for cell in cells])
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


def names_of(columns: str | list[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else columns


def rows_named(rows: Sequence[int]) -> str:
    rest = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{rest}"
