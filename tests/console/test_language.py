"""Looking inside a language model, word arithmetic, and minimal pairs."""

import pytest

from tests.console.driver import MARKUP, shown_number
from tests.support.calls import ok

pytestmark = pytest.mark.services


def test_the_lens_and_heads_then_own_vectors_then_minimal_pairs(console, client):
    page = console.open("language/tiny-gpt2?prompt=a+b&top_k=3")
    console.type("99.0", "Heads to switch off")
    console.type("0.1, 1.0", "Heads to switch off", page.locator(".error"))
    console.field("Logit lens").check()
    console.shows("What each layer would predict if")
    body = {"model": "tiny-gpt2", "prompt": "a b", "top_k": 3}
    heads = [{"layer": 0, "head": 1}, {"layer": 1, "head": 0}]
    ablated = ok(client.post("/v1/next-token", json=body | {"ablate": heads}))["top"]
    whole = ok(client.post("/v1/next-token", json=body))["top"]
    console.unfold("Logits")
    console.shows("raw score")
    for table, at, top in ("Logits", 2, ablated), ("With and without the heads", 3, whole):
        shown = [shown_number(row[at]) for row in console.rows(table)[:3]]
        assert shown == pytest.approx([one["logit"] for one in top], abs=0.006)
    assert console.pictures() == ["The likeliest tokens after each layer"]
    console.check_access()

    console.open('words/tiny-bert?positive=["king","woman"]&negative=["man"]')
    with page.expect_file_chooser() as choosing:
        console.button("Upload a GloVe file").click()
    vectors = b"king 9 8 1\nqueen 9 1 8\nman 1 8 1\nwoman 1 1 8\npear -3 2 2\n"
    choosing.value.set_files({"name": "glove.txt", "mimeType": "text/plain", "buffer": vectors})
    console.shows("Your vectors")
    assert [word for word, _ in console.rows("Nearest words")] == ["queen", "pear"]
    assert console.run_python()["reply"].results[0].neighbors[0].token == "queen"

    console.link("Pairs").click()
    console.shows("Pairs", "h1")
    # A text is less probable than its own beginning, whatever the model.
    pairs = f"good,bad,kind\na b,a b c,short\nc,c d,short\na b c,a b,{MARKUP}\n"
    console.drop({"console-pairs.csv": pairs.encode()})
    console.shows("3 rows")
    console.choose("Model", "tiny-gpt2")
    console.choose("By", "kind")
    console.button("Evaluate").click()
    console.shows("66.7%")
    console.reload()
    assert {row[0]: row[1] for row in console.rows("Groups")} == {"short": "100.0%", MARKUP: "0.0%"}
