"""`off_topic_rate` and `target`, from the request to every route that gives a label."""

import csv
import io
import random
import zipfile
from statistics import fmean

import pytest

from headwater.classifiers.classify import classify as classify_here
from headwater.schemas.classify import ClassifyRequest
from tests.support.calls import finish, ok, refusal, upload
from tests.support.classifiers import (
    as_csv,
    classify,
    codes,
    labelled,
    report,
    sentence,
    submit,
    train,
)
from tests.support.runtimes import run_on

TARGET = {"label": "x", "false_positive_rate": 0.05}
OFF_TOPIC = ["the quick brown fox jumps over the lazy dog", "1 2 3 4 5 6 7 8"]


def overlapping(count, seed):
    """A third of each class's texts have the cues of both classes."""
    generator = random.Random(seed)
    labels = ["xy"[at % 2] for at in range(count)]
    cues = ["xxyy" if generator.random() < 1 / 3 else label * 4 for label in labels]
    rows = zip(cues, labels, strict=True)
    return [{"text": sentence(generator, *cue, words=8), "label": label} for cue, label in rows]


def test_every_route_applies_both_thresholds(client, tmp_path):
    train(client, "guarded-both", overlapping(400, 0), off_topic_rate=0.1, target=TARGET)
    fresh = overlapping(400, 1)
    texts = [row["text"] for row in fresh] + OFF_TOPIC
    results = classify(client, "guarded-both", texts)
    served = [(result["label"], result["abstained"]) for result in results]
    assert served[-2:] == [(None, "off_topic")] * 2
    away = fmean(why == "off_topic" for _, why in served[:-2])
    false, found = (fmean(label == "x" for label, _ in served[at:-2:2]) for at in (1, 0))
    assert 0.03 < away < 0.15 and false <= 0.05 and found > 0.5

    target = report(client, "guarded-both")["target"]
    assert target["met"] and target["with_threshold"]["false_positive_rate"]["interval"][1] <= 0.05
    assert target["without_threshold"]["false_positive_rate"]["value"] > 0.05
    for result in results[:-2]:
        reached = result["probs"]["x"] >= target["threshold"]
        assert result["label"] == (None if result["abstained"] else "x" if reached else "y")
    assert any(result["label"] == "y" and result["prob"] < 0.5 for result in results)

    ranked = ok(client.post("/hf/text-classification/guarded-both", json={"inputs": texts}))
    assert [row[0]["label"] if row else None for row in ranked] == [label for label, _ in served]

    body = {"model": "guarded-both", "dataset": upload(client, as_csv(fresh))}
    scored = finish(client, client.post("/v1/evaluations", json=body))["result"]
    assert scored["metrics"]["off_topic_rate"] == pytest.approx(away)
    assert scored["target"]["false_positive_rate"]["value"] == pytest.approx(false)
    assert scored["target"]["recall"]["value"] == pytest.approx(found)

    made = finish(client, client.post("/v1/bulk/classify", json=body))["result"]["dataset"]
    table = client.get(f"/v1/datasets/{made}/download?format=csv").text
    rows = csv.DictReader(io.StringIO(table))
    assert [(row["prediction"] or None, row["abstained"] or None) for row in rows] == served[:-2]

    dataset = report(client, "guarded-both")["data"]["dataset"]
    assert client.delete(f"/v1/datasets/{dataset}").status_code == 204
    archive = client.get("/v1/models/guarded-both/download").content
    zipfile.ZipFile(io.BytesIO(archive)).extractall(tmp_path)
    request = ClassifyRequest(model="mine", inputs=texts)
    reply = run_on(tmp_path, lambda runtime: classify_here(runtime, request))
    assert [(result.label, result.abstained) for result in reply.results] == served


def test_retraining_keeps_a_safeguard_until_it_is_turned_off(client):
    rows = overlapping(200, 0)
    train(client, "guarded-kept", rows)
    added = train(client, "guarded-kept", rows, off_topic_rate=0.1, target=TARGET)
    kept = train(client, "guarded-kept", rows)
    assert {"off_topic_rate_kept", "target_kept", "target_threshold"} <= codes(kept)
    assert classify(client, "guarded-kept", OFF_TOPIC[0])[0]["abstained"] == "off_topic"
    error = refusal(submit(client, "guarded-kept", rows[:40]))
    assert (error["code"], error["param"]) == ("too_few_rows", "target")

    off = train(client, "guarded-kept", rows, off_topic_rate=None)
    assert all(result["promotion"]["promoted"] for result in (added, kept, off))
    now = report(client, "guarded-kept")
    assert now["off_topic"] is None and now["target"]["met"]
    archive = zipfile.ZipFile(io.BytesIO(client.get("/v1/models/guarded-kept/download").content))
    assert not [name for name in archive.namelist() if name.startswith("private")]


def test_a_tuned_multi_label_model_has_both_safeguards(client):
    rows = [row | {"label": "x|z" if row["label"] == "x" else "y"} for row in labelled(300)]
    options = {"method": "finetune", "epochs": 1, "dev_fraction": 0.4, "test_fraction": 0}
    target = {"label": "z", "recall": 0.8}
    train(client, "guarded-tuned", rows, off_topic_rate=0.02, target=target, **options)
    found = report(client, "guarded-tuned")
    assert found["target"]["met"] and found["off_topic"]["rows"] == 120
    usual, odd = classify(client, "guarded-tuned", [rows[0]["text"], OFF_TOPIC[0]])
    assert "z" in usual["labels"] and (odd["labels"], odd["abstained"]) == ([], "off_topic")


def test_an_off_topic_threshold_never_comes_from_the_folds_tuned_encoders(client):
    options = {"method": "auto", "folds": 2, "off_topic_rate": 0.02}
    result = train(client, "guarded-folds", labelled(120), **options)
    assert (result["method"], result["trials"]) == ("head", [])


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"target": TARGET | {"false_positive_rate": 0.01}}, "too_few_rows", "at least 299"),
        ({"off_topic_rate": 0.01}, "too_few_rows", "at least 99"),
        ({"target": TARGET | {"label": "spam"}}, "unknown_label", "`x`, `y`"),
        ({"target": TARGET | {"recall": 0.9}}, "invalid_field", "one of"),
        (
            {"target": {"label": "x", "recall": 0.8}, "off_topic_rate": 0.2},
            "invalid_input",
            "Lower",
        ),
        ({"off_topic_rate": 0.1, "method": "cnn"}, "invalid_input", "another method"),
        (
            {"off_topic_rate": 0.1, "method": "finetune", "folds": 2},
            "invalid_input",
            "dev_fraction",
        ),
    ],
)
def test_a_safeguard_that_cannot_be_kept_is_refused_at_once(client, options, code, words):
    error = refusal(submit(client, "guarded-refused", labelled(60), **options))
    assert error["code"] == code and words in error["message"]
