"""Embeds texts that a fast stage answered, after their replies, so that drift covers them too."""

import asyncio
from collections.abc import Sequence

from torch import Tensor

from headwater.classifiers.classify import class_outputs
from headwater.engine.runtime import Runtime
from headwater.errors import UnavailableError
from headwater.schemas.text import Pair
from headwater.storage.model_version import ModelVersion

_LONGEST_WAIT_SECONDS = 30


class LateVectors:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.loop: asyncio.AbstractEventLoop | None = None
        """The server's, while it runs."""

    def __call__(self, version: ModelVersion, texts: Sequence[Pair]) -> Tensor:
        """Blocks, so call it from another thread than the event loop's."""
        if self.loop is None:
            raise UnavailableError("The server is shutting down.")
        work = asyncio.run_coroutine_threadsafe(self._embed(version, texts), self.loop)
        try:
            return work.result(_LONGEST_WAIT_SECONDS)
        except TimeoutError:
            work.cancel()
            raise UnavailableError("The model thread is busy.") from None

    async def _embed(self, version: ModelVersion, texts: Sequence[Pair]) -> Tensor:
        served = await self._runtime.model(version.key, "classify")
        vectors = (await class_outputs(self._runtime, served, texts, fast=False)).vectors
        assert vectors is not None
        return vectors
