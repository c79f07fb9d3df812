"""Two replicas and two workers on PostgreSQL and S3, each with a data folder of its own."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.calls import finish, ok, upload
from tests.support.journey import REVIEWS, classify, fit, predict, submit
from tests.support.server import HEADWATER, Process, environment, until

pytestmark = pytest.mark.services


def test_replicas_share_everything_and_a_backup_moves_it_to_a_laptop_and_back(
    postgres, seaweed, start_server, tiny, tmp_path
):
    env = postgres.new_database() | seaweed.new_store()
    flags = ["--no-worker", f"--model=tiny-encoder={tiny['tiny-encoder']}"]
    replicas = [start_server(*flags, data_dir=tmp_path / n, env=env, wait=False) for n in "ab"]
    with (
        Process([*HEADWATER, "worker", "--data-dir", tmp_path / "c"], env) as one,
        Process([*HEADWATER, "worker", "--data-dir", tmp_path / "d"], env) as two,
        replicas[0].wait_until_ready().client() as a,
        replicas[1].wait_until_ready().client() as b,
    ):
        dataset = upload(a, REVIEWS)
        tuned = {"dataset": dataset, "method": "finetune", "epochs": 2, "promote": "never"}
        jobs = [submit(b, "reviews", seed=seed, **tuned) for seed in (1, 2)]
        assert sorted(finish(a, job)["result"]["version"] for job in jobs) == [1, 2]
        assert [worker.log.count("Job succeeded") for worker in (one, two)] == [1, 1]
        fit(b, "houses")
        until(lambda: a.get("/v1/models/houses").status_code == 200)
        assert predict(a, "houses") == predict(b, "houses")
        assert_a_promotion_spreads_with_no_failed_request(a, b)
        answers = classify(a, "reviews@1"), classify(a, "reviews"), predict(a, "houses")
        rows = ok(a.get(f"/v1/datasets/{dataset}"))
        one.stop(), two.stop()
        queued = submit(a, "queued", dataset=dataset)

    laptop, cloud = {"HEADWATER_DATA_DIR": tmp_path / "laptop"}, postgres.new_database()
    cloud |= seaweed.new_store() | {"HEADWATER_DATA_DIR": tmp_path / "cloud"}
    for command, file, where in [
        ("backup", "first.tar", env | {"HEADWATER_DATA_DIR": tmp_path / "e"}),
        ("restore", "first.tar", laptop),
        ("backup", "second.tar", laptop),
        ("restore", "second.tar", cloud),
    ]:
        subprocess.run([*HEADWATER, command, tmp_path / file], env=environment(**where), check=True)
    with start_server(data_dir=tmp_path / "cloud", env=cloud).client() as c:
        assert (classify(c, "reviews@1"), classify(c, "reviews"), predict(c, "houses")) == answers
        assert ok(c.get(f"/v1/datasets/{dataset}")) == rows
        assert finish(c, queued)["status"] == "succeeded"


def assert_a_promotion_spreads_with_no_failed_request(a, b):
    done = threading.Event()
    seen = []

    def traffic():
        while not done.is_set():
            sent = time.monotonic()
            seen.append((sent, classify(b, "reviews")["version"]))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(traffic)
        try:
            until(lambda: seen or running.done())
            ok(a.put("/v1/models/reviews/live", json={"version": 2}))
            promoted = time.monotonic()
            until(lambda: running.done() or seen[-1][0] > promoted + 2)
        finally:
            done.set()
        running.result()
    assert seen[0][1] == 1
    assert {version for sent, version in seen if sent > promoted + 2} == {2}
