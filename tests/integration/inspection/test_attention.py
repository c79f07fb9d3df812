import json
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.support.calls import finish, ok, refusal, upload
from tests.support.inspection import BINARY, body, inside, unpack

TEXT, PAIR = "The zebras sat, unbothered.", "It was a fine day"
OWN_PASS = ["tiny-bert", "tiny-sentiment", "tiny-roberta", "tiny-gpt2", "tiny-llama"]


@pytest.fixture
def attend(client):
    return lambda model, text=TEXT, headers=None, **options: client.post(
        "/v1/attention", json={"model": model, "text": text, **options}, headers=headers
    )


def maps_of(output):
    return torch.cat(output.attentions).numpy()


@pytest.mark.parametrize("model", [*OWN_PASS, "tiny-modernbert", "tiny-neox", "tiny-opt"])
def test_maps_are_those_of_transformers_and_rows_sum_to_one(attend, tiny, model):
    reply = ok(attend(model, text_pair=PAIR, bos=False))
    ids, output = inside(tiny[model], TEXT, PAIR)
    assert [token["id"] for token in reply["tokens"]] == ids
    assert (reply["layers"], reply["heads"], reply["precision"]) == ([0, 1], [0, 1, 2, 3], "fp32")
    assert_allclose(reply["attention"], maps_of(output), atol=1e-4)
    assert_allclose(np.sum(reply["attention"], -1), 1, atol=1e-5)


def test_a_decoder_reads_one_start_token_unless_told_not_to(attend, tiny):
    reply = ok(attend("tiny-gpt2"))
    ids, output = inside(tiny["tiny-gpt2"], "<|endoftext|>" + TEXT)
    assert [token["id"] for token in reply["tokens"]] == ids
    assert [token["special"] for token in reply["tokens"][:2]] == [True, False]
    assert_allclose(reply["attention"], maps_of(output), atol=1e-4)
    assert ok(attend("tiny-gpt2", ""))["attention"][0][0] == [[1]]
    assert refusal(attend("tiny-gpt2", "", bos=False))["code"] == "empty_text"


@pytest.mark.parametrize(("bos", "count"), [(None, 1), (False, 1), (True, 2)])
def test_a_text_that_begins_with_the_start_token_gets_no_second(attend, client, tiny, bos, count):
    text = "<|endoftext|>" + TEXT
    ids, output = inside(tiny["tiny-gpt2"], "<|endoftext|>" * count + TEXT)
    reply = ok(attend("tiny-gpt2", text, bos=bos))
    assert [token["id"] for token in reply["tokens"]] == ids
    request = {"model": "tiny-gpt2", "inputs": text, "bos": bos, "special_tokens": True}
    [result] = ok(client.post("/v1/token-embeddings", json=request))["results"]
    vectors = [unit["vector"] for unit in result["units"]]
    assert_allclose(vectors, output.last_hidden_state[0], atol=1e-4)


def test_chosen_layers_and_heads_with_their_mean_and_the_rollout(attend, tiny):
    include = ["attention", "mean", "rollout"]
    reply = ok(attend("tiny-bert", layers=[-1, 0], heads=[3, 1], include=include))
    maps = maps_of(inside(tiny["tiny-bert"], TEXT)[1])
    assert (reply["layers"], reply["heads"]) == ([1, 0], [3, 1])
    assert_allclose(reply["attention"], maps[[1, 0]][:, [3, 1]], atol=1e-4)
    assert_allclose(reply["mean"], maps[[1, 0]][:, [3, 1]].mean(1), atol=1e-4)
    lower, upper = (maps.mean(1) + np.eye(maps.shape[-1])) / 2
    assert_allclose(reply["rollout"], [upper @ lower, lower], atol=1e-4)
    alone = ok(attend("tiny-bert", layers=[1], include=["rollout"]))
    assert_allclose(alone["rollout"], [upper @ lower], atol=1e-4)
    assert "attention" not in alone


def test_words_of_a_pair_keep_offsets_and_the_boundary(attend, tiny):
    reply = ok(attend("tiny-bert", "the  cat,", text_pair="oxen sat", level="word"))
    assert [(t["token"], t["start"], t["end"], t["segment"]) for t in reply["tokens"][1:-1]] == [
        ("the", 0, 3, 0),
        ("cat,", 5, 9, 0),
        ("[SEP]", 0, 0, 0),
        ("oxen", 0, 4, 1),
        ("sat", 5, 8, 1),
    ]
    assert reply["pair_start"] == 4
    maps = maps_of(inside(tiny["tiny-bert"], "the  cat,", "oxen sat")[1])
    cat, oxen = slice(2, 4), slice(5, 9)
    expected = maps[:, :, cat, oxen].sum(-1).mean(-1)
    assert_allclose(np.array(reply["attention"])[:, :, 2, 4], expected, atol=1e-4)


@pytest.mark.parametrize("model", ["tiny-bert", "tiny-gpt2", "tiny-roberta"])
def test_offsets_index_the_callers_string(attend, model):
    text = "上海 a😀b"
    words = ok(attend(model, text, level="word"))["tokens"]
    assert [text[t["start"] : t["end"]] for t in words if not t["special"]] == ["上海", "a😀b"]
    tokens = [t for t in ok(attend(model, text))["tokens"] if not t["special"]]
    assert (text[tokens[0]["start"] : tokens[0]["end"]], tokens[-1]["end"]) == ("上", len(text))


@given(
    text=st.text("ab é😀\n\t\u200b\u0301\x00,", max_size=12),
    model=st.sampled_from(["tiny-bert", "tiny-gpt2", "tiny-roberta"]),
)
def test_any_text_merges_into_words_whose_rows_sum_to_one(client, text, model):
    request = {"model": model, "text": text, "level": "word", "include": ["mean", "summary"]}
    reply = ok(client.post("/v1/attention", json=request))
    assert_allclose(np.sum(reply["mean"], -1), np.ones((2, len(reply["tokens"]))), atol=1e-5)
    for word in reply["tokens"]:
        assert word["special"] or word["token"] == text[word["start"] : word["end"]]


@pytest.mark.parametrize("model", OWN_PASS)
def test_scores_come_from_queries_and_keys_and_give_the_maps(attend, model):
    include = ["attention", "scores", "queries", "keys", "values"]
    response = attend(model, include=include, heads=[2, 1])
    assert b"Infinity" not in response.content
    reply = ok(response)
    scores, queries, keys = (np.array(reply[part], float) for part in include[1:4])
    masked = np.isnan(scores)
    future = np.triu(np.ones_like(masked), 1)
    assert (masked == future * reply["causal"]).all()
    assert_allclose(scores[~masked], (queries @ keys.mT / 8**0.5)[~masked], atol=1e-4)
    weights = np.where(masked, 0, np.exp(scores))
    assert_allclose(reply["attention"], weights / weights.sum(-1, keepdims=True), atol=1e-5)


def test_queries_keys_and_values_are_the_layers_own_projections(attend, tiny):
    reply = ok(attend("tiny-bert", layers=[1], heads=[2], include=["queries", "keys", "values"]))
    states = inside(tiny["tiny-bert"], TEXT)[1].hidden_states[1][0]
    own = body(tiny["tiny-bert"]).encoder.layer[1].attention.self
    for part, linear in {"queries": own.query, "keys": own.key, "values": own.value}.items():
        assert_allclose(reply[part][0][0], linear(states)[:, 16:24], atol=1e-4)


def test_a_summary_needs_no_maps_and_agrees_with_them(attend):
    reply = ok(attend("tiny-bert", layers=[1], include=["summary"]))
    assert "attention" not in reply
    for head, maps in zip(
        reply["summary"], np.array(ok(attend("tiny-bert"))["attention"][1]), strict=True
    ):
        assert head["entropy_bits"] == pytest.approx(-(maps * np.log2(maps)).sum(1).mean(), 1e-4)
        assert head["special"] == pytest.approx(maps[:, [0, -1]].sum(1).mean(), 1e-4)


def test_binary_holds_the_same_numbers_and_masks_with_infinity(attend):
    options = {"include": ["attention", "scores"], "layers": [1]}
    reply = ok(attend("tiny-gpt2", **options))
    outline, arrays = unpack(attend("tiny-gpt2", headers=BINARY, **options))
    assert outline["tokens"] == reply["tokens"]
    assert (arrays["attention"] == np.float32(reply["attention"])).all()
    assert arrays["scores"][0, 0, 0, 1] == -np.inf


def test_long_text_is_refused_or_cut_and_flagged(attend):
    error = refusal(attend("tiny-roberta", " cat" * 63))
    assert "65" in error["message"] and "64" in error["message"]
    reply = ok(attend("tiny-roberta", " cat" * 63, overflow="truncate", include=["summary"]))
    assert (len(reply["tokens"]), reply["truncated"]) == (64, True)
    assert reply["notices"][0]["code"] == "truncated"


@pytest.mark.parametrize(
    ("model", "options", "param"),
    [
        ("tiny-bert", {"layers": [2]}, "layers"),
        ("tiny-bert", {"heads": [-5]}, "heads"),
        ("tiny-bert", {"layers": []}, "layers"),
        ("tiny-bert", {"overflow": "window"}, "overflow"),
        ("tiny-bert", {"level": "word", "include": ["scores"]}, "level"),
        ("tiny-opt", {"include": ["queries"]}, "include"),
    ],
)
def test_an_unsupported_request_is_refused_and_names_the_field(attend, model, options, param):
    assert refusal(attend(model, **options))["param"] == param


@pytest.mark.parametrize(
    ("options", "title"),
    [
        ({"layers": [1], "heads": [2]}, "layer 1, head 2"),
        ({"layers": [-1], "include": ["rollout"], "level": "word"}, "layer 1, rollout"),
        ({}, "Attention by head"),
        ({"include": ["mean"]}, "Attention by layer: mean"),
    ],
)
def test_one_map_is_drawn_as_a_heat_map_and_several_as_a_grid(attend, options, title):
    response = attend("tiny-bert", text_pair=PAIR, headers={"Accept": "image/svg+xml"}, **options)
    assert response.headers["content-type"].startswith("image/svg+xml")
    assert title in response.text


@pytest.mark.slow
def test_a_fine_tuned_classifier_shows_its_attention(client, attend):
    rows = "".join(f"{a} {b},{a}\n" for a in ("good", "bad") for b in "abcdefghijklmnopqrst")
    request = {"name": "attentive", "base": "tiny-encoder", "method": "finetune", "epochs": 1}
    request["dataset"] = upload(client, "text,label\n" + rows)
    job = finish(client, client.post("/v1/classifiers", json=request))
    assert job["status"] == "succeeded", job
    tuned, base = ok(attend("attentive")), ok(attend("tiny-encoder"))
    assert tuned["tokens"] == base["tokens"]
    assert_allclose(np.sum(tuned["attention"], -1), 1, atol=1e-5)


@pytest.mark.pretrained
@pytest.mark.slow
class TestPretrained:
    def test_bert_agrees_with_transformers(self, attend):
        _, output = inside("google-bert/bert-base-uncased", TEXT, PAIR)
        assert_allclose(ok(attend("bert", text_pair=PAIR))["attention"], maps_of(output), atol=1e-4)

    def test_too_much_is_refused_with_a_selection_that_fits(self, attend):
        text = "cat " * 498
        error = refusal(attend("bert", text), 413)
        offered = json.loads(re.search(r'\{"layers".*?\}', error["message"])[0])
        _, arrays = unpack(attend("bert", text, headers=BINARY, **offered))
        assert arrays["attention"].shape == (2, 12, 500, 500)
        assert arrays["attention"].size * 16 <= 128 * 2**20

    @pytest.mark.parametrize(
        ("head", "text", "query", "key"),
        [
            (10, "She read the long letter twice", "the", "letter"),
            (10, "A strange dog barked all night", "A", "dog"),
            (9, "She read the long letter twice", "letter", "read"),
            (9, "They sold their old house yesterday", "house", "sold"),
        ],
    )
    def test_berts_heads_for_determiners_and_objects(self, attend, head, text, query, key):
        """Clark et al. 2019, leaving out [CLS] and [SEP]."""
        reply = ok(attend("bert", text, layers=[7], heads=[head], level="word"))
        words, weights = text.split(), np.array(reply["attention"])[0, 0, 1:-1, 1:-1]
        assert words[weights[words.index(query)].argmax()] == key

    def test_the_summary_finds_gpt2s_previous_token_and_induction_heads(self, attend):
        """Wang et al. 2022."""
        words = " lamp river eight copper sing blue orbit wheat glass jump north pencil"
        heads = ok(attend("gpt2", words * 2, include=["summary"]))["summary"]

        def best(figure, count):
            ranked = sorted(heads, key=lambda head: -head[figure])[:count]
            return {(head["layer"], head["head"]) for head in ranked}

        assert best("previous", 1) == {(4, 11)}
        assert best("induction", 5) >= {(5, 5), (6, 9)}
