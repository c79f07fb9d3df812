import json
from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.console.driver import MARKUP, shown_number
from tests.support.calls import ok
from tests.support.classifiers import classify, labelled, train

pytestmark = pytest.mark.services


def test_watch_records_traffic_leads_to_labelling_and_deletes_texts(console, client):
    name = "console-watched"
    rows = labelled(60)
    train(client, name, rows)
    swapped = [row | {"label": "xy"[row["label"] == "x"]} for row in rows]
    train(client, name, swapped, promote="never")
    path = f"/v1/models/{name}"

    page = console.open(f"watch/{name}")
    expect(page.get_by_text("Monitoring is off.")).to_be_visible()
    console.field("Record traffic").check()
    console.field("Keep the texts").check()
    console.field("Shadow").select_option("2")
    console.button("Save").click()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    settings = ok(client.get(f"{path}/monitoring"))
    assert (settings["sample"], settings["keep_text"], settings["shadow"]) == (1, True, 2)

    texts = ["<b id=injected> x x x", *(row["text"] for row in labelled(4, seed=2))]
    answers = classify(client, name, texts)
    feedback = [{"prediction_id": one["prediction_id"], "label": "x"} for one in answers[1:]]
    ok(client.post(f"{path}/labels", json={"items": feedback}))
    expect(console.field("Live accuracy")).to_be_visible()  # by polling
    console.choose("Period", "hour")
    console.reload()
    expect(console.field("Period")).to_have_value("hour")
    right = sum(one["label"] == "x" for one in answers[1:])
    assert shown_number(console.rows("Live accuracy")[0][1]) == 100 * right / 4
    names, values = (page.locator(f".bar .{part}").all_inner_texts() for part in ("name", "value"))
    shares = {label: 20 * n for label, n in Counter(one["label"] for one in answers).items()}
    assert dict(zip(names, map(shown_number, values), strict=True)) == shares
    console.unfold("Confidence, and the numbers")
    expect(console.field("Traffic by period")).to_be_visible()
    assert sum(int(row[1]) for row in console.rows("Traffic by period")) == 5
    assert {row[0] for row in console.rows("Disagreements")} == set(texts)
    assert console.run_python()["traffic"].count == json.loads(console.run_curl())["count"] == 5
    console.check_access()

    page.get_by_role("link", name="Label these: disagreements").click()
    assert console.decide("2") == texts[0]  # the others have labels
    expect(page.get_by_text("nothing more to label")).to_be_visible()

    # A tiny model raises no alarm of its own.
    def with_a_topic(route):
        traffic = route.fetch().json()
        topic = {"count": 30, "label": MARKUP, "examples": [MARKUP], "prediction_ids": ["pred_1"]}
        drift = {"status": "tested", "alarm": True, "score": 9, "expected": 5, "topics": [topic]}
        route.fulfill(json=traffic | {"drift": traffic["drift"] | drift})

    page.route(f"**{path}/traffic", with_a_topic)
    console.open(f"watch/{name}?period=all")
    expect(page.locator(".topic li")).to_have_text(MARKUP)
    page.get_by_role("link", name="Label these: topic 1").click()
    expect(page.locator("h1")).to_have_text("Label")
    console.reload()
    assert console.decide("Enter", *"new", "ArrowDown", "Enter") == MARKUP
    assert ok(client.get(f"{path}/labels"))["data"][0]["label"] == "new"
    page.unroute_all(behavior="wait")

    console.open(f"watch/{name}")
    console.button("Delete").first.dblclick()
    console.answer("Delete")
    expect(console.field("Kept texts").locator("tbody tr")).to_have_count(4)
    console.field("Keep the texts").uncheck()
    console.button("Save").click()
    console.answer("Cancel")
    assert ok(client.get(f"{path}/traffic"))["kept_texts"] == 4
    console.button("Delete the texts").click()
    console.answer("Delete")
    expect(page.get_by_text("No text is kept.")).to_be_visible()
    traffic = ok(client.get(f"{path}/traffic"))
    assert (traffic["kept_texts"], traffic["count"]) == (0, 5)

    console.open("watch/nobody")
    expect(page.get_by_role("alert")).to_contain_text("nobody")
    expect(console.button("Save")).to_be_hidden()
