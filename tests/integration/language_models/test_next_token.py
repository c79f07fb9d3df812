import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.numpy import load

from tests.support.calls import finish, ok, refusal, upload
from tests.support.oracles import CAUSAL, approx, causal, tokens_read

PROMPT = "The quick brown fox jumps over"


def ask(client, model="tiny-gpt2", prompt=PROMPT, **options):
    return ok(client.post("/v1/next-token", json={"model": model, "prompt": prompt, **options}))


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("model", CAUSAL)
def test_the_distribution_is_that_of_transformers(client, tiny, model, bos):
    oracle = causal(tiny[model])
    expected = oracle.logprobs(oracle.start * bos + oracle.ids(PROMPT))[-1]
    reply = ask(client, model, bos=bos, full=True, top_k=5)
    assert reply["logprobs"] == approx(expected.tolist(), abs=1e-4)
    assert [one["id"] for one in reply["top"]] == expected.topk(5).indices.tolist()
    assert [one["prob"] for one in reply["top"]] == approx(expected.topk(5).values.exp(), abs=1e-5)
    assert reply["entropy_bits"] == approx(-(expected.exp() @ expected) / math.log(2), abs=1e-4)


def test_temperature_and_top_p_are_those_of_transformers(client, tiny):
    from transformers import TopPLogitsWarper

    oracle = causal(tiny["tiny-gpt2"])
    raw = oracle.logprobs(oracle.start + oracle.ids(PROMPT))[-1:]
    expected = TopPLogitsWarper(0.6)(None, raw / 0.5).log_softmax(-1)[0]
    reply = ask(client, temperature=0.5, top_p=0.6, full=True, top_k=1000)
    assert reply["logprobs"] == [
        None if value == -math.inf else approx(value, abs=1e-4) for value in expected.tolist()
    ]
    assert len(reply["top"]) == expected.isfinite().sum()


def test_a_temperature_of_zero_leaves_one_token(client):
    [best] = ask(client, temperature=0, candidates=[" zebra"])["top"]
    assert (best["id"], best["prob"]) == (ask(client)["top"][0]["id"], 1)


@pytest.mark.parametrize("temperature", [1, 0.7])
@pytest.mark.parametrize("model", CAUSAL)
def test_a_candidate_has_the_probability_of_all_its_tokens(client, tiny, model, temperature):
    oracle, texts = causal(tiny[model]), [" the", " the lazy dog", "ing", " zebra"]
    before = oracle.start + oracle.ids(PROMPT)
    reply = ask(client, model, candidates=texts, temperature=temperature)
    for text, candidate in zip(texts, reply["candidates"], strict=True):
        ids = oracle.ids(text)
        rows = (oracle.logprobs(before + ids)[len(before) - 1 : -1] / temperature).log_softmax(-1)
        assert candidate["ids"] == ids
        assert candidate["logprob"] == approx(rows[range(len(ids)), ids].sum(), abs=1e-3)


def test_the_binary_reply_holds_the_same_numbers(client):
    body = {"model": "tiny-gpt2", "prompt": PROMPT}
    accept = {"Accept": "application/octet-stream"}
    arrays = load(client.post("/v1/next-token", json=body, headers=accept).content)
    reply = ask(client, full=True)
    assert np.array_equal(arrays["logprobs"], np.array(reply["logprobs"], np.float32))
    assert json.loads(arrays["json"].tobytes())["top"] == reply["top"]


@pytest.mark.parametrize("model", CAUSAL)
def test_cached_prefixes_change_no_number(client, tiny, model):
    oracle, text = causal(tiny[model]), "we saw a cat and a dog on the mat with paris"
    lengths = [*range(12, len(text), 2), 30, 21, len(text), 14]
    for length in lengths:
        expected = oracle.logprobs(oracle.start + oracle.ids(text[:length]))[-1].tolist()
        assert ask(client, model, text[:length], full=True)["logprobs"] == approx(
            expected, abs=1e-4
        )


def test_a_prompt_that_grows_runs_only_its_new_tokens(client):
    prompt = "one two three" + " hello world" * 20
    ask(client, prompt=prompt)
    before = tokens_read(client)
    ask(client, prompt=prompt + " yes")
    assert tokens_read(client) - before <= 3


def test_a_short_prompt_is_answered_alike_among_longer_ones_and_a_bad_one(client, tiny):
    oracle = causal(tiny["tiny-llama"])
    prompts = ["This is", *(f"{n} " + "very " * 5 * n + "good" for n in range(1, 7)), "a " * 99]

    def post(prompt):
        body = {"model": "tiny-llama", "prompt": prompt, "full": True}
        return client.post("/v1/next-token", json=body)

    with ThreadPoolExecutor(8) as threads:
        *good, bad = threads.map(post, prompts)
    assert refusal(bad)["code"] == "context_length_exceeded"
    for prompt, response in zip(prompts, good, strict=False):
        expected = oracle.logprobs(oracle.start + oracle.ids(prompt))[-1].tolist()
        assert ok(response)["logprobs"] == approx(expected, abs=1e-4)


def test_no_space_is_added_or_stripped(client, tiny):
    oracle = causal(tiny["tiny-gpt2"])
    for prompt in ("Pears", " Pears", "Pears "):
        reply = ask(client, prompt=prompt)
        assert [token["id"] for token in reply["tokens"]] == oracle.ids(prompt)
        assert "".join(token["token"] for token in reply["tokens"]) == prompt
        assert [one["code"] for one in reply["notices"]] == ["trailing_space"] * (prompt[-1] == " ")


@pytest.mark.parametrize("bos", [True, False])
def test_an_empty_prompt_is_the_start_of_a_document(client, tiny, bos):
    oracle = causal(tiny["tiny-gpt2"])
    expected = oracle.logprobs(oracle.start)[-1].tolist()
    assert ask(client, prompt="", bos=bos, full=True)["logprobs"] == approx(expected, abs=1e-4)


def test_a_long_prompt_is_refused_or_keeps_its_end(client, tiny):
    oracle, prompt = causal(tiny["tiny-gpt2"]), " the" * 70 + " cat"
    error = refusal(client.post("/v1/next-token", json={"model": "tiny-gpt2", "prompt": prompt}))
    assert "72" in error["message"] and "64" in error["message"]
    reply = ask(client, prompt=prompt, overflow="truncate", full=True)
    expected = oracle.logprobs(oracle.start + oracle.ids(prompt)[-63:])[-1].tolist()
    assert reply["truncated"] and reply["logprobs"] == approx(expected, abs=1e-4)
    assert reply["tokens"][-1]["end"] == len(prompt)


def test_top_words_are_whole_words_with_their_endings_counted(client, tiny):
    oracle = causal(tiny["tiny-gpt2"])
    before = oracle.start + oracle.ids(PROMPT)
    tokens = ok(client.get("/v1/models/tiny-gpt2/vocabulary"))["tokens"]
    ends = torch.tensor(
        [not (t.isalnum() or t == "'" or t.startswith("bytes:")) for t in tokens], dtype=torch.bool
    )

    def logprob(ids):
        ending = oracle.logprobs(before + ids)[-1][ends].logsumexp(0).item()
        return sum(oracle.following(before, ids)) + ending

    singles = [[id_] for id_, t in enumerate(tokens) if t[0] == " " and t[1:].isalnum()]
    expected = sorted(singles, key=logprob, reverse=True)[:5]
    words = ask(client, top_words=5)["top_words"]
    assert [word["ids"] for word in words] == expected
    assert [word["logprob"] for word in words] == approx(list(map(logprob, expected)), abs=1e-4)
    assert all(word["text"] == " " + word["word"] for word in words)


@pytest.mark.pretrained
def test_gpt2_suggests_words_of_several_tokens(client):
    reply = ask(client, "gpt2", "She ordered a", top_words=3, word_prefix="capp")
    assert reply["top_words"][0]["word"] == "cappuccino"
    assert len(reply["top_words"][0]["ids"]) > 1 and len(reply["revision"]) == 40
    words = [word["word"] for word in ask(client, "gpt2", "I really", top_words=5)["top_words"]]
    assert "don't" in words and "don" not in words


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"model": "tiny-bert"}, "model"),
        ({"candidates": [""]}, "candidates[0]"),
        ({"candidates": [" the" * 80]}, "prompt"),
        ({"top_p": 0}, "top_p"),
        ({"word_prefix": "a"}, "word_prefix"),
    ],
)
def test_bad_requests_name_their_field(client, body, param):
    assert (
        refusal(client.post("/v1/next-token", json={"model": "tiny-gpt2"} | body))["param"] == param
    )


@pytest.mark.parametrize(
    ("route", "field"),
    [
        ("next-token", "prompt"),
        ("completions", "prompt"),
        ("score", "inputs"),
        ("fill-mask", "inputs"),
        ("tokenize", "inputs"),
        ("rank", "context"),
    ],
)
def test_a_lone_surrogate_is_refused(client, route, field):
    content, headers = f'{{"{field}": "a\\ud83d"}}', {"Content-Type": "application/json"}
    assert (
        "surrogate"
        in refusal(client.post(f"/v1/{route}", content=content, headers=headers))["message"]
    )


@pytest.mark.parametrize(("route", "field"), [("next-token", "prompt"), ("score", "inputs")])
def test_pictures_are_drawn_on_request(client, route, field):
    body = {"model": "tiny-gpt2", field: "the <b>cat</b> sat", "bos": False}
    svg = client.post(f"/v1/{route}", json=body, headers={"Accept": "image/svg+xml"})
    assert svg.headers["content-type"].startswith("image/svg+xml") and "<b>" not in svg.text
    png = client.post(f"/v1/{route}", json=body, headers={"Accept": "image/png"})
    assert png.content.startswith(b"\x89PNG")


@pytest.mark.parametrize("model", ["tiny-gpt2", "tiny-bert", "tiny-roberta", "tiny-sentiment"])
def test_tokens_and_offsets_are_those_of_transformers(client, tiny, model):
    from transformers import AutoTokenizer

    text = "上海 a😀b “the cat”" + " the" * 100
    expected = AutoTokenizer.from_pretrained(tiny[model])(text, return_offsets_mapping=True)
    [result] = ok(client.post("/v1/tokenize", json={"model": model, "inputs": text}))["results"]
    assert [token["id"] for token in result["tokens"]] == expected.input_ids
    assert [(token["start"], token["end"]) for token in result["tokens"]] == expected.offset_mapping


def test_a_trained_classifier_has_the_tokens_of_its_encoder(client):
    rows = [
        {"text": f"{word} film {n}", "label": word} for word in ("good", "bad") for n in range(9)
    ]
    body = {"name": "tokenized", "dataset": upload(client, json.dumps(rows)), "method": "head"}
    finish(client, client.post("/v1/classifiers", json=body | {"base": "tiny-encoder"}))
    ours, theirs = (
        ok(client.get(f"/v1/models/{name}/vocabulary")) for name in ("tokenized", "tiny-encoder")
    )
    assert ours["tokens"] == theirs["tokens"]


def test_the_vocabulary_names_every_entry_of_the_distribution_once(client):
    reply, vocabulary = ask(client, full=True), ok(client.get("/v1/models/tiny-gpt2@1/vocabulary"))
    tokens = vocabulary["tokens"]
    assert len(set(tokens)) == len(tokens) == len(reply["logprobs"]) == vocabulary["size"]
    assert all(tokens[one["id"]] == one["token"] for one in reply["top"])
    assert [tokens[id_] for id_ in vocabulary["special_ids"]] == ["<|endoftext|>"]
