import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from headwater.engine import core_turns
from headwater.engine.batcher import Batcher
from headwater.engine.core_turns import CoreTurns
from headwater.engine.turns import FairSemaphore
from headwater.errors import OverloadedError
from headwater.storage.callers import Caller, acting_as
from headwater_models.streams import Plan


def key(name):
    return acting_as(Caller(name, "inference"))


def drive(scenario, capacity=100):
    async def main():
        batcher = Batcher(Plan(1, 1, 1, 64), capacity)

        def ask(name, function, costs, **options):
            with key(name):
                items = [(name, at) for at in range(len(costs))]
                return asyncio.create_task(batcher.map(function, items, costs, **options))

        try:
            await asyncio.wait_for(scenario(ask, batcher), 30)
        finally:
            await batcher.close()

    asyncio.run(main())


@given(st.lists(st.tuples(st.sampled_from("abc"), st.lists(st.integers(1, 80)), st.booleans())))
def test_every_key_gets_its_own_results(requests):
    async def scenario(ask, batcher):
        functions = {True: list, False: tuple}
        tasks = [ask(name, functions[s], costs, stateless=s) for name, costs, s in requests]
        expected = [[(name, at) for at in range(len(costs))] for name, costs, _ in requests]
        assert await asyncio.gather(*tasks) == expected
        assert batcher.queued == 0

    drive(scenario)


def test_keys_share_time_and_not_requests_or_tokens(monkeypatch):
    clock, order = [0.0], []
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def run(items):
        order.append(name := items[0][0])
        clock[0] += {"slow": 4, "quick": 1}[name]
        return items

    async def scenario(ask, _):
        many = [ask("slow", run, [64] * 5) for _ in range(10)]
        await asyncio.gather(*many, ask("quick", run, [64] * 40))

    drive(scenario)
    assert order[:25].count("slow") == 5


@pytest.mark.parametrize("stateless", [True, False])
def test_a_short_request_pauses_a_long_batch_if_either_is_stateless(stateless):
    begun, done, steps = threading.Event(), threading.Event(), []

    def long(items):
        begun.set()
        while not done.is_set():
            steps.append(torch.zeros(1))
        return items

    def short(items):
        before = len(steps)
        time.sleep(0.02)
        return [len(steps) - before]

    async def scenario(ask, _):
        await ask("light", list, [1])
        heavy = ask("heavy", long, [500], stateless=stateless)
        await asyncio.to_thread(begun.wait)
        try:
            [meanwhile] = await ask("light", short, [1], stateless=not stateless)
        finally:
            done.set()
        assert meanwhile <= 1 and await heavy == [("heavy", 0)]

    drive(scenario)


def test_batches_with_state_never_overlap_and_are_small_while_another_key_is_active():
    running, sizes = threading.Lock(), []

    def run(items):
        assert running.acquire(blocking=False)
        time.sleep(0.001)
        sizes.append(sum(name == "heavy" for name, _ in items))
        running.release()
        return items

    async def scenario(ask, batcher):
        await ask("light", run, [1])
        heavy = ask("heavy", run, [1] * 100)
        while not heavy.done():
            await ask("light", run, [1])
        assert len(await heavy) == 100 and max(sizes) == batcher.slice_tokens

    drive(scenario)


def test_a_key_that_fills_the_queue_is_the_only_one_refused():
    async def scenario(ask, batcher):
        tasks = [ask("heavy", list, [64] * 50) for _ in range(4)]
        await asyncio.sleep(0)
        with key("heavy"), pytest.raises(OverloadedError):
            batcher.admit()
        with key("light"):
            batcher.admit()
        await asyncio.gather(*tasks)

    drive(scenario, capacity=4)


def test_a_semaphore_serves_the_key_that_holds_least_and_survives_cancellation():
    async def scenario():
        semaphore, release, order = FairSemaphore(4, spare=2), asyncio.Event(), []

        async def use(name, amount):
            with key(name):
                async with semaphore.hold(amount):
                    order.append(name)
                    await release.wait()

        wanted = [("heavy", 2)] * 5 + [("gone", 4), ("small", 1), ("late", 2)]
        tasks = [asyncio.create_task(use(*one)) for one in wanted]
        await asyncio.sleep(0)
        tasks.pop(5).cancel()
        for _ in range(3):
            await asyncio.sleep(0)
        assert order == ["heavy", "heavy", "small"]
        release.set()
        await asyncio.gather(*tasks)
        assert order.index("late") <= 4
        await use("whole", 4)

    asyncio.run(asyncio.wait_for(scenario(), 30))


def test_a_long_task_gets_a_core_while_another_keys_tasks_never_end(monkeypatch):
    monkeypatch.setattr(core_turns, "TURN_SECONDS", 0.002)
    cores, done, begun = CoreTurns(1), threading.Event(), threading.Event()

    def endless():
        with key("heavy"):
            turn = cores.take(lambda: None)
        begun.set()
        while not done.wait(0.001):
            cores.share(turn)
        cores.release(turn)

    def check_deadline():
        assert time.monotonic() < deadline

    deadline = time.monotonic() + 30
    with ThreadPoolExecutor() as threads:
        tasks = [threads.submit(endless) for _ in range(3)]
        begun.wait()
        try:
            with key("light"):
                cores.release(cores.take(check_deadline))
            assert not any(task.done() for task in tasks)
        finally:
            done.set()
