import csv
import json
import re

import pytest
from playwright.sync_api import expect

from tests.console.driver import MARKUP, shown_number
from tests.support.calls import finish, ok, upload
from tests.support.classifiers import as_csv, labelled, train

pytestmark = pytest.mark.services

TEXTS = [f"<b id=injected> {row['text']}" for row in labelled(30)]


@pytest.fixture(scope="module")
def pool(client):
    return upload(client, as_csv([{"id": at, "the/text": text} for at, text in enumerate(TEXTS)]))


def stored(client, name, **query):
    data = ok(client.get(f"/v1/models/{name}/labels", params=query))["data"]
    return [(item["text"], item.get("labels", item["label"])) for item in reversed(data)]


def test_a_model_is_started_from_names_and_labelled_by_keyboard(console, client, pool):
    name = "console-names"
    page = console.open(f"label?dataset={pool}&base=tiny-encoder")
    expect(console.field("Name")).to_have_value("")
    names = [f"topic_{at:03}" for at in range(149)]
    console.type("\n".join([*names, f"{MARKUP}: x x x"]), "Label names")
    console.type(name, "Name")
    console.button("Start").dblclick()
    first = console.text_to_label()
    assert first in TEXTS
    assert f"#label/{name}?dataset={pool}" in page.url
    expect(page.get_by_text("Not measured yet.")).to_be_visible()
    expect(console.field("Labels").get_by_role("option")).to_have_count(150)

    [guess] = ok(client.post("/v1/classify", json={"model": name, "inputs": first}))["results"]
    accepted = console.decide("Enter")
    searched = console.decide(*"top 117", "Enter")
    third = console.field("Labels").locator(".name").nth(2).text_content()
    numbered = console.decide("3")
    skipped = console.decide("ArrowRight")
    assert console.decide("ArrowLeft") != skipped
    assert console.decide(*"refund", "Enter", "ArrowDown", "Enter") == skipped
    expected = [(accepted, guess["label"]), (searched, "topic_117"), (numbered, third)]
    assert stored(client, name) == [*expected, (skipped, "refund")]
    console.decide("ArrowLeft")
    assert stored(client, name, history=True) == expected
    assert console.decide(*"<img", "Enter") == skipped

    console.reload()
    assert console.text_to_label() not in dict(stored(client, name))
    expect(console.field("Model")).to_have_value(name)
    expect(console.field("Text column")).to_have_value("the/text")
    assert console.rows("Latest labels")[0][:2] == [skipped, MARKUP]
    assert len(console.run_python()["reply"].results) == 10
    assert len(json.loads(console.run_curl())["results"]) == 10
    file = console.saved(console.button("Download as CSV")).decode("utf-8-sig")
    saved = {row["text"]: row["label"] for row in csv.DictReader(file.splitlines())}
    assert saved == dict(stored(client, name))
    assert len(ok(client.get(f"/v1/models/{name}"))["versions"]) == 1
    console.check_access()


def test_no_label_is_lost_or_doubled_and_ten_of_them_retrain(console, client, pool):
    name = "console-existing"
    train(client, name, labelled(60, seed=1))
    page = console.open(f"label/{name}?dataset={pool}&every=10")

    first = console.text_to_label()
    search = console.field("Find or add a label")
    # The second press comes as soon as the next text is shown.
    search.evaluate(
        """search => new MutationObserver((_, observer) => {
            observer.disconnect();
            search.dispatchEvent(new KeyboardEvent("keydown", {key: "2", bubbles: true}));
        }).observe(document.querySelector(".shown"), {subtree: true, characterData: true})"""
    )
    page.keyboard.press("1")
    expect(page.locator(".labelling .last")).to_contain_text("Labelled x")
    second = console.text_to_label()
    search.dispatch_event("keydown", {"key": "2", "repeat": True})
    assert stored(client, name) == [(first, "x")]

    console.lose_next_reply("labels$")
    page.keyboard.press("2")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert console.decide("2") == second
    assert stored(client, name, history=True) == [(first, "x"), (second, "y")]

    console.lose_next_reply("retrain$")
    for _ in range(8):
        console.decide("1" if "x x x" in console.text_to_label() else "2")
    console.button("Try again").click()
    expect(page.get_by_text(re.compile("Version 2 (went|did not go) live"))).to_be_visible()
    jobs = ok(client.get("/v1/jobs"))["data"]
    assert sum(job["name"] == name for job in jobs) == 2
    versions = ok(client.get(f"/v1/models/{name}"))["versions"]
    scores = {v["record"]["data"]["train_rows"]: v["metrics"]["accuracy"] for v in versions}
    console.settle()
    console.unfold("The numbers")
    expect(console.field("Scores by version")).to_contain_text("@2")
    shown = {int(row[1]): shown_number(row[2]) / 100 for row in console.rows("Scores by version")}
    assert shown == pytest.approx(scores, abs=1e-3)
    expect(page.locator(".legend")).to_contain_text("held")

    console.button("Change").last.click()
    assert console.decide("2") == first
    assert stored(client, name)[-1] == (first, "y")
    expect(console.field("Latest labels").locator("td").first).to_have_text(first)
    console.button("Delete").first.click()
    console.answer("Delete the label")
    expect(page.get_by_text("9 texts", exact=True)).to_be_visible()
    assert first not in dict(stored(client, name))


def test_several_labels_are_ticked_and_an_unknown_choice_is_reported(console, client, pool):
    name = "console-several"
    body = {"name": name, "labels": ["x", "y"], "task": "multi_label", "base": "tiny-encoder"}
    assert finish(client, client.post("/v1/classifiers", json=body))["status"] == "succeeded"
    for address, message in (
        ("label/nobody", "nobody"),
        (f"label/{name}?dataset=ds_gone", "ds_gone"),
    ):
        page = console.open(address)
        expect(page.get_by_role("alert")).to_contain_text(message)
    console.open(f"label/{name}")
    expect(page.get_by_text("Choose the texts to label.")).to_be_visible()
    console.choose("Texts", pool)
    console.text_to_label()
    console.field("Find or add a label").focus()

    def ticked():
        return set(page.locator("[aria-checked=true] .name").all_text_contents())

    wanted = ticked() ^ {"x", "z"}
    first = console.decide("1", "z", "ArrowDown", "Enter", "Enter")
    none = console.decide(*(str("xyz".index(label) + 1) for label in ticked()), "Enter")
    assert stored(client, name) == [(first, sorted(wanted)), (none, [])]
    with page.expect_response("**/retrain") as retraining:
        console.button("Retrain now").click()
        console.answer("Add a version")
    assert retraining.value.request.post_data_json == {"dataset": pool, "text_column": "the/text"}
    assert retraining.value.status == 202
