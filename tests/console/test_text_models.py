"""Taggers, reranking, the fast stage, and moving and erasing what they were made from."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.driver import MARKUP, shown_number
from tests.support.calls import ok, upload
from tests.support.classifiers import as_csv, classify, labelled, report
from tests.support.server import until
from tests.support.taggers import as_conll, tagged_sentences

pytestmark = pytest.mark.services


def test_from_a_conll_file_to_highlighted_spans_under_another_name(console, client):
    name, text = "console-pets", f"😀👩‍👩‍👧 I saw the Brown Fox in Paris😀. {MARKUP}"
    sentences = tagged_sentences(120)
    page = console.open("train?dataset=null&base=tiny-bert&epochs=6&learning_rate=0.01")
    console.drop({"console-pets.conll": as_conll(sentences).encode()})
    expect(console.field("Kind of model")).to_have_value("tagger")
    first = " ".join(word for word, tag in sentences[0] if tag != "O")
    assert " ".join(page.locator(".shaded").first.locator("mark").all_text_contents()) == first

    # The same rows as doccano saves them, with the spans of some left out.
    rows = ok(client.get(f"/v1/datasets/{console.field('Data set').input_value()}/rows"))["rows"]
    lines = [
        {"text": row["text"], "label": [[s["start"], s["end"], s["label"]] for s in spans]}
        for at, row in enumerate(rows)
        for spans in [json.loads(row["spans"]) if at % 5 else []]
    ]
    lines.append({"text": "a", "label": [[0, 9, "PET"]]})
    console.drop({"console-pets.jsonl": "\n".join(map(json.dumps, lines)).encode()})
    console.shows("101 rows · 2 columns")
    console.type(name, "Name")
    console.button("Train").click()
    console.field("Skip bad rows", console.message("skip_bad_rows")).check()
    console.button("Train again").click()
    console.shows(f"Report of {name}@1")
    mistakes = report(client, name)["mistakes"]
    assert [int(row[-1]) for row in console.rows("Mistakes by text")] == [
        m["row"] for m in mistakes
    ]
    assert mistakes
    console.check_access()

    console.unfold("Options, labels and export")
    archive = console.saved(console.button("Export as a zip"))
    console.choose("Format", "onnx")
    # A conversion takes long, and has tests of its own.
    page.route("**/download?format=onnx", lambda route: route.fulfill(body=b"converted"))
    assert console.saved(console.button("Export as a zip")) == b"converted"
    console.tab("Models")
    console.drop({"pets.zip": archive})
    console.type(f"{name}-moved", "Store it as")
    console.check_access()
    console.button("Upload").click()
    console.link(f"{name}-moved@1").click()
    console.shows(f"it was {name}@1")
    console.link("Try it on your own text").click()
    console.type(text)
    console.reload()
    spans = ok(client.post("/v1/tag", json={"model": name, "inputs": text}))["results"][0]["spans"]
    assert page.locator("mark").all_text_contents() == [span["text"] for span in spans] != []
    assert console.text(".shaded") == text
    assert len(console.run_python()["reply"].results[0].spans) == len(spans)
    console.check_access()


def test_a_fast_stage_on_a_chosen_encoder_is_reported_and_can_be_turned_off(console, client):
    name = "console-fast"
    console.open(f"train/{upload(client, as_csv(labelled(600)))}?name={name}&method=head")
    console.unfold("Encoder and speed")
    console.field("Add a fast stage").check()
    console.field("Try several encoders, and take the best").check()
    console.type("tiny-encoder\ntiny-bert", "Encoders to try")
    console.button("Train").click()
    console.shows("Texts that it answers")
    trials = report(client, name)["base_choice"]["trials"]
    assert [(row[0], row[1].lower()) for row in console.rows("Encoders tried")] == [
        (trial["base"], trial["status"]) for trial in trials
    ]

    console.link("Try it on your own text").click()
    text = labelled(1)[0]["text"]
    console.type(text)
    assert classify(client, name, text)[0]["stage"] == "fast"
    console.shows("By the fast stage")
    console.field("Let the fast stage answer").uncheck()
    console.shows("By the encoder")
    console.open(f"models/{name}")
    console.unfold("How it runs")
    console.shows(ok(client.get(f"/v1/models/{name}"))["execution"]["attention"])
    console.check_access()


def test_documents_are_reranked_and_the_relevant_label_is_asked_for(console, client):
    documents = ["the quick brown fox", MARKUP, "paris is in france"]
    console.open("rerank/tiny-sentiment?query=a+fox")
    console.type("\n\n".join(documents), "Documents")
    console.type("POSITIVE", "Label", console.message("which label"))
    console.shows("Most relevant first")
    console.choose("Model", "tiny-reranker")
    console.reload()
    body = {"model": "tiny-reranker", "query": "a fox", "documents": documents}
    results = ok(client.post("/v1/rerank", json=body))["results"]
    assert [(text, shown_number(score)) for text, _, score in console.rows("Ranking")] == [
        (documents[one["index"]], pytest.approx(one["relevance_score"], rel=0.01))
        for one in results
    ]
    assert console.run_python()["reply"].results[0].index == results[0]["index"]
    console.check_access()


def test_a_text_is_found_and_erased_and_the_browser_keeps_none_of_it(console, client):
    planted = "zebulon.quaggleworth"
    page = console.open(f"classify/tiny-sentiment?text={planted}")
    console.open("data?dataset=null")
    console.drop({"console-mail.csv": f"text\nfrom {planted}\nhello\nthanks\n".encode()})
    console.shows("3 rows · 1 column")
    dataset = console.field("Data set").input_value()
    assert planted in console.stored()

    console.link("Team").click()
    console.tab("Erase")
    entries = page.evaluate("navigation.entries().length")
    console.type(planted, "Texts that hold")
    console.button("Find them").click()
    console.shows("Would be erased: 1 text")
    console.unfold("Read the rows")
    console.shows(f"from {planted}", "[aria-label=Rows]")
    assert ok(client.get(f"/v1/datasets/{dataset}"))["rows"] == 3
    console.check_access()
    console.lose_next_reply("erasures$")
    console.button("Erase them").click()
    console.answer("Erase")
    console.button("Try again").click()
    console.answer("Erase")
    console.shows("Erased: 1 text")
    expect(console.field("Texts that hold")).to_have_value("")
    assert ok(client.get(f"/v1/datasets/{dataset}"))["rows"] == 2
    addresses = page.evaluate("navigation.entries().map(entry => entry.url)")[entries - 1 :]
    assert planted not in console.stored() + page.content() + "".join(addresses)
    console.reload()
    console.shows("console-mail.csv", "[aria-label=Places]")
    console.tab("History")
    console.shows("Erase texts")

    # A file goes when its data set is deleted elsewhere.
    console.drop({"console-gone.csv": f"text\n{planted}\nhello\n".encode()})
    console.shows("2 rows · 1 column")
    assert planted in console.stored()
    client.delete(f"/v1/datasets/{console.field('Data set').input_value()}")
    console.tab("Jobs")
    console.reload()
    until(lambda: planted not in console.stored(), 30)


def test_a_dropped_folder_is_refused_beside_labels_start_form(console, tmp_path):
    page = console.open("label?dataset=inbox.csv")
    console.shows("This is an example")
    (tmp_path / "a.csv").write_text("a\n1\n")
    browser = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 300, "data": dragged})
    console.shows("This is a folder.")
    console.check_access()
