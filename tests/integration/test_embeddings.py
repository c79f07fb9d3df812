from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from numpy.testing import assert_allclose

from tests.support.calls import ok, refusal
from tests.support.inspection import inside

TEXTS = ["This is", "the quick brown fox jumps over the lazy dog", "", "上海 a😀b"]


@pytest.fixture(scope="module")
def embeddings(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as client:
        yield client.embeddings


@pytest.fixture
def embed(client):
    return lambda input, **options: client.post(
        "/v1/embeddings", json={"model": "tiny-encoder", "input": input, **options}
    )


def vectors(response):
    return np.array([row["embedding"] for row in ok(response)["data"]])


def mean_state(source, text, **options):
    return inside(source, text, **options)[1].last_hidden_state[0].mean(0).numpy()


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}])
def test_the_openai_client_gets_pooled_unit_vectors(embeddings, tiny, options):
    raw = embeddings.with_raw_response.create(
        model="tiny-encoder", input=TEXTS, user="x", **options
    )
    reply, folder = raw.parse(), tiny["tiny-encoder"]
    assert [row.index for row in reply.data] == [0, 1, 2, 3]
    expected = [unit(mean_state(folder, text)) for text in TEXTS]
    assert_allclose([row.embedding for row in reply.data], expected, atol=1e-5)
    assert reply.usage.prompt_tokens == sum(len(inside(folder, text)[0]) for text in TEXTS)
    answered = [raw.headers[f"x-headwater-{name}"] for name in ("model", "version", "precision")]
    assert answered == ["tiny-encoder", "1", "fp32"]


@pytest.mark.parametrize("ids", [[5, 6], [[5, 6], [7]]])
def test_token_ids_are_refused_with_langchains_option(embeddings, ids):
    with pytest.raises(openai.UnprocessableEntityError, match="check_embedding_ctx_length=False"):
        embeddings.create(model="tiny-encoder", input=ids)


def test_a_model_without_normalising_keeps_its_length_unless_asked(embed, tiny):
    expected = mean_state(tiny["tiny-bert"], "a cat")
    assert_allclose(vectors(embed("a cat", model="tiny-bert")), [expected], atol=1e-5)
    scaled = vectors(embed("a cat", model="tiny-bert", normalize=True))
    assert_allclose(scaled, [unit(expected)], atol=1e-5)


def test_fewer_dimensions_are_the_first_ones_normalised_again(embed):
    short = embed("a cat", dimensions=8, unknown_field=1)
    assert_allclose(vectors(short)[0], unit(vectors(embed("a cat"))[0, :8]), atol=1e-6)
    assert short.headers["x-headwater-notices"] == "dimensions_dropped"
    assert refusal(embed("a cat", dimensions=33))["param"] == "dimensions"


def test_long_texts_that_differ_only_at_the_end_are_never_silently_equal(embed, tiny):
    texts = [
        "cat " * 50 + end for end in ("good", "bad")
    ]  # within the context, past max_seq_length
    error = refusal(embed(texts))
    assert error["param"] == "input[0]"
    assert "53" in error["message"] and "48" in error["message"]
    cut = embed(texts, overflow="truncate")
    expected = unit(mean_state(tiny["tiny-encoder"], texts[0], truncation=True, max_length=48))
    assert_allclose(vectors(cut), [expected] * 2, atol=1e-5)
    assert ok(cut)["notices"][0]["code"] == "truncated"

    windows = [
        mean_state(tiny["tiny-encoder"], text) for text in ("cat " * 46, "cat " * 45 + "bad")
    ]
    whole = vectors(embed(texts, overflow="window"))
    assert_allclose(whole[1], unit(np.mean(windows, 0)), atol=1e-5)


def test_truncating_plain_and_bad_requests_at_once_each_get_their_own_answer(embed):
    requests = [("cat " * 90, "truncate"), ("a dog", "error"), ("cat " * 90, "error")] * 8

    def send(request):
        return embed(request[0], overflow=request[1])

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(send, requests))
    assert [reply.status_code for reply in replies] == [200, 200, 422] * 8
    for start in (0, 1):
        together = [vectors(reply) for reply in replies[start::3]]
        assert_allclose(together, [vectors(send(requests[start]))] * 8, atol=1e-5)


def test_a_thousand_inputs_come_back_in_order(embed):
    found = vectors(embed(["cat", "a good dog"] * 512))
    assert_allclose(found, np.tile(vectors(embed(["cat", "a good dog"])), (512, 1)), atol=1e-5)


@pytest.mark.parametrize(
    "content", [b'{"input": []}', b'{"input": "a\\ud83d"}', b'{"input": null}']
)
def test_bad_input_is_a_422(client, content):
    refusal(client.post("/v1/embeddings", content=content))


@pytest.mark.pretrained
@pytest.mark.slow
def test_minilm_is_the_default_and_reads_256_tokens(client):
    texts = ["A man is eating food.", "cat " * 254]
    expected = [unit(mean_state("sentence-transformers/all-MiniLM-L6-v2", text)) for text in texts]
    assert_allclose(
        vectors(client.post("/v1/embeddings", json={"input": texts})), expected, atol=1e-5
    )
    assert "256" in refusal(client.post("/v1/embeddings", json={"input": "cat " * 255}))["message"]
