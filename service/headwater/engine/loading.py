"""From a version's files to a model in the cache."""

import asyncio
import json
import logging
import re
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from headwater.engine.cache import ModelCache
from headwater.engine.loaded import LoadedModel
from headwater.engine.threads import run_with_threads
from headwater.errors import HeadwaterError, ModelUnavailableError
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import STORED, ModelVersion
from headwater_models.card import read_card
from headwater_models.classifier.description import PROBE, BaseVersion
from headwater_models.classifier.inference.model import Classifier, load_classifier
from headwater_models.errors import InputError
from headwater_models.transformer import sample_texts
from headwater_models.transformer.comparison import PrecisionProbe
from headwater_models.transformer.hardware import precisions_to_try
from headwater_models.transformer.memory import release_free_memory
from headwater_models.transformer.model import Transformer
from headwater_models.transformer.pooling import Pooling
from headwater_models.transformer.probe import Probe, load_checked, precision_notices
from headwater_models.transformer.tokenizer import Text, Tokenizer

Result = TypeVar("Result")
_LEAST_DEV_ROWS = 16
log = logging.getLogger(__name__)


def cache_key(version: ModelVersion, precision: str) -> Hashable:
    """By files, not by name: a name can be used again, and two names can mean one model."""
    return version.artifact or (version.source, version.revision), precision


class Loader:
    """Reads one model at a time, on a thread of its own, while the others go on answering."""

    def __init__(
        self,
        catalog: Catalog,
        cache: ModelCache,
        device: str,
        threads: int,
        *,
        automatic: bool,
    ) -> None:
        self._automatic = automatic
        self._catalog = catalog
        self._cache = cache
        self._device = device
        self._thread = ThreadPoolExecutor(1, "loader")
        self._threads = threads

    async def get(self, version: ModelVersion, precision: str) -> LoadedModel:
        load = partial(self._load, version, precision)
        return await self._cache.get(cache_key(version, precision), load)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _load(self, version: ModelVersion, precision: str) -> LoadedModel:
        try:
            folder = await asyncio.to_thread(self._catalog.folder, version)
            loaded = await self._open(folder, precision)
        except HeadwaterError:
            raise
        except Exception as error:  # safetensors, tokenizers and transformers each have their own
            raise unloadable(version, error) from error
        await self._on_thread(release_free_memory)
        # Nobody asked for the precision that `auto` tries, so only its failure is news.
        if self._automatic and not loaded.probes:
            return loaded
        notices = precision_notices(precision, loaded.precision, loaded.probes)
        for notice in notices:
            log.warning(notice.message, extra={"model": version.key})
        return replace(loaded, notices=tuple(notices))

    async def _open(self, folder: Path, precision: str) -> LoadedModel:
        card = await self._on_thread(read_card, folder)
        match card["architecture"] if card else "transformer":
            case "classifier":
                return replace(await self._classifier(folder, precision), card=card)
            case "ngram" | "lstm":
                return await self._on_thread(self._small_language_model, folder, card)
        return replace(
            await self._on_thread(self._transformer, folder, precision, Probe()), card=card
        )

    async def _classifier(self, folder: Path, precision: str) -> LoadedModel:
        classifier = await self._on_thread(load_classifier, folder)
        description = classifier.description
        if description.body != "transformer":
            return LoadedModel(folder, classifier.bytes, classifier=classifier)
        pooling = Pooling((description.pooling,))
        probe = await self._on_thread(_dev_probe, folder, classifier)
        if description.encoder is None:
            own = await self._on_thread(self._transformer, folder, precision, probe, pooling)
            return replace(own, classifier=classifier, nbytes=own.nbytes + classifier.bytes)

        # A frozen head that strays moves up alone: others may do well on the same encoder.
        base = self._base(description.encoder)
        *lower, _ = await self._on_thread(precisions_to_try, precision, self._device)
        comparisons: list[PrecisionProbe] = []
        if lower:
            exact = await self._on_thread(probe.outputs, await self._encoder(base, "fp32", pooling))
        for step in [*lower, "fp32"]:
            encoder = await self._encoder(base, step, pooling)
            if encoder.precision == "fp32":
                break
            comparisons.append(await self._on_thread(probe.compare, encoder, exact))
            if comparisons[-1].passed:
                break
        return LoadedModel(
            folder,
            classifier.bytes,
            tokenizer=encoder.tokenizer,
            transformer=encoder,
            classifier=classifier,
            base=cache_key(base, step),
            probes=tuple(comparisons),
        )

    async def _encoder(self, base: ModelVersion, precision: str, pooling: Pooling) -> Transformer:
        """The cached model's own network and tokenizer, under a head's way of pooling."""
        encoder = (await self.get(base, precision)).transformer
        assert encoder is not None
        return replace(encoder, pooling=pooling)

    def _base(self, encoder: BaseVersion) -> ModelVersion:
        if encoder.source and not encoder.source.startswith(STORED):
            return ModelVersion(
                encoder.name, encoder.version, None, encoder.source, encoder.revision
            )
        return self._catalog.resolve(f"{encoder.name}@{encoder.version}")

    def _transformer(
        self, folder: Path, precision: str, probe: Probe, pooling: Pooling | None = None
    ) -> LoadedModel:
        checked = load_checked(folder, precision, self._device, probe, pooling)
        model = checked.model
        return LoadedModel(
            folder,
            model.nbytes,
            tokenizer=model.tokenizer,
            transformer=model,
            probes=checked.comparisons,
        )

    def _small_language_model(self, folder: Path, card: dict[str, Any]) -> LoadedModel:
        from headwater_models.language.recipes.lstm import load_lstm
        from headwater_models.language.recipes.ngram import load_ngram

        counted = card["architecture"] == "ngram"
        model = load_ngram(folder) if counted else load_lstm(folder, self._device)
        tokenizer = Tokenizer.from_file(
            folder / "tokenizer.json",
            context=model.context,
            bos_id=model.framing.start,
            eos_id=min(model.framing.ends, default=None),
        )
        nbytes = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        return LoadedModel(folder, nbytes, card, tokenizer, causal=model)

    async def _on_thread(self, function: Callable[..., Result], *arguments: Any) -> Result:
        work = partial(run_with_threads, self._threads, partial(function, *arguments))
        return await asyncio.wrap_future(self._thread.submit(work))


def _dev_probe(folder: Path, classifier: Classifier) -> Probe:
    """A classifier is judged on its own dev rows, where it has enough."""
    file, description = folder / PROBE, classifier.description
    rows = [(text, pair) for text, pair in json.loads(file.read_bytes())] if file.exists() else []
    texts: list[Text] = [*rows, *(sample_texts.PROBE if len(rows) < _LEAST_DEV_ROWS else ())]
    return Probe(texts, classifier.head, description.task, description.max_tokens)


def unloadable(version: ModelVersion, error: Exception) -> ModelUnavailableError:
    if isinstance(error, InputError):
        message = f"Model {version.key} cannot be served. {error.message}"
        return ModelUnavailableError(message, code=error.code, param="model")
    log.warning("A model failed to load", exc_info=error, extra={"model": version.key})
    first_line = next(iter(str(error).strip().splitlines()), "")
    reason = re.sub(r"/[^\s'\"]*/", "", first_line)[:200]  # any caller reads this: no paths
    return ModelUnavailableError(
        f"Model {version.key} is damaged or of an unsupported kind ({type(error).__name__}: "
        f"{reason}). Supply a good copy of its files, or make another version live.",
        code="model_damaged",
        param="model",
    )
