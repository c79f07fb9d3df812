import json
from contextlib import suppress

import psutil
import pytest

from tests.support.calls import finish, ok, upload
from tests.support.server import HEADWATER, Process, until
from tests.support.training import prose

pytestmark = pytest.mark.slow

SETTINGS = {
    "HEADWATER_MAX_PROCESSES": 1,
    "HEADWATER_TRAINING_ADDRESS": "127.0.0.1",
    "HEADWATER_CHECKPOINT_SECONDS": 0.3,
    "HEADWATER_JOIN_SECONDS": 10,
}


def ranks_of(worker):
    """The ranks are torchrun's children."""
    launchers = [p for p in worker.children() if "torch.distributed.run" in p.cmdline()]
    return [rank for launcher in launchers for rank in launcher.children()]


def test_a_job_on_two_workers_survives_a_killed_rank_and_then_a_killed_worker(
    start_server, tiny, tmp_path
):
    server = start_server("--no-worker", f"--model=base={tiny['tiny-gpt2']}")
    command = [*HEADWATER, "worker", "--data-dir", server.data_dir]

    def saved_step():
        with suppress(OSError, ValueError):  # a checkpoint may be half stored, or just replaced
            files = server.data_dir.glob("store/*/*/files/state.json")
            return max(json.loads(file.read_bytes())["step"] for file in files)
        return 0

    with server.client() as client, Process(command, SETTINGS) as first:
        dataset = upload(client, "".join(prose(150)), format="text")
        body = {"dataset": dataset, "method": "finetune", "base": "base", "context": 32}
        body |= {"epochs": 2, "batch_size": 6, "learning_rate": 0.003}
        sharded = body | {"name": "sharded", "processes": 2, "shard": True}
        job = ok(client.post("/v1/language-models", json=sharded), 202)
        first.wait_for("Job started")
        with Process(command, SETTINGS) as second:
            until(saved_step, 180)
            family = [psutil.Process(first.pid), *first.children(), *second.children()]
            sockets = [one for process in family for one in process.net_connections()]
            listening = [one.laddr.ip for one in sockets if one.status == "LISTEN"]
            assert listening == ["127.0.0.1"] * 3  # the rendezvous, and each rank
            [rank] = ranks_of(second)
            rank.kill()
            first.wait_for("ended unexpectedly")
            before = saved_step()
            until(lambda: saved_step() != before and saved_step(), 180)
            assert saved_step() > before
            assert len(ranks_of(first)) == len(ranks_of(second)) == 1
        result = (ended := finish(client, job))["result"]
        assert ended["status"] == "succeeded", (ended["error"], first.log)
        assert len(result["peak_memory"]) == 1  # the first worker finished alone

        alone = finish(client, client.post("/v1/language-models", json=body | {"name": "alone"}))
        assert alone["result"]["peak_memory"][0] > 10**8
        logprob = alone["result"]["metrics"]["logprob"]
        assert result["metrics"]["logprob"] == pytest.approx(logprob, rel=1e-4)
        ours, expected = (
            ok(client.get(f"/v1/models/{name}/report"))["history"]["curve"]
            for name in ("sharded", "alone")
        )
        for loss in ("train_loss", "dev_loss"):
            wanted = [point[loss] for point in expected[1:]]
            assert [point[loss] for point in ours[1:]] == pytest.approx(wanted, rel=1e-4)
        assert ok(client.post("/v1/next-token", json={"model": "sharded", "prompt": "a"}))["top"]
        assert len(ok(client.get("/v1/jobs"))["data"]) == 2  # invitations are not listed
