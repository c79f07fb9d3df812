import json
import math
import random
from itertools import count

import pytest

from tests.support.calls import finish, ok, refusal, upload
from tests.support.server import until

SAM = "I am Sam\nSam I am\nI do not like green eggs and ham\n"
SMALL = {"width": 32, "layers": 1, "context": 32, "epochs": 1}
NUMBERS = count()


def story(lines, seed=0):
    draw = random.Random(seed)
    parts = (
        ["the miller", "a heron", "her brother", "no sailor", "each child", "the café"],
        ["watches", "follows", "forgets", "paints", "finds", "leaves"],
        ["the river", "a boat", "the old wheel", "every stone", "the bridge"],
        ["at dawn.", "in May.", "again.", "by night.", "for now.", "today."],
    )
    return "".join(" ".join(map(draw.choice, parts)) + "\n" for _ in range(lines))


def pairs(rows):
    lines = (
        json.dumps({"input": line, "output": line.upper()}) for line in story(rows).split("\n")
    )
    return "\n".join(list(lines)[:rows])


@pytest.fixture(scope="module")
def text(client):
    return upload(client, story(300), format="text")


def submit(client, dataset, method, **options):
    request = {"name": f"lm-{next(NUMBERS)}", "dataset": dataset, "method": method} | options
    return client.post("/v1/language-models", json=request)


def train(client, dataset, method, **options):
    job = finish(client, submit(client, dataset, method, **options))
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def codes(reply):
    return {notice["code"] for notice in reply["notices"]}


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("ngram", {}),
        ("lstm", SMALL),
        ("scratch", SMALL),
        ("finetune", {"base": "tiny-gpt2", "epochs": 0.2}),
    ],
)
def test_every_kind_is_served_and_scores_its_test_text_as_it_reported(
    client, text, method, options
):
    result = train(client, text, method, **options)
    model, metrics = result["model"], result["metrics"]
    whole = story(300)
    held_out = whole[whole.rindex("\n", 0, round(0.95 * len(whole))) + 1 :]
    assert metrics["bytes"] == len(held_out.encode())

    [scored] = ok(client.post("/v1/score", json={"model": model, "inputs": held_out}))["results"]
    assert scored["perplexity"] == pytest.approx(metrics["perplexity"], rel=1e-4)
    bits = -scored["logprob"] / math.log(2)
    assert bits / metrics["bytes"] == pytest.approx(metrics["bits_per_byte"], rel=1e-4)

    asked = {"model": model, "prompt": "the miller", "full": True}
    following = ok(client.post("/v1/next-token", json=asked))
    assert sum(map(math.exp, following["logprobs"])) == pytest.approx(1, abs=1e-4)
    asked = {"model": model, "context": "the miller", "candidates": [" finds", " a boat"]}
    ranked = ok(client.post("/v1/rank", json=asked))["results"]
    assert sum(one["share"] for one in ranked) == pytest.approx(1)
    asked = {"model": model, "prompt": "the miller", "max_tokens": 1, "temperature": 0}
    [choice] = ok(client.post("/v1/completions", json=asked))["choices"]
    assert choice["text"] == bytes(following["top"][0]["bytes"]).decode(errors="replace")

    report = ok(client.get(f"/v1/models/{model}/report"))
    assert report["data"]["sha256"] == ok(client.get(f"/v1/datasets/{text}"))["sha256"]
    assert (report["base"] is None) == (method != "finetune")
    assert (report["history"] is None) == (method == "ngram")


def test_a_learning_curve_can_be_drawn(client, text):
    model = train(client, text, "lstm", **SMALL)["model"]
    picture = client.get(f"/v1/models/{model}/report", headers={"Accept": "image/svg+xml"})
    assert (picture.status_code, picture.headers["content-type"][:13]) == (200, "image/svg+xml")


def test_plain_bigrams_give_the_textbooks_numbers_and_null_for_the_impossible(client):
    # Jurafsky and Martin's example in their chapter on n-grams.
    options = {"tokens": "word", "order": 2, "smoothing": "none", "documents": "rows"}
    result = train(client, upload(client, SAM, format="text"), "ngram", **options)
    assert result["metrics"]["perplexity"] is None
    assert codes(result) == {"nothing_held_out"}
    asked = {"model": result["model"], "inputs": ["I am Sam", "I ham"]}
    possible, impossible = ok(client.post("/v1/score", json=asked))["results"]
    probabilities = [math.exp(token["logprob"]) for token in possible["tokens"]]
    assert probabilities == pytest.approx([2 / 3, 2 / 3, 1 / 2])
    assert (impossible["logprob"], impossible["perplexity"]) == (None, None)


def test_an_impossible_test_text_has_null_metrics_and_a_notice(client, text):
    test = upload(client, "quite other words\n", format="text")
    result = train(client, text, "ngram", smoothing="none", test_dataset=test)
    assert (result["metrics"]["bits_per_byte"], result["metrics"]["bytes"]) == (None, 18)
    assert result["metrics"]["impossible_tokens"] > 0
    assert "zero_probability" in codes(result)


def test_an_encoder_learns_masked_words_and_then_fills_masks(client, text):
    result = train(client, text, "finetune", base="tiny-bert", epochs=0.2)
    assert ok(client.get(f"/v1/models/{result['model']}"))["kind"] == "masked_lm"
    assert "pseudo_likelihood" in codes(result)
    asked = {"model": result["model"], "inputs": "the [MASK] finds a boat"}
    assert len(ok(client.post("/v1/fill-mask", json=asked))["results"][0]["masks"]) == 1


def test_pairs_teach_a_decoder_to_answer_a_bare_prompt(client):
    names = {"one": "the first of them all", "two": "the second in the row", "six": "half a dozen"}
    rows = [{"input": word, "output": name} for word, name in names.items()]
    dataset = upload(client, json.dumps(rows * 8))
    result = train(client, dataset, "scratch", **SMALL | {"epochs": 40, "learning_rate": 0.01})
    asked = {"model": result["model"], "prompt": "two", "temperature": 0}
    [choice] = ok(client.post("/v1/completions", json=asked))["choices"]
    assert (choice["text"], choice["finish_reason"]) == (names["two"], "stop")


def test_a_pretrained_decoder_takes_pairs_too(client):
    result = train(client, upload(client, pairs(40)), "finetune", base="tiny-gpt2", epochs=1)
    assert 0 <= result["metrics"]["bleu"] <= 100
    assert "version:" in result["metrics"]["bleu_signature"]


def test_a_version_goes_live_as_promote_says(client, text):
    def live_after(dataset=text, **options):
        result = train(client, dataset, "ngram", name="contested", **options)
        return ok(client.get("/v1/models/contested"))["version"], result["promotion"]

    assert live_after(order=2, test_fraction=0.2, promote="never")[0] == 1
    version, promotion = live_after(order=1)
    assert version == 1
    assert promotion["new_score"] > promotion["live_score"]
    assert live_after(order=4, promote="never")[0] == 1
    assert live_after(order=1, promote="always")[0] == 4
    assert live_after(order=3)[0] == 5
    # Its own test text is in the live version's training text, so only the live version's counts.
    version, promotion = live_after(upload(client, story(100), format="text"))
    assert version == 5 and promotion["new_score"] > promotion["live_score"]


def test_a_diverging_job_gives_advice_and_leaves_the_live_version(client, text):
    name = train(client, text, "ngram")["model"]
    job = finish(client, submit(client, text, "lstm", name=name, learning_rate=900, **SMALL))
    assert (job["status"], job["error"]["code"]) == ("failed", "diverged")
    assert len(ok(client.get(f"/v1/models/{name}"))["versions"]) == 1


@pytest.mark.parametrize(
    ("method", "options", "status", "words"),
    [
        ("markov", {}, 422, "method"),
        ("ngram", {"epochs": 2}, 422, "epochs"),
        ("ngram", {"k": 1}, 422, "add_k"),
        ("ngram", {"processes": 2}, 422, "processes"),
        ("ngram", {"processes": 2, "shard": True}, 422, "ngram` cannot be sharded"),
        ("ngram", {"order": 10**6}, 422, "order"),
        ("ngram", {"text_column": "body"}, 422, "body"),
        ("ngram", {"test_dataset": "nowhere"}, 404, "nowhere"),
        ("ngram", {"name": "gpt2"}, 409, "built-in"),
        ("lstm", {"base": "gpt2"}, 422, "finetune"),
        ("scratch", {"vocabulary_size": 100}, 422, "259"),
        ("finetune", {"base": "tiny-sentiment"}, 422, "classifier"),
        ("finetune", {"base": "nothing"}, 404, "nothing"),
    ],
)
def test_bad_options_are_refused_before_queueing(client, text, method, options, status, words):
    assert words in refusal(submit(client, text, method, **options), status)["message"]


@pytest.mark.parametrize(
    ("content", "method", "options", "words"),
    [
        ("input,output\na,b\nc,\nd,e\n", "scratch", {}, "row 2"),
        ("input,output\na,b\nc,d\n", "ngram", {}, "decoder"),
        ("input,output\na,b\nc,d\n", "finetune", {"base": "tiny-bert"}, "decoder"),
        ("id,text\n1,\n2, \n", "ngram", {}, "no text"),
        ("id,body\n1,a\n2,b\n", "ngram", {}, "body"),
    ],
)
def test_bad_data_is_refused_before_queueing(client, content, method, options, words):
    dataset = upload(client, content, format="csv")
    assert words in refusal(submit(client, dataset, method, **options))["message"]


def test_a_running_job_reports_progress_and_can_be_cancelled(client, text):
    job = ok(submit(client, text, "lstm", **SMALL | {"epochs": 1000}), 202)

    def progress():
        return (ok(client.get(f"/v1/jobs/{job['id']}"))["progress"] or {}).get("loss")

    assert until(progress, 60) > 0
    ok(client.post(f"/v1/jobs/{job['id']}/cancel"))
    assert finish(client, job)["status"] == "cancelled"
