"""What every operation runs on: the model cache, the batcher, and the thread between them."""

import asyncio
import gc
import logging
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from headwater.engine.batcher import Batcher
from headwater.engine.cache import ModelCache
from headwater.engine.loaded import LoadedModel, ServedModel
from headwater.engine.loading import Loader, cache_key, unloadable
from headwater.engine.threads import INLINE_CHARACTERS, use_one_thread, use_threads, work_of
from headwater.errors import HeadwaterError, InvalidError, UnavailableError
from headwater.settings import MIB, Settings
from headwater.storage.model_version import ModelVersion
from headwater.storage.store import Storage
from headwater_models.transformer.hardware import choose_device, choose_precision
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.memory import keep_working_memory, release_free_memory
from headwater_models.transformer.tokenizer import Text, Tokenizer
from headwater_models.transformer.tokens import WindowedText

Item = TypeVar("Item")
Result = TypeVar("Result")

TEXT_KINDS = ("classifier", "causal_lm", "masked_lm", "encoder")
_KIND_NAMES = {
    "classifier": "a classifier",
    "causal_lm": "a left-to-right language model",
    "masked_lm": "a masked language model",
    "encoder": "an encoder",
    "regression": "a regression",
}
_SWITCH_SECONDS = 0.0005
_WATCH_SECONDS = 0.1
_RETRY_SECONDS = 5
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stats:
    queued: int
    models: int
    model_bytes: int
    batches: int
    """This and the rest count up from the start."""
    batch_tokens: int
    busy_seconds: float
    refused: int
    evictions: int


class Runtime:
    """Works without `start`, which only loads models ahead of their first request."""

    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.settings = settings
        self.storage = storage
        self.device = choose_device(settings.device)
        self.ready = False
        self.failures: dict[str, str] = {}
        """Why a model's live version could not be loaded, by its name."""
        prepare_thread = partial(use_threads, settings.threads)
        self.batcher = Batcher(settings.batch_tokens, settings.max_queue, prepare_thread)
        self._cache = ModelCache(settings.memory_budget_mb * MIB)
        self._loader = Loader(
            storage.catalog,
            self._cache,
            self.device,
            settings.threads,
            automatic=settings.precision == "auto",
        )
        self._watcher: asyncio.Task[None] | None = None
        keep_working_memory()

    async def start(self) -> None:
        """Returns at once. `ready` turns true when the stored and flagged models are loaded."""
        # The model thread takes the interpreter's lock back after each of a pass's 200 operators,
        # and by default would wait up to 5 ms every time for a thread that is busy with a reply.
        sys.setswitchinterval(_SWITCH_SECONDS)
        use_one_thread()
        gc.freeze()  # or each full collection walks all of torch, and requests wait for it
        self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        self.ready = False
        if self._watcher:
            self._watcher.cancel()
        await self.batcher.close()
        self._cache.close()
        self._loader.close()

    async def model(
        self, reference: str, kinds: Collection[str] = TEXT_KINDS, *, exact: bool = False
    ) -> ServedModel:
        """The model that a request names, if of one of these kinds; in fp32 if `exact`.

        This is where a request is admitted: once it has its model, it is never turned away.
        """
        self.batcher.admit()
        version = await self._describe(self.storage.catalog.resolve(reference))
        if version.kind not in kinds:
            raise InvalidError(
                f"Model {version.name!r} is {_KIND_NAMES.get(str(version.kind), version.kind)}, "
                f"and this route needs {' or '.join(_KIND_NAMES[kind] for kind in kinds)}. "
                "GET /v1/models gives each model's kind.",
                code="wrong_model_kind",
                param="model",
            )
        served = ServedModel(version, await self._load(version, exact=exact))
        self.batcher.admit()
        return served

    async def tokenize(
        self,
        tokenizer: Tokenizer,
        texts: Sequence[Text],
        overflow: Overflow = "error",
        *,
        limit: int | None = None,
        param: str = "inputs",
        offsets: bool = True,
    ) -> list[WindowedText]:
        """`tokenizer.encode_windows`, without holding up the event loop."""
        encode = partial(
            tokenizer.encode_windows, texts, overflow, limit=limit, param=param, offsets=offsets
        )
        return (
            encode() if work_of(texts) <= INLINE_CHARACTERS else await self.batcher.prepare(encode)
        )

    async def map(
        self,
        function: Callable[[list[Item]], Iterable[Result]],
        items: Sequence[Item],
        cost: Callable[[Any], int] = len,
    ) -> list[Result]:
        """Each item's result, from batches run on the model thread with gradients off.

        Requests whose functions are equal share batches, so pass a bound method or a frozen
        dataclass, not a lambda. `cost` is an item's tokens. A shared batch that raises is run
        again for each request alone. Cancelling drops the items that have not begun.
        """
        return await self.batcher.map(function, items, map(cost, items))

    async def call(self, function: Callable[[], Result], cost: int) -> Result:
        """Run one piece of work, about as dear as `cost` tokens, alone on the model thread."""
        [result] = await self.batcher.map(lambda _: [function()], [None], [cost])
        return result

    def loaded(self, version: ModelVersion) -> LoadedModel | None:
        """The version as it is in memory now, if it is: its precision, probes and notices."""
        return self._cache.peek(cache_key(version, self._precision(version)))

    def stats(self) -> Stats:
        totals = self.batcher.totals
        return Stats(
            queued=self.batcher.queued,
            models=len(self._cache),
            model_bytes=self._cache.nbytes,
            batches=totals.batches,
            batch_tokens=totals.tokens,
            busy_seconds=totals.busy_seconds,
            refused=totals.refused,
            evictions=self._cache.evictions,
        )

    def _precision(self, version: ModelVersion) -> str:
        return choose_precision(self.settings.precision, str(version.kind), self.device)

    async def _describe(self, version: ModelVersion) -> ModelVersion:
        if version.kind:
            return version
        try:
            return await asyncio.to_thread(self.storage.catalog.describe, version)
        except HeadwaterError:
            raise
        except Exception as error:  # a config.json can hold anything
            raise unloadable(version, error) from error

    async def _load(self, version: ModelVersion, *, exact: bool = False) -> LoadedModel:
        usual = self.loaded(version) if exact else None
        apart = exact and not (usual and usual.precision == "fp32")
        loaded = await self._loader.get(version, "fp32" if apart else self._precision(version))
        if version.name in self.failures and version in self.storage.catalog.live():
            del self.failures[version.name]
        return loaded

    async def _watch(self) -> None:
        """Load each version as it goes live, so that its first request finds it warm."""
        tried: set[tuple[str, str | None]] = set()
        evictions = 0
        while True:
            live = self.storage.catalog.to_preload()
            for name in self.failures.keys() - {version.name for version in live}:
                del self.failures[name]
            for version in live:
                full = not self.ready and self._cache.evictions > 0
                if (version.name, version.artifact) in tried:
                    continue
                if full or await self._warm(version):
                    tried.add((version.name, version.artifact))
            self.ready = True
            if evictions < (evictions := self._cache.evictions):
                await asyncio.to_thread(release_free_memory)
            settled = all((version.name, version.artifact) in tried for version in live)
            await asyncio.sleep(_WATCH_SECONDS if settled else _RETRY_SECONDS)

    async def _warm(self, version: ModelVersion) -> bool:
        """Whether the outcome is final. It is not if the store was away."""
        try:
            version = await self._describe(version)
            if version.kind in TEXT_KINDS:
                await self._load(version)
                if not self.ready:  # the newest come first, and the rest must not push them out
                    self._cache.demote(cache_key(version, self._precision(version)))
        except HeadwaterError as error:
            self.failures[version.name] = error.message
            log.warning("A model cannot be served: %s", error.message, extra={"model": version.key})
            return not isinstance(error, UnavailableError)
        return True
