"""Starting from label names, and retraining as labels arrive."""

from tests.support.calls import finish, ok, refusal, upload
from tests.support.classifiers import CUES, as_csv, classify, codes, labelled, report, train


def result_of(client, reply):
    job = finish(client, reply)
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def start(client, name, labels, **options):
    body = {"name": name, "labels": labels, "base": "tiny-encoder"} | options
    return client.post("/v1/classifiers", json=body)


def retrain(client, name, **changes):
    return client.post(f"/v1/models/{name}/retrain", json=changes)


def give(client, name, items, **more):
    ok(client.post(f"/v1/models/{name}/labels", json={"items": items} | more))


def answers(client, name, rows):
    return [one["label"] for one in classify(client, name, [row["text"] for row in rows])]


def test_descriptions_alone_make_a_classifier_that_labels_improve(client):
    first = result_of(client, start(client, "named", CUES))
    assert (first["measured_on"], first["metrics"]["rows"]) == (None, 0)
    assert not any(first["metrics"].values()) and "not_measured" in codes(first)
    assert report(client, "named")["dev"] is None
    assert [one["label"] for one in classify(client, "named", [*CUES.values()])] == [*CUES]

    give(client, "named", labelled(2))
    few = result_of(client, retrain(client, "named"))
    assert few["promotion"]["promoted"] and few["measured_on"] is None

    give(client, "named", labelled(40, seed=1))
    more = result_of(client, retrain(client, "named"))
    assert more["promotion"]["promoted"] and (more["method"], more["trials"]) == ("head", [])
    assert (more["measured_on"], more["metrics"]["rows"]) == ("cross_validation", 42)
    assert "labels_without_examples" in codes(more)
    fresh = labelled(10, seed=2)
    assert answers(client, "named", fresh) == [row["label"] for row in fresh]
    assert classify(client, "named", CUES["z"])[0]["label"] == "z"

    again = result_of(client, start(client, "named", CUES))
    assert "stored_labels_unused" in codes(again) and again["promotion"]["rows"] == 42


def test_a_partly_labelled_file_takes_corrections_and_a_new_class(client):
    rows = labelled(80)
    partial = [row | {"label": ""} if at >= 20 else row for at, row in enumerate(rows)]
    dataset = upload(client, as_csv(partial))
    assert refusal(start(client, "partial", ["x", "w"], dataset=dataset))["code"] == "unknown_label"
    result_of(client, start(client, "partial", ["x", "y"], dataset=dataset, seed=3))
    data = report(client, "partial")["data"]
    assert (data["train_rows"], data["unlabelled_rows"]) == (20, 60)

    corrected = [rows[0] | {"label": "y"}, rows[0] | {"label": "z"}]
    give(client, "partial", corrected + labelled(9, "z"), new_labels=["z"])
    result = result_of(client, retrain(client, "partial"))
    assert result["promotion"]["promoted"] and result["promotion"]["added_labels"] == ["z"]
    second = report(client, "partial")
    assert second["options"]["seed"] == 3 and second["data"]["stored_labels"] == 10
    support = {one["label"]: one["support"] for one in second["dev"]["by_class"]}
    assert support == {"x": 9, "y": 10, "z": 10}
    assert ok(client.get("/v1/models/partial/splits"))["train"] == list(range(1, 21))

    assert client.delete(f"/v1/datasets/{dataset}").is_success
    assert refusal(retrain(client, "partial"), 409)["code"] == "dataset_deleted"
    assert result_of(client, retrain(client, "partial", dataset=None))["metrics"]["rows"] == 10


def test_a_score_says_whether_it_is_of_suggested_rows(client):
    rows = labelled(200)
    truth = {row["text"]: row["label"] for row in rows}
    dataset = upload(client, as_csv([{"text": text} for text in truth]))
    result_of(client, start(client, "pooled", ["x", "y"], dataset=dataset))
    body = {"dataset": dataset, "count": 30}
    offered = ok(client.post("/v1/models/pooled/suggestions", json=body))["results"]
    give(client, "pooled", [{"text": one["text"], "label": truth[one["text"]]} for one in offered])
    hard = result_of(client, retrain(client, "pooled"))
    assert (hard["scored_rows"], hard["metrics"]["rows"]) == ("suggested", 30)

    give(client, "pooled", labelled(20, seed=5))
    fair = result_of(client, retrain(client, "pooled"))
    drawn = sum(one["reason"] == "random" for one in offered)
    assert (fair["scored_rows"], fair["metrics"]["rows"]) == ("ordinary", 20 + drawn)


def test_names_make_a_multi_label_classifier_and_a_test_set_measures_them(client):
    test = upload(client, as_csv(labelled(12, "xyz")))
    first = result_of(client, start(client, "tags", CUES, task="multi_label", test_dataset=test))
    assert (first["measured_on"], first["metrics"]["rows"]) == ("test", 12)
    items = [{"text": row["text"], "labels": [row["label"]]} for row in labelled(45, "xyz", 1)]
    give(client, "tags", [*items, {"text": "a b c", "labels": []}])
    second = result_of(client, retrain(client, "tags"))
    assert second["metrics"]["micro_f1"] > 0.9 and second["promotion"]["promoted"]
    assert refusal(retrain(client, "tags", task="single_label"), 409)["code"] == "labels_do_not_fit"


def test_retraining_repeats_what_was_sent_and_wrong_labels_stay_back(client):
    train(client, "repeated", labelled(40), head="mlp", folds=2, promote="always")
    first = report(client, "repeated")["options"]
    flipped = {"x": "y", "y": "x"}
    wrong = [row | {"label": flipped[row["label"]]} for row in labelled(160, seed=1)]
    give(client, "repeated", wrong)
    result = result_of(client, retrain(client, "repeated"))
    second = report(client, "repeated@2")["options"]
    assert (second["head"], second["folds"], second["promote"]) == ("mlp", 2, "if_better")
    assert second["epochs"] != first["epochs"]
    assert not result["promotion"]["promoted"]
    assert "Check the new labels" in result["promotion"]["reason"]


def test_bad_requests_name_their_cause(client):
    assert refusal(client.post("/v1/classifiers", json={"name": "bad"}))["code"] == "missing_field"
    for labels in (["x"], ["x", "X"], ["x", " "], {"x": 1, "y": 2}):
        assert refusal(start(client, "bad", labels))["code"] == "invalid_field"
    assert refusal(start(client, "bad", ["x", "y"], method="cnn"))["code"] == "invalid_field"
    assert refusal(start(client, "bad", ["x", "y"], method="finetune"))["code"] == "too_few_rows"
    blank = upload(client, "id,text\n1,\n2,\n")
    assert refusal(start(client, "bad", ["x", "y"], dataset=blank))["code"] == "too_few_rows"
    assert refusal(retrain(client, "bad"), 404)["code"] == "model_not_found"
    assert refusal(retrain(client, "tiny-encoder"), 409)["code"] == "not_retrainable"
