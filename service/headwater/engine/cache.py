"""Loaded models by immutable key, within a memory budget. Used only from the event loop."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from headwater.engine.loaded import LoadedModel


class ModelCache:
    """An evicted model stays in memory until the requests that use it have ended."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.evictions = 0
        self._models: OrderedDict[Hashable, LoadedModel] = (
            OrderedDict()
        )  # least recently used first
        self._loading: dict[Hashable, asyncio.Task[LoadedModel]] = {}

    def __len__(self) -> int:
        return len(self._models)

    @property
    def nbytes(self) -> int:
        return sum(model.nbytes for model in self._models.values())

    def peek(self, key: Hashable) -> LoadedModel | None:
        return self._models.get(key)

    async def get(
        self, key: Hashable, load: Callable[[], Coroutine[Any, Any, LoadedModel]]
    ) -> LoadedModel:
        """Callers of one key share one load, which continues even if they are all cancelled."""
        if key in self._models:
            return self._touch(key)
        if key not in self._loading:
            task = self._loading[key] = asyncio.create_task(self._load(key, load))
            # Reading the error keeps asyncio from logging it when no caller is left to.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._loading[key])

    def demote(self, key: Hashable) -> None:
        """Make a model the next to be evicted."""
        if key in self._models:
            self._models.move_to_end(key, last=False)

    def drop(self, key: Hashable) -> None:
        """Remove a model, and the heads that use it as their encoder."""
        self._models.pop(key, None)
        for head in [other for other, model in self._models.items() if model.base == key]:
            del self._models[head]

    def close(self) -> None:
        for task in self._loading.values():
            task.cancel()
        self._models.clear()

    async def _load(
        self, key: Hashable, load: Callable[[], Coroutine[Any, Any, LoadedModel]]
    ) -> LoadedModel:
        try:
            model = await load()
        finally:
            del self._loading[key]
        if model.base is not None and model.base not in self._models:
            return model  # its encoder was evicted meanwhile, so the budget would miss it
        self._models[key] = model
        self._touch(key)
        # The new model stays even if it alone exceeds the budget, since a request needs it.
        for oldest in list(self._models):
            if self.nbytes <= self.budget:
                break
            if oldest not in (key, model.base) and oldest in self._models:
                self.drop(oldest)
                self.evictions += 1
        return model

    def _touch(self, key: Hashable) -> LoadedModel:
        model = self._models[key]
        self._models.move_to_end(key)
        if model.base is not None:
            self._models.move_to_end(model.base)
        return model
