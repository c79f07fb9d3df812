"""From a version's files to a model in the cache."""

import asyncio
import logging
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from headwater.errors import HeadwaterError, ModelUnavailableError
from headwater.inference.cache import ModelCache
from headwater.inference.loaded import Loaded
from headwater.storage.catalog import Catalog
from headwater.storage.versions import STORED, ModelVersion
from headwater_models.card import read_card
from headwater_models.classifier import stored
from headwater_models.classifier.description import BaseVersion
from headwater_models.errors import InputError
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.pooling import Pooling
from headwater_models.transformer.tokenizer import Tokenizer

Result = TypeVar("Result")
log = logging.getLogger(__name__)


def cache_key(version: ModelVersion, precision: str) -> Hashable:
    """By files, not by name: a name can be used again, and two names can mean one model."""
    return version.artifact or (version.source, version.revision), precision


class Loader:
    """Reads one model at a time, on a thread of its own, while the others go on answering."""

    def __init__(
        self, catalog: Catalog, cache: ModelCache, device: str, prepare_thread: Callable[[], None]
    ) -> None:
        self._catalog = catalog
        self._cache = cache
        self._device = device
        self._thread = ThreadPoolExecutor(1, "loader", prepare_thread)

    async def get(self, version: ModelVersion, precision: str) -> Loaded:
        load = partial(self._load, version, precision)
        return await self._cache.get(cache_key(version, precision), load)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _load(self, version: ModelVersion, precision: str) -> Loaded:
        try:
            folder = await asyncio.to_thread(self._catalog.folder, version)
            return await self._open(folder, precision)
        except HeadwaterError:
            raise
        except Exception as error:  # safetensors, tokenizers and transformers each have their own
            raise unloadable(version, error) from error

    async def _open(self, folder: Path, precision: str) -> Loaded:
        card = await self._on_thread(read_card, folder)
        match card["architecture"] if card else "transformer":
            case "classifier":
                return replace(await self._classifier(folder, precision), card=card)
            case "ngram" | "lstm":
                return await self._on_thread(self._small_language_model, folder, card)
        return replace(await self._on_thread(self._transformer, folder, precision), card=card)

    async def _classifier(self, folder: Path, precision: str) -> Loaded:
        classifier = await self._on_thread(stored.load, folder)
        description = classifier.description
        if description.body != "transformer":
            return Loaded(folder, classifier.bytes, classifier=classifier)
        pooling = Pooling((description.pooling,))
        if description.encoder is None:
            own = await self._on_thread(self._transformer, folder, precision, pooling)
            return replace(own, classifier=classifier, nbytes=own.nbytes + classifier.bytes)
        base = self._base(description.encoder)
        encoder = (await self.get(base, precision)).transformer
        assert encoder is not None
        return Loaded(
            folder,
            classifier.bytes,
            tokenizer=encoder.tokenizer,
            transformer=replace(encoder, pooling=pooling),
            classifier=classifier,
            base=cache_key(base, precision),
        )

    def _base(self, encoder: BaseVersion) -> ModelVersion:
        if encoder.source and not encoder.source.startswith(STORED):
            return ModelVersion(
                encoder.name, encoder.version, None, encoder.source, encoder.revision
            )
        return self._catalog.resolve(f"{encoder.name}@{encoder.version}")

    def _transformer(self, folder: Path, precision: str, pooling: Pooling | None = None) -> Loaded:
        model = load_transformer(folder, precision=precision, device=self._device, pooling=pooling)
        return Loaded(folder, model.nbytes, tokenizer=model.tokenizer, transformer=model)

    def _small_language_model(self, folder: Path, card: dict[str, Any]) -> Loaded:
        from headwater_models.language.training.lstm import load_lstm
        from headwater_models.language.training.ngram import load_ngram

        counted = card["architecture"] == "ngram"
        model = load_ngram(folder) if counted else load_lstm(folder, self._device)
        tokenizer = Tokenizer.from_file(
            folder / "tokenizer.json",
            context=model.context,
            bos_id=model.framing.start,
            eos_id=min(model.framing.ends, default=None),
        )
        nbytes = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        return Loaded(folder, nbytes, card, tokenizer, causal=model)

    async def _on_thread(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.wrap_future(self._thread.submit(function, *arguments))


def unloadable(version: ModelVersion, error: Exception) -> ModelUnavailableError:
    if isinstance(error, InputError):
        message = f"Model {version.key} cannot be served. {error.message}"
        return ModelUnavailableError(message, code=error.code, param="model")
    log.warning("A model failed to load", exc_info=error, extra={"model": version.key})
    reason = next(iter(str(error).strip().splitlines()), "")[:200]
    return ModelUnavailableError(
        f"Model {version.key} is damaged or of an unsupported kind ({type(error).__name__}: "
        f"{reason}). Supply a good copy of its files, or make another version live.",
        code="model_damaged",
        param="model",
    )
