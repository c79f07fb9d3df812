import random
import time
from collections import Counter

import pytest
from statsmodels.stats.proportion import proportion_confint

from tests.support.calls import finish, ok, refusal, upload
from tests.support.classifiers import as_csv, classify, codes, labelled, train
from tests.support.server import until

SWAPPED = {"x": "y", "y": "x"}


@pytest.fixture(scope="module")
def trained(client):
    """Version 1 is live. Version 2 gives the other label to most texts."""
    rows = labelled(400)
    train(client, "watched", rows)
    swapped = [
        row | {"label": SWAPPED[row["label"]]} if "a" in row["text"] else row for row in rows
    ]
    train(client, "watched", swapped, promote="never")


@pytest.fixture
def watch(client, trained):
    def watch(name="watched", **settings):
        names.add(name)
        return ok(client.put(f"/v1/models/{name}/monitoring", json=settings))

    names = set()
    yield watch
    for name in names:
        ok(client.put(f"/v1/models/{name}/monitoring", json={"sample": 0}))
        assert client.delete(f"/v1/models/{name}/traffic").status_code == 204


def traffic(client, name="watched", **options):
    return ok(client.get(f"/v1/models/{name}/traffic", params=options))


def pages(client, path, **options):
    page = ok(client.get(path, params=options))
    rest = page["next_cursor"] and pages(client, path, **options | {"cursor": page["next_cursor"]})
    return page["data"] + (rest or [])


def texts(count, seed, labels="xy"):
    return [row["text"] for row in labelled(count, labels, seed)]


def test_monitoring_is_off_until_it_is_set_and_counts_what_callers_got(client, watch):
    assert not ok(client.get("/v1/models/watched/monitoring"))["enabled"]
    assert "prediction_id" not in classify(client, "watched", "x a")[0]
    assert "monitoring_off" in codes(traffic(client))

    settings = watch()
    assert ok(client.get("/v1/models/watched/monitoring")) == settings
    defaults = {"sample": 1, "keep_text": False, "keep_days": 30, "shadow": None}
    assert {name: settings[name] for name in defaults} == defaults
    results = classify(client, "watched", texts(30, 1, "xxy"))
    between = time.time()
    results += classify(client, "watched@2", texts(10, 2))
    ok(client.post("/hf/text-classification/watched", json={"inputs": texts(30, 1, "xxy")}))
    assert len({result["prediction_id"] for result in results}) == 40
    results += results[:30]
    dataset = upload(client, as_csv(labelled(5)))
    bulk = {"model": "watched", "dataset": dataset}
    assert finish(client, client.post("/v1/bulk/classify", json=bulk))["status"] == "succeeded"

    seen, probs = traffic(client), [result["prob"] for result in results]
    assert (seen["count"], seen["versions"], seen["kept_texts"]) == (70, {"1": 60, "2": 10}, 0)
    assert seen["labels"] == Counter(result["label"] for result in results)
    assert seen["confidence"]["mean"] == pytest.approx(sum(probs) / 70, abs=1e-5)
    assert seen["confidence"]["histogram"][9] == sum(prob >= 0.9 for prob in probs)
    assert sum(period["count"] for period in seen["series"]) == 70
    assert traffic(client, since=between)["count"] == 40
    assert traffic(client, since=time.time())["count"] == 0

    watch(sample=0)
    assert "prediction_id" not in classify(client, "watched", "x a")[0]
    assert traffic(client)["count"] == 70


def test_a_new_topic_raises_the_alarm_and_a_shift_of_labels_does_not(client, watch):
    def drift_after(inputs):
        since = time.time()
        classify(client, "watched", inputs)
        seen = traffic(client, since=since)
        exported = f'headwater_drift_alarm{{model="watched"}} {float(seen["drift"]["alarm"])}'
        assert exported in client.get("/metrics").text
        return seen["drift"], seen["label_shift"]

    watch(keep_text=True, drift_window=300)
    drift, shift = drift_after(texts(300, 1))
    assert (drift["alarm"], drift["topics"], shift["alarm"]) == (False, [], False)
    drift, shift = drift_after(texts(300, 2, "xxxxy"))
    assert (drift["alarm"], shift["alarm"]) == (False, True)
    assert {one["label"]: round(one["share"], 1) for one in shift["labels"]} == {"x": 0.8, "y": 0.2}

    drift, _ = drift_after(texts(300, 0))  # training texts, which are evidence neither way
    assert not drift["alarm"]
    assert drift["expected"] < 0.05 * drift["texts"] / 2

    generator = random.Random(0)
    new = [" ".join(generator.choices("qrs", k=8)) for _ in range(50)]
    drift, shift = drift_after(texts(250, 3) + new)
    assert (drift["alarm"], shift["alarm"]) == (True, False)
    assert drift["topics"][0]["count"] >= 25
    assert set(drift["topics"][0]["examples"]) <= set(new)
    unfamiliar = pages(client, "/v1/models/watched/traffic/texts", only="unfamiliar", limit=30)
    assert set(new) <= {one["text"] for one in unfamiliar}
    assert len({one["prediction_id"] for one in unfamiliar}) == len(unfamiliar) < 200


def test_feedback_on_any_prediction_gives_live_accuracy(client, watch):
    watch(sample=0.25)
    results = classify(client, "watched", texts(400, 4))
    items = [
        {
            "prediction_id": one["prediction_id"],
            "label": SWAPPED[one["label"]] if at < 8 else one["label"],
        }
        for at, one in enumerate(results[:40])
    ]
    assert client.post("/v1/models/watched/labels", json={"items": items}).is_success
    seen = traffic(client)
    assert seen["total"] == 400
    assert 50 < seen["count"] < 150
    [feedback] = seen["feedback"]
    assert (feedback["count"], feedback["accuracy"], seen["accuracy"]) == (40, 0.8, 0.8)
    interval = proportion_confint(32, 40, method="wilson")
    assert (feedback["ci_low"], feedback["ci_high"]) == pytest.approx(interval)

    unknown = {"items": [{"prediction_id": "pred_" + "A" * 44, "label": "x"}]}
    error = refusal(client.post("/v1/models/watched/labels", json=unknown), 404)
    assert error["code"] == "prediction_not_found"


def test_a_shadow_answers_unseen_and_its_disagreements_are_listed(client, watch):
    inputs = texts(60, 5)
    live, other = (classify(client, f"watched@{version}", inputs) for version in (1, 2))
    watch(shadow=2, keep_text=True)
    results = classify(client, "watched", inputs)
    assert [one["label"] for one in results] == [one["label"] for one in live]
    until(lambda: traffic(client)["shadow"]["compared"] == 60, 20)
    expected = {
        (result["prediction_id"], text, result["label"], shadow["label"])
        for text, result, shadow in zip(inputs, results, other, strict=True)
        if result["label"] != shadow["label"]
    }
    listed = pages(client, "/v1/models/watched/traffic/disagreements", limit=7)
    assert 0 < len(listed) == traffic(client)["shadow"]["disagreed"] < 60
    assert expected == {
        (one["prediction_id"], one["text"], one["served"]["label"], one["shadow"]["label"])
        for one in listed
    }
    assert traffic(client)["count"] == 60

    ok_to_delete = client.delete(f"/v1/models/watched/traffic/texts/{listed[0]['prediction_id']}")
    assert ok_to_delete.status_code == 204
    assert traffic(client)["kept_texts"] == 59
    assert traffic(client)["shadow"]["disagreements"][0]["text"] is None


def test_every_kind_of_classifier_is_counted(client, watch):
    inputs = [*texts(20, 6), *(" ".join(letter * 8) for letter in "qrs")]
    train(client, "watched-strict", labelled(200), off_topic_rate=0.05)
    amounts = [row | {"label": at % 2 + at / 1000} for at, row in enumerate(labelled(60))]
    train(client, "watched-amount", amounts)
    for name in ("watched-strict", "watched-amount", "tiny-multilabel"):
        notices = codes(watch(name, keep_text=True))
        results, seen = classify(client, name, inputs), traffic(client, name)
        given = [label for one in results for label in one.get("labels", [one["label"]]) if label]
        assert (seen["count"], seen["kept_texts"], seen["labels"]) == (23, 23, Counter(given))
        abstained = sum(one["abstained"] == "off_topic" for one in results)
        assert seen["abstained"] == seen["abstentions"]["off_topic"] == abstained
        assert (abstained >= 3) == (name == "watched-strict")
        assert ("no_reference" in notices & codes(seen)) == (name == "tiny-multilabel")
        assert not seen["drift"]["alarm"]


@pytest.mark.parametrize(
    ("name", "settings", "status", "code"),
    [
        ("absent", {}, 404, "model_not_found"),
        ("tiny-gpt2", {}, 422, "wrong_model_kind"),
        ("watched@1", {}, 422, "invalid_field"),
        ("watched", {"shadow": 9}, 404, "version_not_found"),
        ("watched", {"sample": 1.5}, 422, "invalid_field"),
        ("watched", {"keep_days": 0}, 422, "invalid_field"),
    ],
)
def test_bad_settings_are_refused(client, trained, name, settings, status, code):
    reply = client.put(f"/v1/models/{name}/monitoring", json=settings)
    assert refusal(reply, status)["code"] == code
    assert not ok(client.get("/v1/models/watched/monitoring"))["enabled"]
