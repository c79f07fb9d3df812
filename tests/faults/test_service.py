"""Faults in a whole running service, with real training."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.calls import finish, ok, refusal, upload
from tests.support.journey import REVIEWS, classify, fit, predict, submit, train
from tests.support.server import until

pytestmark = pytest.mark.slow


@pytest.fixture
def base(tiny):
    return f"--model=tiny-encoder={tiny['tiny-encoder']}"


def test_training_through_kills_ends_with_the_weights_of_an_uninterrupted_run(
    start_server, base, database
):
    env = database | {"HEADWATER_CHECKPOINT_SECONDS": 0.3}
    server = start_server(base, env=env)
    with server.client() as client:
        recipe = {"method": "finetune", "epochs": 30, "early_stopping": False}
        recipe |= {"dataset": upload(client, REVIEWS), "batch_size": 4, "dev_fraction": 0.2}
        unbroken = train(client, "unbroken", **recipe)
        path = "/v1/jobs/" + submit(client, "broken", **recipe)["id"]

        def step():
            return (ok(client.get(path))["progress"] or {}).get("step") or 0

        first = until(lambda: (now := step()) > 20 and now)
        server.worker().kill()  # serve starts another
        until(lambda: ok(client.get(path))["attempts"] == 2 and step() > first + 20)
    server.kill()
    server = start_server(base, env=env)
    with server.client() as client:
        job = finish(client, path.rpartition("/")[2])
        assert (job["status"], job["attempts"]) == ("succeeded", 3)
        assert job["result"]["metrics"] == unbroken["metrics"]
        assert classify(client, "broken")["results"] == classify(client, "unbroken")["results"]
    manifests = [
        json.loads(path.read_bytes())["files"]
        for path in server.data_dir.glob("store/*/*/manifest.json")
    ]
    stored = [files["model.safetensors"] for files in manifests if "headwater.json" in files]
    assert len(stored) == 2
    assert stored[0] == stored[1]


def test_a_restart_gives_the_same_answers_and_refuses_only_damaged_weights(start_server, base):
    server = start_server(base)
    with server.client() as client:
        train(client, "damaged", method="finetune", epochs=1)
        [victim] = server.data_dir.glob("store/*/*/files/model.safetensors")
        train(client, "tuned", method="finetune", epochs=1)
        train(client, "frozen")
        fit(client, "houses")
        before = classify(client, "tuned"), classify(client, "frozen"), predict(client, "houses")
    worker = server.worker()
    server.process.kill()
    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    content = bytearray(victim.read_bytes())
    content[-1] ^= 1
    victim.write_bytes(content)

    server = start_server("--no-worker", "--offline")
    with server.client() as client:
        assert ok(client.get("/v1/models/tuned"))["loaded"]
        after = classify(client, "tuned"), classify(client, "frozen"), predict(client, "houses")
        assert after == before
        error = refusal(client.post("/v1/classify", json={"model": "damaged", "inputs": "a"}), 424)
        assert "damaged@1 is damaged: model.safetensors" in error["message"]
        ready = ok(client.get("/readyz"))
        assert (ready["status"], list(ready["failed_models"])) == ("degraded", ["damaged"])
    assert server.children() == []


@pytest.mark.services
def test_loaded_models_answer_while_the_database_is_down(start_server, base, postgres):
    with start_server(base, env=postgres.new_database()).client() as client:
        train(client, "reviews")
        fit(client, "houses")
        before = classify(client, "reviews"), predict(client, "houses")
        postgres.crash()
        try:
            until(lambda: not ok(client.get("/readyz"))["database"])
            assert (classify(client, "reviews"), predict(client, "houses")) == before
            assert ok(client.get("/v1/models/reviews"))["version"] == 1
            assert "headwater_database_up 0" in client.get("/metrics").text
            reply = client.get("/v1/jobs")
            assert refusal(reply, 503)["code"] == "database_unavailable"
            assert reply.headers["retry-after"]
        finally:
            postgres.start()
        until(lambda: ok(client.get("/readyz"))["status"] == "ready")
        assert train(client, "reviews")["version"] == 2


def test_overload_gets_429_and_sigterm_drains_what_was_admitted(start_server, tiny):
    env = {"HEADWATER_MAX_QUEUE": 2, "HEADWATER_MAX_JOBS": 1}
    flags = [f"--model={name}={tiny[name]}" for name in ("tiny-encoder", "tiny-sentiment")]
    server = start_server("--no-worker", *flags, env=env)
    body = {"model": "tiny-sentiment", "inputs": ["a good film " * 20] * 2000}
    with server.client() as client, ThreadPoolExecutor(12) as pool:
        submit(client, "first")
        second = {"name": "second", "dataset": upload(client, REVIEWS), "base": "tiny-encoder"}
        assert refusal(client.post("/v1/classifiers", json=second), 429)["code"] == "max_jobs"

        replies = list(pool.map(lambda _: client.post("/v1/classify", json=body), range(12)))
        assert {reply.status_code for reply in replies} == {200, 429}
        assert all("retry-after" in r.headers for r in replies if r.status_code == 429)

        long = pool.submit(client.post, "/v1/classify", json=body | {"inputs": body["inputs"] * 4})
        until(lambda: "headwater_queue_length 1" in client.get("/metrics").text, pause=0.005)
        assert server.stop() == 0
        assert len(ok(long.result())["results"]) == 8000


def test_a_model_that_cannot_be_downloaded_says_how_to_supply_it(start_server, tmp_path):
    with socket.socket() as silent:  # bound and not listening: a hub that refuses connections
        silent.bind(("127.0.0.1", 0))
        env = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path / "hub"}
        env["HF_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with start_server("--no-worker", env=env).client() as client:
            error = refusal(client.post("/v1/next-token", json={"prompt": "a"}), 424)
    assert error["code"] == "model_download_failed"
    assert "headwater pull openai-community/gpt2" in error["message"]
    assert "--model NAME=FOLDER" in error["message"]
