"""Repairs stored row numbers after some of a data set's rows are removed."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Removal:
    rows: list[int]
    """The removed rows, ascending and counted from 1."""

    def number(self, row: int) -> int | None:
        """The row's new number. None if it was removed."""
        before = bisect_left(self.rows, row)
        return None if self.rows[before : before + 1] == [row] else row - before

    def numbers(self, rows: Iterable[int]) -> list[int]:
        return [new for row in rows if (new := self.number(row)) is not None]

    def in_json(self, value: Any) -> Any:
        """Repairs each list of `rows`, and each listed item that has a `row`."""
        if isinstance(value, list):
            numbered = map(self._item, value)
            return [item for kept in numbered for item in kept]
        if not isinstance(value, dict):
            return value
        changed = {key: self.in_json(item) for key, item in value.items()}
        if isinstance(rows := value.get("rows"), list) and all(type(row) is int for row in rows):
            changed["rows"] = self.numbers(rows)
        return changed

    def _item(self, item: Any) -> list[Any]:
        if isinstance(item, dict) and isinstance(item.get("row"), int):
            return [item | {"row": row} for row in self.numbers([item["row"]])]
        return [self.in_json(item)]


NO_REMOVAL = Removal([])
