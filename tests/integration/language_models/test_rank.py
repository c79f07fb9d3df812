import pytest
import torch

from tests.support.calls import ok, refusal
from tests.support.oracles import CAUSAL, approx, causal, minicons_masked, tokens_read

CANDIDATES = [" cat", " the lazy dog", "ing", " zebra", " cat"]


def rank(client, model="tiny-gpt2", candidates=CANDIDATES, **options):
    return ok(client.post("/v1/rank", json={"model": model, "candidates": candidates, **options}))


@pytest.mark.parametrize("context", ["", "we", "we saw a very good"])
@pytest.mark.parametrize("model", CAUSAL)
def test_candidates_have_transformers_probabilities(client, tiny, model, context):
    oracle = causal(tiny[model])
    before = oracle.start + oracle.ids(context)
    expected = torch.tensor([sum(oracle.following(before, oracle.ids(c))) for c in CANDIDATES])
    results = rank(client, model, context=context)["results"]
    assert [one["text"] for one in results] == CANDIDATES
    assert [one["logprob"] for one in results] == approx(expected, abs=1e-3)
    assert [one["share"] for one in results] == approx(expected.softmax(0), abs=1e-4)
    assert [one["rank"] for one in results] == [1 + (expected > x).sum() for x in expected]


def test_a_candidate_that_would_merge_with_its_context_is_still_scored(client, tiny):
    oracle = causal(tiny["tiny-gpt2"])
    assert len(oracle.ids(" question")) == 1
    expected = oracle.following(oracle.start + oracle.ids(" ques"), oracle.ids("tion"))
    [result] = rank(client, context=" ques", candidates=["tion"])["results"]
    assert result["logprob"] == approx(sum(expected), abs=1e-4)


@pytest.mark.parametrize("bos", [True, False])
def test_a_word_has_one_probability_on_every_route(client, bos):
    shared = {"model": "tiny-llama", "bos": bos}
    ranked = rank(client, context="we saw a", candidates=[" zebra"], **shared)["results"][0]
    body = shared | {"prompt": "we saw a", "candidates": [" zebra"]}
    predicted = ok(client.post("/v1/next-token", json=body))["candidates"][0]
    scored = ok(client.post("/v1/score", json=shared | {"inputs": "we saw a zebra"}))["results"][0]
    found = [predicted["logprob"], scored["words"][-1]["logprob"]]
    assert found == approx([ranked["logprob"]] * 2, abs=1e-4)


def test_a_text_that_begins_with_the_start_token_gets_no_second_one(client, tiny):
    oracle, start = causal(tiny["tiny-llama"]), "<|endoftext|>"
    context, word = oracle.ids("we saw a"), oracle.ids(" zebra")

    def ask(route, **body):
        return ok(client.post(f"/v1/{route}", json={"model": "tiny-llama"} | body))

    for options, starts in (({}, 1), ({"bos": False}, 1), ({"bos": True}, 2)):
        text, named = f"{start}we saw a", {"candidates": [" zebra"]} | options
        scored = ask("score", inputs=f"{text} zebra", **options)
        found = [
            ask("next-token", prompt=text, **named)["candidates"][0],
            ask("rank", context=text, **named)["results"][0],
            ask("score", context=text, inputs=" zebra", **options)["results"][0],
            scored["results"][0]["words"][-1],
        ]
        expected = sum(oracle.following(oracle.start * starts + context, word))
        assert [one["logprob"] for one in found] == approx([expected] * 4, abs=1e-4)
        assert scored["options"]["bos"] == options.get("bos")

    texts = ["we saw a", f"{start}we saw a"]
    plain, started = ask("score", inputs=texts)["results"]
    assert [w["logprob"] for w in started["words"]] == approx(
        [w["logprob"] for w in plain["words"]]
    )
    ranked = ask("rank", candidates=texts)["results"]
    assert [one["logprob"] for one in ranked] == approx([plain["logprob"]] * 2, abs=1e-4)
    cut, same = (
        ask("next-token", prompt=lead + " the" * 80, overflow="truncate", full=True)
        for lead in ("", start)
    )
    assert cut["logprobs"] == approx(same["logprobs"], abs=1e-5)


def test_the_context_is_read_once(client):
    before = tokens_read(client)
    words = ["the", "a", "cat", "dog", "mat", "good", "bad", "yes", "no", "film"]
    rank(client, context="once" + " upon a time" * 16, candidates=[f" {w} day" for w in words])
    assert tokens_read(client) - before < 3 * 50


def test_the_end_token_and_lengths_count_on_request(client, tiny):
    oracle = causal(tiny["tiny-gpt2"])
    ended = [[*oracle.ids(text), oracle.tokenizer.eos_token_id] for text in CANDIDATES]
    means = torch.tensor([sum(oracle.following(oracle.start, ids)) / len(ids) for ids in ended])
    results = rank(client, eos=True, normalize="token")["results"]
    assert [one["share"] for one in results] == approx(means.softmax(0), abs=1e-4)


def test_without_a_start_token_or_context_the_first_token_is_unscored(client, tiny):
    oracle = causal(tiny["tiny-gpt2"])
    ids = oracle.ids(" the lazy dog")
    reply = rank(client, candidates=[" the lazy dog"], bos=False)
    assert reply["results"][0]["logprob"] == approx(
        sum(oracle.following(ids[:1], ids[1:])), abs=1e-4
    )
    assert reply["notices"][0]["code"] == "first_token_unscored"
    body = {"model": "tiny-gpt2", "candidates": [" the"], "bos": False}
    assert refusal(client.post("/v1/rank", json=body))["code"] == "nothing_to_score"


def test_a_masked_model_ranks_by_pseudo_log_likelihood(client, tiny):
    scorer = minicons_masked(tiny["tiny-bert"])
    texts = ["zebra", "lazy dog"]
    expected = scorer.conditional_score(["we saw a"] * 2, texts, reduction=lambda x: x.sum().item())
    results = rank(client, "tiny-bert", texts, context="we saw a")["results"]
    assert [one["logprob"] for one in results] == approx(expected, abs=1e-3)


@pytest.mark.parametrize("model", ["tiny-gpt2", "tiny-bert"])
def test_a_long_context_is_refused_or_keeps_its_end(client, model):
    body = {"model": model, "context": " the" * 80, "candidates": [" cat", " lazy dog"]}
    assert refusal(client.post("/v1/rank", json=body))["code"] == "context_length_exceeded"
    cut = rank(client, **body, overflow="truncate")
    same = rank(client, **body | {"context": " dog" * 9 + " the" * 80}, overflow="truncate")
    assert cut["truncated"] and cut["results"] == same["results"]


@pytest.mark.pretrained
def test_gpt2_classifies_with_a_prompt(client):
    for review, best in (("A joy from start to finish.", 0), ("A dull, tired mess.", 1)):
        context = f"Review: {review}\nIn a word, this film is"
        results = rank(client, "gpt2", [" wonderful", " terrible"], context=context)["results"]
        assert results[best]["rank"] == 1
