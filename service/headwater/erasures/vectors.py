"""Removes the erased texts' vectors from a classifier's folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load, save

from headwater.schemas.text import Pair
from headwater.storage.catalog import Catalog
from headwater.storage.labels import text_key
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.inference.reference import REFERENCE, unit

# The cosine of a text's stored vector with a fresh one, even if training ran in half precision.
SAME_TEXT = 0.999
_TEXTS_AT_ONCE = 128


def without_examples(file: Path, texts: list[Pair]) -> tuple[bytes, int]:
    """The vectors that retraining reuses, and how many were removed."""
    tensors = load(file.read_bytes())
    kept = ~torch.isin(tensors["keys"], torch.tensor(list(map(text_key, texts))))
    return save({name: rows[kept] for name, rows in tensors.items()}), int((~kept).sum())


def without_references(
    folder: Path, texts: list[Pair], catalog: Catalog, heartbeat: Callable[[], None]
) -> tuple[bytes, int]:
    """The reference does not say whose vector each is, so the texts are embedded again."""
    description, tensors = Description.read(folder), load((folder / REFERENCE).read_bytes())
    base = description.encoder
    encoder = Encoder.load(
        catalog.locate(base.source, base.revision) if base else folder, description.max_tokens
    )
    encoder = replace(encoder, pooling=description.pooling)
    stored = tensors["vectors"]
    reference, kept = unit(stored), torch.ones(len(stored), dtype=torch.bool)
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        vectors = unit(encoder.vectors(encoder.windows(texts[start : start + _TEXTS_AT_ONCE])))
        nearest = (vectors @ reference.T).max(1)
        kept[nearest.indices[nearest.values >= SAME_TEXT]] = False
        heartbeat()
    # With no vector left, every text is unfamiliar.
    tensors["vectors"] = stored[kept] if kept.any() else torch.zeros_like(stored[:1])
    return save(tensors), int((~kept).sum())
