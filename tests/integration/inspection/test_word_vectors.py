import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.calls import ok, refusal
from tests.support.inspection import BINARY, body, inside, unpack

TEXTS = ["a parking fine", "The oxen sat,  on a fine day"]
SVG = {"Accept": "image/svg+xml"}


@pytest.fixture
def embed(client):
    return lambda model, inputs=TEXTS, headers=None, **options: client.post(
        "/v1/token-embeddings", json={"model": model, "inputs": inputs, **options}, headers=headers
    )


def vectors(result):
    return np.array([unit["vector"] for unit in result["units"]])


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("layer", [0, 1, 2, -1])
@pytest.mark.parametrize("model", ["tiny-bert", "tiny-gpt2", "tiny-llama", "tiny-modernbert"])
def test_each_layer_is_that_of_transformers(embed, tiny, model, layer):
    reply = ok(embed(model, layer=layer, special_tokens=True, bos=False))
    assert reply["layer"] == layer % 3
    for text, result in zip(TEXTS, reply["results"], strict=True):
        expected = inside(tiny[model], text)[1].hidden_states[layer][0]
        assert_allclose(vectors(result), expected, atol=1e-4)


@pytest.mark.parametrize("model", ["tiny-bert", "tiny-modernbert"])
def test_a_long_request_run_layer_by_layer_keeps_its_order(embed, tiny, model):
    texts = ["cat " * (count * 7 % 60 + 1) for count in range(50)]
    results = ok(embed(model, texts, special_tokens=True))["results"]
    for text, result in list(zip(texts, results, strict=True))[::7]:
        expected = inside(tiny[model], text)[1].last_hidden_state[0]
        assert_allclose(vectors(result), expected, atol=1e-4)


def test_a_word_outside_the_vocabulary_has_no_neighbours(client):
    request = {"model": "tiny-bert", "inputs": ["cat", "😀"]}
    assert refusal(client.post("/v1/neighbors", json=request))["code"] == "unknown_token"
    ok(client.post("/v1/neighbors", json=request | {"inputs": "[UNK]"}))


def test_a_word_is_the_mean_of_its_tokens(embed, tiny):
    result = ok(embed("tiny-bert", level="word"))["results"][1]
    assert [unit["text"] for unit in result["units"]] == TEXTS[1].split()
    assert [TEXTS[1][unit["start"] : unit["end"]] for unit in result["units"]] == TEXTS[1].split()
    states = inside(tiny["tiny-bert"], TEXTS[1])[1].last_hidden_state[0]
    assert_allclose(vectors(result)[1], states[2:6].mean(0), atol=1e-4)  # o ##x ##e ##n


@pytest.mark.parametrize(("model", "first_position"), [("tiny-bert", 0), ("tiny-roberta", 2)])
def test_static_tables(embed, tiny, model, first_position):
    ids, tables = inside(tiny[model], TEXTS[0])[0], body(tiny[model]).embeddings
    words = ok(embed(model, layer="word_table"))["results"][0]
    assert_allclose(vectors(words), tables.word_embeddings.weight[ids[1:-1]], atol=1e-7)
    places = ok(embed(model, layer="position_table"))["results"][0]
    expected = tables.position_embeddings.weight[first_position:][1 : len(ids) - 1]
    assert_allclose(vectors(places), expected, atol=1e-7)


def test_a_layer_or_table_that_the_model_lacks_is_refused(embed):
    assert refusal(embed("tiny-llama", layer="position_table"))["param"] == "layer"
    assert "0 to 2" in refusal(embed("tiny-bert", layer=3))["message"]


def test_a_text_with_no_words_has_no_units(embed):
    assert [r["units"] for r in ok(embed("tiny-bert", ["", " "], level="word"))["results"]] == [
        [],
        [],
    ]


def test_long_text_is_refused_cut_or_windowed(embed, tiny):
    words = ["cat", "dog", "sat", "fine", "day"] * 20
    text = " ".join(words)
    assert refusal(embed("tiny-bert", ["a", text]))["param"] == "inputs[1]"
    [cut] = ok(embed("tiny-bert", text, overflow="truncate"))["results"]
    assert (len(cut["units"]), cut["truncated"], cut["windowed"]) == (62, True, False)
    [whole] = ok(embed("tiny-bert", text, overflow="window", level="word"))["results"]
    assert [unit["text"] for unit in whole["units"]] == words
    assert (whole["truncated"], whole["windowed"]) == (False, True)
    assert_allclose(vectors(whole)[:50], vectors(cut)[:50], atol=1e-4)
    last = inside(tiny["tiny-bert"], " ".join(words[-62:]))[1].last_hidden_state[0]
    assert_allclose(vectors(whole)[50:], last[-51:-1], atol=1e-4)


def test_binary_holds_every_unit_in_one_matrix(embed):
    results = ok(embed("tiny-gpt2"))["results"]
    outline, arrays = unpack(embed("tiny-gpt2", headers=BINARY))
    assert [len(r["units"]) for r in outline["results"]] == [len(r["units"]) for r in results]
    assert_allclose(arrays["vectors"], np.concatenate([vectors(r) for r in results]), atol=1e-6)


def test_neighbours_are_the_closest_other_rows_by_cosine(client, tiny):
    request = {"model": "tiny-bert", "inputs": ["cat", "oxen"], "top_k": 4}
    reply = ok(client.post("/v1/neighbors", json=request))
    table = body(tiny["tiny-bert"]).embeddings.word_embeddings.weight.numpy()
    for result in reply["results"]:
        ids = inside(tiny["tiny-bert"], result["text"])[0][1:-1]
        candidates = [at for at in range(5, len(table)) if [at] != ids]  # 0 to 4 are special
        best = sorted((cosine(table[ids].mean(0), table[at]), at) for at in candidates)[:-5:-1]
        assert_allclose([(n["similarity"], n["id"]) for n in result["neighbors"]], best, atol=1e-5)
    assert [notice["code"] for notice in reply["notices"]] == ["several_tokens"]
    assert (
        refusal(client.post("/v1/neighbors", json=request | {"inputs": " "}))["param"] == "inputs"
    )


def test_vectors_and_neighbours_are_drawn_in_two_dimensions(client, embed):
    assert "parking" in embed("tiny-bert", level="word", headers=SVG).text
    request = {"model": "tiny-bert", "inputs": ["parking", "dog"]}
    assert "Component 1" in client.post("/v1/neighbors", json=request, headers=SVG).text
    assert refusal(embed("tiny-bert", "", headers=SVG))["code"] == "nothing_to_draw"


@pytest.mark.pretrained
@pytest.mark.slow
def test_bert_tells_the_senses_of_fine_apart_only_in_context(client, embed):
    texts = ["She paid a parking fine", "He was given a heavy fine", "It was a fine day"]

    def fines(layer):
        results = ok(embed("bert", texts, level="word", layer=layer))["results"]
        return [
            vectors(r)[text.split().index("fine")] for r, text in zip(results, texts, strict=True)
        ]

    penalty, other_penalty, weather = fines(-1)
    assert cosine(penalty, other_penalty) > cosine(penalty, weather) + 0.2
    assert (fines("word_table")[0] == fines("word_table")[2]).all()
    [king] = ok(client.post("/v1/neighbors", json={"inputs": "king", "top_k": 3}))["results"]
    assert "queen" in [neighbor["token"] for neighbor in king["neighbors"]]
