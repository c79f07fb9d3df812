"""A report's `request` trains the same model again, whatever either name's history is."""

import random

import pytest

from tests.support.calls import finish, ok, refusal, upload
from tests.support.classifiers import as_csv, classify, labelled, report, train

TEXTS = [row["text"] for row in labelled(20, "xyz", seed=9)]


def noisy(count, seed=0):
    rows = labelled(count, seed=seed)
    return [row | {"label": "x"} if at % 7 == 1 else row for at, row in enumerate(rows)]


def assert_repeats(client, model, name):
    original = report(client, model)
    body = original["request"] | {"name": name}
    job = finish(client, client.post("/v1/classifiers", json=body))
    assert job["status"] == "succeeded", job["error"]
    copy = f"{name}@{job['result']['version']}"
    splits = [ok(client.get(f"/v1/models/{one}/splits")) for one in (model, copy)]
    ours, theirs = (
        [r["probs"]["x"] for r in classify(client, one, TEXTS)] for one in (model, copy)
    )
    assert splits[0] == splits[1] and ours == pytest.approx(theirs, abs=1e-3)
    repeated = report(client, copy)
    assert repeated["abstain_below"] == pytest.approx(original["abstain_below"], abs=1e-3)
    assert repeated["request"] == body
    return splits[0]


def test_a_split_and_a_threshold_from_the_live_version_are_repeated(client):
    rows = noisy(120)
    train(client, "replayed", rows, dev_fraction=0.3, abstain_precision=0.8)
    rows += noisy(30, seed=1)
    random.Random(0).shuffle(rows)
    train(client, "replayed", rows, dev_fraction=0.3, method="finetune", epochs=1)
    train(client, "replayed-copy", rows, dev_fraction=0.3, off_topic_rate=0.2)
    unaffected = ok(client.get("/v1/models/replayed-copy/splits"))
    assert assert_repeats(client, "replayed@2", "replayed-copy") != unaffected
    assert report(client, "replayed-copy@2")["off_topic"] is None

    body = report(client, "replayed@2")["request"]
    for change in {"seed": 1}, {"dataset": upload(client, as_csv(rows[1:]))}:
        error = refusal(client.post("/v1/classifiers", json=body | change), 409)
        assert (error["code"], error["param"]) == ("replay_mismatch", "replay")

    dataset = upload(client, as_csv(rows))
    scoring = {"model": "replayed@2", "dataset": dataset, "unseen_by": ["replayed-copy@1"]}
    rows_scored = [
        finish(client, client.post("/v1/evaluations", json=scoring | change))["result"]["metrics"]
        for change in ({}, {"model": "replayed-copy@1", "unseen_by": ["replayed@2"]})
    ]
    assert rows_scored[0]["rows"] == rows_scored[1]["rows"] < len(unaffected["dev"])


def test_a_retraining_is_repeated_with_the_labels_as_they_were(client):
    def label(items):
        return ok(client.post("/v1/models/relabelled-once/labels", json={"items": items}))["ids"]

    train(client, "relabelled-once", noisy(40), method="auto", labels=["x", "y"])
    first, *_ = label(noisy(20, seed=2))
    label(labelled(4, seed=2))
    finish(client, client.post("/v1/models/relabelled-once/retrain", json={"promote": "always"}))
    label([row | {"label": "y"} for row in noisy(30, seed=2)])
    assert_repeats(client, "relabelled-once", "relabelled-copy")

    request = report(client, "relabelled-once")["request"]
    assert not any(row["text"] in str(request) for row in noisy(20, seed=2))
    ok(client.delete(f"/v1/models/relabelled-once/labels/{first}"))
    assert "label" in refusal(client.post("/v1/classifiers", json=request), 409)["message"]
