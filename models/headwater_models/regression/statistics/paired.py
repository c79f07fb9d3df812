"""A paired t test of two models' held-out log-likelihoods, on rows that may come in groups."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from headwater_models.regression.design.sample import Sample
from headwater_models.regression.mixed.groups import group_codes
from headwater_models.regression.numerics.blocks import Floats, heartbeat
from headwater_models.regression.results import HeldOutGain
from headwater_models.regression.statistics import tails

MOST_PAIRED = 4  # groupings that are also clustered by in pairs

Grouping = tuple[str, ...]  # columns


def paired_gain(
    gains: Floats, sample: Sample, groupings: Sequence[Grouping], confidence: float
) -> HeldOutGain:
    """`gains` is for one case of each row.

    Rows of a group gain alike, as when many subjects read one word. So the error is the largest
    of the plain one, and those clustered by one grouping or two (Cameron, Gelbach and Miller 2011).
    """
    counts, n = sample.row_counts, sample.cases
    total = float(gains @ counts)
    if n < 2 or not math.isfinite(total):
        return HeldOutGain(total=total)
    deviations = gains - total / n

    def clustered(columns: Grouping) -> tuple[float, int]:
        """The variance of the total, and its degrees of freedom."""
        heartbeat()
        sums = np.bincount(group_codes(sample, columns)[0], deviations * counts)
        return float(sums @ sums) * len(sums) / max(len(sums) - 1, 1), len(sums) - 1

    single = {grouping: clustered(grouping) for grouping in groupings}
    single = {grouping: found for grouping, found in single.items() if found[1]}
    options: dict[tuple[Grouping, ...], tuple[float, int]] = {
        (): (float(np.square(deviations) @ counts) * n / (n - 1), n - 1),
        **{(grouping,): found for grouping, found in single.items()},
    }
    for a, b in itertools.combinations(list(single)[:MOST_PAIRED], 2):
        both, df = clustered(a + b)
        if df > max(single[a][1], single[b][1]):  # neither is nested in the other
            options[a, b] = (single[a][0] + single[b][0] - both, min(single[a][1], single[b][1]))
    clusters, (variance, df) = max(options.items(), key=lambda option: option[1][0])
    mean, error = total / n, math.sqrt(variance) / n
    # Two ways of writing one model differ only by rounding, which no test should judge.
    statistic = mean / error if error > 1e-9 else math.nan
    margin = tails.critical(confidence, df) * error
    return HeldOutGain(
        total=total,
        mean=mean,
        std_error=error,
        ci_low=mean - margin,
        ci_high=mean + margin,
        statistic=statistic,
        df=df,
        clustered_by=[":".join(grouping) for grouping in clusters],
        **tails.reported(tails.log_two_sided(statistic, df)),
    )
