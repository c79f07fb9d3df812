import asyncio
import threading

import pytest

from headwater.errors import OverloadedError
from headwater.regression import thread_pool
from headwater.regression.thread_pool import AnalysisPool
from headwater.settings import MIB, Settings
from headwater_models.regression.numerics.blocks import heartbeat


def test_long_work_is_bounded_short_work_passes_and_cancelling_stops_it(monkeypatch):
    monkeypatch.setattr(thread_pool, "SHORT_SECONDS", 0.01)
    pool, stopped = AnalysisPool(Settings(threads=1)), threading.Semaphore(0)

    def endless():
        try:
            while True:
                heartbeat()
        finally:
            stopped.release()

    async def scenario():
        tasks = [
            asyncio.create_task(pool.run(endless)) for _ in range(thread_pool.LONG_WAITING + 1)
        ]
        [refused], running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        assert isinstance(refused.exception(), OverloadedError)
        assert await pool.run(lambda: 6 * 7) == 42
        for task in running:
            task.cancel()
        return len(tasks)

    assert all(stopped.acquire(timeout=30) for _ in range(asyncio.run(scenario())))


def test_the_queue_and_the_memory_budget_refuse_what_is_past_them():
    pool = AnalysisPool(Settings(max_queue=1, memory_budget_mb=100))
    with pool.admit(), pytest.raises(OverloadedError, match="max_queue"), pool.admit():
        pass
    refused = pytest.raises(OverloadedError, match="memory_budget_mb")
    with pool.reserve(500 * MIB), pool.reserve(1000), refused, pool.reserve(2 * MIB):
        pass
