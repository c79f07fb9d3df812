"""Which version of a classifier goes live, and evaluating any of them."""

import random

import numpy as np
import pytest

from tests.support.calls import finish, ok, refusal, upload
from tests.support.classifiers import as_csv, classify, codes, labelled, report, train


def live(client, name):
    return ok(client.get(f"/v1/models/{name}"))["version"]


def shuffled_labels(rows):
    generator = random.Random(0)
    return [row | {"label": generator.choice("xy")} for row in rows]


def evaluation(client, model, rows, **options):
    body = {"model": model, "dataset": upload(client, as_csv(rows))} | options
    return client.post("/v1/evaluations", json=body)


def test_a_worse_version_goes_live_only_when_told_to(client):
    train(client, "held-back-twice", labelled(100))
    worse = shuffled_labels(labelled(100))
    assert not train(client, "held-back-twice", worse)["promotion"]["promoted"]
    assert live(client, "held-back-twice") == 1
    train(client, "held-back-twice", labelled(100), promote="never")
    assert live(client, "held-back-twice") == 1
    train(client, "held-back-twice", worse, promote="always")
    assert live(client, "held-back-twice") == 4


def test_a_better_version_goes_live_and_says_which_labels_it_adds(client):
    train(client, "relabelled", labelled(60, "xy"))
    promotion = train(client, "relabelled", labelled(90, "xyz", seed=1))["promotion"]
    assert (promotion["added_labels"], promotion["removed_labels"]) == (["z"], [])
    assert promotion["new_score"] > promotion["live_score"]
    assert live(client, "relabelled") == 2


def test_a_version_that_lacks_a_label_is_wrong_on_its_rows_and_stays_back(client):
    train(client, "shrunk", labelled(90, "xyz"))
    promotion = train(client, "shrunk", labelled(40, "xy", seed=1))["promotion"]
    assert (promotion["promoted"], promotion["removed_labels"]) == (False, ["z"])
    assert (
        promotion["new_score"] <= 2 / 3 < promotion["live_score"] and "`z`" in promotion["reason"]
    )


def test_retraining_keeps_abstaining_unless_the_request_turns_it_off(client):
    noisy = labelled(100) + shuffled_labels(labelled(30, seed=6))
    train(client, "cautious", noisy, abstain_precision=0.88)
    first = report(client, "cautious")["abstain_below"]
    result = train(client, "cautious", labelled(200), promote="always")
    kept = report(client, "cautious@2")
    assert "abstention_kept" in codes(result) and kept["options"]["abstain_precision"] == 0.88
    assert kept["abstain_below"] == min(first, 0.88) > 0.5
    result = train(client, "cautious", labelled(200), abstain_precision=None)
    assert result["promotion"]["promoted"] and report(client, "cautious")["abstain_below"] is None


def test_folds_are_compared_with_a_dev_split_on_the_rows_that_both_hold_out(client):
    rows = list({row["text"]: row for row in labelled(2100)}.values())
    assert train(client, "refolded", rows)["measured_on"] == "test"
    promotion = train(client, "refolded", rows, folds=5)["promotion"]
    first = ok(client.get("/v1/models/refolded@1/splits"))
    assert promotion["rows"] == len(first["dev"] + first["test"]) and promotion["promoted"]


def test_versions_are_compared_on_rows_that_neither_trained_on(client):
    rows = list({row["text"]: row for row in labelled(150)}.values())
    train(client, "fair", rows, dev_fraction=0.2)
    promotion = train(client, "fair", rows, dev_fraction=0.2, seed=1)["promotion"]
    first, second = (ok(client.get(f"/v1/models/fair@{n}/splits")) for n in (1, 2))
    assert promotion["rows"] == len(set(second["dev"]) - set(first["train"])) > 0


def test_an_evaluation_agrees_with_classify_overall_and_by_a_column(client):
    trained = labelled(60)
    train(client, "judged", trained)
    rows = [row | {"text": row["text"] + "!", "shop": "north"} for row in trained[:10]]
    rows += [row | {"shop": "south"} for row in shuffled_labels(labelled(30, seed=5))]
    job = evaluation(client, "judged@1", rows, by="shop", include_trained=True)
    result = finish(client, job)["result"]
    served = classify(client, "judged", [row["text"] for row in rows])
    right = [r["label"] == row["label"] for r, row in zip(served, rows, strict=True)]
    assert result["metrics"]["accuracy"] == np.mean(right)
    by_shop = {group["value"]: group["metrics"]["accuracy"] for group in result["groups"]}
    assert by_shop == {"north": np.mean(right[:10]), "south": np.mean(right[10:])}
    assert result["untrained"]["accuracy"] == np.mean(right[10:])

    unseen = finish(client, evaluation(client, "judged@1", rows, by="shop"))["result"]
    assert (unseen["metrics"]["rows"], unseen["metrics"]["accuracy"]) == (30, np.mean(right[10:]))
    assert [group["value"] for group in unseen["groups"]] == ["south"]
    assert unseen["trained_rows"] == 10 and "training_overlap" in codes(unseen)
    error = refusal(evaluation(client, "judged@1", rows[:10]))
    assert (error["code"], error["param"]) == ("no_unseen_rows", "include_trained")


def test_a_pretrained_classifier_is_evaluated_under_the_datas_spelling(client):
    rows = [*labelled(10), {"text": "a b " * 100, "label": "x"}]
    assert refusal(evaluation(client, "tiny-sentiment", rows))["code"] == "unknown_label"
    assert refusal(evaluation(client, "tiny-encoder", rows))["code"] == "wrong_model_kind"
    spelled = [row | {"label": row["label"].replace("y", "negative")} for row in rows]
    job = finish(client, evaluation(client, "tiny-sentiment", spelled, label_map={"x": "POSITIVE"}))
    served = classify(client, "tiny-sentiment", [row["text"] for row in rows], overflow="window")
    truth = [{"x": "POSITIVE", "y": "NEGATIVE"}[row["label"]] for row in rows]
    loss = -np.mean([np.log(r["probs"][label]) for r, label in zip(served, truth, strict=True)])
    assert job["result"]["metrics"]["log_loss"] == pytest.approx(loss, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"abstain_precision": 0.88, "max_length": 8},
        {"task": "multi_label"},
        {"method": "mlp", "epochs": 3, "dev_fraction": 0.2},
    ],
    ids=["abstaining-in-windows", "multi-label", "baseline"],
)
def test_an_evaluation_gives_the_verdicts_that_are_served(client, request, options):
    name, rows = f"agrees-{request.node.callspec.id}", labelled(100, seed=7)
    train(client, name, labelled(100) + shuffled_labels(labelled(30, seed=6)), **options)
    found = finish(client, evaluation(client, name, rows))["result"]["metrics"]
    served = classify(client, name, [row["text"] for row in rows])
    given = [result.get("labels", [result["label"]]) for result in served]
    right = [labels == [row["label"]] for labels, row in zip(given, rows, strict=True)]
    if "abstain_precision" in options:
        assert 0 < found["coverage"] == np.mean([labels != [None] for labels in given]) < 1
        assert found["answered_accuracy"] * found["coverage"] == pytest.approx(np.mean(right))
    else:
        assert found["accuracy"] == np.mean(right)
