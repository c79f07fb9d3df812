"""Adding, listing, correcting, deleting and downloading labels."""

import io

import polars as pl
import pytest

from tests.support.calls import files_holding, ok, refusal
from tests.support.classifiers import classify, codes, labelled, train


def post(client, model, *items, headers=None, **options):
    path = f"/v1/models/{model}/labels"
    return client.post(path, json={"items": items} | options, headers=headers)


def item(text, label):
    return {"text": text, "label": label}


def listed(client, model, **query):
    return ok(client.get(f"/v1/models/{model}/labels", params=query))


@pytest.fixture(scope="module")
def trained(client):
    train(client, "labelled", labelled(30))


@pytest.fixture
def model(client, trained):
    yield "labelled"
    assert ok(client.delete("/v1/models/labelled/labels?force=true"))["total"] == 0


def test_labels_are_listed_in_pages_corrected_undone_and_deleted(client, server, model):
    path = f"/v1/models/{model}/labels"
    first = ok(post(client, model, *(item(f"Secret-{at}", "xy"[at % 2]) for at in range(5))))
    second = ok(post(client, model, item("Secret-0", "y"), labeller="Ann"))
    assert (first["added"], first["total"], second["total"], second["replaced"]) == (5, 5, 5, 1)

    page = listed(client, model, limit=3)
    rest = listed(client, model, limit=3, cursor=page["next_cursor"])
    assert [one["text"][-1] for one in page["data"] + rest["data"]] == [*"04321"]
    assert (rest["next_cursor"], page["counts"]) == (None, {"x": 2, "y": 3})
    assert len(listed(client, model, label="x", history=True)["data"]) == 3
    assert len(listed(client, model, containing="secret-3")["data"]) == 1
    history = ok(client.get(f"{path}/{first['ids'][0]}"))["data"]
    assert [(one["label"], one["labeller"]) for one in history] == [("y", "Ann"), ("x", None)]

    undo = f"{path}/{second['ids'][0]}/undo"
    assert ok(client.post(undo)) == {"deleted": 1, "total": 5}
    assert refusal(client.post(undo), 404)["code"] == "label_not_found"
    assert listed(client, model)["counts"] == {"x": 3, "y": 2}
    assert ok(client.delete(f"{path}/{first['ids'][0]}"))["total"] == 4
    assert not files_holding(server.data_dir, [b"Secret-0"])
    assert refusal(client.delete(path), 409)["param"] == "force"


def test_a_request_that_is_sent_again_with_its_key_is_stored_once(client, model):
    key = {"Idempotency-Key": "labels-once"}
    first, again = (ok(post(client, model, item("a", "x"), headers=key)) for _ in range(2))
    assert first["ids"] == again["ids"]
    assert len(listed(client, model, history=True)["data"]) == 1


def test_a_new_class_must_be_declared_once(client, model):
    error = refusal(post(client, model, item("a", "x"), item("b", "yy")))
    assert (error["code"], error["param"]) == ("unknown_label", "items[1].label")
    assert "Did you mean `y`" in error["message"]
    assert refusal(post(client, model, item("b", "Y"), new_labels=["Y"]))["param"] == "new_labels"
    assert listed(client, model)["total"] == 0
    assert codes(ok(post(client, model, item("b", "z"), new_labels=["z"]))) == {"new_labels"}
    assert ok(post(client, model, item("c", "z")))["total"] == 2


@pytest.mark.parametrize(
    ("given", "status", "code"),
    [
        ({"text": "a", "labels": ["x", "y"]}, 422, "bad_label"),
        ({"text": "a", "text_pair": "b", "label": "x"}, 422, "pair_mismatch"),
        ({"prediction_id": "pred_0", "label": "x"}, 404, "prediction_not_found"),
        ({"text": " ", "label": "x"}, 422, None),
        ({"text": "a"}, 422, None),
        ({"label": "x"}, 422, None),
    ],
)
def test_a_bad_item_is_refused_with_the_rest(client, model, given, status, code):
    assert code in (refusal(post(client, model, item("fine", "x"), given), status)["code"], None)
    assert listed(client, model)["total"] == 0


def test_only_a_classifier_takes_labels(client):
    assert refusal(post(client, "tiny-gpt2", item("a", "x")))["code"] == "wrong_model_kind"
    assert refusal(post(client, "absent", item("a", "x")), 404)["code"] == "model_not_found"


def test_a_download_is_safe_in_a_spreadsheet_and_exact_on_request(client):
    model, texts = "tiny-multilabel", ["=1+1", 'é, "quoted"\nline', "none"]
    sets = [["joy", "fear"], ["anger"], []]
    path = f"/v1/models/{model}/labels"
    assert client.get(f"{path}/download").text.startswith("text,label,")
    ok(post(client, model, *({"text": t, "labels": s} for t, s in zip(texts, sets, strict=True))))
    assert [one["labels"] for one in listed(client, model)["data"]] == [
        [],
        ["anger"],
        ["fear", "joy"],
    ]
    safe, exact, parquet = (
        io.BytesIO(client.get(f"{path}/download?{query}").content)
        for query in ("", "spreadsheet=false", "format=parquet")
    )
    assert pl.read_csv(safe)["text"].to_list() == ["'=1+1", *texts[1:]]
    for frame in (pl.read_csv(exact), pl.read_parquet(parquet)):
        assert frame["text", "label"].rows() == [
            *zip(texts, ["fear|joy", "anger", "[]"], strict=True)
        ]
    ok(client.delete(f"{path}?force=true"))


def test_a_predictions_label_gets_its_kept_text_and_moves_live_accuracy(client, model):
    def feedback():
        return ok(client.get(f"/v1/models/{model}/traffic"))["feedback"][0]

    ok(client.put(f"/v1/models/{model}/monitoring", json={}))
    [unkept] = classify(client, model, "y y y b")
    ok(client.put(f"/v1/models/{model}/monitoring", json={"keep_text": True}))
    [kept] = classify(client, model, "x x x a")
    right = [
        {"prediction_id": one["prediction_id"], "label": one["label"]} for one in (unkept, kept)
    ]
    assert codes(ok(post(client, model, *right))) == {"text_not_kept"}
    assert [one["text"] for one in listed(client, model)["data"]] == ["x x x a", None]
    assert (feedback()["count"], feedback()["accuracy"]) == (2, 1)
    [id] = ok(post(client, model, item("x x x a", {"x": "y", "y": "x"}[kept["label"]])))["ids"]
    assert feedback()["accuracy"] == 0.5
    ok(client.delete(f"/v1/models/{model}/labels/{id}"))
    assert (feedback()["count"], feedback()["accuracy"]) == (1, 1)
