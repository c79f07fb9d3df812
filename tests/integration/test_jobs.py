import io
import random
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

from tests.support.calls import finish, ok, refusal, upload
from tests.support.journey import HOUSES, REVIEWS, classify, submit, train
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
    assert refusal(client.delete(path), 409)["code"] == "job_unfinished"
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


def test_jobs_are_listed_in_pages_without_large_results_and_can_be_deleted(client):
    rows = [{"y": n * n % 17, "g": f"level {n % 30}"} for n in range(90)]
    body, prefer = {"formula": "y ~ g", "rows": rows}, {"Prefer": "respond-async"}
    jobs = [
        finish(client, client.post("/v1/regressions", json=body, headers=prefer)) for _ in "abc"
    ]
    first = ok(client.get("/v1/jobs?limit=2"))
    listed = first["data"][0]
    assert [job["id"] for job in first["data"]] == [jobs[2]["id"], jobs[1]["id"]]
    assert "coefficients" in listed["omitted"]
    assert listed["result"] == {
        k: v for k, v in jobs[2]["result"].items() if k not in listed["omitted"]
    }
    assert ok(client.get("/v1/jobs?limit=1&results=full"))["data"] == [jobs[2] | {"omitted": []}]

    assert client.delete(f"/v1/jobs/{jobs[1]['id']}").status_code == 204
    assert refusal(client.get(f"/v1/jobs/{jobs[1]['id']}"), 404)["code"] == "job_not_found"
    second = ok(client.get("/v1/jobs", params={"limit": 1000, "cursor": first["next_cursor"]}))
    assert (second["data"][0]["id"], second["next_cursor"]) == (jobs[0]["id"], None)
    assert refusal(client.get("/v1/jobs?cursor=x"))["param"] == "cursor"


def test_a_request_that_races_a_deletion_finishes_or_gets_404(client):
    chance = random.Random(0)
    with ThreadPoolExecutor(6) as pool:
        for turn in range(12):
            dataset, name = upload(client, HOUSES), f"raced-{turn}"
            body = {"dataset": dataset, "formula": "price ~ area"}
            ok(client.post("/v1/regressions", json=body | {"name": name}))
            reads = [
                pool.submit(client.post, "/v1/regressions", json=body),
                pool.submit(client.get, f"/v1/datasets/{dataset}"),
                pool.submit(client.get, f"/v1/datasets/{dataset}/download"),
                pool.submit(client.get, f"/v1/regressions/{name}"),
                pool.submit(client.get, f"/v1/models/{name}/download"),
            ]
            time.sleep(chance.uniform(0, 0.01))
            removal = pool.submit(client.delete, f"/v1/models/{name}?force=true")
            assert client.delete(f"/v1/datasets/{dataset}").status_code == 204
            ok(removal.result())
            assert {read.result().status_code for read in reads} <= {200, 404}
            if (download := reads[-1].result()).is_success:
                assert "fit.json" in zipfile.ZipFile(io.BytesIO(download.content)).namelist()
