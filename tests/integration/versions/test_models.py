import openai
import pytest

from tests.support.calls import finish, ok, refusal


def test_openais_client_lists_the_built_ins_and_flags(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
        kinds = {model.id: model.kind for model in client.models.list()}
    assert kinds.items() >= {
        ("sentiment", "classifier"),
        ("gpt2", "causal_lm"),
        ("bert", "masked_lm"),
        ("minilm", "encoder"),
        ("multilingual", "encoder"),
        ("tiny-llama", "causal_lm"),
    }


def test_a_built_in_cannot_be_deleted_or_replaced(client):
    assert refusal(client.delete("/v1/models/gpt2?force=true"), 409)["code"] == "not_stored"
    body = {"name": "gpt2", "source": "distilbert/distilgpt2"}
    assert refusal(client.post("/v1/models", json=body), 409)["code"] == "name_taken"


@pytest.mark.parametrize(
    ("source", "status"),
    [("stranger/model", 403), ("/models/local", 422), ("google-bert/../x", 422), ("file://x", 422)],
)
def test_an_import_names_an_allowed_hub_id_and_nothing_else(client, source, status):
    reply = client.post("/v1/models", json={"name": "refused", "source": source})
    assert refusal(reply, status)["param"] == "source"


@pytest.mark.pretrained
def test_an_imported_model_answers_as_its_source_does(client):
    built_in = ok(client.get("/v1/models/minilm"))
    body = {"name": "imported", "source": built_in["source"], "revision": built_in["revision"]}
    result = finish(client, client.post("/v1/models", json=body))["result"]
    assert result == {"model": "imported", "version": 1, "revision": built_in["revision"]}
    ours, theirs = (
        ok(client.post("/v1/embeddings", json={"model": model, "input": "a fine day"}))["data"]
        for model in ("imported", "minilm")
    )
    assert ours == theirs
