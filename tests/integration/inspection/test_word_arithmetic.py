"""Sums of words, and uploaded vectors, against gensim."""

import numpy as np
import pytest
from gensim.models import KeyedVectors

from headwater import Client
from tests.support.calls import ok, refusal, upload
from tests.support.inspection import body

SUMS = [(["cat", "film"], ["dog"]), (["cat"], []), ([], ["dog"]), (["cat", "cat"], ["dog", "the"])]
WORDS = ["the", '"', "cat", "dog", "film", "NA", "1", "é", *(f"w{n}" for n in range(200)), "cat"]
RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(len(WORDS), 7)) * RANDOM.uniform(0.1, 9, (len(WORDS), 1))
GLOVE = "".join(
    f"{word} {' '.join(f'{x:.5g}' for x in row)}\n"
    for word, row in zip(WORDS, VECTORS, strict=True)
)


@pytest.fixture
def ask(client):
    return lambda **request: client.post("/v1/neighbors", json=request)


def assert_as_gensim(ask, oracle, **source):
    for positive, negative in SUMS:
        [result] = ok(ask(positive=positive, negative=negative, top_k=20, **source))["results"]
        words, cosines = zip(*oracle.most_similar(positive, negative, topn=20), strict=True)
        assert tuple(one["token"] for one in result["neighbors"]) == words
        assert [one["similarity"] for one in result["neighbors"]] == pytest.approx(
            cosines, abs=1e-5
        )


def test_a_sum_of_a_models_words_is_ranked_as_in_gensim(ask, client, tiny):
    table = body(tiny["tiny-bert"]).embeddings.word_embeddings.weight.numpy()
    oracle = KeyedVectors(table.shape[1])
    tokens = ok(client.get("/v1/models/tiny-bert/vocabulary"))["tokens"]
    oracle.add_vectors(tokens[5:], table[5:])  # 0 to 4 are special
    assert_as_gensim(ask, oracle, model="tiny-bert")


@pytest.mark.parametrize("header", ["", f"{len(WORDS)} 7\n"])
def test_an_uploaded_file_is_ranked_as_in_gensim_until_it_is_deleted(ask, client, tmp_path, header):
    (tmp_path / "vectors").write_text(header + GLOVE)
    oracle = KeyedVectors.load_word2vec_format(tmp_path / "vectors", no_header=not header)
    dataset = upload(client, header + GLOVE, format="text")
    assert_as_gensim(ask, oracle, word_vectors=dataset)
    [result] = ok(ask(word_vectors=dataset, inputs="NA", top_k=1000))["results"]
    assert len(result["neighbors"]) == len(set(WORDS)) - 1
    assert "It has 'cat'" in refusal(ask(word_vectors=dataset, positive=["Cat"]))["message"]
    client.delete(f"/v1/datasets/{dataset}")
    refusal(ask(word_vectors=dataset, inputs="cat"), 404)


def test_the_client_sends_a_sum_and_draws_it(server, client):
    dataset = upload(client, GLOVE + "new york 1 2 3 4 5 6 7\n", format="text")
    with Client(server.url) as caller:
        found = caller.neighbors(
            positive=["cat", "new york"], negative=["dog"], word_vectors=dataset
        )
        assert (found.results[0].text, found.word_vectors) == ("cat + new york − dog", dataset)
        assert "cat + new york − dog" in found.picture().decode()


@pytest.mark.parametrize("last", ["short 1 2", "word 1 2 3 4 5 6 x", "word 1 2 3 4 5 6 nan"])
def test_a_bad_row_is_named(ask, client, last):
    error = refusal(ask(word_vectors=upload(client, GLOVE + last, format="text"), inputs="cat"))
    assert error["code"] == "bad_word_vectors" and f"row {len(WORDS) + 1}" in error["message"]


@pytest.mark.parametrize(
    ("request_", "param"),
    [
        ({}, "inputs"),
        ({"inputs": "cat", "positive": ["dog"]}, "inputs"),
        ({"positive": ["cat"], "negative": ["cat"]}, "negative"),
        ({"positive": ["cat"], "negative": ["😀"]}, "negative"),
        ({"inputs": "cat", "word_vectors": "ds_1"}, "model"),
    ],
)
def test_an_unclear_request_is_refused(ask, request_, param):
    assert refusal(ask(model="tiny-bert", **request_))["param"] == param
