"""Chooses the unlabelled texts to label next, from a pool of any size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from headwater_models.batching import chunk_by_cost
from headwater_models.labelling.clusters import representatives

Reason = Literal["uncertain", "coverage", "random"]

COVERING_SHARE = 0.25  # of the picks, at most
EXPLORING_LABELS = 20  # for each class. Past that many, a missing class may not be in the pool
SAMPLE_TEXTS = 5000
CANDIDATES_PER_PICK = 10
LEAST_CANDIDATES, MOST_CANDIDATES = 400, 3000
_ROWS_AT_ONCE = 16_384
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Texts:
    """Some of a pool's texts, as a model sees them."""

    rows: Tensor
    keys: Tensor
    """Each text's `copy_key`."""
    vectors: Tensor
    logits: Tensor
    """(texts, labels). A multi-label model's are 0 at its threshold."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Tensor) -> "Texts":
        return Texts(*(getattr(self, field.name)[which] for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Texts"]) -> "Texts":
        return cls(*(torch.cat([getattr(one, f.name) for one in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class Wanted:
    count: int
    random_share: float
    multi_label: bool
    missing: Sequence[int]
    """The classes that have no labelled text yet."""
    labelled: int
    """How many texts have been labelled so far."""

    @property
    def random_places(self) -> list[int]:
        """Evenly spaced, and counted across requests, so that even single texts get their share."""
        due = np.floor((self.labelled + np.arange(self.count + 1)) * self.random_share + 1e-9)
        return np.flatnonzero(np.diff(due)).tolist()

    def exploring_share(self, classes: int) -> float:
        fading = min(1, EXPLORING_LABELS * classes / max(1, self.labelled))
        return fading * len(self.missing) / classes

    @property
    def candidates(self) -> int:
        return min(max(CANDIDATES_PER_PICK * self.count, LEAST_CANDIDATES), MOST_CANDIDATES)


def lots(keys: NDArray[np.int64]) -> NDArray[np.float64]:
    """A fixed random number from 0 to 1 for each text. Random texts are offered in this order.

    Those below `random_share` are offered for no other reason. Otherwise the hard ones would be
    labelled first, and the random texts that were left would be too easy to measure on.
    """
    return (keys.view(np.uint64) * _MIXER) / 2.0**64


def choose(
    parts: Iterable[Texts], wanted: Wanted, examples: Tensor | None = None
) -> list[tuple[int, Reason]]:
    """Rows, each with the reason for it. No two are copies. Only a shortlist is kept in memory.

    `examples` are the vectors of labelled texts. They are needed only while a class is missing.
    """
    kept: list[Texts] = []
    for some in chunk_by_cost(filter(len, parts), len, _ROWS_AT_ONCE):
        kept = [_shortlist(Texts.joined([*kept, *some]), wanted)]
    if not kept:
        return []
    [texts], places = kept, wanted.random_places
    drawn = torch.from_numpy(lots(texts.keys.numpy()))
    is_open = drawn >= wanted.random_share
    is_open[drawn.argsort()[: len(places)]] = False

    count = wanted.count - len(places)
    covering = _covering(texts, is_open, wanted, count)
    is_open[covering] = False
    known = None if examples is None else torch.cat([examples, texts.vectors[covering]])
    share = min(round(count * wanted.exploring_share(texts.logits.shape[1])), count - len(covering))
    exploring = _exploring(texts, _sample(texts, is_open, wanted), known, share)
    covering = torch.cat([covering, exploring])
    is_open[covering] = False
    hardest = _hardest(texts, is_open, wanted)
    vectors = normalize(texts.vectors[hardest], dim=1)
    uncertain = hardest[representatives(vectors, count - len(covering))]

    picks: list[tuple[int, Reason]] = [(at, "coverage") for at in covering.tolist()]
    picks += [(at, "uncertain") for at in uncertain.tolist()]
    taken = {at for at, _ in picks}
    random = (at for at in drawn.argsort().tolist() if at not in taken)
    for place, at in zip([*places, *[wanted.count] * (count - len(picks))], random, strict=False):
        picks.insert(place, (at, "random"))
    return [(int(texts.rows[at]), reason) for at, reason in picks]


def margins(logits: Tensor, multi_label: bool) -> Tensor:
    """How far each text is from getting another answer."""
    if multi_label or logits.shape[1] == 1:
        return logits.abs().amin(1)
    two = logits.softmax(1).topk(2).values
    return two[:, 0] - two[:, 1]


def _shortlist(texts: Texts, wanted: Wanted) -> Texts:
    """The texts that `choose` may still pick, whatever else the pool holds."""
    order = texts.rows.argsort()
    texts = texts[order[np.unique(texts.keys[order].numpy(), return_index=True)[1]]]
    drawn = torch.from_numpy(lots(texts.keys.numpy()))
    is_open = drawn >= wanted.random_share
    likeliest = _missing_probabilities(texts, is_open, wanted).argmax(0)
    kept = [drawn.argsort()[: wanted.count], _hardest(texts, is_open, wanted), likeliest]
    return texts[torch.cat([*kept, _sample(texts, is_open, wanted)]).unique()]


def _hardest(texts: Texts, is_open: Tensor, wanted: Wanted) -> Tensor:
    positions = is_open.nonzero()[:, 0]
    order = margins(texts.logits, wanted.multi_label)[positions].argsort(stable=True)
    return positions[order[: wanted.candidates]]


def _missing_probabilities(texts: Texts, is_open: Tensor, wanted: Wanted) -> Tensor:
    """(texts, missing classes) of logarithms, with minus infinity for texts that are not open."""
    logs = texts.logits if wanted.multi_label else texts.logits.log_softmax(1)
    return logs[:, list(wanted.missing)].masked_fill(~is_open[:, None], -torch.inf)


def _sample(texts: Texts, is_open: Tensor, wanted: Wanted) -> Tensor:
    """A fair sample of the open texts, in which to look for the missing classes."""
    order = torch.from_numpy(lots(texts.keys.numpy())).argsort()
    return order[is_open[order]][: SAMPLE_TEXTS if wanted.missing else 0]


def _covering(texts: Texts, is_open: Tensor, wanted: Wanted, count: int) -> Tensor:
    """One text for each class that has no example yet, the most often predicted class first.

    It is the most typical of the less certain half of the class's texts: the surest text would
    teach little. Their share falls as labels are given, since a class may not be in the pool.
    """
    sample = _sample(texts, is_open, wanted)
    if not len(sample):
        return sample
    sample = sample[margins(texts.logits[sample], wanted.multi_label).argsort(stable=True)]
    logits, classes = texts.logits[sample], texts.logits.shape[1]
    given = logits > 0 if wanted.multi_label else logits.argmax(1)[:, None] == torch.arange(classes)
    likeliest = _missing_probabilities(texts, is_open, wanted).argmax(0).tolist()
    found = []
    for label, position in zip(wanted.missing, likeliest, strict=True):
        if len(members := sample[given[:, label]]):
            vectors = normalize(texts.vectors[members[: (len(members) + 1) // 2]], dim=1)
            position = int(members[(vectors @ vectors.mean(0)).argmax()])
        found.append((-len(members), label, position))
    limit = math.ceil(COVERING_SHARE * count * classes / (classes + wanted.labelled))
    positions = dict.fromkeys(position for _, _, position in sorted(found))
    return torch.tensor(list(positions)[:limit], dtype=torch.long)


def _exploring(texts: Texts, sample: Tensor, known: Tensor | None, count: int) -> Tensor:
    """Typical texts of the half of the sample that is farthest from any labelled text.

    This finds classes whose names say nothing: the model is wrongly sure of their texts.
    """
    vectors = normalize(texts.vectors[sample], dim=1)
    if count and known is not None:
        nearest = (vectors @ normalize(known, dim=1).T).amax(1)
        farthest = nearest.argsort(stable=True)[: max(len(sample) // 2, count)]
        sample, vectors = sample[farthest], vectors[farthest]
    return sample[representatives(vectors, count)]
