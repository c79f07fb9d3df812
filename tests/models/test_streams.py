from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from headwater_models.streams import Plan, plan_for, run_with_threads, use_threads


@pytest.mark.parametrize(
    ("cores", "device", "plan"),
    [
        (1, "cpu", Plan(threads=1, streams=1, stream_threads=1, batch_tokens=1024)),
        (2, "cpu", Plan(threads=2, streams=2, stream_threads=1, batch_tokens=1024)),
        (16, "cpu", Plan(threads=16, streams=16, stream_threads=1, batch_tokens=8192)),
        (64, "cpu", Plan(threads=64, streams=32, stream_threads=2, batch_tokens=16_384)),
        (2, "cuda:1", Plan(threads=2, streams=1, stream_threads=2, batch_tokens=16_384)),
    ],
)
def test_the_plan_follows_the_machine_unless_the_budget_is_set(cores, device, plan):
    assert plan_for(cores, device) == plan
    assert plan_for(cores, device, batch_tokens=100).batch_tokens == 100


def test_a_small_encoder_gets_larger_batches_on_several_cores_unless_the_budget_is_set():
    budgets = [plan_for(cores, small=True).batch_tokens for cores in (1, 2, 16, 64)]
    assert budgets == [1024, 2048, 16_384, 32_768]
    assert plan_for(2, batch_tokens=100, small=True).batch_tokens == 100


def test_streams_take_nearly_all_the_cores_and_never_more():
    for cores in range(1, 513):
        plan = plan_for(cores)
        assert 0.9 * cores <= plan.streams * plan.stream_threads <= cores


@given(st.integers(1, 70), st.lists(st.integers(1, 600), min_size=1, max_size=200))
def test_each_item_is_in_one_part_and_parts_are_even(cores, costs):
    plan = plan_for(cores)
    parts = plan.split(costs)
    assert sorted(at for part in parts for at in part) == list(range(len(costs)))
    assert all(parts) and len(parts) <= plan.streams
    longest = max(sum(costs[at] for at in part) for part in parts)
    assert len(parts) == 1 or longest * plan.streams <= 1.12 * sum(costs)


@pytest.mark.parametrize(
    ("costs", "parts"), [([20] * 50, 2), ([20], 1), ([20] * 3, 1), ([512], 1), ([512, 100], 1)]
)
def test_only_a_large_and_even_batch_is_split(costs, parts):
    assert len(plan_for(2).split(costs)) == parts


def test_one_thread_takes_cores_and_new_threads_do_not():
    def in_new_thread():
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(torch.get_num_threads).result()

    usual = in_new_thread()
    with ThreadPoolExecutor(1, "model", use_threads, (usual + 1,)) as model:
        assert model.submit(torch.get_num_threads).result() == usual + 1
        assert run_with_threads(usual + 2, torch.get_num_threads) == usual + 2
        assert model.submit(torch.get_num_threads).result() == usual + 1
    with ThreadPoolExecutor(8) as starters:
        counts = range(1, 17)
        found = starters.map(lambda n: run_with_threads(n, torch.get_num_threads), counts)
        assert list(found) == list(counts)
    assert in_new_thread() == usual
