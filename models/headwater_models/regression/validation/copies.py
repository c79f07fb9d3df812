"""Which rows must be held out together: those of one `group`, and those with copies of a text."""

from collections.abc import Sequence

import numpy as np

from headwater_models.duplicates import copy_groups
from headwater_models.notices import Notice
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.numerics.blocks import Indices
from headwater_models.regression.options import Validation

LARGEST_SHARE = 0.5  # of the rows, in a group that a further text column may create


def find_copies(columns: Sequence[Sequence[str]]) -> Indices:
    """A group number for each row. Rows that have copies of a text, in any column, share one.

    A column that would chain most rows together, such as a prompt that they share, is not used.
    """
    texts = np.reshape(
        copy_groups(text for column in columns for text in column), (len(columns), -1)
    )
    most_varied, *others = sorted(texts, key=lambda column: -len(np.unique(column)))
    used, groups = [most_varied], _connect(np.arange(len(most_varied)), [most_varied])
    for column in others:
        joined = _connect(groups, [*used, column])
        if np.bincount(joined).max() <= max(LARGEST_SHARE * len(joined), np.bincount(groups).max()):
            used, groups = [*used, column], joined
    return groups


def row_groups(sample: Sample, plan: Validation) -> Indices:
    """Each row's group, numbered from 0 with no gaps."""
    groups = sample.category(plan.group).dense_codes() if plan.group else np.arange(len(sample))
    if sample.copies is None or not plan.group_copies:
        return groups
    return _connect(groups, [np.unique(sample.copies[sample.rows], return_inverse=True)[1]])


def copy_notices(sample: Sample, plan: Validation) -> list[Notice]:
    if sample.copies is None or not plan.group_copies:
        return []
    repeats = sample.cases - len(np.unique(sample.copies[sample.rows]))
    message = f"{repeats:,} rows repeat, or nearly repeat, another row's text, and share its fold."
    return [Notice("copies_grouped", message)] if repeats else []


def _connect(groups: Indices, keys: list[Indices]) -> Indices:
    """Merge the groups whose rows share a key. Groups that stay apart keep their order."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = np.tile(groups, len(keys)), groups.max() + 1 + np.concatenate(keys)
    graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(ends[1].max() + 1,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][groups], np.intp)
