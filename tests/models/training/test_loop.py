from dataclasses import replace
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from headwater_models.errors import TrainingError
from headwater_models.supervision import Unsupervised
from headwater_models.training.batches import cut, epoch_batches
from headwater_models.training.plan import Plan
from headwater_models.training.task import DevResult
from headwater_models.training.task_factory import read_factory, write_factory
from headwater_models.training.train import train
from tests.support.training import Interrupted, Keeper, Parity

PLAN = Plan(epochs=6, batch_size=8, patience=None, evaluate_first=True, bf16=False, device="cpu")


def same_weights(one, other):
    return all(torch.equal(t, other.state_dict()[name]) for name, t in one.state_dict().items())


def test_the_loop_takes_the_steps_of_a_plain_adamw_loop():
    from transformers import get_linear_schedule_with_warmup

    def task_factory():
        task = Parity()
        task.body[2].p = 0.0
        task.evaluate = lambda: None
        return task

    plan = replace(PLAN, warmup=0, clip=0.1, weight_decay=0.2)
    ours, _ = train(task_factory, plan, Unsupervised())

    torch.manual_seed(plan.seed)
    plain = task_factory()
    optimizer = torch.optim.AdamW(
        {"params": [p], "lr": group.rate, "weight_decay": 0.2 if p.ndim > 1 else 0}
        for group in plain.groups()
        for p in group.parameters
    )
    schedule = get_linear_schedule_with_warmup(optimizer, 0, 42)
    for epoch in range(6):
        for rows in epoch_batches(plain.lengths, plan, epoch):
            (plain(rows) / len(rows)).backward()
            torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=1e-5, rtol=1e-4)


def test_rates_rise_to_their_peak_and_fall_towards_zero():
    factors = [Plan(epochs=1, warmup=0.25).rate_factor(step, 8) for step in range(8)]
    assert factors == pytest.approx([1 / 3, 2 / 3, 1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6])


@pytest.mark.parametrize("step", [1, 7, 11, 20, 41, 42])
def test_a_resumed_run_ends_with_the_same_weights_as_an_uninterrupted_one(tmp_path, step):
    unbroken, history = train(Parity, PLAN, Unsupervised())
    with pytest.raises(Interrupted):
        train(Parity, PLAN, Keeper(tmp_path, save_at=step))
    assert {file.suffix for file in (tmp_path / "training").iterdir()} == {".json", ".safetensors"}
    keeper = Keeper(tmp_path)
    resumed, resumed_history = train(Parity, PLAN, keeper)
    assert [report[1] for report in keeper.reports] == list(range(step + 1, 43))
    assert resumed_history == history
    assert same_weights(resumed, unbroken)


def test_a_checkpoint_of_another_run_is_not_used(tmp_path):
    with pytest.raises(Interrupted):
        train(partial(Parity, rows=30), PLAN, Keeper(tmp_path, save_at=5))
    assert train(Parity, PLAN, Keeper(tmp_path))[1] == train(Parity, PLAN, Unsupervised())[1]


def test_early_stopping_keeps_the_best_weights():
    plan = replace(PLAN, epochs=400, evaluations=40, patience=2)
    task, history = train(partial(Parity, rows=8), plan, Unsupervised())
    best = min(history.curve, key=lambda point: point.dev_loss)
    assert history.stopped_early
    assert history.best_step == best.step == history.curve[-3].step
    assert task.evaluate().loss == best.dev_loss


def test_another_seed_gives_other_weights():
    first, _ = train(Parity, PLAN, Unsupervised())
    second, _ = train(Parity, replace(PLAN, seed=1), Unsupervised())
    assert not same_weights(first, second)


@pytest.mark.parametrize("rate", [30.0, 1e30])
def test_a_diverging_loss_fails_with_advice(rate):
    with pytest.raises(TrainingError, match="learning_rate") as failure:
        train(partial(Parity, rate=rate), PLAN, Unsupervised())
    assert failure.value.code == "diverged"


def test_running_out_of_memory_fails_with_advice():
    with pytest.raises(TrainingError, match="batch_size") as failure:
        train(partial(Parity, hoard=2**58), PLAN, Unsupervised())
    assert failure.value.code == "out_of_memory"


def test_bf16_autocast_is_used_only_where_the_hardware_has_it(monkeypatch):
    plan = replace(PLAN, bf16=True)
    monkeypatch.setattr("headwater_models.transformer.hardware.has_bf16", lambda device: False)
    _, exact = train(Parity, plan, Unsupervised())
    monkeypatch.setattr("headwater_models.transformer.hardware.has_bf16", lambda device: True)
    task, rounded = train(Parity, plan, Unsupervised())
    assert (exact.precision, rounded.precision) == ("fp32", "bf16")
    assert task.head.weight.dtype == torch.float32
    assert 0 < abs(rounded.curve[-1].dev_loss - exact.curve[-1].dev_loss) < 0.05


@given(st.lists(st.integers(1, 600), min_size=1, max_size=300), st.integers(1, 40))
def test_an_epoch_holds_each_row_once_in_batches_of_even_size(lengths, size):
    plan = Plan(epochs=1, batch_size=size)
    batches = epoch_batches(lengths, plan, 3)
    parts = [part for batch in batches for part in cut(batch, lengths, plan)]
    assert sorted(row for part in parts for row in part) == list(range(len(lengths)))
    assert all(parts)
    assert max(map(len, batches)) <= min(size, min(map(len, batches)) + 1)


def test_batches_hold_rows_of_similar_length():
    lengths = [1 + row % 100 for row in range(5000)]
    batches = epoch_batches(lengths, Plan(epochs=1), 0)
    padded = sum(len(batch) * max(lengths[row] for row in batch) for batch in batches)
    assert padded < 1.1 * sum(lengths)


@pytest.mark.parametrize("features", [None, torch.arange(8.0).reshape(2, 4)])
def test_a_task_factory_is_read_back_as_written(tmp_path, features):
    write_factory(partial(Parity, rate=0.1, features=features), tmp_path)
    task_factory = read_factory(tmp_path)
    assert (task_factory.func, task_factory.keywords["rate"]) == (Parity, 0.1)
    torch.testing.assert_close(task_factory.keywords["features"], features)


@pytest.mark.parametrize(("keep", "step"), [("best_loss", 28), ("last", 42)])
def test_the_plan_says_which_weights_are_kept(keep, step):
    results = iter([DevResult(2.0, 0.9), DevResult(1.0, 0.8), DevResult(3.0, 0.9)])
    snapshots = []

    class Scripted(Parity):
        def evaluate(self):
            snapshots.append(self.snapshot())
            return next(results)

    plan = replace(PLAN, keep=keep, evaluations=3, evaluate_first=False)
    task, history = train(Scripted, plan, Unsupervised())
    assert history.best_step == step
    torch.testing.assert_close(task.snapshot(), snapshots[step // 14 - 1], rtol=0, atol=0)
