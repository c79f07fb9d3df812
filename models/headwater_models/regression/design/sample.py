"""The rows that a fit uses. Taking a subset copies no column."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from headwater_models.regression.numerics.blocks import Floats, Indices, heartbeat


@dataclass(frozen=True)
class Categories:
    codes: Indices  # positions in `levels`; -1 is missing
    levels: tuple[str, ...]  # sorted

    def present(self) -> tuple[str, ...]:
        counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels))
        return tuple(self.levels[code] for code in np.flatnonzero(counts))

    def dense_codes(self) -> Indices:
        """The codes renumbered from 0 with no gaps."""
        return np.unique(self.codes, return_inverse=True)[1]

    def recoded(self, levels: tuple[str, ...]) -> Indices:
        """Each row's position in other levels, or -1."""
        position = {level: index for index, level in enumerate(levels)}
        lookup = np.array([*(position.get(level, -1) for level in self.levels), -1], np.intp)
        return lookup[self.codes]


@dataclass(frozen=True)
class Sample:
    """Whole columns of a table, and which of their rows are used. A missing number is NaN."""

    rows: Indices  # ascending
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    categories: Mapping[str, Categories] = field(default_factory=dict)
    vectors: Mapping[str, Floats] = field(default_factory=dict)  # (table rows, width)
    copies: Indices | None = None  # (table rows,): equal for rows whose texts are near copies

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Indices | slice) -> "Sample":
        return replace(self, rows=self.rows[positions])

    def number(self, column: str, component: int | None = None) -> Floats:
        values = self.numbers[column] if component is None else self.vectors[column][:, component]
        return values if len(values) == len(self.rows) else values[self.rows]

    def category(self, column: str) -> Categories:
        whole = self.categories[column]
        return Categories(whole.codes[self.rows], whole.levels)


def find_level(wanted: str, levels: tuple[str, ...]) -> str | None:
    """The level that `wanted` names. `2.0` names `2`, and `True` names `true`."""
    if wanted in levels:
        return wanted
    if set(levels) <= {"false", "true"}:
        return wanted.lower() if wanted.lower() in levels else None
    heartbeat()
    try:
        # Long numerals are identifiers, which doubles could confuse.
        matches = [
            level for level in levels if float(level) == float(wanted) and abs(float(level)) < 2**53
        ]
    except ValueError:
        return None
    padded = any(len(text) > 1 and text[0] == "0" and text[1] != "." for text in [wanted, *matches])
    return matches[0] if len(matches) == 1 and not padded else None
