"""The model cache, the loader and the batcher, which every operation on a text model uses."""

import asyncio
import gc
import logging
from collections.abc import Callable, Coroutine, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import anyio.to_thread

from headwater.engine.batcher import Batcher
from headwater.engine.cache import ModelCache
from headwater.engine.kind import ENCODE, Kind, Kinds
from headwater.engine.loaded import LoadedModel, ServedModel
from headwater.engine.loading import Loader, cache_key, load_error
from headwater.engine.threads import (
    INLINE_CHARACTERS,
    others_active,
    set_switch_interval,
    use_one_thread,
    work_of,
)
from headwater.errors import HeadwaterError, InvalidError, UnavailableError
from headwater.settings import MIB, Settings
from headwater.storage.callers import current_caller
from headwater.storage.model_version import ModelVersion
from headwater.storage.store import Storage
from headwater_models.streams import WIDEST_SMALL, WIDEST_STREAMED, plan_for
from headwater_models.transformer.fallback import TransformersNetwork
from headwater_models.transformer.hardware import choose_device, choose_precision
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.memory import keep_working_memory, release_free_memory
from headwater_models.transformer.model import Transformer
from headwater_models.transformer.tokenizer import Text, Tokenizer
from headwater_models.transformer.tokens import WindowedText

Item = TypeVar("Item")
Result = TypeVar("Result")

# With the default of 700, the objects of requests in flight are scanned several times each.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
_WATCH_SECONDS = 0.1
_RETRY_SECONDS = 5
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stats:
    queued: int
    models: int
    model_bytes: int
    batches: int
    """This and the fields below are totals since start-up."""
    batch_tokens: int
    busy_seconds: float
    refused: int
    evictions: int


class Runtime:
    """Works without `start`, which only loads models ahead of their first request."""

    def __init__(self, settings: Settings, storage: Storage, kinds: Kinds) -> None:
        self.settings = settings
        self.kinds = kinds
        self.storage = storage
        self.device = choose_device(settings.device)
        self.ready = False
        self.failures: dict[str, str] = {}
        """Why a model's live version could not be loaded, by its name."""
        plan = partial(plan_for, settings.threads, self.device, settings.batch_tokens)
        self.plan, self._small_plan = plan(), plan(small=True)
        self.batcher = Batcher(self.plan, settings.max_queue)
        copies = 1 if self.device == "cpu" else settings.api_processes  # a GPU's are not shared
        self._cache = ModelCache(settings.memory_budget_mb * MIB // copies)
        self._loader = Loader(settings, kinds, storage.catalog, self._cache, self.device)
        self._watcher: asyncio.Task[None] | None = None
        keep_working_memory()

    async def start(self) -> None:
        """Returns at once. `ready` turns true when the stored and flagged models are loaded."""
        set_switch_interval()
        use_one_thread()
        gc.freeze()  # otherwise each full collection scans torch's objects while requests wait
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        self.ready = False
        if self._watcher:
            self._watcher.cancel()
        await self.batcher.close()
        self._cache.close()
        self._loader.close()

    async def model(
        self, reference: str, operation: str = ENCODE, *, exact: bool = False
    ) -> ServedModel:
        """The model that a request names, if its kind has this operation; in fp32 if `exact`.

        Only this method refuses a request for a full queue: later steps never do.
        """
        self.batcher.admit()
        others_active.set(self.batcher.others_active(current_caller.get().name))
        version = await self._describe(self.storage.catalog.resolve(reference))
        kind = self.kind(version)
        if operation not in kind.operations:
            needed = (one.noun for one in self.kinds.values() if operation in one.operations)
            raise InvalidError(
                f"Model {version.name!r} is {kind.noun}, "
                f"and this route needs {' or '.join(needed)}. "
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
        if (characters := work_of(texts)) <= INLINE_CHARACTERS:
            return encode()
        pause = self.batcher.wait_for_short_work if others_active.get() else None
        return await self.batcher.prepare(partial(encode, pause=pause), characters)

    async def map(
        self,
        function: Callable[[list[Item]], Iterable[Result]],
        items: Sequence[Item],
        cost: Callable[[Any], int] = len,
        *,
        encoder: Transformer | None = None,
    ) -> list[Result]:
        """Each item's result, from batches run on the model thread with gradients off.

        Requests whose functions are equal share batches, so pass a bound method or a frozen
        dataclass, not a lambda. `cost` is an item's tokens. A shared batch that raises is run
        again for each request alone. Cancelling drops the items that have not begun.

        Name the `encoder` if the function only runs that model and changes no shared state. A
        batch may then be split between threads, be paused for another key's, or overtake one.
        """
        costs = map(cost, items)
        # Some architectures in transformers change their own state during a pass.
        if encoder is None or isinstance(encoder.network, TransformersNetwork):
            return await self.batcher.map(function, items, costs)
        if encoder.network.geometry.width > WIDEST_STREAMED:
            return await self.batcher.map(function, items, costs, stateless=True)
        plan = self._small_plan if encoder.network.geometry.width <= WIDEST_SMALL else self.plan
        return await self.batcher.map(
            function, items, costs, budget=plan.batch_tokens, splittable=True, stateless=True
        )

    async def call(self, function: Callable[[], Result], cost: int) -> Result:
        """Run one function alone on the model thread. `cost` is its work in tokens."""
        [result] = await self.batcher.map(lambda _: [function()], [None], [cost])
        return result

    async def temporary(
        self, key: Hashable, load: Callable[[], Coroutine[Any, Any, LoadedModel]]
    ) -> LoadedModel:
        """Something read from a data set, kept in the model cache for a few minutes."""
        return await self._loader.temporary(key, load)

    def chunk_sizes(self) -> tuple[int, int]:
        """The most tokens that the caller's input may have to run whole, and a chunk's tokens."""
        if self.batcher.others_active(current_caller.get().name):
            return self.batcher.slice_tokens, self.batcher.slice_tokens
        chunk = max(1, self.plan.batch_tokens // 4)
        return 2 * chunk, chunk

    def loaded(self, version: ModelVersion) -> LoadedModel | None:
        """The version's entry in the cache, or None if it is not loaded."""
        return self._cache.peek(cache_key(version, self._precision(version)))

    def kind(self, version: ModelVersion) -> Kind:
        return self.kinds[str(version.kind)]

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
        if self.settings.precision == "auto" and not self.kind(version).low_precision:
            return "fp32"
        return choose_precision(self.settings.precision, self.device)

    async def _describe(self, version: ModelVersion) -> ModelVersion:
        if version.kind:
            return version
        try:
            return await anyio.to_thread.run_sync(self.storage.catalog.describe, version)
        except HeadwaterError:
            raise
        except Exception as error:  # a config.json can hold anything
            raise load_error(version, error) from error

    async def _load(self, version: ModelVersion, *, exact: bool = False) -> LoadedModel:
        usual = self.loaded(version) if exact else None
        separate = exact and not (usual and usual.precision == "fp32")
        loaded = await self._loader.get(version, "fp32" if separate else self._precision(version))
        if version.name in self.failures and version in self.storage.catalog.live():
            del self.failures[version.name]
        return loaded

    async def _watch(self) -> None:
        """Load each version as it goes live, and unload each that is deleted."""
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
            evicted = evictions < (evictions := self._cache.evictions)
            if self._loader.unload_deleted() or evicted:
                await asyncio.to_thread(release_free_memory)
            finished = all((version.name, version.artifact) in tried for version in live)
            await asyncio.sleep(_WATCH_SECONDS if finished else _RETRY_SECONDS)

    async def _warm(self, version: ModelVersion) -> bool:
        """Load a version. Returns False if the store was unreachable, so a retry may work."""
        try:
            version = await self._describe(version)
            if self.kind(version).load:
                await self._load(version)
                if not self.ready:  # the newest load first, and older ones must not evict them
                    self._cache.demote(cache_key(version, self._precision(version)))
        except HeadwaterError as error:
            self.failures[version.name] = error.message
            log.warning("A model cannot be served: %s", error.message, extra={"model": version.key})
            return not isinstance(error, UnavailableError)
        return True
