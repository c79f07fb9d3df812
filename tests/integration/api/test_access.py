import subprocess

import httpx
import pytest

from tests.support.calls import ok, refusal
from tests.support.journey import fit, predict
from tests.support.server import HEADWATER, Server, environment

KEYS = {"HEADWATER_API_KEY": "admin-sesame", "HEADWATER_INFERENCE_KEY": "inference-sesame"}
# Every route that the inference key may call. A new route is the admin's until it is named here.
INFERENCE = {
    "GET /metrics",
    "GET /v1/models",
    *(f"GET /v1/models/{{name}}{part}" for part in ("", "/report", "/vocabulary")),
    *(f"POST /v1/{route}" for route in ("predict", "classify", "completions", "embeddings")),
    *(f"POST /v1/{route}" for route in ("next-token", "score", "rank", "fill-mask", "tokenize")),
    *(f"POST /v1/{route}" for route in ("attention", "token-embeddings", "neighbors")),
    *(f"POST /hf/{task}/{{model}}" for task in ("fill-mask", "feature-extraction")),
    *(f"POST /hf/{task}-classification/{{model}}" for task in ("text", "zero-shot")),
}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    flags = ["--no-worker", "--cors-origins=https://app.example"]
    with Server(*flags, data_dir=tmp_path_factory.mktemp("keyed"), env=KEYS) as server:
        yield server


def call_every_route(server, key):
    """Each documented route's status for a request with no body."""
    with server.client(headers={"Authorization": f"Bearer {key}"} if key else {}) as client:
        paths = ok(client.get("/openapi.json"))["paths"]
        return {
            f"{method.upper()} {path}": client.request(
                method, path.replace("{", "").replace("}", "")
            )
            for path, methods in paths.items()
            for method in methods
        }


@pytest.mark.parametrize("key", [None, "wrong", "admin-sesam"])
def test_without_the_key_only_the_probes_answer(keyed, key):
    replies = call_every_route(keyed, key)
    admitted = {route for route, reply in replies.items() if reply.status_code != 401}
    assert admitted == {"GET /healthz", "GET /readyz"}
    assert replies["GET /readyz"].json()["failed_models"] is None
    assert refusal(replies["GET /v1/models"], 401)["type"] == "authentication_error"


def test_the_inference_key_may_only_use_models(keyed):
    replies = call_every_route(keyed, KEYS["HEADWATER_INFERENCE_KEY"])
    admitted = {route for route, reply in replies.items() if reply.status_code != 403}
    assert admitted - {"GET /healthz", "GET /readyz"} == INFERENCE
    with keyed.client() as admin, keyed.client(auth=None) as user:
        fit(admin, "houses")
        user.headers["Authorization"] = f"Bearer {KEYS['HEADWATER_INFERENCE_KEY']}"
        assert predict(user, "houses") == predict(admin, "houses")
    assert "sesam" not in keyed.log


def test_cors_is_for_the_named_origins_alone(keyed, client):
    def allowed(url, origin):
        headers = {"origin": origin, "access-control-request-method": "POST"}
        reply = httpx.options(f"{url}/v1/classify", headers=headers)
        return reply.headers.get("access-control-allow-origin")

    assert allowed(keyed.url, "https://app.example") == "https://app.example"
    assert allowed(keyed.url, "https://other.example") is None
    assert allowed(str(client.base_url), "https://app.example") is None


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"origin": "https://other.example"}, "origin_not_allowed"),
        ({"origin": "http://localhost:1"}, "origin_not_allowed"),
        ({"origin": "null"}, "origin_not_allowed"),
        ({"sec-fetch-site": "cross-site"}, "origin_not_allowed"),
        ({"host": "rebound.example", "origin": "http://rebound.example"}, "host_not_allowed"),
        ({"host": "localhost.example"}, "host_not_allowed"),
    ],
)
def test_another_sites_page_cannot_call_a_keyless_server(client, headers, code):
    assert (
        refusal(client.post("/v1/datasets", content="a\n1", headers=headers), 403)["code"] == code
    )


def test_the_servers_own_page_can_call_a_keyless_server(client, server):
    assert ok(client.get("/v1/models", headers={"origin": server.url}))["data"]
    assert ok(client.get("/v1/models", headers={"host": "[::1]:8000"}))["data"]


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Forwarded-For": "203.0.113.7"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"X-Forwarded-Proto": "https"},
        {"X-Forwarded-Host": "ml.example"},
        {"Forwarded": "for=203.0.113.7"},
        {"X-Real-IP": "203.0.113.7"},
        {"Via": "1.1 proxy"},
        {"CF-Connecting-IP": "203.0.113.7"},
        {"True-Client-IP": "203.0.113.7"},
        {"X-Envoy-External-Address": "203.0.113.7"},
        {"Host": "203.0.113.7:8000"},
    ],
    ids=str,
)
def test_a_keyless_server_refuses_forwarded_requests(client, keyed, headers):
    error = refusal(client.get("/v1/datasets", headers=headers), 403)
    assert error["code"] == "proxy_needs_key"
    assert "--allow-unauthenticated" in error["message"]
    assert ok(client.get("/readyz", headers=headers))["failed_models"] is None
    with keyed.client() as admin:
        ok(admin.get("/v1/datasets", headers=headers))


def test_it_will_not_listen_beyond_loopback_without_a_key(tmp_path):
    command = [*HEADWATER, "serve", "--host=0.0.0.0", "--port=0", f"--data-dir={tmp_path}"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "HEADWATER_API_KEY, or pass --allow-unauthenticated" in done.stderr
