"""PostgreSQL and S3 that freeze, move or turn read-only harm only the calls that need them."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import pytest
import sqlalchemy as sa

from headwater.errors import UnavailableError
from headwater.jobs.attempt import Attempt
from headwater.jobs.context import JobContext
from headwater.worker.liveness import Liveness
from tests.support.calls import ok, refusal, upload
from tests.support.journey import HOUSES, REVIEWS, fit, predict
from tests.support.relay import Relay
from tests.support.server import until

WHOLE = ["0123456789"]


@contextmanager
def read_only(postgres):
    def switch(value):
        postgres.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        postgres.execute("SELECT pg_reload_conf()")

    switch("on")
    try:
        yield
    finally:
        switch("off")


@pytest.mark.services
def test_loaded_models_answer_while_other_requests_wait_for_a_frozen_server(
    start_server, make_rig, postgres, seaweed, tiny, tmp_path
):
    env = postgres.new_database() | seaweed.new_store()
    flags = [f"--model={name}={tiny[name]}" for name in ("tiny-encoder", "tiny-sentiment")]
    server = start_server("--no-worker", *flags, data_dir=tmp_path / "replica", env=env)
    texts = ["a good film " * 10] * 100  # too long to be tokenized on the event loop
    with server.client(timeout=30) as client, ThreadPoolExecutor(50) as pool:

        def answers():
            return [
                ok(client.post("/v1/classify", json={"model": "tiny-sentiment", "inputs": texts})),
                ok(client.post("/v1/embeddings", json={"model": "tiny-encoder", "input": texts})),
                predict(client, "houses"),
            ]

        fit(client, "houses")
        before = answers()
        for part, service in {"store": seaweed, "database": postgres}.items():
            job = {"name": "new", "dataset": upload(client, REVIEWS), "base": "tiny-encoder"}
            with service.frozen():
                waiting = [pool.submit(client.post, "/v1/classifiers", json=job) for _ in range(8)]
                path = f"/v1/datasets/{job['dataset']}"
                waiting += [pool.submit(client.get, path) for _ in range(42)]
                time.sleep(0.5)
                assert answers() == before
                assert not any(request.done() for request in waiting)
                codes = {refusal(request.result(), 503)["code"] for request in waiting}
                assert codes == {f"{part}_unavailable"}
                ready = ok(client.get("/readyz"))
                assert ready["status"] == "degraded"
                assert [name for name in ("database", "store") if not ready[name]] == [part]
                assert refusal(client.post("/v1/datasets", content=HOUSES.read_bytes()), 503)
                assert ok(client.get("/v1/models/houses"))["version"] == 1
                assert client.get("/metrics").is_success
            until(lambda: ok(client.get("/readyz"))["status"] == "ready")
            ok(client.get(path))

        with read_only(postgres):
            until(lambda: not ok(client.get("/readyz"))["database"])
            assert "read-only" in refusal(client.delete(path), 503)["message"]

        copies = set(server.data_dir.glob("cache/*/*"))
        other_replica = make_rig(env).storage
        copy = server.data_dir / "cache" / other_replica.datasets.get(job["dataset"]).artifact
        assert copy in copies
        other_replica.datasets.delete(job["dataset"])
        until(lambda: set(server.data_dir.glob("cache/*/*")) == copies - {copy})


@pytest.mark.services
def test_a_job_and_its_worker_survive_each_kind_of_outage(make_rig, postgres, seaweed):
    with Relay(postgres.port) as relay:
        env = postgres.new_database() | seaweed.new_store()
        rig = make_rig(env)
        url = env["HEADWATER_DATABASE_URL"].replace(str(postgres.port), str(relay.port))
        worker = rig.worker(database_url=url, storage_timeout_seconds=1)

        @contextmanager
        def moved():
            relay.move()
            yield

        faults = {
            "frozen-database": postgres.frozen(),
            "frozen-store": seaweed.frozen(),
            "read-only": read_only(postgres),
            "moved": moved(),
        }
        for name, fault in faults.items():
            job = rig.submit(name, wait="uploaded" if name != "frozen-store" else "step9")
            rig.reached("uploaded" if name != "frozen-store" else "step9", name=name)
            waits = worker.log.count("Waiting for storage")
            with fault:
                time.sleep(0.2)
                rig.go(name)
                if name != "moved":
                    until(lambda waits=waits: worker.log.count("Waiting for storage") > waits)
            ended = rig.finish(job)
            assert (ended.status, ended.attempts, rig.published(name)) == ("succeeded", 1, WHOLE)

        job = rig.submit(wait="step5")
        rig.reached("step5")
        with postgres.frozen():
            assert worker.stop() == 0


@pytest.mark.services
def test_a_transaction_that_the_server_ends_as_idle_is_an_outage(make_rig, postgres):
    database = make_rig(postgres.new_database()).storage.database
    with pytest.raises(UnavailableError), database.write() as connection:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10ms'")
        time.sleep(0.2)
        connection.execute(sa.select(1))
    assert database.rows(sa.select(1)) == [(1,)]


def test_no_worker_expires_until_the_database_has_been_back_for_a_while(make_rig, monkeypatch):
    rig = make_rig({})
    clock = [0.0]
    monkeypatch.setattr("headwater.worker.liveness.time", lambda: None)
    monkeypatch.setattr("headwater.worker.liveness.time.monotonic", lambda: clock[0], raising=False)
    watcher, other = (Liveness(rig.settings, rig.storage.database) for _ in range(2))

    def alive_after(seconds):
        for _ in range(seconds // 5):
            clock[0] += 5
            watcher.beat()
        return other.id in watcher.alive()

    other.beat()
    assert alive_after(60)
    clock[0] += 35  # an outage, which the database's clock has seen too
    rig.storage.database.change(sa.text("UPDATE workers SET seen = seen - 35"))
    assert [alive_after(0), alive_after(25), alive_after(15)] == [True, True, False]


@pytest.mark.slow
def test_a_job_that_no_worker_would_run_is_queued_again(make_rig):
    rig = make_rig({})
    failed, stolen = rig.submit("failed"), rig.submit(wait="step5")
    Attempt.begin(rig.storage.database, failed)
    error = f"UPDATE workflow_status SET status = 'ERROR' WHERE workflow_uuid = '{failed}'"
    rig.storage.database.change(sa.text(error))
    rig.worker()
    rig.reached("step5")
    Attempt.begin(rig.storage.database, stolen)  # by a worker that resumed, and then died
    rig.go()
    assert [rig.finish(job).status for job in (failed, stolen)] == ["succeeded"] * 2
    assert rig.published("failed") == rig.published() == WHOLE


def test_a_checkpoint_that_an_outage_held_up_is_stored_before_the_next(make_rig):
    rig = make_rig({})
    id = rig.submit()

    def next_attempt():
        attempt = Attempt.begin(rig.storage.database, id)
        return JobContext(attempt, rig.settings, rig.storage, rig.folder, threading.Event(), None)

    def save(name, text):
        job.save(name, lambda folder: (folder / "file").write_text(text))

    job = next_attempt()
    with patch.object(rig.storage.artifacts, "put", side_effect=UnavailableError("down")):
        save("split", "rows"), save("weights", "step 1")
    save("weights", "step 2")
    job = next_attempt()
    loaded = [(job.load(name) / "file").read_text() for name in ("split", "weights")]
    assert loaded == ["rows", "step 2"]
