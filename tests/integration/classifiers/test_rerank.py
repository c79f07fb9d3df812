import cohere
import pytest
import torch

from tests.support.calls import finish, ok, refusal, upload

QUERY = "a good film"
DOCUMENTS = [
    "the dull book",
    "",
    "a lovely film " * 60,
    "my cat sat on this question",
    "a good film",
]


def rerank(client, **fields):
    body = {"model": "tiny-reranker", "query": QUERY, "documents": DOCUMENTS} | fields
    return client.post("/v1/rerank", json=body)


def scores_of(response):
    return {one["index"]: one["relevance_score"] for one in ok(response)["results"]}


@pytest.mark.parametrize("kind", [cohere.Client, cohere.ClientV2])
def test_coheres_clients_get_the_sigmoid_of_sentence_transformers_logits(server, tiny, kind):
    from sentence_transformers import CrossEncoder

    oracle = CrossEncoder(str(tiny["tiny-reranker"]), activation_fn=torch.nn.Sigmoid())
    expected = oracle.predict([(QUERY, text) for text in DOCUMENTS])
    client = kind(api_key="none", base_url=server.url)
    results = client.rerank(
        model="tiny-reranker", query=QUERY, documents=DOCUMENTS, top_n=4
    ).results
    assert [one.index for one in results] == (-expected).argsort()[:4].tolist()
    assert [one.relevance_score for one in results] == pytest.approx(
        sorted(expected)[:0:-1], abs=1e-5
    )


def test_objects_are_read_by_their_fields_and_documents_can_be_shortened(client):
    objects = [{"title": "a good", "body": "film", "id": 7}]
    reply = rerank(client, documents=objects, rank_fields=["title", "body"], return_documents=True)
    assert ok(reply)["results"][0]["document"] == objects[0]
    assert scores_of(reply)[0] == pytest.approx(scores_of(rerank(client))[4], abs=1e-6)
    assert refusal(rerank(client, documents=objects))["param"] == "rank_fields"

    cut = rerank(client, documents=["a good film and more"], max_tokens_per_doc=3)
    assert scores_of(cut) == pytest.approx(scores_of(reply), abs=1e-6)
    assert ok(cut)["results"][0]["truncated"]
    assert "documents[2]" in refusal(rerank(client, overflow="error"))["message"]


def test_a_trained_pair_model_scores_by_its_relevant_label(client):
    rows = [
        f"{a} film {n},{b} book,{'yes' if a == b else 'no'}"
        for n in range(8)
        for a in ("good", "dull")
        for b in ("good", "dull")
    ]
    dataset = upload(client, "\n".join(["text,other,label", *rows]))
    training = {"name": "rerank-pairs", "dataset": dataset, "text_pair_column": "other"}
    training |= {"base": "tiny-encoder", "method": "head"}
    assert finish(client, client.post("/v1/classifiers", json=training))["status"] == "succeeded"
    inputs = [{"text": QUERY, "text_pair": text} for text in DOCUMENTS]
    results = ok(client.post("/v1/classify", json={"model": "rerank-pairs", "inputs": inputs}))
    expected = dict(enumerate(one["probs"]["yes"] for one in results["results"]))
    assert scores_of(rerank(client, model="rerank-pairs")) == pytest.approx(expected, abs=1e-5)
    assert refusal(rerank(client, model="tiny-sentiment"))["param"] == "label"
