"""The request that trains a version again under any name, and what its `replay` field holds."""

import hashlib
import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np

from headwater.classifiers.bases import base_reference
from headwater.classifiers.stored_labels import GivenLabel
from headwater.classifiers.training_data import ClassifierSpec, TrainingData
from headwater.errors import ConflictError
from headwater.schemas.classifiers import ClassifierRequest, Replay
from headwater_models.classifier.data.splits import Split

# A split is packed as one byte for each example: its part, plus a flag.
_UNUSED, _TRAIN, _DEV, _TEST, _FIRST_FOLD = range(5)
_SUGGESTED = 128
_SPLIT_OPTIONS = ("seed", "folds", "dev_fraction", "test_fraction")
# Under `auto`, the head ignores the options for gradient steps.
_HEAD_ONLY = dict.fromkeys(("epochs", "learning_rate", "batch_size"), None) | {
    "method": "head",
    "processes": 1,
    "shard": False,
}
_NO_DATA = dict.fromkeys(("dataset", "dev_dataset", "test_dataset", "split_column"), None)


def replay_of(
    spec: ClassifierSpec,
    data: TrainingData,
    split: Split,
    suggested: frozenset[int],
    stored: Sequence[GivenLabel],
    least_threshold: float,
) -> Replay:
    request, parts = spec.request, np.full(len(data.examples), _UNUSED, np.uint8)
    for part, rows in enumerate((split.train, split.dev, split.test, *split.folds), _TRAIN):
        parts[rows] = part
    parts[list(suggested)] |= _SUGGESTED
    packed = b64encode(zlib.compress(parts.tobytes(), 9)).decode()
    stored = stored if data.stored_labels else ()
    owner = request.replay.labels_of if request.replay else request.name
    return Replay(
        sha256=_digest(request, data, packed),
        split=packed,
        labels_of=owner if stored else None,
        labels_until=max((label.sequence for label in stored), default=None),
        least_abstain_below=least_threshold,
        stored_vectors=spec.uses_stored_vectors,
    )


def replayed_split(request: ClassifierRequest, data: TrainingData) -> tuple[Split, frozenset[int]]:
    """The split, and the positions of the examples that were suggested for being hard."""
    replay = request.replay
    assert replay is not None
    if replay.sha256 != _digest(request, data, replay.split):
        labels = f" or a stored label of {replay.labels_of!r}" if replay.labels_of else ""
        raise ConflictError(
            f"`replay` was made for other data or another split: a row{labels}, `seed` or an "
            "option of the split has changed. Leave `replay` out to train on the data as they are.",
            code="replay_mismatch",
            param="replay",
        )
    unpacked = zlib.decompressobj().decompress(b64decode(replay.split), len(data.examples) + 1)
    suggested, parts = np.divmod(np.frombuffer(unpacked, np.uint8), _SUGGESTED)
    train, dev, test, *folds = (
        np.flatnonzero(parts == part).tolist()
        for part in range(_TRAIN, parts.max(initial=_TEST) + 1)
    )
    train = sorted([*train, *(at for fold in folds for at in fold)])
    return Split(train, dev, test, folds), frozenset(np.flatnonzero(suggested).tolist())


def repeating_request(spec: ClassifierSpec, replay: Replay | None, final: bool) -> dict[str, Any]:
    """Every option is given, so that none comes from a live version or a later default.

    A version without a `replay` was made from the labels' names alone.
    """
    left_out = {"promote", "base_candidates", "max_latency_ms"}
    fields = spec.request.model_dump(mode="json", exclude=left_out)
    if spec.base:
        fields["base"] = base_reference(spec.base)
    if spec.request.method == "auto" and not (final and spec.fine_tunes):
        fields |= _HEAD_ONLY
    if replay is None:
        return fields | _NO_DATA | {"fast": False, "replay": None}
    return fields | {"replay": replay.model_dump()}


def _digest(request: ClassifierRequest, data: TrainingData, packed: str) -> str:
    digest = hashlib.sha256(ascii([packed, *map(vars(request).get, _SPLIT_OPTIONS)]).encode())
    for row in zip(data.examples.texts, data.examples.truths, data.roles, strict=True):
        digest.update(ascii(row).encode())
    return digest.hexdigest()
