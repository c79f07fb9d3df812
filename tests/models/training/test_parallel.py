import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch

from headwater_models.errors import TrainingError
from headwater_models.supervision import Unsupervised
from headwater_models.training.cluster import Cluster
from headwater_models.training.plan import Plan
from headwater_models.training.rank_messages import RankSupervisor, forward
from headwater_models.training.train import train
from tests.support.training import Interrupted, Keeper, Parity

ONE = Plan(epochs=4, batch_size=4, patience=None, evaluate_first=True, bf16=False, device="cpu")
TWO = replace(ONE, processes=2)

LAUNCHER = """
from functools import partial
from headwater_models.supervision import Unsupervised
from headwater_models.training.plan import Plan
from headwater_models.training.rank_messages import RankSupervisor, forward
from headwater_models.training.train import train
from tests.support.training import Parity

class Announcer(Unsupervised):
    def report(self, fraction, **progress):
        if progress:
            print("training", flush=True)

train(partial(Parity), Plan(epochs=1e6, processes=2, device="cpu"), Announcer())
"""


@pytest.mark.slow
def test_two_processes_stop_resume_and_give_the_curve_and_weights_of_one(tmp_path):
    # Batches have three rows or four, and one of three is not cut: the second rank then idles.
    plan = replace(TWO, epochs=60)
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(Interrupted):
        train(partial(Parity), plan, Keeper(tmp_path, save_at=1))
    assert set(psutil.Process().children(recursive=True)) <= before

    keeper = Keeper(tmp_path)
    with Cluster().in_use() as cluster:
        resumed, history = train(partial(Parity), plan, keeper)
    assert len(cluster.peak_memory) == 2
    assert min(step for _, step, _ in keeper.reports if step) > 1
    with Cluster(max_processes=1).in_use() as cluster:
        alone, expected = train(Parity, plan, Unsupervised())
    assert len(cluster.peak_memory) == 1
    for point, wanted in zip(history.curve[1:], expected.curve[1:], strict=True):
        assert point.train_loss == pytest.approx(wanted.train_loss, rel=1e-4)
        assert point.dev_loss == pytest.approx(wanted.dev_loss, rel=1e-4)
    assert history.best_step == expected.best_step
    torch.testing.assert_close(resumed.state_dict(), alone.state_dict())


@pytest.mark.slow
def test_advice_from_a_rank_reaches_the_caller():
    with pytest.raises(TrainingError, match="learning_rate"):
        train(partial(Parity, rate=1e30), TWO, Unsupervised())


@pytest.mark.slow
def test_ranks_listen_on_loopback_only_and_die_with_a_killed_launcher():
    root = Path(__file__).parents[3]
    with subprocess.Popen(
        [sys.executable, "-c", LAUNCHER], stdout=subprocess.PIPE, cwd=root
    ) as launcher:
        try:
            assert launcher.stdout.readline() == b"training\n"
            family = psutil.Process(launcher.pid).children(recursive=True)
            addresses = {c.laddr.ip for process in family for c in process.net_connections()}
        finally:
            launcher.kill()
        assert len(family) == 3  # torchrun and two ranks
        assert addresses == {"127.0.0.1"}
        launcher.stdout.read()  # ends when the last of them has gone
    _, left = psutil.wait_procs(family, timeout=2)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)


def test_a_stopping_worker_gets_no_more_reports_until_rank_0_has_saved(tmp_path):
    (ranks := tmp_path / "ranks").mkdir()
    rank, keeper = RankSupervisor(ranks, 0), Keeper(tmp_path, save_at=3)
    rank.report(0.5, step=3, loss=1.0)
    assert not rank.checkpoint_due()
    for _ in range(10):
        forward(ranks, keeper, "tuning")
    assert (keeper.reports, rank.checkpoint_due()) == ([(0.5, 3, 1.0)], True)
    rank.save("training", lambda folder: (folder / "state.json").write_text("{}"))
    assert not rank.checkpoint_due()
    with pytest.raises(Interrupted):
        forward(ranks, keeper, "tuning")
    assert (keeper.load("tuning") / "state.json").read_text() == "{}"
