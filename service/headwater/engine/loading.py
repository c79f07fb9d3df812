"""Loads a version's files into the model cache."""

import asyncio
import logging
import re
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import anyio.to_thread

from headwater.engine.cache import ModelCache
from headwater.engine.kind import Kinds
from headwater.engine.loaded import LoadedModel
from headwater.errors import HeadwaterError, ModelUnavailableError
from headwater.settings import Settings
from headwater.storage import hub
from headwater.storage.callers import unrestricted
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.storage.read_locks import read_scope
from headwater_models.card import read_card
from headwater_models.errors import InputError
from headwater_models.streams import run_with_threads
from headwater_models.transformer.memory import release_free_memory
from headwater_models.transformer.pooling import Pooling
from headwater_models.transformer.probe import Probe, load_checked, precision_notices
from headwater_models.transformer.saved_kernels import saved_choice
from headwater_models.transformer.sharing import SharedWeights

Result = TypeVar("Result")

_TEMPORARY_SECONDS = 300

log = logging.getLogger(__name__)


def cache_key(version: ModelVersion, precision: str) -> Hashable:
    """Keyed by files, because a name can be reused and two names can mean one model."""
    return version.artifact or (version.source, version.revision), precision


class Loader:
    """Loads one model at a time on its own thread, so that loaded models keep answering."""

    def __init__(
        self, settings: Settings, kinds: Kinds, catalog: Catalog, cache: ModelCache, device: str
    ) -> None:
        self.catalog = catalog
        self.device = device
        self._settings = settings
        self._kinds = kinds
        self._cache = cache
        self._thread = ThreadPoolExecutor(1, "loader")
        self._stored: dict[Hashable, ModelVersion] = {}
        self._expiries: dict[Hashable, asyncio.TimerHandle] = {}

    async def get(self, version: ModelVersion, precision: str) -> LoadedModel:
        load = partial(self._load, version, precision)
        return await self._cache.get(cache_key(version, precision), load)

    async def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a blocking function on the loader's thread."""
        work = partial(run_with_threads, self._settings.threads, partial(function, *arguments))
        return await asyncio.wrap_future(self._thread.submit(work))

    async def transformer(
        self,
        folder: Path,
        precision: str,
        probe: Probe | None = None,
        pooling: Pooling | None = None,
    ) -> LoadedModel:
        """A transformers folder, at the lowest precision from `precision` up that passes."""
        card = await self.run(read_card, folder)
        shared = SharedWeights(path) if (path := self._settings.shared_weights) else None
        agree = partial(saved_choice, self._settings.data_dir / "kernels")
        checked = await self.run(
            load_checked, folder, precision, self.device, probe or Probe(), pooling, agree
        )
        model = checked.model
        if shared:
            try:
                await self.run(shared.share, model.network)
            except OSError as error:  # such as a full disk
                log.warning("This process keeps its own weights", extra={"cause": error.strerror})
        return LoadedModel(
            folder, model.nbytes, card, model.tokenizer, model, probes=checked.comparisons
        )

    async def temporary(
        self, key: Hashable, load: Callable[[], Coroutine[Any, Any, LoadedModel]]
    ) -> LoadedModel:
        """Something read from a data set. It counts towards the cache's budget, and is dropped soon
        after its last use, so that a deleted data set's texts leave every replica's memory."""
        loop = asyncio.get_running_loop()

        def expire() -> None:
            self._expiries.pop(key, None)
            self._cache.drop(key)

        async def load_and_expire() -> LoadedModel:
            loaded = await load()
            self._expiries[key] = loop.call_later(_TEMPORARY_SECONDS, expire)
            return loaded

        if earlier := self._expiries.pop(key, None):
            earlier.cancel()
            if self._cache.peek(key):
                self._expiries[key] = loop.call_later(_TEMPORARY_SECONDS, expire)
        return await self._cache.get(key, load_and_expire)

    def unload_deleted(self) -> bool:
        """Drop the cached models whose version has been deleted, or has other files now."""
        unloaded = False
        for key, version in list(self._stored.items()):
            if self._cache.peek(key) is None:
                del self._stored[key]
            elif self.catalog.current(version) != version:
                self._cache.drop(key)
                unloaded = True
        return unloaded

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _load(self, version: ModelVersion, precision: str) -> LoadedModel:
        try:
            # A load outlives the request that began it, and other keys' requests may share it.
            with read_scope(), unrestricted():
                folder = await anyio.to_thread.run_sync(self.catalog.folder, version)
                load = self._kinds[version.kind or await self.run(hub.kind_of, folder)].load
                assert load is not None
                loaded = await load(self, folder, precision)
        except HeadwaterError:
            raise
        except Exception as error:  # safetensors, tokenizers and transformers each have their own
            raise load_error(version, error) from error
        await self.run(release_free_memory)
        if version.artifact:
            self._stored[cache_key(version, precision)] = version
        # With `auto`, a notice is due only if a lower precision was tried and failed.
        if self._settings.precision == "auto" and not loaded.probes:
            return loaded
        notices = precision_notices(precision, loaded.precision, loaded.probes)
        for notice in notices:
            log.warning(notice.message, extra={"model": version.key})
        return replace(loaded, notices=tuple(notices))


def load_error(version: ModelVersion, error: Exception) -> ModelUnavailableError:
    if isinstance(error, InputError):
        message = f"Model {version.key} cannot be served. {error.message}"
        return ModelUnavailableError(message, code=error.code, param="model")
    log.warning("A model failed to load", exc_info=error, extra={"model": version.key})
    first_line = next(iter(str(error).strip().splitlines()), "")
    reason = re.sub(r"/.*/", "", first_line)[:200]  # every key can read this: drop paths
    return ModelUnavailableError(
        f"Model {version.key} is damaged or of an unsupported kind ({type(error).__name__}: "
        f"{reason}). Supply a good copy of its files, or make another version live.",
        code="model_damaged",
        param="model",
    )
