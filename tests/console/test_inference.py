"""Classify, Language and Attention."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.driver import shown_number
from tests.support.calls import ok
from tests.support.classifiers import classify

pytestmark = pytest.mark.services

# Quotes and expansions for the shell, an escape for Python, and a character of two UTF-16 units.
AWKWARD = 'it\'s 😀 "$HOME" `a` \\n <b>'


def test_classify_shades_for_any_label_and_answers_a_long_text(console, client):
    page = console.open("classify/tiny-multilabel?text_pair=+")
    console.type(AWKWARD)
    console.choose("Shade for", "fear")
    console.reload()
    [result] = classify(client, "tiny-multilabel", AWKWARD, explain=True, explain_label="fear")
    names, values = (page.locator(f".bar .{part}").all_inner_texts() for part in ("name", "value"))
    shown = {name: shown_number(value) / 100 for name, value in zip(names, values, strict=True)}
    assert shown == pytest.approx(result["probs"], abs=1e-3)
    against = [word["word"] for word in result["explanation"] if word["contribution"] < 0]
    assert page.locator("mark.against").all_text_contents() == against
    console.shows("A label is given from 50.0%.")
    [by_curl] = json.loads(console.run_curl())["results"]
    [by_python] = console.run_python()["reply"].results
    assert [word["word"] for word in by_curl["explanation"]] == AWKWARD.split()
    assert [word.word for word in by_python.explanation] == AWKWARD.split()
    console.check_access()

    console.type("word " * 1100)
    console.choose("Overflow", "window", console.message("overflow"))
    console.shows("An explanation covers at most")
    expect(page.locator(".answer")).to_be_visible()


def test_language_follows_token_ids_and_keeps_the_rest_when_a_call_fails(console, client):
    page = console.open("language/tiny-gpt2")
    console.type("a 😀 <b>")
    assert page.locator("mark").all_text_contents() == ["a", "😀", "<b>"]
    console.unfold("The numbers")
    body = {"model": "tiny-gpt2", "prompt": "a 😀 <b>", "append_ids": []}
    console.field("Next tokens").get_by_role("button").first.focus()
    for _ in range(2):
        body["append_ids"].append(ok(client.post("/v1/next-token", json=body))["top"][0]["id"])
        page.keyboard.press("Enter")
        console.settle()
    expect(console.field("Surprisal of each word")).to_be_visible()
    console.reload()
    top = ok(client.post("/v1/next-token", json=body))["top"]
    assert [token.id for token in console.run_python()["reply"].top] == [one["id"] for one in top]
    assert b"<svg" in console.saved(console.button("SVG", console.field("Save surprisal")))
    console.check_access()

    console.type("word " * 100)
    expect(page.get_by_role("alert")).to_have_count(0)
    console.unfold("More options for the next token")
    console.choose("Overflow", "error", console.field("Inputs"))
    expect(console.field("Overflow", console.message("overflow"))).to_be_visible()
    expect(page.locator("mark")).to_have_count(100)


def test_attention_finds_the_head_that_joins_two_tokens(console, client):
    page = console.open("attention/tiny-bert?text=a+<b>&text_pair=c+d")
    body = {"model": "tiny-bert", "text": "a <b>", "text_pair": "c d"}
    reply = ok(client.post("/v1/attention", json=body))
    maps, second = np.array(reply["attention"]), reply["pair_start"]
    page.get_by_role("radio", name="Layer 0, head 0").press("ArrowDown")
    expect(page.get_by_role("heading", name="Layer 1, head 0")).to_be_visible()
    console.field("Tokens").get_by_role("button").first.press("ArrowDown")
    page.keyboard.press("Enter")
    page.get_by_label("attends most to").select_option("3")
    console.reload()

    layer, head = np.unravel_index(maps[:, :, 1, 3].argmax(), maps.shape[:2])
    expect(page.get_by_role("heading", name=f"Layer {layer}, head {head}")).to_be_visible()
    shades = page.locator(".keys .token").evaluate_all(
        "keys => keys.map(key => Number(key.style.getPropertyValue('--strength')))"
    )
    assert shades == pytest.approx(maps[layer, head, 1], abs=1e-6)
    assert np.allclose(console.run_python()["reply"].attention, maps, atol=1e-6)
    png = console.saved(console.button("PNG", console.field("Save attention")))
    assert png.startswith(b"\x89PNG")
    console.check_access()
    console.field("Show").select_option(label="First to second")
    lines = int((maps[layer, head, :second, second:] >= 0.01).sum())
    expect(page.locator(".strands path")).to_have_count(lines)
