import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.driver import MARKUP, shown_number
from tests.support.calls import ok, upload
from tests.support.classifiers import as_csv, classify, labelled

pytestmark = pytest.mark.services

# Quotes and expansions for the shell, an escape for Python, and a character of two UTF-16 units.
AWKWARD = 'it\'s 😀 "$HOME" `a` \\n <b>'


def test_data_shows_a_files_columns_notices_and_distribution(console, tmp_path, monkeypatch):
    page = console.open("data")
    assert console.rows("Columns")[0][:2] == ["price", "integer"]
    assert console.pictures() == ["The distribution of price"]

    name = f"it's $HOME {MARKUP}.csv"
    sizes = [*range(1, 40), "unknown"]
    content = as_csv([{MARKUP: size, "kind": MARKUP} for size in sizes]).encode()
    console.upload(name, content)
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    assert console.rows("Columns")[0][:5] == [MARKUP, "integer", "1", "39", "20"]
    expect(console.field("Notices")).to_contain_text("unknown")
    console.button("kind").click()
    console.settle()
    assert console.pictures() == ["The distribution of kind"]
    with page.expect_download() as saving:
        console.button("PNG").click()
    assert saving.value.path().read_bytes().startswith(b"\x89PNG")

    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(content)
    assert json.loads(console.run_curl())["name"] == name
    variables = console.run_python()
    assert variables["dataset"].rows == 40
    assert b"<svg" in variables["svg"]


def test_a_dropped_file_that_is_refused_can_be_read_with_an_option(console):
    page = console.open("data")
    console.refusals = {422}
    content = list("town,size\nMálaga,1\nKöln,2\n".encode("latin-1"))
    dropped = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(bytes)], "towns.csv"));
            return transfer;
        }""",
        content,
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.get_by_role("alert")).to_contain_text("encoding")
    page.get_by_text("How to read the file").click()
    console.field("Encoding").fill("latin-1")
    page.keyboard.press("Tab")
    console.settle()
    assert console.rows("First rows") == [["Málaga", "1"], ["Köln", "2"]]
    console.field("As text").fill("town\nsize")
    page.keyboard.press("Tab")
    console.settle()
    assert [row[1] for row in console.rows("Columns")] == ["text", "text"]


def test_regress_shows_the_least_squares_estimates_and_warns(console, client):
    x = np.arange(20.0)
    y = 3 - 2 * x + np.sin(x)
    rows = [{"y": b, MARKUP: a, "twice": 2 * a} for a, b in zip(x, y, strict=True)]
    page = console.open(f"regress/{upload(client, as_csv(rows))}")
    shown = {term: shown_number(estimate) for term, estimate, *_ in console.rows("Coefficients")}
    slope, intercept = np.polyfit(x, y, 1)
    assert shown == pytest.approx({"(Intercept)": intercept, MARKUP: slope}, rel=1e-3)
    assert len(console.pictures()) == 3
    assert console.run_python()["fit"].n == json.loads(console.run_curl())["n"] == 20

    console.field("twice").check()
    expect(console.field("Notices")).to_contain_text("twice")
    console.field("twice").uncheck()
    console.field(MARKUP).uncheck()
    expect(page.get_by_text("Tick at least one predictor.")).to_be_visible()


def test_regress_matches_the_family_to_the_response_and_stores_one_version(console, client):
    page = console.open("regress")
    assert [row[0] for row in console.rows("Coefficients")][1:] == ["area", "rooms", "age"]
    console.field("Response").select_option("sold_fast")
    expect(console.field("Family")).to_have_value("binomial")
    console.settle()
    console.field("Cross-validate").check()
    console.settle()
    console.field("Ridge penalty").check()
    console.settle()
    page.get_by_text("Keep this fit").click()
    console.field("Name").fill("console-houses")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Stored as console-houses@1.")).to_be_visible()
    console.settle()
    wanted = {"The decision boundary", "ROC curves", "The coefficients over λ"}
    assert wanted <= set(console.pictures())
    assert len(ok(client.get("/v1/models/console-houses"))["versions"]) == 1


def start_training(console, client, rows, name, method):
    page = console.open(f"train/{upload(client, as_csv(rows))}")
    page.get_by_text("More options").click()
    console.field("Name").fill(name)
    console.field("Base model").select_option("tiny-encoder")
    console.field("Method").select_option(method)
    return page


def test_train_reports_mistakes_promotes_and_rolls_back(console, client):
    names = {"x": MARKUP, "y": "y"}
    rows = [row | {"label": names[row["label"]]} for row in labelled(80)]
    rows[0]["label"] = "y"
    page = start_training(console, client, rows, "console-cues", "head")
    console.field("Go live").select_option("never")
    console.button("Train").click()
    expect(page.get_by_role("heading", name="Report of console-cues@1")).to_be_visible()
    console.settle()
    assert console.rows("Worst mistakes")[0] == ["1", rows[0]["text"], "y", MARKUP]
    assert "The confusion matrix" in console.pictures()

    assert console.run_python()["job"].result["version"] == 2
    page.get_by_role("link", name="Classify").click()
    page.get_by_role("link", name="Train", exact=True).click()
    for action, live in (("Promote 2", 2), ("Roll back to 1", 1)):
        console.button(action).click()
        console.settle()
        assert ok(client.get("/v1/models/console-cues"))["version"] == live

    page.get_by_role("link", name="Try console-cues on your own text").click()
    expect(console.field("Model")).to_have_value("console-cues")
    console.type("a x x x b c d e")
    expect(page.locator(".answer")).to_have_text(MARKUP)


def test_train_takes_label_names_and_safeguards_and_classify_explains_them(console, client):
    texts = [{"text": row["text"]} for row in labelled(20)]
    page = start_training(console, client, texts, "console-guarded", "head")
    console.field("Label names").fill("x: x x x\ny")
    console.button("Train").click()
    expect(page.get_by_text("so it has no score")).to_be_visible()
    assert console.rows("Versions")[0][4] == "Not measured"

    console.open(f"train/{upload(client, as_csv(labelled(200)))}")
    page.get_by_text("Off-topic texts, and a target").click()
    console.field("Off-topic texts").select_option("on")
    console.field("On-topic texts given up, %").fill("7")
    console.field("Target").select_option("false_positive_rate")
    console.field("Of the label").fill("x")
    console.field("Value, %").fill("10")
    console.field("Go live").select_option("always")
    console.button("Train").click()
    expect(console.field("What the target costs")).to_be_visible()
    report = ok(client.get("/v1/models/console-guarded/report"))
    assert (report["off_topic"]["rate"], report["target"]["value"]) == (0.07, 0.1)

    console.open("classify/console-guarded")
    console.type("q?! 7")
    expect(page.locator(".answer")).to_have_text("Off topic")
    expect(page.get_by_text("unlike those that the model was trained on")).to_be_visible()


def test_a_job_shows_its_loss_outlives_the_page_and_can_be_cancelled(console, client):
    page = start_training(console, client, labelled(40), "console-endless", "finetune")
    console.field("Epochs").fill("10000")
    # Early stopping would end the job before it could be cancelled.
    page.route(
        "**/v1/classifiers",
        lambda route: route.continue_(
            post_data=route.request.post_data_json | {"early_stopping": False}
        ),
    )
    with page.expect_response("**/v1/classifiers") as started:
        console.button("Train").click()
    job = f"/v1/jobs/{started.value.json()['id']}"
    try:
        expect(page.get_by_role("img", name="Training loss")).to_be_visible()
        page.reload()
        console.button("Cancel").click()
        expect(page.get_by_role("heading", name="Cancelled: console-endless")).to_be_visible()
        assert ok(client.get(job))["status"] == "cancelled"
        expect(console.button("Train")).to_be_enabled()
    finally:
        client.post(f"{job}/cancel")


def test_classify_shows_the_probabilities_and_shades_each_word(console, client):
    console.refusals = {422}  # the example is longer than a tiny model's context
    page = console.open("classify/tiny-sentiment")
    console.type(AWKWARD)
    [result] = classify(client, "tiny-sentiment", AWKWARD, explain=True)
    names, values = (page.locator(f".bar .{part}").all_inner_texts() for part in ("name", "value"))
    shown = {name: shown_number(value) / 100 for name, value in zip(names, values, strict=True)}
    assert shown == pytest.approx(result["probs"], abs=1e-3)
    assert page.locator("mark").all_text_contents() == AWKWARD.split()
    against = [word["word"] for word in result["explanation"] if word["contribution"] < 0]
    assert page.locator("mark.against").all_text_contents() == against

    [by_curl] = json.loads(console.run_curl())["results"]
    [by_python] = console.run_python()["reply"].results
    assert [word["word"] for word in by_curl["explanation"]] == AWKWARD.split()
    assert [word.word for word in by_python.explanation] == AWKWARD.split()

    console.type("word " * 100)
    expect(page.get_by_role("alert")).to_contain_text("64")
    console.type("")
    expect(page.get_by_text("Type a text")).to_be_visible()


def test_language_continues_from_a_token_chosen_by_keyboard(console, client):
    console.refusals = {422}
    page = console.open("language/tiny-gpt2")
    text = "a 😀 <b>"
    console.type(text)
    assert page.locator("mark").all_text_contents() == text.split()
    top = ok(client.post("/v1/next-token", json={"model": "tiny-gpt2", "prompt": text}))["top"]
    assert [token.id for token in console.run_python()["reply"].top] == [t["id"] for t in top]
    assert console.run_curl().count(b'"model":"tiny-gpt2"') == 2

    tokens = console.field("Next tokens").get_by_role("button")
    whole = [at for at, token in enumerate(top) if not token["token"].startswith("bytes:")]
    assert [at for at, token in enumerate(tokens.all()) if token.is_enabled()] == whole
    tokens.nth(whole[0]).press("Enter")
    expect(console.field("Text")).to_have_value(text + top[whole[0]]["token"])
    console.settle()
    expect(page.locator(".bars :focus")).to_have_count(1)
    console.button("Take back a token").click()
    expect(console.field("Text")).to_have_value(text)
    console.type("")
    expect(tokens).to_have_count(10)


def test_attention_draws_the_head_chosen_by_keyboard_for_a_pair(console, client):
    console.refusals = {422}
    page = console.open("attention/tiny-bert")
    console.type("a <b>")
    console.type("c d", "Second text")
    body = {"model": "tiny-bert", "text": "a <b>", "text_pair": "c d"}
    reply = ok(client.post("/v1/attention", json=body))
    maps, second = np.array(reply["attention"]), reply["pair_start"]
    expect(page.get_by_role("radio")).to_have_count(maps.shape[0] * maps.shape[1])

    page.get_by_role("radio", name="Layer 0, head 0").press("ArrowDown")
    expect(page.get_by_role("heading", name="Layer 1, head 0")).to_be_visible()
    tokens = console.field("Tokens").get_by_role("button")
    assert tokens.all_text_contents() == [token["token"] for token in reply["tokens"]]
    tokens.first.press("ArrowDown")
    shades = page.locator(".keys .token").evaluate_all(
        "keys => keys.map(key => Number(key.style.getPropertyValue('--strength')))"
    )
    assert shades == pytest.approx(maps[1, 0, 1], abs=1e-6)
    assert np.allclose(console.run_python()["reply"].attention[0][0], maps[1, 0], atol=1e-6)
    assert np.allclose(json.loads(console.run_curl())["attention"][0][0], maps[1, 0], atol=1e-6)

    console.field("Show").select_option(label="First to second")
    lines = int((maps[1, 0, :second, second:] >= 0.01).sum())
    expect(page.locator(".strands path")).to_have_count(lines)


@pytest.mark.pretrained
def test_every_view_starts_with_a_working_example_that_fits_a_phone(console):
    console.page.set_viewport_size({"width": 340, "height": 700})
    examples = {
        "data": "example-houses.csv",
        "regress": r"price ~ area \+ rooms \+ age",
        "train": "Press Train",
        "label": "example-inbox.csv",
        "classify": "POSITIVE",
        "watch": "Traffic|Monitoring is off|No prediction",
        "language": "␣tea",
        "attention": "“it” attends to “river”",
    }
    for view, shown in examples.items():
        page = console.open(view)
        expect(console.field("Results")).to_contain_text(re.compile(shown))
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(page.get_by_role("group", name="Python")).to_be_visible()
        assert console.overflow() == 0, view
