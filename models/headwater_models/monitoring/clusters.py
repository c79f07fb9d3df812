"""Finds clusters of traffic where the training texts have none.

A new topic that is close to a known one adds few unfamiliar texts. It shows instead in texts that
are nearer to each other than to any training text.
"""

import math

import numpy as np
from torch import Tensor

from headwater_models.classifier.inference.reference import NEIGHBORS, Reference
from headwater_models.monitoring.drift import Floats, Sample, score_of, unfamiliar_below

# A cluster is centered on a text that is less familiar than all but this share of held-out texts.
_CENTER_SHARE = 0.15
# A known topic may be this many times as common in some region as its labels' counts predict.
_TOLERANCE = 4
# However many the training texts are, this many traffic texts for each of them is no cluster.
_LEAST_ODDS = 0.5


def cluster_scores(reference: Reference, recent: Sample, vectors: Tensor) -> Floats:
    """For each recent text, -log10 of the p-value of the densest cluster that it is in.

    The texts are distinct, and `vectors` have unit length. A cluster is the texts that are nearer
    to its center than the center's similarity, so it holds fewer than `NEIGHBORS` training texts.
    If it is a known topic, its size is the traffic met before that many: negative binomial.
    """
    threshold = unfamiliar_below(reference.held_out, _CENTER_SHARE)
    centers = np.flatnonzero(recent.similarities < threshold)
    inside = (vectors[centers] @ vectors.T).numpy() > recent.similarities[centers, None]
    inside[np.arange(len(centers)), centers] = True

    held_labels, training = reference.held_out_labels, len(reference.vectors)
    width = int(max(held_labels.max(), recent.labels.max())) + 1
    shares = (np.bincount(held_labels, minlength=width) + 1) / (len(held_labels) + width)
    seen = np.bincount(recent.labels, minlength=width)
    scores = np.zeros(len(recent.labels))
    for members in inside[inside.sum(1) > NEIGHBORS]:
        labels = recent.labels[members]
        # Traffic texts for each training text, overall and in the members' labels outside it.
        outside = (seen - np.bincount(labels, minlength=width)) / (training * shares)
        odds = max(_LEAST_ODDS, _TOLERANCE * max(len(members) / training, outside[labels].mean()))
        p_value = _at_least(len(labels) - 1, odds / (1 + odds))
        scores[members] = np.maximum(scores[members], score_of(p_value * len(centers)))
    return scores


def _at_least(count: int, chance: float) -> float:
    """The probability of `count` traffic texts or more before `NEIGHBORS` training texts."""
    texts = count + NEIGHBORS - 1
    return sum(
        math.comb(texts, training) * (1 - chance) ** training * chance ** (texts - training)
        for training in range(NEIGHBORS)
    )
