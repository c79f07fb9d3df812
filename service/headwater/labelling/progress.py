"""What has been labelled so far, which decides what is worth suggesting next."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from headwater.labelling.classes import Labelled
from headwater.labelling.vectors import Embedder
from headwater.schemas.labelling import SuggestionRequest
from headwater.storage.pools import PoolPart
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.labelling.selection import Wanted

MOST_EXAMPLES = 3000


@dataclass(frozen=True)
class Training:
    """What a version knows of its own labelled texts."""

    keys: NDArray[np.int64]
    classes: frozenset[str]
    """Those of which it has seen an example."""
    held_out: dict[int, torch.Tensor]
    """By `copy_key`, probabilities from a model that had not trained on the text."""

    @classmethod
    def of(cls, embedder: Embedder) -> "Training":
        """Read once, and kept for as long as the version is loaded. Blocks."""
        attachments = embedder.served.loaded.attachments
        if __name__ not in attachments:
            attachments[__name__] = cls._read(embedder)
        training: Training = attachments[__name__]
        return training

    @classmethod
    def _read(cls, embedder: Embedder) -> "Training":
        version = embedder.served.version
        record = SplitRecord.read(embedder.runtime.storage.catalog.folder(version))
        held_out = {row.key: torch.tensor(row.scores) for row in record.scored} if record else {}
        keys = np.array([*((record and record.trained_keys) or ()), *held_out], np.int64)
        from_names = record and version.record.get("options", {}).get("labels")
        seen = record.examples.labels if record and from_names else embedder.description.labels
        return cls(keys, frozenset(seen), held_out)


@dataclass(frozen=True)
class Progress:
    closed: NDArray[np.int64]
    """The sorted `copy_key` of each text that must not be offered."""
    labelled: NDArray[np.int64]
    wanted: Wanted

    @classmethod
    def of(
        cls,
        embedder: Embedder,
        model: Labelled,
        request: SuggestionRequest,
        own_keys: Collection[int] | NDArray[np.int64] = (),
        own_classes: Collection[str] = (),
    ) -> "Progress":
        """The pool's own labels are on the texts `own_keys`. Blocks."""
        storage, training = embedder.runtime.storage, Training.of(embedder)
        stored = np.fromiter(storage.labels.entry_counts(model.name), np.int64)
        labelled = np.unique(np.concatenate([stored, training.keys, np.array(own_keys, np.int64)]))
        others = np.array(storage.suggestions.unavailable(model.name, request.labeller), np.int64)
        seen = {*training.classes, *own_classes, *storage.labels.counts(model.name)}
        missing = [at for at, name in enumerate(model.classes) if name not in seen]
        wanted = Wanted(
            request.count, request.random_share, model.multi_label, missing, len(labelled)
        )
        return cls(np.union1d(labelled, others), labelled, wanted)

    def examples(self, parts: Iterable[PoolPart]) -> torch.Tensor | None:
        """The vectors of some of the pool's labelled texts, if a class is still to be found."""
        found = []
        for part in parts if self.wanted.missing and len(self.labelled) else ():
            found += list(part.vectors[np.isin(part.keys, self.labelled)])
            if len(found) >= MOST_EXAMPLES:
                break
        return torch.from_numpy(np.stack(found[:MOST_EXAMPLES])) if found else None

    def open_positions(self, keys: NDArray[np.int64]) -> NDArray[np.intp]:
        ends = [np.searchsorted(self.closed, keys, side) for side in ("left", "right")]
        return np.flatnonzero(ends[0] == ends[1])
