"""Compares recorded texts with the training texts, after their replies have been sent.

A comparison costs up to a tenth of a prediction, so a busy replica compares only a random sample.
A text that a fast stage answered must first be embedded, so of those even an idle one samples.
"""

import random
import threading
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from headwater.classifiers.loading import read_reference
from headwater.errors import HeadwaterError
from headwater.monitoring.batches import Row
from headwater.monitoring.settings import Monitored
from headwater.schemas.text import Pair
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater_models.batching import chunk_by_cost
from headwater_models.classifier.inference.prediction import Prediction
from headwater_models.classifier.inference.reference import Reference, unit
from headwater_models.monitoring.clusters import cluster_scores
from headwater_models.monitoring.copies import COPY_SIMILARITY, similarities_of
from headwater_models.monitoring.drift import ALARM_SCORE, Sample, unfamiliar_below

_WAITING_TEXTS = 2000
# Clusters are sought among this many of a replica's latest texts, so no vector has to be stored.
_RECENT_TEXTS = 500
_CACHED_VERSIONS = 3
# The most that is embedded at one time, for each text that may be compared and in all.
_EMBEDDED_PER_TEXT, _EMBEDDED_CHARACTERS = 25, 30_000

Vector = NDArray[np.float32]
Embed = Callable[[ModelVersion, Sequence[Pair]], Tensor]


class _Waiting(NamedTuple):
    id: str
    version: ModelVersion
    created: float
    vectors: Tensor
    """Those of its request's waiting texts. Its own is at `row`."""
    row: int
    likeliest: int
    checksum: int
    text: Pair | None = None
    """Set while the text has no vector."""


@dataclass(frozen=True)
class _Comparer:
    """Compares one version's texts with its training texts, and with its latest traffic."""

    reference: Reference
    recent: dict[tuple[int, int], tuple[Vector, float]]
    """The vector and similarity of each distinct text that is no copy, by checksum and label."""

    def rows(self, texts: Sequence[_Waiting]) -> Iterator[Row]:
        """For at most `_RECENT_TEXTS` texts."""
        vectors = torch.stack([text.vectors[text.row] for text in texts])
        similarities = similarities_of(self.reference, vectors).tolist()
        for text, vector, similarity in zip(
            texts, unit(vectors).numpy(), similarities, strict=True
        ):
            self.recent.pop((text.checksum, text.likeliest), None)
            if similarity < COPY_SIMILARITY:
                self.recent[text.checksum, text.likeliest] = vector.copy(), similarity
        for key in list(self.recent)[:-_RECENT_TEXTS]:
            del self.recent[key]
        scores, threshold = self._cluster_scores(), unfamiliar_below(self.reference.held_out)
        for text, similarity in zip(texts, similarities, strict=True):
            score = scores.get((text.checksum, text.likeliest), 0)
            yield {
                "id": text.id,
                "model": text.version.name,
                "version": text.version.version,
                "created": text.created,
                "similarity": similarity,
                "cluster_score": score,
                "unfamiliar": similarity < threshold or score >= ALARM_SCORE,
                "likeliest": text.likeliest,
                "checksum": text.checksum,
            }

    def _cluster_scores(self) -> dict[tuple[int, int], float]:
        if not self.recent:
            return {}
        vectors, similarities = map(np.array, zip(*self.recent.values(), strict=True))
        sample = Sample(similarities, np.array([label for _, label in self.recent]))
        scores = cluster_scores(self.reference, sample, torch.from_numpy(vectors))
        return dict(zip(self.recent, scores.tolist(), strict=True))


class Backlog:
    """One model's latest texts that have not been compared. Any thread may add to it."""

    def __init__(self, monitored: Monitored, catalog: Catalog, embed: Embed) -> None:
        self.monitored = monitored
        self._embed = embed
        self._capacity = max(monitored.settings.drift_window, _WAITING_TEXTS)
        self._waiting: deque[_Waiting] = deque(maxlen=self._capacity)
        self._lock = threading.Lock()

        @lru_cache(_CACHED_VERSIONS)
        def comparer(version: ModelVersion) -> _Comparer | None:
            reference = read_reference(catalog, version)
            return _Comparer(reference, {}) if reference else None

        self._comparer = comparer

    def serves(self, monitored: Monitored) -> bool:
        """False once the model or its traffic has been deleted, or its window has changed."""
        then, now = self.monitored, monitored
        return (
            then.secret == now.secret
            and then.traffic_deleted == now.traffic_deleted
            and then.settings.drift_window == now.settings.drift_window
        )

    def add(
        self,
        version: ModelVersion,
        created: float,
        prediction: Prediction,
        rows: Sequence[int],
        texts: Sequence[Pair],
        ids: Sequence[str],
    ) -> None:
        """`rows` are the places of the recorded texts among the request's."""
        vectors, likeliest = prediction.vectors, prediction.scores.argmax(1).tolist()
        assert vectors is not None
        if len(texts) > 1:
            # Shuffled, so that the latest few of a sorted request are a fair sample of it.
            rows = random.sample(rows, min(len(rows), self._capacity))
            vectors = vectors[torch.tensor(rows)]
        waiting = [
            _Waiting(ids[at], version, created, vectors, row, likeliest[at], _checksum(texts[at]))
            for row, at in enumerate(rows)
        ]
        if (fast := prediction.fast) is not None:
            both = zip(waiting, rows, strict=True)
            waiting = [one._replace(text=texts[at]) if fast[at] else one for one, at in both]
        with self._lock:
            self._waiting.extend(waiting)

    def compare(self, most: int | None) -> Iterator[Row]:
        """Rows of `traffic_similarities` for all that wait, or for `most` of the latest window."""
        versions: defaultdict[ModelVersion, list[_Waiting]] = defaultdict(list)
        for text in self._take(most):
            versions[text.version].append(text)
        for version, texts in versions.items():
            try:
                comparer = self._comparer(version)
                texts = self._with_vectors(version, texts) if comparer else texts
            except HeadwaterError:  # it has been deleted, or the store or the model is unavailable
                continue
            if comparer is None:
                continue
            for end in reversed(range(len(texts), 0, -_RECENT_TEXTS)):
                yield from comparer.rows(texts[max(end - _RECENT_TEXTS, 0) : end])

    def _with_vectors(self, version: ModelVersion, texts: list[_Waiting]) -> list[_Waiting]:
        if missing := {at: one.text for at, one in enumerate(texts) if one.text}:
            vectors = self._embed(version, list(missing.values()))
            for row, at in enumerate(missing):
                texts[at] = texts[at]._replace(vectors=vectors, row=row, text=None)
        return texts

    def _take(self, most: int | None) -> list[_Waiting]:
        """A random sample, so that the texts of both stages are compared in proportion."""
        with self._lock:
            waiting = list(self._waiting)
            self._waiting.clear()
            if most is None and not any(one.text for one in waiting):
                return waiting
            latest = range(len(waiting))[-self.monitored.settings.drift_window :]
            drawn = random.sample(latest, min(most or len(latest), len(latest)))
            budget = min(_EMBEDDED_CHARACTERS, _EMBEDDED_PER_TEXT * (most or _EMBEDDED_CHARACTERS))
            taken = set(next(chunk_by_cost(drawn, lambda at: _to_embed(waiting[at]), budget), []))
            # Texts from before the latest window are not worth embedding.
            older = range(latest.start if any(one.text for one in waiting) else 0)
            self._waiting.extend(
                one for at, one in enumerate(waiting) if at not in taken and at not in older
            )
        return [waiting[at] for at in sorted(taken)]


def _to_embed(waiting: _Waiting) -> int:
    return len(waiting.text[0]) if waiting.text else 0


def _checksum(text: Pair) -> int:
    return zlib.crc32(f"{text[0].strip()}\0{text[1] or ''}".casefold().encode()) & 0xFFFF
