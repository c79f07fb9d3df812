"""The groups of rows that an evaluation's `by` names."""

from collections import defaultdict

import polars as pl

from headwater.errors import InvalidError

MAX_GROUPS = 500


def group_positions(values: pl.Series) -> dict[str | None, list[int]]:
    """Where each value stands, with the largest group first."""
    if values.n_unique() > MAX_GROUPS:
        raise InvalidError(
            f"`by` has {values.n_unique():,} values, and the limit is {MAX_GROUPS}. Group by a "
            "coarser column.",
            code="too_many_groups",
            param="by",
        )
    groups: defaultdict[str | None, list[int]] = defaultdict(list)
    for at, value in enumerate(values):
        groups[value].append(at)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))
