"""The scoring and generation routes on n-gram and LSTM models, checked against each other."""

import math

import pytest

from tests.support.calls import finish, ok, upload
from tests.support.oracles import approx

CORPUS = "the cat sat on the mat.\nthe dog sat on the cat.\na cat ran to the dog.\n" * 30
RECIPES = {
    "ngram": {"tokens": "byte", "order": 5},
    "lstm": {"width": 32, "layers": 1, "context": 32, "epochs": 1},
}


def trained(client, name, method, **options):
    body = {"name": name, "dataset": upload(client, CORPUS, format="text"), "method": method}
    job = finish(client, client.post("/v1/language-models", json=body | options))
    assert job["status"] == "succeeded", job["error"]
    return lambda route, **fields: ok(client.post(f"/v1/{route}", json={"model": name} | fields))


@pytest.fixture(scope="module", params=RECIPES)
def ask(request, client):
    return trained(client, f"read-{request.param}", request.param, **RECIPES[request.param])


def test_a_long_text_is_read_through_its_past_without_windows(ask):
    text = CORPUS * 2 + "the"
    [result] = ask("score", inputs=text + " cat")["results"]
    [candidate] = ask("next-token", prompt=text, candidates=[" cat"])["candidates"]
    assert not result["windowed"] and result["token_count"] > 1024
    assert result["words"][-1]["logprob"] == approx(candidate["logprob"], abs=1e-4)


def test_generations_and_candidates_fork_one_past(client, ask):
    reply = ask("completions", prompt="the dog sat on", seed=0, n=3, logprobs=0, echo=True)
    vocabulary = ok(client.get(f"/v1/models/{reply['model']}/vocabulary"))["tokens"]
    for choice in reply["choices"]:
        ids = [vocabulary.index(token) for token in ["<|start|>", *choice["logprobs"]["tokens"]]]
        [again] = ask("completions", prompt=ids, max_tokens=0, logprobs=0, echo=True)["choices"]
        expected = again["logprobs"]["token_logprobs"][2:]
        assert choice["logprobs"]["token_logprobs"][1:] == approx(expected, abs=1e-4)
    texts = [" the cat", " the mat", " a dog"]
    ranked = ask("rank", context="the dog sat on", candidates=texts)["results"]
    scored = ask("score", context="the dog sat on", inputs=texts)["results"]
    assert [one["logprob"] for one in ranked] == approx([r["logprob"] for r in scored], abs=1e-4)


def test_a_completion_gets_one_start_token(ask):
    replies = [ask("completions", prompt=p, temperature=0) for p in ("the", "<|start|>the")]
    assert len({(r["usage"]["prompt_tokens"], r["choices"][0]["text"]) for r in replies}) == 1


def test_an_unknown_word_does_not_outrank_a_known_one(client):
    ask = trained(client, "few-words", "ngram", tokens="word", order=1, vocabulary_size=5)
    known, unknown = ask("rank", candidates=["the", "xqzt"])["results"]
    assert unknown["logprob"] > known["logprob"]  # most of the text is <unk> to this model
    assert (known["rank"], unknown["rank"]) == (1, 2)


def test_plain_counts_suggest_words_and_give_null_for_the_impossible(client):
    ask = trained(client, "read-counts", "ngram", tokens="byte", order=5, smoothing="none")
    words = ask("next-token", prompt="sat on the", top_words=5)["top_words"]
    assert {word["word"] for word in words} == {"cat", "dog", "mat"}
    assert sum(word["prob"] for word in words) == approx(1, abs=1e-4)

    reply = ask("score", inputs="the zebra sat", space_correction=True)
    [result] = reply["results"]
    assert (result["logprob"], result["token_count"]) == (None, 13)
    assert result["words"][1]["logprob"] is None
    assert [notice["code"] for notice in reply["notices"]] == ["zero_probability"]
    ranked = ask("rank", context="the", candidates=[" zebra", " cat"])["results"]
    assert [(one["share"], one["rank"]) for one in ranked] == [(0, 2), (1, 1)]
    [choice] = ask("completions", prompt="the zebra", echo=True, logprobs=3, seed=0)["choices"]
    assert min(choice["logprobs"]["token_logprobs"][1:]) == -9999
    unseen = ask("next-token", prompt="the zebra", full=True)["logprobs"]
    assert sum(math.exp(value) for value in unseen if value is not None) == approx(1, abs=1e-4)
