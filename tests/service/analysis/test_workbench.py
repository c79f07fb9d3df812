import asyncio
import threading

import pytest

from headwater.analysis import workbench
from headwater.analysis.workbench import Workbench
from headwater.errors import OverloadedError
from headwater.settings import MIB, Settings
from headwater_models.regression.blocks import heartbeat


def test_long_work_is_bounded_short_work_passes_and_cancelling_stops_it(monkeypatch):
    monkeypatch.setattr(workbench, "SHORT_SECONDS", 0.01)
    bench, stopped = Workbench(Settings(threads=1)), threading.Semaphore(0)

    def endless():
        try:
            while True:
                heartbeat()
        finally:
            stopped.release()

    async def scenario():
        tasks = [asyncio.create_task(bench.run(endless)) for _ in range(workbench.LONG_WAITING + 1)]
        [refused], running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        assert isinstance(refused.exception(), OverloadedError)
        assert await bench.run(lambda: 6 * 7) == 42
        for task in running:
            task.cancel()
        return len(tasks)

    assert all(stopped.acquire(timeout=30) for _ in range(asyncio.run(scenario())))


def test_the_queue_and_the_memory_budget_refuse_what_is_past_them():
    bench = Workbench(Settings(max_queue=1, memory_budget_mb=100))
    with bench.admit(), pytest.raises(OverloadedError, match="max_queue"), bench.admit():
        pass
    refused = pytest.raises(OverloadedError, match="memory_budget_mb")
    with bench.reserve(500 * MIB), bench.reserve(1000), refused, bench.reserve(2 * MIB):
        pass
