"""Suggestions of what to label, from data sets and from traffic."""

import pytest

from headwater.labelling.suggestions import INLINE_TEXTS
from tests.support.calls import finish, ok, refusal, upload
from tests.support.classifiers import as_csv, classify, codes, labelled, train


def ask(client, model, **options):
    return client.post(f"/v1/models/{model}/suggestions", json=options)


def rows_of(client, model, **options):
    return [one["row"] for one in ok(ask(client, model, **options))["results"]]


def label(client, model, results):
    items = [{"text": one["text"], "label": one["label"]} for one in results]
    return ok(client.post(f"/v1/models/{model}/labels", json={"items": items}))


def vector_files(server):
    return set(server.data_dir.rglob("vectors.npy"))


def distinct_texts(count):
    return [{"text": f"{at} {'xy'[at % 2]}"} for at in range(count)]


TRAINING = labelled(60)
WRONG = TRAINING[7] | {"label": "x"}


@pytest.fixture(scope="module")
def model(client):
    train(client, "suggests", [*TRAINING[:7], WRONG, *TRAINING[8:]])
    return "suggests"


def test_each_unlabelled_text_is_offered_until_it_is_labelled_or_skipped(client, server, model):
    rows = [row | {"label": ""} for row in distinct_texts(30)]
    rows[0]["label"] = "x"
    rows += [{"text": text, "label": ""} for text in (" ", "0 X!", "1 Y!", TRAINING[0]["text"])]
    dataset, before = upload(client, as_csv(rows)), vector_files(server)
    reply = ok(ask(client, model, dataset=dataset))
    first, stored = reply["results"], vector_files(server) - before
    assert (len(first), reply["remaining"], len(stored)) == (20, 29, 1)
    assert [one["reason"] for one in first].count("random") >= 2
    for one, answer in zip(first, classify(client, model, [r["text"] for r in first]), strict=True):
        assert rows[one["row"] - 1]["text"] == one["text"]
        assert (one["label"], one["prob"]) == (answer["label"], pytest.approx(answer["prob"], 1e-3))

    label(client, model, first[1:])
    skips, skipped = f"/v1/models/{model}/skips", {"items": [{"text": first[0]["text"]}]}
    assert ok(client.post(skips, json=skipped)) == {"total": 1}
    rest = ok(ask(client, model, dataset=dataset))["results"]
    assert sorted(one["row"] for one in first + rest) == [*range(2, 31)]
    label(client, model, rest)
    done = ok(ask(client, model, dataset=dataset))
    assert (done["results"], codes(done)) == ([], {"nothing_to_suggest"})
    assert rows_of(client, model, dataset=dataset, label_column=None) == [1]
    ok(client.post(skips, json=skipped | {"skipped": False}))
    assert rows_of(client, model, dataset=dataset) == [first[0]["row"]]
    assert vector_files(server) - before == stored

    assert client.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert vector_files(server) <= before
    labels = ok(client.get(f"/v1/models/{model}/labels"))["data"]
    assert {one["text"]: one["reason"] for one in labels} == {
        one["text"]: one["reason"] for one in first[1:] + rest
    }
    deleted = ok(client.delete(f"/v1/models/{model}/labels", params={"dataset": dataset}))
    assert deleted == {"deleted": 28, "total": 0}


def test_a_model_made_from_names_covers_its_classes_and_embeds_no_text_again(client, server):
    rows = labelled(90, "xyz")
    body = {"dataset": upload(client, as_csv([{"text": row["text"]} for row in rows]))}
    body |= {"name": "from-names", "labels": [*"xyz"], "base": "tiny-encoder"}
    assert finish(client, client.post("/v1/classifiers", json=body))["status"] == "succeeded"
    stored, reasons = vector_files(server), []
    for _ in range(2):
        results = ok(ask(client, "from-names"))["results"]
        reasons.append({one["reason"] for one in results})
        label(client, "from-names", [rows[one["row"] - 1] for one in results])
    assert reasons == [{"coverage", "random"}, {"uncertain", "random"}]
    assert vector_files(server) == stored


def test_two_labellers_are_offered_different_texts(client, model):
    dataset = upload(client, as_csv(distinct_texts(100)[50:]))
    ann, bo, again = (rows_of(client, model, dataset=dataset, labeller=who) for who in "ABA")
    assert len({*ann, *bo}) == 40
    assert not {*again} & {*bo}


def test_a_wrong_label_is_offered_until_it_has_been_checked(client, model):
    [first, *_] = ok(ask(client, model, mislabeled=True))["results"]
    assert (first["row"], first["given"], first["label"]) == (8, ["x"], "y")
    label(client, model, [first | {"label": "x"}])
    assert 8 not in rows_of(client, model, mislabeled=True)

    slip = {"text": "x x x x x x", "label": "y"}
    label(client, model, [slip])
    [first, *_] = ok(ask(client, model, mislabeled=True))["results"]
    assert (first["text"], first["row"], first["reason"]) == (slip["text"], None, "mislabeled")


def test_an_empty_pool_is_refused_with_its_cause(client, model):
    blank = upload(client, "text,n\n,1\n ,2\n")
    for options in ({"dataset": blank}, {"traffic": True}):
        assert refusal(ask(client, model, **options))["code"] == "empty_pool"
    assert refusal(ask(client, "tiny-sentiment"))["code"] == "empty_pool"
    assert refusal(ask(client, model, dataset=blank, text_column="t"))["param"] == "text_column"
    assert "label_column" in ok(ask(client, model))["notices"][0]["message"]


def test_kept_traffic_is_a_pool(client, model):
    ok(client.put(f"/v1/models/{model}/monitoring", json={"keep_text": True}))
    texts = [f"traffic {at}" for at in range(5)]
    classify(client, model, texts * 2)
    results = ok(ask(client, model, traffic=True))["results"]
    assert sorted(one["text"] for one in results) == texts
    items = [{"prediction_id": results[0]["prediction_id"], "label": "x"}]
    ok(client.post(f"/v1/models/{model}/labels", json={"items": items}))
    assert ok(ask(client, model, traffic=True))["remaining"] == 4


def test_a_tuned_model_of_pairs_and_a_pretrained_multi_label_one_give_their_own_guesses(client):
    rows = [row | {"text_pair": "a b"} for row in labelled(24)]
    train(client, "tuned-pairs", rows, method="finetune", epochs=1, dev_fraction=0.25)
    dataset = upload(client, as_csv([row | {"text_pair": "c"} for row in distinct_texts(9)]))
    for model, field in [("tuned-pairs", "label"), ("tiny-multilabel", "labels")]:
        results = ok(ask(client, model, dataset=dataset, count=4))["results"]
        inputs = [{"text": one["text"], "text_pair": one["text_pair"]} for one in results]
        for one, answer in zip(results, classify(client, model, inputs), strict=True):
            assert one[field] == answer[field]
            assert one["probs"] == pytest.approx(answer["probs"], abs=1e-4)


@pytest.mark.slow
def test_a_large_pool_is_embedded_by_one_job(client, model):
    dataset = upload(client, as_csv(distinct_texts(INLINE_TEXTS + 1)))
    job, again = (ok(ask(client, model, dataset=dataset), 202) for _ in range(2))
    assert job["id"] == again["id"]
    assert finish(client, job)["result"]["texts"] == INLINE_TEXTS + 1
    assert len(rows_of(client, model, dataset=dataset)) == 20
