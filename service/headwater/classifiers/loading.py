"""Loads a classifier for serving: an imported one, a baseline, or a head and its encoder."""

import json
from dataclasses import replace
from pathlib import Path

from headwater.engine.loaded import LoadedModel
from headwater.engine.loading import Loader, cache_key
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import STORED, ModelVersion
from headwater.storage.read_locks import read_scope
from headwater_models.card import read_card
from headwater_models.classifier.description import PROBE, BaseVersion, text_file
from headwater_models.classifier.inference.encoder import pooling_of, with_casing
from headwater_models.classifier.inference.model import Classifier, load_classifier
from headwater_models.classifier.inference.reference import REFERENCE, Reference
from headwater_models.transformer import sample_texts
from headwater_models.transformer.probe import PrecisionSearch, Probe
from headwater_models.transformer.tokenizer import Text

_MIN_DEV_ROWS = 16


async def load(loader: Loader, folder: Path, precision: str) -> LoadedModel:
    card = await loader.run(read_card, folder)
    if card is None:
        return await loader.transformer(folder, precision)
    classifier = await loader.run(load_classifier, folder)
    description = classifier.description
    head = LoadedModel(folder, classifier.bytes, card, custom=classifier)
    if description.body != "transformer":
        return head
    pooling = pooling_of(description)
    probe = await loader.run(_dev_probe, folder, classifier)
    if description.encoder is None:
        own = await loader.transformer(folder, precision, probe, pooling)
        assert own.transformer is not None
        tuned = await loader.run(with_casing, own.transformer)
        return replace(own, transformer=tuned, custom=classifier, nbytes=own.nbytes + head.nbytes)

    # Heads share their frozen encoder, but each chooses its precision on its own dev rows.
    base = _base_version(loader.catalog, description.encoder)
    search = await loader.run(PrecisionSearch, probe, precision, loader.device)
    for step in search.steps:
        shared = (await loader.get(base, step)).transformer
        assert shared is not None
        encoder = await loader.run(with_casing, replace(shared, pooling=pooling))
        if await loader.run(search.accepts, encoder):
            break
    return replace(
        head,
        tokenizer=encoder.tokenizer,
        transformer=encoder,
        base=cache_key(base, step),
        probes=search.comparisons,
    )


def read_reference(catalog: Catalog, version: ModelVersion) -> Reference | None:
    """None for a baseline, an import, a version from 0.1.x, and one made from label names alone.

    It reads the file store, so call it on a thread.
    """
    with read_scope():
        folder = catalog.folder(version)
        return Reference.read(folder) if (folder / REFERENCE).exists() else None


def _base_version(catalog: Catalog, encoder: BaseVersion) -> ModelVersion:
    if encoder.source and not encoder.source.startswith(STORED):
        return ModelVersion(encoder.name, encoder.version, None, encoder.source, encoder.revision)
    return catalog.resolve(f"{encoder.name}@{encoder.version}")


def _dev_probe(folder: Path, classifier: Classifier) -> Probe:
    """Precisions are compared on the classifier's dev rows, plus sample texts if those are few."""
    file, description = text_file(folder, PROBE), classifier.description
    rows = [(text, pair) for text, pair in json.loads(file.read_bytes())] if file else []
    texts: list[Text] = [*rows, *(sample_texts.PROBE if len(rows) < _MIN_DEV_ROWS else ())]
    return Probe(texts, classifier.head, description.task, description.max_tokens)
