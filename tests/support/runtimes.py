"""Runs one of the service's operations on a model folder, without a server."""

import asyncio
from contextlib import closing
from tempfile import TemporaryDirectory

from headwater.engine.runtime import Runtime
from headwater.kinds import KINDS
from headwater.settings import Settings
from headwater.storage.store import Storage


def run_on(source, operation):
    """The result of `await operation(runtime)`, with `source` served as `mine`."""

    async def run(runtime):
        try:
            return await operation(runtime)
        finally:
            await runtime.close()

    with TemporaryDirectory() as data_dir:
        settings = Settings(data_dir=data_dir, model=[f"mine={source}"], precision="fp32")
        with closing(Storage(settings)) as storage:
            return asyncio.run(run(Runtime(settings, storage, KINDS)))
