import re
import subprocess

import httpx
import pytest

from headwater.api.app import ROUTERS
from headwater.api.rules import RULES
from tests.support.calls import ok, refusal, upload
from tests.support.journey import HOUSES, fit, predict
from tests.support.server import HEADWATER, Server, environment

KEYS = {"HEADWATER_API_KEY": "admin-sesame", "HEADWATER_INFERENCE_KEY": "inference-sesame"}
ROUTES = [
    f"{method} {route.path_format}"
    for router in ROUTERS
    for route in router.routes
    for method in route.methods
]


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    flags = ["--no-worker", "--cors-origins=https://app.example"]
    with Server(*flags, data_dir=tmp_path_factory.mktemp("keyed"), env=KEYS) as server:
        yield server


@pytest.fixture(scope="module")
def named(keyed):
    """The secret of a named key of each role, and of a second member."""
    roles = {"inference": "inference", "member": "member", "admin": "admin", "other": "member"}
    with keyed.client() as admin:
        return {
            name: ok(admin.post("/v1/keys", json={"name": name, "role": role}), 201)["key"]
            for name, role in roles.items()
        }


def client_of(server, key):
    return server.client(headers={"Authorization": f"Bearer {key}"} if key else {})


def call(client, route, body=None, **parameters):
    method, path = route.split()
    path = re.sub(r"{(\w+)}", lambda found: parameters.get(found[1], "1"), path)
    return client.request(method, path, json=body)


def test_every_route_has_a_rule():
    assert [route for route in ROUTES if route not in RULES] == [], "add it to api/rules.py"


@pytest.mark.parametrize(
    ("key", "admitted"),
    [
        (None, "public"),
        ("wrong", "public"),
        ("admin-sesam", "public"),
        ("inference-sesame", "public inference"),
        ("inference", "public inference"),
        ("member", "public inference member owner"),
        ("admin", "public inference member owner admin"),
        ("admin-sesame", "public inference member owner admin"),
    ],
)
def test_every_route_admits_the_roles_of_its_rule_and_no_other(keyed, named, key, admitted):
    with client_of(keyed, named.get(key, key)) as client:
        replies = {route: call(client, route) for route in ROUTES}
    refused = {
        route: (reply.status_code, reply.json()["error"]["code"])
        for route, reply in replies.items()
        if reply.status_code in (401, 403)
    }
    expected = {
        "public": (401, "invalid_api_key"),
        "inference": (403, "inference_only_key"),
        "owner": (403, "admin_key_needed"),
    }.get(admitted.split()[-1])
    assert refused == {r: expected for r in ROUTES if RULES[r] not in admitted.split()}
    assert all(reply.status_code < 500 for reply in replies.values())
    assert (replies["GET /readyz"].json()["failed_models"] is None) == (admitted == "public")


def test_no_route_gives_a_member_what_another_key_made(keyed, named):
    """Whatever its rule is, so that a rule which is too wide fails here."""
    with (
        client_of(keyed, named["member"]) as member,
        client_of(keyed, named["other"]) as other,
        keyed.client() as admin,
    ):
        fit(admin, "shared"), fit(other, "private")
        body = {"dataset": upload(other, HOUSES), "formula": "price ~ area"}
        job = ok(other.post("/v1/regressions", json=body, headers={"Prefer": "respond-async"}), 202)
        ids = {"datasets": body["dataset"], "jobs": job["id"]}
        bodies = {"PATCH /v1/datasets/{id}": {"name": "mine"}}
        for route in ROUTES:
            collection = route.split("/")[2] if route.count("/") > 2 else None
            if collection in ids and "/plot" not in route:
                reply = call(member, route, bodies.get(route), id=ids[collection])
                assert refusal(reply, 404)["code"] == f"{collection[:-1]}_not_found", route
            elif collection in ("models", "regressions") and "{" in route:
                hidden = call(member, route, name="private", model="private")
                shared = call(member, route, name="shared", model="shared")
                assert hidden.status_code in (403, 404) or RULES[route] == "member", route
                assert not hidden.is_success, route
                if route.split()[0] != "GET" or RULES[route] != "inference":
                    assert not shared.is_success, route
                if RULES[route] == "owner":
                    assert refusal(shared, 403)["code"] == "not_owner", route
        table = member.post("/v1/regressions/report", json={"models": ["shared"]})
        assert refusal(table, 403)["param"] == "models"
        assert predict(member, "shared") == predict(admin, "shared")
        assert ok(other.get(f"/v1/jobs/{job['id']}"))["status"] == "queued"
    assert "sesam" not in keyed.log
    assert not any(secret in keyed.log for secret in named.values())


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
