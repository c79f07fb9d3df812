import csv
import json
import re
from collections import Counter

import httpx
import pandas as pd
import pytest

from headwater import APIError, Client
from headwater.cli.label_prompt import find_label
from tests.support.calls import ok, upload
from tests.support.classifiers import as_csv, labelled

ROWS = labelled(40)
TRUTH = {row["text"]: row["label"] for row in ROWS}


@pytest.fixture(scope="module")
def pool(client):
    return upload(client, as_csv([{"text": text} for text in TRUTH]))


def stored(client, name):
    data = ok(client.get(f"/v1/models/{name}/labels"))["data"]
    return {item["text"]: item["label"] for item in data}


def test_the_client_labels_retrains_and_watches(api, client, pool, tmp_path, monkeypatch):
    monkeypatch.setattr("headwater.client.connection.PAGE_ITEMS", 4)
    name = "client-loop"
    job = api.train_classifier(name, pool, labels=["x", "y"], base="tiny-encoder", method="head")
    assert job.result["measured_on"] is None
    assert api.report(name).to_polars().is_empty()

    skipped, *offered = api.suggestions(name, count=10).results
    assert api.skip(name, skipped).total == 1
    api.add_labels(name, [(one, TRUTH[one.text]) for one in offered])
    expected = {one.text: TRUTH[one.text] for one in offered}
    rest = {one.text for one in api.suggestions(name, pool, count=100).results}
    assert rest.isdisjoint({skipped.text, *expected})
    api.clear_skips(name)

    with pytest.raises(APIError) as refused:
        api.add_labels(name, {"z z z": "z"})
    assert refused.value.code == "unknown_label"
    api.add_labels(name, {"text": "z z z", "label": "z"}, new_labels=["z"])
    [wrong] = api.add_labels(name, pd.DataFrame({"text": ["z z z"], "label": "x", "id": 1})).ids
    assert [one.label for one in api.label_history(name, wrong)] == ["x", "z"]
    api.undo_label(name, wrong)
    listed = api.labels(name)
    assert {one.text: one.label for one in listed.data} == expected | {"z z z": "z"}
    assert len(api.labels(name, 5).to_pandas()) == 5
    assert api.delete_label(name, listed.data[0]).total == len(expected)
    api.download_labels(name, path := tmp_path / "labels.csv")
    with path.open(encoding="utf-8-sig") as file:
        assert {row["text"]: row["label"] for row in csv.DictReader(file)} == expected

    assert api.retrain(name, promote="always").result["version"] == 2
    assert api.report(name).data.stored_labels == len(expected)

    api.monitor(name, keep_text=True)
    assert api.monitor(name, shadow=1).keep_text
    answers = api.classify(name, list(TRUTH)[:6]).results
    traffic = api.traffic(name)
    assert traffic.labels == Counter(answer.label for answer in answers)
    assert traffic.to_polars()["count"].sum() == 6
    assert len(api.disagreements(name).data) == traffic.shadow.disagreed
    api.delete_kept_text(name, answers[0].prediction_id)
    assert {one.text for one in api.kept_texts(name).data} == set(list(TRUTH)[1:6])
    api.delete_kept_texts(name)
    assert (api.traffic(name).kept_texts, api.traffic(name).count) == (0, 6)
    api.delete_traffic(name)
    assert api.traffic(name).count == 0
    assert not api.monitor(name, sample=0).enabled
    assert api.delete_labels(name, force=True).total == 0


def scripted(*replies):
    """A client whose server gives these replies in turn, and the requests that it gets."""
    requests, replies = [], iter(replies)

    def answer(request):
        requests.append(request)
        return next(replies)

    return Client(transport=httpx.MockTransport(answer)), requests


def job(status):
    return httpx.Response(202, json={"id": "job_1", "kind": "pool", "status": status, "created": 0})


def test_none_turns_a_safeguard_off_and_leaves_other_fields_to_their_defaults():
    api, requests = scripted(job("queued"), job("queued"))
    api.train_classifier("m", "ds_1", wait=False, target=None, label_column=None, epochs=None)
    api.retrain("m", wait=False, dataset=None, off_topic_rate=None)
    assert [json.loads(request.content) for request in requests] == [
        {"name": "m", "dataset": "ds_1", "target": None},
        {"dataset": None, "off_topic_rate": None},
    ]


def test_suggestions_wait_for_a_pool_to_be_embedded():
    reply = {"model": "m", "version": 1, "revision": None, "precision": "fp32", "notices": []}
    reply |= {"results": [], "dataset": "ds_1", "remaining": 7}
    api, requests = scripted(job("queued"), job("succeeded"), httpx.Response(200, json=reply))
    assert api.suggestions("m").remaining == 7
    assert [request.method for request in requests] == ["POST", "GET", "POST"]


CLASSES = ["card_arrival", "card", "lost_card", "top_up"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2", "card"),
        ("card", "card"),
        ("Top Up", "top_up"),
        ("arr ca", "card_arrival"),
        ("+Card", "card"),
        ("+arrival", "arrival"),
    ],
)
def test_a_label_is_found_by_its_number_or_part_of_its_name(typed, meant):
    assert find_label(typed, ["top_up", "card"], CLASSES) == meant


@pytest.mark.parametrize(
    ("typed", "classes", "message"),
    [
        ("car", CLASSES, "3 labels match"),
        ("crad", CLASSES, "+crad"),
        ("+", CLASSES, "blank"),
        ("3", CLASSES, "No label"),
        ("1", ["4 stars", "5 stars"], "No label"),
    ],
)
def test_an_unclear_answer_gives_no_label(typed, classes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        find_label(typed, classes[:2], classes)


def test_the_commands_label_retrain_and_watch(headwater, client, pool, tmp_path):
    name = "cli-loop"
    options = ["--label=x: x x x", "--label=y", "--base=tiny-encoder", "--method=head"]
    assert f"{name}@1: not measured" in headwater("train", name, pool, *options).stdout
    assert len(json.loads(headwater("suggest", name, "--count=3", "--json").stdout)["results"]) == 3

    # Accept, undo and relabel the first text; skip the second; mistype and label the third.
    session = headwater("label", name, input="\n/u\n+new\n/s\nnwe\ny\n")
    shown = [line for line in session.stdout.splitlines() if line in TRUTH]
    first, _, again, _, third, retried, _ = shown
    assert (again, retried) == (first, third)
    assert stored(client, name) == {first: "new", third: "y"}
    assert "+nwe" in session.stderr
    assert ok(client.get(f"/v1/models/{name}@2/report"))["labels"] == ["new", "x", "y"]

    text = "[bold] \x1b[2J"
    added = json.loads(headwater("labels", name, "--add", text, "--label=x", "--json").stdout)
    assert "[bold] \\x1b[2J" in headwater("labels", name, "--label=x").stdout
    headwater("labels", name, "--delete", added["ids"][0])
    headwater("labels", name, "--download", tmp_path / "labels.csv")
    assert set(pd.read_csv(tmp_path / "labels.csv")["text"]) == {first, third}
    headwater("labels", name, "--delete-all", "--download=a.csv", status=2)
    refusal = headwater("retrain", name, "--target=x:recall=0.99", status=1).stderr
    assert "target" in refusal

    assert not json.loads(headwater("monitor", name, "--keep-text", "--json").stdout)["enabled"]
    assert json.loads(headwater("monitor", name, "--on", "--json").stdout)["keep_text"]
    headwater("classify", name, text, "a b")
    assert "Predictions: 2." in headwater("traffic", name, "--hours=1").stdout
    assert "[bold] \\x1b[2J" in headwater("traffic", name, "--texts=all").stdout
    headwater("traffic", name, "--delete=texts")
    assert json.loads(headwater("traffic", name, "--json").stdout)["kept_texts"] == 0
    headwater("monitor", name, "--off")
