"""Bad requests that any route can receive."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.calls import ok, refusal

GOOD = {"model": "tiny-sentiment", "inputs": "a good film"}


@pytest.mark.parametrize(
    ("change", "status", "code", "param", "words"),
    [
        ({"model": "tiny-sentimint"}, 404, "model_not_found", "model", "mean 'tiny-sentiment'"),
        ({"model": "tiny-sentiment@7"}, 404, "version_not_found", "model", "It has 1"),
        ({"model": "org/model"}, 404, "model_not_found", "model", "never a hub id or a path"),
        ({"model": "tiny-gpt2"}, 422, "wrong_model_kind", "model", "needs a classifier"),
        ({"overflw": "error"}, 422, "unknown_field", "overflw", "mean `overflow`"),
        ({"inputs": [{"text": 3}]}, 422, "invalid_field", "inputs[0].text", "string"),
        ({"inputs": "a\ud83d"}, 422, "invalid_unicode", None, "lone surrogate"),
        ({"\udc00": 1}, 422, "invalid_unicode", None, "lone surrogate"),
        ({"inputs": ["a"] * 10**6}, 422, "max_inputs", "inputs", "HEADWATER_MAX_INPUTS"),
        ({"inputs": "a" * 20 * 10**6}, 413, "max_body_bytes", None, "HEADWATER_MAX_BODY_BYTES"),
        ({"inputs": "a " * 2 * 10**6}, 422, "max_characters", "inputs", "max_characters"),
    ],
    ids=lambda value: str(value)[:20].encode(errors="replace").decode(),
)
def test_a_refusal_names_the_cause(client, change, status, code, param, words):
    error = refusal(client.post("/v1/classify", content=json.dumps(GOOD | change)), status)
    assert (error["code"], error["param"]) == (code, param)
    assert words in error["message"]
    assert len(error["message"]) < 400


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", "missing_field"),
        (b"{'model': 1}", "invalid_json"),
        (b'{"model": NaN}', "invalid_json"),
        (b'{"model": "caf\xe9"}', "invalid_unicode"),
        (b"[]", "invalid_field"),
        (b"[" * 40 + b"]" * 40, "max_json_depth"),
        (b"[" * 10**5 + b"]" * 10**5, "max_json_depth"),
    ],
    ids=range(7),
)
def test_an_unreadable_body_is_a_422(client, body, code):
    assert refusal(client.post("/v1/classify", content=body))["code"] == code


def test_a_body_without_a_length_has_the_same_limit(client):
    chunks = (b" " * 2**20 for _ in range(17))
    assert refusal(client.post("/v1/classify", content=chunks), 413)["code"] == "max_body_bytes"


@pytest.mark.parametrize(
    ("path", "field", "code", "param"),
    [
        ("/v1/classify", "inputs", "max_inputs", "inputs"),
        ("/v1/rank", "candidates", "max_inputs", "candidates"),
        ("/v1/predict", "rows", "max_inputs", "rows"),
        ("/v1/regressions", "rows", "invalid_field", "rows[0]"),
        ("/v1/classify", "unknown", "unknown_field", "unknown"),
    ],
)
def test_a_million_wrong_items_get_one_short_error(client, path, field, code, param):
    error = refusal(client.post(path, content=json.dumps({field: [7] * 10**6})))
    assert (error["code"], error["param"]) == (code, param)
    assert len(error["message"]) < 400


def test_a_large_request_is_recognised_by_its_idempotency_key(client):
    rows = [{"x": x, "y": x % 7} for x in range(30_000)]
    headers = {"Prefer": "respond-async", "Idempotency-Key": "large-body"}
    body = {"rows": rows, "formula": "y ~ x"}
    first, again = (client.post("/v1/regressions", json=body, headers=headers) for _ in range(2))
    assert ok(first, 202)["id"] == ok(again, 202)["id"]
    other = client.post("/v1/regressions", json=body | {"rows": rows[:-1]}, headers=headers)
    assert refusal(other, 409)["code"] == "idempotency_key_reused"


def test_every_route_refuses_an_unknown_query_option_but_those_of_other_clients(client):
    ignoring = set()
    for path, methods in ok(client.get("/openapi.json"))["paths"].items():
        for method in methods:
            reply = client.request(method, path.replace("{", "").replace("}", "") + "?colour=red")
            if reply.status_code != 422 or refusal(reply)["param"] != "colour":
                ignoring.add(path)
    other_clients = {"/v1/completions", "/v1/embeddings"}
    assert {p for p in ignoring if p[:4] != "/hf/"} == {"/healthz", "/readyz", *other_clients}
    assert len(ignoring) == 9
    assert ok(client.get("/v1/models?api-version=2024-10-21"))["data"]


@pytest.mark.parametrize(
    ("route", "advice"),
    [
        ("GET /v1/models/any/splits?format=tar", "`format`. This route takes none."),
        ("GET /v1/datasets/any/rows?limt=5", "Did you mean `limit`?"),
        ("GET /v1/datasets/any/rows?id=5", "This route takes `offset`, `limit`."),
        ("POST /v1/datasets?encodng=latin-1", "Did you mean `encoding`?"),
        ("POST /v1/classify?top_k=1", "Send it in the JSON body."),
    ],
)
def test_an_unknown_query_option_gets_advice(client, route, advice):
    error = refusal(client.request(*route.split()))
    assert error["code"] == "unknown_field"
    assert advice in error["message"]


def test_json_is_read_whatever_its_content_type(client):
    headers = {"content-type": "application/x-www-form-urlencoded", "authorization": "Bearer x"}
    assert ok(client.post("/v1/classify", content=json.dumps(GOOD), headers=headers))["results"]


def test_unknown_routes_methods_and_ids_get_the_error_body(client):
    assert refusal(client.get("/v1/nothing"), 404)["code"] == "route_not_found"
    assert refusal(client.get("/v1/classify"), 405)["code"] == "method_not_allowed"
    assert refusal(client.post("/v1/jobs/none/cancel"), 404)["code"] == "job_not_found"
    assert refusal(client.get("/v1/jobs/%00"), 404)["code"] == "job_not_found"


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(field=st.sampled_from(["model", "inputs", "overflow", "explain"]), value=values)
def test_no_value_in_a_field_is_a_server_error(client, field, value):
    response = client.post("/v1/classify", content=json.dumps(GOOD | {field: value}))
    assert response.status_code in (200, 404, 422)


def test_logs_carry_the_request_id_and_no_user_text(client, server):
    body = GOOD | {"inputs": "confidential " * 99}
    reply = client.post("/v1/classify?confidential", json=body, headers={"x-request-id": "trace-7"})
    client.get("/v1/models/confidential")
    assert reply.headers["x-request-id"] == "trace-7"
    entry = json.loads(server.wait_for(r".*trace-7.*")[0])
    assert (entry["route"], entry["status"]) == ("/v1/classify", 422)
    assert "confidential" not in server.log
