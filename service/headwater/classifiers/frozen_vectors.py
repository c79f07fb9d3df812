"""The frozen encoder's vectors for a quick training, with as few texts embedded as can be.

They come from the live version, which keeps those of its examples, and from the stored pool.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save_file
from torch import Tensor
from torch.nn import functional

from headwater.classifiers.training_data import ClassifierSpec
from headwater.embeddings.pools import PoolTexts, Vectors, pool_sample
from headwater.errors import ModelUnavailableError, NotFoundError
from headwater.storage.catalog import Catalog
from headwater.storage.labels import text_key
from headwater.storage.model_version import ModelVersion
from headwater.storage.pools import Pool
from headwater.storage.store import Storage
from headwater.tables.sources import open_dataset
from headwater_models.classifier.data.examples import Examples, Pair
from headwater_models.classifier.description import TEXTS
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.recipes.frozen import embed
from headwater_models.supervision import Supervisor, Unsupervised
from headwater_models.training.progress import ProgressRange

FILE = f"{TEXTS}/vectors.safetensors"
MOST_KEPT = 20_000

Known = dict[int, Tensor]  # by `text_key`


@dataclass(frozen=True)
class FrozenVectors:
    """Of length 1, and rounded to fp16 as they are stored, so that a result can be repeated."""

    examples: Tensor
    unlabelled: Tensor
    """Distinct texts, of which no example is a copy."""

    def write(self, folder: Path, texts: Sequence[Pair]) -> None:
        keys = torch.tensor([text_key(text) for text in texts[:MOST_KEPT]], dtype=torch.int64)
        save_file({"keys": keys, "vectors": self.examples[:MOST_KEPT].half()}, folder / FILE)


def same_encoder(spec: ClassifierSpec, live: ModelVersion) -> bool:
    record: dict[str, Any] = live.record
    same_length = spec.request.max_length == (record.get("sent") or {}).get("max_length")
    return bool(spec.base and record.get("encoder") == spec.base.model_dump() and same_length)


def kept_vectors(spec: ClassifierSpec, catalog: Catalog, live: ModelVersion | None) -> Known:
    """Those of the live version's examples, if it has kept them and the encoder is the same."""
    if live and same_encoder(spec, live):
        with suppress(ModelUnavailableError, NotFoundError, FileNotFoundError):
            stored = load((catalog.folder(live) / FILE).read_bytes())
            return dict(zip(stored["keys"].tolist(), stored["vectors"], strict=True))
    return {}


def pool_of(spec: ClassifierSpec, encoder: Encoder, storage: Storage) -> PoolTexts | None:
    """Only training from `labels` learns from a data set's unlabelled texts."""
    request, base = spec.request, spec.base
    if not (request.labels and request.dataset and base):
        return None
    pool = Pool(
        request.dataset,
        request.text_column,
        request.text_pair_column,
        base.source,
        base.revision,
        encoder.pooling,
        encoder.max_tokens,
        encoder.lowercase,
    )
    return PoolTexts.of(open_dataset(storage.datasets, request.dataset), pool)


def frozen_vectors(
    examples: Examples,
    kept: Known,
    pool: PoolTexts | None,
    encoder: Encoder,
    storage: Storage,
    supervisor: Supervisor,
) -> FrozenVectors:
    known, unlabelled, share = dict(kept), torch.empty(0, encoder.width), 0.8 if pool else 0.0
    keys = [text_key(text) for text in examples.texts]
    if pool:
        sample = pool_sample(storage.pools, pool, _PartEmbedder(encoder, pool, supervisor, share))
        vectors, labelled = _rounded(torch.from_numpy(sample.vectors)), np.array(examples.keys)
        first = np.sort(np.unique(sample.keys, return_index=True)[1])
        unlabelled = vectors[first[~np.isin(sample.keys[first], labelled)]]
        places = np.flatnonzero(np.isin(sample.keys, labelled[[key not in known for key in keys]]))
        texts = pool.at(sample.rows[places].tolist())
        known |= {text_key(texts[sample.rows[at]]): vectors[at] for at in places}
    missing = {
        key: text for key, text in zip(keys, examples.texts, strict=True) if key not in known
    }
    if missing:
        # Another attempt may have other texts to embed, and must not take this checkpoint.
        name = hashlib.sha256(repr(list(missing)).encode()).hexdigest()[:16]
        windows, rest = encoder.windows([*missing.values()]), ProgressRange(supervisor, share, 1)
        known |= zip(missing, _rounded(embed(encoder, windows, rest, name)), strict=True)
    rows = [known[key].float() for key in keys]
    return FrozenVectors(torch.stack(rows) if rows else unlabelled[:0], unlabelled)


def _rounded(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors).half().float()


@dataclass
class _PartEmbedder(Unsupervised):
    """Embeds one part of the pool at each call. A stored part needs no checkpoint."""

    encoder: Encoder
    pool: PoolTexts
    job: Supervisor
    share: float
    """Of the job's progress."""
    done: int = 0

    def __call__(self, texts: list[Pair]) -> Vectors:
        vectors = embed(self.encoder, self.encoder.windows(texts), self)
        self.done += 1
        return vectors.numpy()

    def report(self, fraction: float, **_: float | None) -> None:
        self.job.report(self.share * (self.done + fraction) / len(self.pool.sample_parts))
