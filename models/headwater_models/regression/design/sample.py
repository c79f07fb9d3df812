"""The rows that a fit uses. Taking a subset copies no column."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.numerics.blocks import Floats, Indices, Mask, heartbeat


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

    rows: Indices  # ascending. With `counts` a row may repeat, each time for some of its cases
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    categories: Mapping[str, Categories] = field(default_factory=dict)
    vectors: Mapping[str, Floats] = field(default_factory=dict)  # (table rows, width)
    copies: Indices | None = None  # (table rows,): equal for rows whose texts are near copies
    counts: Floats | None = None  # (rows,): how many cases each row stands for
    incomplete: "Sample | None" = None  # the rows that pass the filter, but lack a value

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def cases(self) -> int:
        return len(self.rows) if self.counts is None else int(self.counts.sum())

    @property
    def row_counts(self) -> Floats:
        return np.ones(len(self.rows)) if self.counts is None else self.counts

    def take(self, positions: Indices | slice) -> "Sample":
        counts = None if self.counts is None else self.counts[positions]
        return replace(self, rows=self.rows[positions], counts=counts)

    def counted(self, column: str) -> "Sample":
        """The same rows, each standing for as many cases as it has in this column."""
        counts, incomplete = self.number(column), self.incomplete
        need = "must be a whole number of cases, from 0 to 1e15 in all"
        valid = (counts > 0) & (counts % 1 == 0) & (np.cumsum(counts) <= 1e15)
        self.require(valid, column, f"{need} (for fractions use `weights`)", "counts")
        if incomplete:
            more = incomplete.number(column)
            incomplete = replace(incomplete, counts=more).take(np.flatnonzero(more > 0))
        return replace(self, counts=counts, incomplete=incomplete)

    def require(self, valid: Mask, column: str, need: str, param: str) -> None:
        if len(bad := self.rows[~valid]):
            raise InputError(
                f"{column} {need}, and is not in {len(bad):,} rows, the first being row "
                f"{bad[0] + 1}. Correct them, or leave them out with `where`.",
                code="outside_domain",
                param=param,
            )

    def merged(self) -> "Sample":
        """The same cases, with no row repeated."""
        if self.counts is None:
            return self
        rows, positions = np.unique(self.rows, return_inverse=True)
        return replace(self, rows=rows, counts=np.bincount(positions, self.counts).astype(float))

    def number(self, column: str, component: int | None = None) -> Floats:
        values = self.numbers[column] if component is None else self.vectors[column][:, component]
        whole = self.counts is None and len(values) == len(self.rows)
        return values if whole else values[self.rows]

    def category(self, column: str) -> Categories:
        whole = self.categories[column]
        return Categories(whole.codes[self.rows], whole.levels)


def find_level(wanted: str, levels: tuple[str, ...]) -> str | None:
    """The level that `wanted` names. `2.0` names `2`, and `True` names `true`."""
    return wanted if wanted in levels else find_levels([wanted], levels)[0]


def find_levels(wanted: Iterable[str], levels: Iterable[str]) -> list[str | None]:
    """`find_level` for each, with one pass over the levels."""
    exact = set(levels)

    @cache
    def by_value() -> dict[float, list[str]]:
        heartbeat()
        found: dict[float, list[str]] = {}
        try:
            for level in exact:
                found.setdefault(float(level), []).append(level)
        except ValueError:
            return {}
        return found

    def find(name: str) -> str | None:
        if name in exact:
            return name
        if exact <= {"false", "true"}:
            return name.lower() if name.lower() in exact else None
        try:
            value = float(name)
        except ValueError:
            return None
        # Long numerals are identifiers, which doubles could confuse.
        matches = by_value().get(value, []) if abs(value) < 2**53 else []
        padded = any(
            len(text) > 1 and text[0] == "0" and text[1] != "." for text in [name, *matches]
        )
        return matches[0] if len(matches) == 1 and not padded else None

    return [find(name) for name in wanted]
