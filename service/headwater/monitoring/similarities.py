"""Compares recorded texts with the training texts, after their replies have been sent.

A comparison costs up to a tenth of a prediction, so a busy replica compares only a random sample.
"""

import random
import threading
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from headwater.classifiers.loading import read_reference
from headwater.errors import HeadwaterError
from headwater.monitoring.batches import Row
from headwater.monitoring.settings import Monitored
from headwater.schemas.text import Pair
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater_models.classifier.inference.prediction import Prediction
from headwater_models.monitoring.drift import unfamiliar_below

_WAITING_TEXTS = 2000
_CACHED_REFERENCES = 2


@dataclass(frozen=True, eq=False)
class _Request:
    version: ModelVersion
    created: float
    vectors: NDArray[np.float32]


class _Waiting(NamedTuple):
    request: _Request
    row: int
    id: str
    likeliest: int
    checksum: int


class Backlog:
    """One model's latest texts that have not been compared. Any thread may use it."""

    def __init__(self, monitored: Monitored, catalog: Catalog) -> None:
        self.secret = monitored.secret
        self.window = monitored.settings.drift_window
        self._name = monitored.name
        self._capacity = max(self.window, _WAITING_TEXTS)
        self._waiting: deque[_Waiting] = deque(maxlen=self._capacity)
        self._lock = threading.Lock()
        self._reference = lru_cache(_CACHED_REFERENCES)(partial(read_reference, catalog))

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
        assert prediction.vectors is not None
        # Shuffled, so that the latest few of a sorted request are a fair sample of it.
        rows = random.sample(rows, min(len(rows), self._capacity))
        vectors = prediction.vectors.to("cpu", torch.float32).numpy()[rows]
        request = _Request(version, created, vectors)
        likeliest = prediction.scores.argmax(1).tolist()
        waiting = [
            _Waiting(request, row, ids[at], likeliest[at], _checksum(texts[at]))
            for row, at in enumerate(rows)
        ]
        with self._lock:
            self._waiting.extend(waiting)

    def compare(self, most: int | None) -> Iterator[Row]:
        """Rows of `traffic_similarities` for all that wait, or for `most` of the latest window."""
        with self._lock:
            waiting = list(self._waiting)
            latest = range(len(waiting))[-self.window :] if most else range(len(waiting))
            taken = set(random.sample(latest, min(most or len(latest), len(latest))))
            self._waiting.clear()
            self._waiting.extend(one for at, one in enumerate(waiting) if at not in taken)
        versions: defaultdict[ModelVersion, list[_Waiting]] = defaultdict(list)
        for at in taken:
            versions[waiting[at].request.version].append(waiting[at])
        for version, texts in versions.items():
            try:
                reference = self._reference(version)
            except HeadwaterError:  # it has been deleted, or the file store is unavailable
                continue
            if reference is None:
                continue
            vectors = np.stack([one.request.vectors[one.row] for one in texts])
            similarities = reference.similarity(torch.from_numpy(vectors)).tolist()
            threshold = unfamiliar_below(reference.held_out)
            for one, similarity in zip(texts, similarities, strict=True):
                yield {
                    "id": one.id,
                    "model": self._name,
                    "version": version.version,
                    "created": one.request.created,
                    "similarity": similarity,
                    "cluster_score": 0,
                    "unfamiliar": similarity < threshold,
                    "likeliest": one.likeliest,
                    "checksum": one.checksum,
                }


def _checksum(text: Pair) -> int:
    return zlib.crc32(f"{text[0].strip()}\0{text[1] or ''}".casefold().encode()) & 0xFFFF
