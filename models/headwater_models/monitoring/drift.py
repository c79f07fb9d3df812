"""Tests whether traffic has more unfamiliar texts, or other labels, than held-out texts have.

The held-out texts are themselves a sample. The share of all texts that fall below the k-th lowest
of m has the distribution Beta(k, m + 1 - k), so the count in a window is beta-binomial.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

ALARM_SCORE = 3.0
FEWEST_TEXTS = 50
UNFAMILIAR_SHARE = 0.05
# The lower of these is the more sensitive to a distant topic, and the higher to a close one.
_TESTED_SHARES = (0.015, UNFAMILIAR_SHARE)
# Real traffic is a little less like the training texts than held-out rows of the same file are.
# Up to this multiple of the expected share is not drift, however many texts show it.
_TOLERANCE = 1.5
# Some labels' texts are more varied than others'. This is the correlation between two texts of
# one label in being unfamiliar.
_LABEL_CORRELATION = 0.08
# A label's share is never taken to be known better than this many held-out texts would show it.
_MOST_LABEL_EVIDENCE = 1000
_CLUSTERED_TEXTS = 5
_HIGHEST_SCORE = 99.0


@dataclass(frozen=True)
class Sample:
    similarities: Floats
    """Of each text to the training texts. Those of held-out texts are in ascending order."""
    labels: Integers
    """The index of each text's likeliest label."""

    def where(self, chosen: NDArray[np.bool_]) -> "Sample":
        return Sample(self.similarities[chosen], self.labels[chosen])


@dataclass(frozen=True)
class Shift:
    shares: Floats
    expected: Floats
    scores: Floats
    """All three have an entry for each label."""


def unfamiliar_below(held_out: Floats, share: float = UNFAMILIAR_SHARE) -> float:
    """The similarity below which about `share` of on-topic texts fall."""
    return float(held_out[_rank(len(held_out), share) - 1])


def expected_share(held_out: int, share: float = UNFAMILIAR_SHARE) -> float:
    """The mean share of on-topic texts below that similarity."""
    return _rank(held_out, share) / (held_out + 1)


def drift_score(held_out: Sample, traffic: Sample, cluster_scores: Floats) -> float:
    """The stronger evidence of an excess of unfamiliar texts, and of a cluster of new texts."""
    # A cluster was found among the texts around it in time, so several must be in this window.
    return max(excess_score(held_out, traffic), float(np.sort(cluster_scores)[-_CLUSTERED_TEXTS]))


def excess_score(held_out: Sample, traffic: Sample) -> float:
    """-log10 of the p-value of the clearest excess of unfamiliar texts, overall or in one label.

    It has Bonferroni's correction for the number of tests.
    """
    if not len(traffic.labels):
        return 0
    width = int(max(held_out.labels.max(), traffic.labels.max())) + 1
    size, texts = len(held_out.labels), len(traffic.labels)
    held, seen = (np.bincount(one.labels, minlength=width) for one in (held_out, traffic))
    # A change in the mix of labels also moves the share, by an amount that is not known.
    moved = np.square(seen / texts - held / size).sum()
    overall_evidence = 1 / (1 / (size + 1) + _LABEL_CORRELATION * moved)
    label_evidence = 1 / (1 / (size + 1) + _LABEL_CORRELATION)

    p_values = []
    for share in _TESTED_SHARES:
        threshold = unfamiliar_below(held_out.similarities, share)
        mean = min(_TOLERANCE * expected_share(size, share), 0.9)
        held_low, seen_low = (
            np.bincount(one.labels[one.similarities < threshold], minlength=width)
            for one in (held_out, traffic)
        )
        prior = np.array([mean, 1 - mean])
        p_values.append(_at_least(seen_low.sum(), texts, *prior * overall_evidence).item())
        # Each label's own held-out texts refine its share, but only upwards.
        own = (mean * label_evidence + _TOLERANCE * held_low) / (label_evidence + held)
        own, evidence = np.clip(own, mean, 0.9), label_evidence + held
        by_label = _at_least(seen_low, seen, own * evidence, (1 - own) * evidence)
        p_values.append(by_label.min() * np.count_nonzero(seen))
    return float(score_of(min(p_values) * len(p_values)))


def label_shift(held_out: Sample, traffic: Sample, labels: int) -> Shift:
    """Compares each label's share of the familiar texts, so that a new topic is not a shift."""
    threshold = unfamiliar_below(held_out.similarities)
    held, seen = (
        np.bincount(one.labels[one.similarities >= threshold], minlength=labels)
        for one in (held_out, traffic)
    )
    texts, scale = seen.sum(), min(1, _MOST_LABEL_EVIDENCE / held.sum())
    this, others = held * scale, (held.sum() - held) * scale
    # With 1 added to the side that is tested, these are Fisher's exact tests.
    more = _at_least(seen, texts, this + 1, np.maximum(others, 1e-9))
    fewer = _at_least(texts - seen, texts, others + 1, np.maximum(this, 1e-9))
    scores = score_of(2 * np.minimum(more, fewer) * (labels if labels > 2 else 1))
    return Shift(seen / max(texts, 1), held / held.sum(), scores)


def _rank(size: int, share: float) -> int:
    return max(1, round(share * (size + 1)))


def _at_least(count: ArrayLike, trials: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Floats:
    """The beta-binomial's upper tail. SciPy's `sf` is 1 - `cdf`, which cannot go below 1e-16."""
    from scipy.stats import betabinom

    given = np.stack(np.broadcast_arrays(count, trials, alpha, beta), -1).reshape(-1, 4)
    distinct, places = np.unique(given, axis=0, return_inverse=True)  # most labels are alike
    least, *parameters = distinct.T[:, :, None]
    outcomes = np.arange(distinct[:, 1].max() + 1)
    terms = betabinom.pmf(outcomes, *parameters) * (outcomes >= least)
    return np.asarray(terms.sum(1)[places])


def score_of(p_values: ArrayLike) -> Floats:
    return np.asarray(np.abs(np.log10(np.clip(p_values, 10**-_HIGHEST_SCORE, 1))))
