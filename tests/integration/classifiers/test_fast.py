"""`fast: true`, from the request to every route that gives a label."""

import csv
import io
import math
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
from tests.support.server import until


def partly_easy(count, seed):
    """A third of the texts have the cues of both classes, and nothing else tells their label."""
    generator = random.Random(seed)
    labels = ["xy"[at % 2] for at in range(count)]
    cues = ["xxyy" if generator.random() < 1 / 3 else label * 4 for label in labels]
    rows = zip(cues, labels, strict=True)
    return [{"text": sentence(generator, *cue, words=6), "label": label} for cue, label in rows]


FRESH = partly_easy(300, 1)
TEXTS = [row["text"] for row in FRESH]


@pytest.fixture(scope="module")
def staged(client):
    """Version 1 has no stage, and version 2 is its retraining with one."""
    train(client, "staged", partly_easy(1500, 0))
    result = finish(client, client.post("/v1/models/staged/retrain", json={"fast": True}))["result"]
    assert result["promotion"]["promoted"] and result["fast"]["expected_loss"] <= 0.003
    return classify(client, "staged", TEXTS)


def test_the_stage_answers_the_easy_texts_and_each_stage_is_calibrated(client, staged):
    easy = [not {"x", "y"} <= set(text) for text in TEXTS]
    fast = [result["stage"] == "fast" for result in staged]
    assert fmean(a == b for a, b in zip(easy, fast, strict=True)) > 0.85
    assert report(client, "staged")["fast"]["share"] == pytest.approx(fmean(fast), abs=0.1)
    for stage in ("fast", "encoder"):
        rows = [(one, row) for one, row in zip(staged, FRESH, strict=True) if one["stage"] == stage]
        right = fmean(one["label"] == row["label"] for one, row in rows)
        assert fmean(one["prob"] for one, _ in rows) == pytest.approx(right, abs=0.12)
    for text, result in zip(TEXTS[:5], staged, strict=False):
        assert classify(client, "staged", text)[0]["prob"] == pytest.approx(result["prob"], 1e-4)


def test_with_the_stage_off_it_is_the_model_that_was_trained_without_one(client, staged):
    off, plain = classify(client, "staged", TEXTS, fast=False), classify(client, "staged@1", TEXTS)
    assert {result["stage"] for result in off} == {"encoder"} and "stage" not in plain[0]
    assert [one["probs"]["x"] for one in off] == pytest.approx(
        [one["probs"]["x"] for one in plain], abs=0.01
    )


def test_every_route_gives_the_same_answers(client, staged, tmp_path):
    probs, stages = [one["prob"] for one in staged], [one["stage"] for one in staged]
    ranked = ok(client.post("/hf/text-classification/staged", json={"inputs": TEXTS}))
    assert [row[0]["score"] for row in ranked] == pytest.approx(probs, abs=1e-4)

    body = {"model": "staged", "dataset": upload(client, as_csv(FRESH))}
    scored = finish(client, client.post("/v1/evaluations", json=body))["result"]["metrics"]
    right = [one["label"] == row["label"] for one, row in zip(staged, FRESH, strict=True)]
    assert scored["accuracy"] == pytest.approx(fmean(right))
    assert scored["fast_share"] == pytest.approx(stages.count("fast") / 300)
    alone = finish(client, client.post("/v1/evaluations", json=body | {"fast": False}))["result"]
    assert alone["metrics"]["fast_share"] is None

    dataset = finish(client, client.post("/v1/bulk/classify", json=body))["result"]["dataset"]
    table = csv.DictReader(io.StringIO(client.get(f"/v1/datasets/{dataset}/download").text))
    assert [row["stage"] for row in table] == stages

    zipfile.ZipFile(io.BytesIO(client.get("/v1/models/staged/download").content)).extractall(
        folder := tmp_path / "model"
    )
    request = ClassifyRequest(model="mine", inputs=TEXTS)
    here = run_on(folder, lambda runtime: classify_here(runtime, request)).results
    assert [one.stage for one in here] == stages


def test_an_explanation_is_of_the_stage_that_answered(client, staged):
    def log_odds(text, label, stage):
        [result] = classify(client, "staged", text)
        assert result["stage"] == stage
        return math.log(result["probs"][label] / (1 - result["probs"][label]))

    for text, stage in [("b x x a x c d x e f", "fast"), ("b x y a x c d y e f", "encoder")]:
        [result] = classify(client, "staged", text, explain=True, explain_label="y")
        fall = log_odds(text, "y", stage) - log_odds(text[2:], "y", stage)
        assert result["explanation"][0]["contribution"] == pytest.approx(fall, abs=1e-3)
    body = {"model": "staged", "inputs": "x", "explain": True, "explain_label": "z"}
    assert refusal(client.post("/v1/classify", json=body))["code"] == "unknown_label"


def test_the_encoder_gets_unfamiliar_texts_and_those_to_refuse_or_truncate(client, staged):
    long = " ".join([TEXTS[[one["stage"] for one in staged].index("fast")]] * 8)
    assert classify(client, "staged", long)[0]["stage"] == "fast"
    for text in "", "x x x x the quick brown fox jumps over the lazy dog", long * 150:
        assert classify(client, "staged", text)[0]["stage"] == "encoder"
    [cut] = classify(client, "staged", long, overflow="truncate")
    assert (cut["stage"], cut["truncated"]) == ("encoder", True)
    body = {"model": "staged", "inputs": [*TEXTS[:3], long], "overflow": "error"}
    assert refusal(client.post("/v1/classify", json=body))["param"] == "inputs[3]"


def test_drift_and_suggestions_cover_the_texts_that_the_stage_answers(client, staged):
    ok(client.put("/v1/models/staged/monitoring", json={"keep_text": True, "shadow": 1}))
    classify(client, "staged", TEXTS)

    def traffic():
        seen = ok(client.get("/v1/models/staged/traffic"))
        return seen if seen["shadow"]["compared"] == 300 else None

    seen = until(traffic)
    assert seen["fast"] == sum(one["stage"] == "fast" for one in staged)
    assert seen["drift"]["texts"] >= 295
    assert not seen["drift"]["alarm"] and not seen["label_shift"]["alarm"]
    offered = ok(client.post("/v1/models/staged/suggestions", json={"traffic": True}))["results"]
    answers = classify(client, "staged", [one["text"] for one in offered])
    assert [one["prob"] for one in offered] == pytest.approx([a["prob"] for a in answers], abs=1e-4)
    ok(client.put("/v1/models/staged/monitoring", json={"sample": 0}))


def test_the_safeguards_hold_with_the_stage_on_and_off(client):
    target = {"label": "x", "false_positive_rate": 0.05}
    options = {"target": target, "off_topic_rate": 0.05, "abstain_precision": 0.9}
    assert train(client, "staged-guarded", partly_easy(1500, 0), fast=True, **options)["fast"]
    fresh = partly_easy(1000, 2)
    texts = [*(row["text"] for row in fresh), "the quick brown fox jumps over the lazy dog"]
    for fast in True, False:
        *results, foreign = classify(client, "staged-guarded", texts, fast=fast)
        assert foreign["abstained"] == "off_topic"
        assert fmean(one["abstained"] == "off_topic" for one in results) < 0.06
        assert fmean(one["label"] == "x" for one in results[1::2]) < 0.06
        given = [(one, row) for one, row in zip(results, fresh, strict=True) if one["label"]]
        assert fmean(one["label"] == row["label"] for one, row in given) > 0.89
        assert (fmean(one["stage"] == "fast" for one in results) > 0.3) == fast


def test_a_stage_reads_texts_without_spaces_and_stores_no_word(client):
    letters = str.maketrans("abcdefghxy", "一二三四五六七八猫狗", " ")
    rows = [row | {"text": row["text"].translate(letters)} for row in partly_easy(1500, 0)]
    rows[0]["text"] += " plantedword"
    assert train(client, "staged-chinese", rows, fast=True)["fast"]["share"] > 0.5
    archive = client.get("/v1/models/staged-chinese/download").content
    assert b"fast.safetensors" in archive and b"plantedword" not in archive


def test_too_few_rows_give_a_version_without_a_stage(client):
    result = train(client, "staged-small", labelled(30), fast=True)
    assert result["fast"] is None and "no_fast_stage" in codes(result)


@pytest.mark.parametrize(
    ("rows", "options", "phrase"),
    [
        (labelled(12), {"task": "multi_label"}, "multi_label"),
        ([row | {"label": at / 7} for at, row in enumerate(labelled(12))], {}, "numeric"),
        ([row | {"text_pair": "a"} for row in labelled(12)], {}, "pair"),
        (labelled(12), {"labels": ["x", "y", "z"]}, "`z`"),
        (labelled(12), {"method": "cnn"}, "`fast`"),
    ],
)
def test_what_a_stage_cannot_do_is_refused_by_name(client, rows, options, phrase):
    error = refusal(submit(client, "staged-refused", rows, fast=True, **options))
    assert phrase in error["message"] and "`fast`" in error["message"]
