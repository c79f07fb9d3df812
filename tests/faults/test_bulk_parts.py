"""A large bulk job is split into parts, which real workers share."""

import subprocess
from contextlib import ExitStack

import polars as pl
import pytest

from tests.support.calls import finish, ok, upload
from tests.support.server import HEADWATER, Process, environment, until

pytestmark = pytest.mark.slow
WORDS = ["cat", "a dog", None, "the book", "red", "the old house", "one"]
ROWS = 512 * 8


def csv(texts):
    return pl.DataFrame({"id": range(len(texts)), "text": texts}).write_csv().encode()


def test_workers_share_the_parts_and_redo_a_dead_workers(start_server, database, tiny, tmp_path):
    env = database | {"HEADWATER_BULK_PART_BATCHES": 1, "HEADWATER_PRECISION": "fp32"}
    flags = [f"--model={name}={tiny[name]}" for name in ("tiny-encoder", "tiny-gpt2")]
    server = start_server("--no-worker", *flags, env=env)
    with server.client() as client, ExitStack() as stack:

        def start_worker():
            command = [*HEADWATER, "worker", "--data-dir", server.data_dir]
            return stack.enter_context(Process(command, env))

        texts = (WORDS * ROWS)[:ROWS]
        request = {"dataset": upload(client, csv(texts)), "model": "tiny-encoder"}
        cancelled, job = (ok(client.post("/v1/bulk/embed", json=request), 202) for _ in range(2))
        assert len(ok(client.get("/v1/jobs"))["data"]) == 2
        assert ok(client.post(f"/v1/jobs/{cancelled['id']}/cancel"))["status"] == "cancelled"

        killed = start_worker()
        until(lambda: killed.log.count("Job started") == 2, pause=0.005)
        killed.kill()
        running = ok(client.get(f"/v1/jobs/{job['id']}"))
        assert running["status"] == "running"
        assert 0.1 < running["progress"]["fraction"] < 0.5

        workers = [start_worker(), start_worker()]
        done = finish(client, job)
        assert (done["status"], done["result"]["rows"]) == ("succeeded", ROWS)
        assert all("_part_" in worker.log for worker in workers)
        assert not any(cancelled["id"] in worker.log for worker in [killed, *workers])
        path = f"/v1/datasets/{done['result']['dataset']}/download?format=parquet"
        table = pl.read_parquet(client.get(path).content)
        assert table["id"].to_list() == list(range(ROWS))
        words = list(filter(None, WORDS))
        alone = ok(client.post("/v1/embeddings", json={"model": "tiny-encoder", "input": words}))
        first = {word: one["embedding"][0] for word, one in zip(words, alone["data"], strict=True)}
        assert table["embedding_0"].to_list() == pytest.approx(
            list(map(first.get, texts)), abs=1e-5
        )

        # A lone worker runs the parts and then the job, which counts as one attempt.
        workers[0].stop()
        again = finish(client, ok(client.post("/v1/bulk/embed", json=request), 202))
        assert (again["status"], again["attempts"]) == ("succeeded", 1)

        too_long = upload(client, csv(["cat"] * 600 + ["the cat " * 500] + ["cat"] * 1000))
        scoring = {"dataset": too_long, "model": "tiny-gpt2", "overflow": "error"}
        failed = finish(client, ok(client.post("/v1/bulk/score", json=scoring), 202))
        assert failed["status"] == "failed"
        assert "row 601" in failed["error"]["message"]
        assert len(ok(client.get("/v1/jobs"))["data"]) == 4
        assert client.delete(f"/v1/datasets/{too_long}").status_code == 204


def test_a_backup_made_between_parts_restores_to_the_whole_result(start_server, tiny, tmp_path):
    env, flag = {"HEADWATER_BULK_PART_BATCHES": 1}, f"--model=tiny-encoder={tiny['tiny-encoder']}"
    server = start_server("--no-worker", flag, env=env)
    with server.client() as client:
        request = {"dataset": upload(client, csv(["cat"] * ROWS)), "model": "tiny-encoder"}
        job = ok(client.post("/v1/bulk/embed", json=request), 202)
    with Process([*HEADWATER, "worker", "--data-dir", server.data_dir]) as worker:
        until(lambda: "Job succeeded" in worker.log, pause=0.005)
    for command, folder in [("backup", server.data_dir), ("restore", tmp_path / "restored")]:
        arguments = [command, tmp_path / "backup.tar", "--data-dir", folder]
        subprocess.run([*HEADWATER, *arguments], env=environment(), check=True)
    with start_server(flag, data_dir=tmp_path / "restored").client() as client:
        assert finish(client, job)["result"]["rows"] == ROWS
