import asyncio
import threading
import time

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from headwater.engine.batcher import Batcher
from headwater.errors import OverloadedError
from headwater_models.streams import Plan


class Model:
    """Upper-cases strings, whose cost is their length, and remembers its batches."""

    def __init__(self, seconds=0.0):
        self.batches = []
        self.threads = set()
        self.seconds = seconds
        self.cores = []

    def run(self, items):
        self.batches.append(items)
        self.threads.add(threading.current_thread())
        self.cores.append(torch.get_num_threads())
        time.sleep(self.seconds)
        if "bad" in items:
            raise ValueError("bad item")
        return [item.upper() for item in items]


def drive(scenario, budget=16, capacity=100, streams=1, stream_threads=1):
    async def main():
        batcher = Batcher(Plan(streams * stream_threads, streams, stream_threads, budget), capacity)

        def ask(model, *items, splittable=True):
            work = batcher.map(model.run, items, map(len, items), splittable=splittable)
            return asyncio.create_task(work)

        try:
            return await asyncio.wait_for(scenario(ask, batcher), 30)
        finally:
            await batcher.close()

    return asyncio.run(main())


async def begun(model):
    while not model.batches:
        await asyncio.sleep(0.001)


@given(st.lists(st.lists(st.text("xyz", min_size=1, max_size=24), max_size=8), max_size=6))
def test_each_request_gets_its_own_results_in_order_from_batches_within_budget(requests):
    model = Model()
    answers = drive(lambda ask, _: asyncio.wait([*(ask(model, *r) for r in requests), ask(model)]))
    assert sorted(task.result() for task in answers[0]) == sorted(
        [[], *([item.upper() for item in request] for request in requests)]
    )
    assert sum(map(len, model.batches)) == sum(map(len, requests))
    assert all(len(batch) == 1 or sum(map(len, batch)) <= 16 for batch in model.batches)
    assert len(model.threads) <= 1 and threading.main_thread() not in model.threads


def test_waiting_requests_share_a_batch_only_with_the_same_model():
    one, other = Model(), Model()
    drive(lambda ask, _: asyncio.gather(ask(one, "a"), ask(other, "b"), ask(one, "c")))
    assert (one.batches, other.batches) == ([["a", "c"]], [["b"]])


def test_an_input_longer_than_the_budget_runs_alone():
    model = Model()
    [answer] = drive(lambda ask, _: asyncio.gather(ask(model, "a", "x" * 99, "b")))
    assert answer == ["A", "X" * 99, "B"]
    assert ["x" * 99] in model.batches


def test_one_bad_request_among_seven_good_ones_fails_alone():
    model, items = Model(), ["a", "b", "c", "bad", "d", "e", "f", "g"]
    answers = drive(
        lambda ask, _: asyncio.gather(*(ask(model, i) for i in items), return_exceptions=True)
    )
    assert model.batches[0] == items
    assert isinstance(answers.pop(3), ValueError)
    assert answers == [[letter] for letter in "ABCDEFG"]


def test_a_short_request_waits_for_one_slice_however_many_long_ones_there_are():
    slow, quick = Model(0.02), Model()

    async def scenario(ask, _):
        long = [ask(slow, *["x" * 16] * 50) for _ in range(5)]
        await begun(slow)
        before = len(slow.batches)
        await ask(quick, "a")
        assert len(slow.batches) - before <= 1 and not any(task.done() for task in long)

    drive(scenario)


def test_a_stream_of_short_requests_does_not_starve_a_long_one():
    slow, quick = Model(0.002), Model(0.001)

    async def scenario(ask, _):
        async def pester():
            while True:
                await ask(quick, "a")

        pests = [asyncio.create_task(pester()) for _ in range(3)]
        assert len(await ask(slow, *["x" * 16] * 20)) == 20
        assert quick.batches and not any(pest.done() for pest in pests)

    drive(scenario)


def test_callers_that_ask_again_at_once_stay_in_one_batch():
    model = Model()

    async def scenario(_, batcher):
        async def generate():
            for _ in range(10):
                await batcher.map(model.run, ["a"], [1])

        await asyncio.gather(*(generate() for _ in range(8)))

    drive(scenario)
    assert [len(batch) for batch in model.batches] == [8] * 10


def test_the_work_of_a_caller_that_left_is_dropped():
    model = Model(0.01)

    async def scenario(ask, batcher):
        long = ask(model, *["x" * 16] * 200)
        await begun(model)
        long.cancel()
        begun_by_then = len(model.batches)
        await ask(model, *["y" * 16] * 3)
        assert len(model.batches) <= begun_by_then + 4 and batcher.queued == 0

    drive(scenario)


def test_a_full_queue_turns_requests_away_until_it_drains():
    model = Model(0.01)

    async def scenario(ask, batcher):
        tasks = [ask(model, "x" * 16, "x" * 16) for _ in range(3)]
        await asyncio.sleep(0)
        with pytest.raises(OverloadedError, match="max_queue"):
            batcher.admit()
        await asyncio.gather(*tasks)
        batcher.admit()

    drive(scenario, capacity=3)


TEXTS = [letter * length for letter in "abcd" for length in (30, 50, 70)]


@pytest.mark.parametrize("stream_threads", [1, 2])
def test_a_large_batch_runs_on_all_streams_at_once_and_a_small_one_on_all_cores(stream_threads):
    together = threading.Barrier(4, timeout=20)

    class Meeting(Model):
        def run(self, items):
            if items != ["a"]:
                together.wait()
            return super().run(items)

    model = Meeting()

    async def scenario(ask, _):
        return [await ask(model, *texts) for texts in (TEXTS, ["a"], TEXTS)]

    answers = drive(scenario, budget=1000, streams=4, stream_threads=stream_threads)
    assert answers == [[text.upper() for text in texts] for texts in (TEXTS, ["a"], TEXTS)]
    assert model.cores == [*[stream_threads] * 4, 4 * stream_threads, *[stream_threads] * 4]


def test_work_that_may_not_be_split_stays_on_one_thread():
    model = Model()
    drive(lambda ask, _: ask(model, *TEXTS * 4, splittable=False), budget=1000, streams=4)
    assert len(model.threads) == 1 and set(model.cores) == {4}


def test_a_failed_part_fails_its_own_request_and_nothing_runs_beside_the_other_parts():
    running, overlaps = [], []

    class Slow(Model):
        def run(self, items):
            running.append(items)
            try:
                time.sleep(0 if "bad" in items else 0.03)
                return super().run(items)
            finally:
                running.remove(items)

    class Watcher(Model):
        def run(self, items):
            overlaps.extend(running)
            return items

    model = Slow()

    async def scenario(ask, _):
        tasks = ask(model, *TEXTS), ask(model, "bad", *TEXTS), ask(Watcher(), *TEXTS)
        return await asyncio.gather(*tasks, return_exceptions=True)

    good, bad, _ = drive(scenario, budget=2000, streams=2)
    assert good == [text.upper() for text in TEXTS]
    assert isinstance(bad, ValueError) and not overlaps
