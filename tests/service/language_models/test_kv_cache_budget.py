import asyncio

import pytest

from headwater.language_models.kv_cache_budget import KVCacheBudget


@pytest.mark.parametrize(("n", "length"), [(32, 65), (128, 65), (8, 1024), (1, 100_000)])
def test_small_requests_start_while_large_ones_run_and_queue(n, length):
    async def scenario():
        budget, release, running = KVCacheBudget(1024), asyncio.Event(), []

        async def generate(name, share, sequences, length, large):
            async with budget.reserve(share, sequences, length, large=large):
                running.append(name)
                await release.wait()

        def request(name, n, length):
            share, size = budget.request_share(), budget.max_sequences(length)
            large = budget.is_large(n, length)
            groups = [min(size, n - first) for first in range(0, n, size)]
            return [asyncio.create_task(generate(name, share, g, length, large)) for g in groups]

        tasks = [task for _ in range(3) for task in request("large", n, length)]
        await asyncio.sleep(0)
        tasks += request("one token", 1, 6) + request("a few", 4, 100)
        await asyncio.sleep(0)
        assert running == ["large", "one token", "a few"]
        release.set()
        await asyncio.gather(*tasks)
        assert len(running) == len(tasks)

    asyncio.run(scenario())
