from concurrent.futures import ThreadPoolExecutor

from tests.support.calls import finish, ok, refusal, upload
from tests.support.journey import REVIEWS, classify, submit, train
from tests.support.server import until


def test_a_retried_submission_makes_one_job(client):
    dataset, key = upload(client, REVIEWS), {"Idempotency-Key": "retried"}
    with ThreadPoolExecutor(4) as pool:
        jobs = pool.map(lambda _: submit(client, "retried", key, dataset=dataset), range(4))
    [id] = {job["id"] for job in jobs}
    finish(client, id)
    assert submit(client, "retried", key, dataset=dataset)["status"] == "succeeded"
    assert len(ok(client.get("/v1/models/retried"))["versions"]) == 1
    other = {"name": "other", "dataset": dataset, "base": "tiny-encoder"}
    reused = client.post("/v1/classifiers", json=other, headers=key)
    assert refusal(reused, 409)["code"] == "idempotency_key_reused"
    assert reused.headers["x-should-retry"] == "false"


def test_a_running_job_shows_progress_holds_its_data_and_can_be_cancelled(client):
    dataset = upload(client, REVIEWS)
    endless = {"method": "finetune", "epochs": 10_000, "early_stopping": False}
    path = "/v1/jobs/" + submit(client, "endless", dataset=dataset, **endless)["id"]
    until(lambda: (ok(client.get(path))["progress"] or {}).get("step"))
    progress = until(lambda: (p := ok(client.get(path))["progress"])["eta_seconds"] and p)
    assert 0 < progress["fraction"] < 1
    assert progress["loss"] > 0
    assert [job["name"] for job in ok(client.get("/v1/jobs?status=running"))["data"]] == ["endless"]
    assert refusal(client.delete(f"/v1/datasets/{dataset}"), 409)["code"] == "dataset_in_use"
    assert ok(client.post(f"{path}/cancel"))["status"] == "cancelled"
    assert train(client, "endless")["version"] == 1  # the worker is free, and nothing was published


def test_versions_are_promoted_rolled_back_and_deleted(client):
    train(client, "rolled")
    train(client, "rolled", promote="always", method="finetune", epochs=1)
    assert classify(client, "rolled")["version"] == 2
    model = ok(client.put("/v1/models/rolled/live", json={"version": 1}))
    assert [(v["version"], v["live"]) for v in model["versions"]] == [(1, True), (2, False)]
    assert classify(client, "rolled") == classify(client, "rolled@1")
    assert refusal(client.delete("/v1/models/rolled/versions/1"), 409)["code"] == "version_is_live"
    assert refusal(client.delete("/v1/models/rolled"), 409)["code"] == "version_is_live"
    assert ok(client.delete("/v1/models/rolled/versions/2"))["deleted"] == [2]
    assert ok(client.delete("/v1/models/rolled?force=true"))["deleted"] == [1]
    assert refusal(client.get("/v1/models/rolled"), 404)["code"] == "model_not_found"
