"""What requests need from the server as a whole, when it is one process and when it is several."""

import asyncio
import socket
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from prometheus_client.metrics_core import Metric
from starlette.datastructures import State

from headwater.api.metrics import StorageCollector
from headwater.api.processes.channel import Channel
from headwater.api.processes.merged_metrics import as_metric, families_of
from headwater.api.rate_limits import RateLimitedError, RateLimits
from headwater.api.request_metrics import Finished, RequestMetrics
from headwater.errors import HeadwaterError
from headwater.storage.callers import Caller

_READY_POLL_SECONDS = 0.05


class SoleProcess:
    """`state` is the application's."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._rate_limits = RateLimits()

    @cached_property
    def storage_metrics(self) -> StorageCollector:
        return StorageCollector(self._state.jobs, self._state.recorder)

    async def admit(self, caller: Caller) -> None:
        """Count a request against its key's rate limit, or refuse it."""
        limit = caller.requests_per_minute
        if limit and (seconds := await self._take(caller.id, limit)):
            raise RateLimitedError(limit, seconds)

    def count(self, requests: list[Finished], own: RequestMetrics) -> None:
        own.add(requests)

    async def metrics(self) -> list[Metric]:
        return await asyncio.to_thread(list, self._state.metrics.collect())

    async def others_ready(self) -> bool:
        return True

    async def announce_changes(self) -> None:
        """Return once every process knows the models, keys and settings that this one knows."""

    async def _take(self, key: str | None, limit: int) -> float:
        return self._rate_limits.take(key, limit)


class SupervisedProcess(SoleProcess):
    """One of several. Their supervisor holds the rate limits and the metrics of requests."""

    _supervisor: Channel

    async def join(self, end: socket.socket) -> None:
        """Answer the supervisor until it ends."""
        state = self._state
        self._announced = self._knowledge()
        self._others_ready = False
        self._refresh_thread = CapacityLimiter(1)  # requests may fill the shared pool
        functions: dict[str, Any] = {
            "metrics": partial(families_of, state.metrics),
            "refresh": partial(run_sync, self._refresh, limiter=self._refresh_thread),
            "write_traffic": partial(run_sync, self._write_traffic),
        }
        self._supervisor = await Channel.open(end, functions)
        state.recorder.catch_up_others = partial(self._ask_others, "write_traffic")
        self._supervisor.tell("started")
        while not (state.runtime.ready or self._supervisor.closed.done()):
            await asyncio.sleep(_READY_POLL_SECONDS)
        self._supervisor.tell("loaded")
        await self._supervisor.closed

    def count(self, requests: list[Finished], own: RequestMetrics) -> None:
        self._supervisor.tell("count", requests)

    async def metrics(self) -> list[Metric]:
        families = await self._supervisor.ask("metrics")
        return list(map(as_metric, families)) if families else await super().metrics()

    async def others_ready(self) -> bool:
        self._others_ready = self._others_ready or bool(await self._supervisor.ask("all_loaded"))
        return self._others_ready

    async def announce_changes(self) -> None:
        if (known := self._knowledge()) != self._announced:
            await self._ask_others("refresh")
            self._announced = known

    async def _take(self, key: str | None, limit: int) -> float:
        return await self._supervisor.ask("take", key, limit) or 0

    async def _ask_others(self, function: str) -> None:
        await self._supervisor.ask("ask_others", function)

    def _knowledge(self) -> object:
        """A change to a key also raises the catalog's generation."""
        return self._state.storage.catalog.generation, self._state.recorder.models.all()

    def _refresh(self) -> None:
        storage = self._state.storage
        with suppress(HeadwaterError):  # each is also polled, and so catches up after an outage
            for copy in (storage.keyring, storage.catalog, self._state.recorder.models):
                copy.refresh()

    def _write_traffic(self) -> None:
        with suppress(HeadwaterError):
            self._state.recorder.writer.catch_up()
