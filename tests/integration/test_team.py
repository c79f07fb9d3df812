"""A server that starts with no key, and is then shared by an admin, members and apps."""

import json
import time
from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

from headwater import APIError, Client
from headwater.cli.main import app
from tests.support.calls import files_holding, finish, ok, refusal, upload
from tests.support.classifiers import as_csv, classify, labelled, submit, train
from tests.support.journey import HOUSES, fit, predict
from tests.support.server import Server, until

FIT = {"formula": "y ~ x", "rows": [{"x": x, "y": x * x} for x in range(6)]}


@pytest.fixture(scope="module")
def team(tiny, tmp_path_factory):
    flags = [f"--model={n}={tiny[n]}" for n in ("tiny-encoder", "tiny-sentiment", "tiny-bert")]
    with Server(*flags, data_dir=tmp_path_factory.mktemp("team")) as server:
        with server.client() as anyone:
            assert not ok(anyone.get("/v1/me"))["key_required"]
            early = anyone.post("/v1/keys", json={"name": "ada", "role": "member"})
            assert refusal(early, 409)["code"] == "first_key_not_admin"
            first = ok(anyone.post("/v1/keys", json={"name": "teacher", "role": "admin"}), 201)
            assert [notice["code"] for notice in first["notices"]] == ["keys_required"]
            refusal(anyone.get("/v1/models"), 401)
        server.key = first["key"]
        yield server


@pytest.fixture
def admin(team):
    with team.client() as client:
        yield client


@pytest.fixture
def new_key(team, admin):
    """Makes a key, and returns a client that has it."""
    with ExitStack() as clients:

        def make(name, role="member", **fields):
            made = ok(admin.post("/v1/keys", json={"name": name, "role": role} | fields), 201)
            headers = {"Authorization": f"Bearer {made['key']}"}
            return clients.enter_context(team.client(headers=headers))

        yield make


def code(reply, status):
    return refusal(reply, status)["code"]


def listed(client, route):
    return [item["id"] for item in ok(client.get(f"/v1/{route}"))["data"]]


def test_a_key_is_shown_once_and_says_why_it_stops_working(team, admin, new_key):
    brief = new_key("brief", "inference", expires=time.time() + 1)
    secret = brief.headers["Authorization"].split()[1]
    assert ok(brief.get("/v1/me"))["name"] == "brief"
    assert secret not in admin.get("/v1/keys").text + admin.get("/v1/history").text + team.log
    assert not files_holding(team.data_dir, [secret.encode(), team.key.encode()])
    until(lambda: brief.get("/v1/me").status_code == 401, 5)
    assert code(brief.get("/v1/models"), 401) == "key_expired"
    assert ok(admin.get("/v1/keys/brief"))["status"] == "expired"

    changed = ok(admin.patch("/v1/keys/brief", json={"expires": "2999-01-01T01:00:00+01:00"}))
    assert changed["expires"] == ok(brief.get("/v1/me"))["expires"] == 32_472_144_000
    assert admin.delete(f"/v1/keys/{changed['id']}").status_code == 204
    assert code(brief.get("/v1/models"), 401) == "key_revoked"
    assert ok(brief.get("/readyz"))["failed_models"] is None
    assert changed["id"] in set(listed(admin, "keys?revoked=true")) - set(listed(admin, "keys"))
    assert code(admin.delete("/v1/keys/teacher"), 409) == "last_admin_key"


@pytest.mark.parametrize(
    ("fields", "status", "param"),
    [
        ({"name": "teacher"}, 409, "name"),
        ({"name": "HEADWATER_API_KEY"}, 409, "name"),
        ({"name": "two\nlines"}, 422, "name"),
        ({"expires": 3600}, 422, "expires"),
        ({"expires": "soon"}, 422, "expires"),
        ({"models": ["gpt2"]}, 422, "models"),
        ({"role": "inference", "models": []}, 422, "models"),
        ({"role": "inference", "models": ["gpt2@1"]}, 422, "models[0]"),
        ({"role": "admin", "max_jobs": 1}, 422, "max_jobs"),
        ({"replaces": "teacher"}, 422, "role"),
        ({"replaces": "nobody"}, 404, "replaces"),
    ],
    ids=str,
)
def test_a_wrong_key_request_names_its_field(admin, fields, status, param):
    reply = admin.post("/v1/keys", json={"name": "wrong", "role": "member"} | fields)
    assert refusal(reply, status)["param"] == param


@pytest.mark.slow
def test_members_work_side_by_side_and_see_nothing_of_each_other(team, admin, new_key):
    ada, bob, rows = new_key("ada"), new_key("bob"), labelled(40)
    train(ada, "ada-spam", rows)
    train(ada, "ada-spam", rows, promote="always")
    model, [dataset, *_] = "/v1/models/ada-spam", listed(ada, "datasets")
    ok(ada.put(f"{model}/monitoring", json={"shadow": 1}))
    ok(ada.post(f"{model}/labels", json={"items": [{"text": "qzsecret", "label": "x"}]}))
    ok(ada.put(f"{model}/live", json={"version": 1}))
    assert classify(ada, "ada-spam", "x x") and ada.get(f"{model}/download").is_success

    assert (
        listed(bob, "datasets") == listed(bob, "jobs") == ok(bob.get("/v1/history"))["data"] == []
    )
    near_miss = bob.post("/v1/classify", json={"model": "ada-spa", "inputs": "x"})
    seen = [near_miss, bob.get("/v1/models"), bob.get("/metrics"), bob.get("/readyz")]
    assert not any("ada-spam" in reply.text or '"ada"' in reply.text for reply in seen)
    assert 'key="bob"' in seen[2].text
    assert 'headwater_key_requests_total{key="ada",status="202"} 2' in admin.get("/metrics").text
    assert 'model="ada-spam"' in ada.get("/metrics").text
    assert code(submit(bob, "ada-spam", rows), 403) == "not_owner"
    assert code(submit(bob, "bobs", rows, dataset=dataset), 404) == "dataset_not_found"
    assert code(submit(bob, "bobs", rows, test_dataset=dataset), 404) == "dataset_not_found"
    assert code(submit(bob, "bobs", rows, base="ada-spam@1"), 404) == "model_not_found"
    for route in ("evaluations", "bulk/classify"):
        body = {"model": "ada-spam", "dataset": upload(bob, as_csv(rows))}
        assert code(bob.post(f"/v1/{route}", json=body), 404) == "model_not_found"
    labels = bob.post("/v1/models/tiny-sentiment/labels", json={"items": []})
    assert code(labels, 403) == "not_owner"
    bulk = finish(bob, bob.post("/v1/bulk/classify", json=body | {"model": "tiny-sentiment"}))
    assert bulk["result"]["dataset"] in set(listed(bob, "datasets")) - set(listed(ada, "datasets"))

    entries = ok(ada.get("/v1/history?model=ada-spam"))["data"]
    assert [(e["key"], e["action"], e["version"], bool(e["job"])) for e in entries] == [
        ("ada", "promote", 1, False),
        ("ada", "add_labels", None, False),
        ("ada", "set_monitoring", None, False),
        ("ada", "promote", 2, True),
        ("ada", "promote", 1, True),
    ]
    assert (entries[0]["before"], entries[0]["after"]) == ({"live": 2}, {"live": 1})
    assert (entries[2]["before"]["shadow"], entries[2]["after"]["shadow"]) == (None, 1)
    assert "qzsecret" not in admin.get("/v1/history").text


@pytest.mark.slow
def test_a_key_for_named_models_calls_those_and_not_what_they_are_built_on(admin, new_key):
    rows = labelled(40)
    tuning = {"name": "tuned", "method": "finetune", "base": "tiny-bert", "epochs": 1}
    job = admin.post("/v1/language-models", json=tuning | {"dataset": upload(admin, as_csv(rows))})
    assert finish(admin, job)["error"] is None
    train(admin, "on-tuned", rows, base="tuned", promote="never")
    train(admin, "on-tuned", rows, base="tuned", promote="never")
    texts = [{"text": row["text"], "y": at} for at, row in enumerate(rows)]
    body = {"name": "on-text", "formula": "y ~ text(text)", "encoder": "tiny-encoder"}
    ok(admin.post("/v1/regressions", json=body | {"rows": texts}))

    shop = new_key("shop", "inference", models=["on-tuned", "on-text"])
    assert listed(shop, "models") == ["on-text", "on-tuned"]
    assert classify(shop, "on-tuned@2", "x x")  # which is not loaded yet
    ok(shop.post("/hf/text-classification/on-tuned", json={"inputs": "x"}))
    ok(shop.post("/v1/predict", json={"model": "on-text", "rows": [{"text": "a b"}]}))
    for reply in [
        shop.post("/v1/classify", json={"model": "tuned@1", "inputs": "x"}),
        shop.post("/v1/classify", json={"model": "absent", "inputs": "x"}),
        shop.post("/v1/embeddings", json={"input": "x"}),
        shop.post("/v1/completions", json={"prompt": "x", "stream": True}),
        shop.post("/hf/feature-extraction/tiny-encoder", json={"inputs": "x"}),
        *(shop.get(f"/v1/models/tuned{part}") for part in ("", "/report", "/vocabulary")),
    ]:
        assert code(reply, 403) == "model_not_allowed"

    error = refusal(submit(new_key("copier"), "copy", rows, base="tuned"), 403)
    assert (error["code"], error["param"]) == ("not_owner", "base")


def test_only_the_owner_is_told_a_fits_levels(admin, new_key):
    cy, row = new_key("cy"), {"area": 80, "district": "unseen"}
    for maker, name in [(cy, "cy-levels"), (admin, "shared-levels")]:
        fit(maker, name, ["area", "district"])
        reply = cy.post("/v1/predict", json={"model": name, "rows": [row]})
        assert ("suburb" in json.dumps(ok(reply))) == (maker is cy)


def test_a_revoked_members_things_stay_and_pass_only_to_its_replacement(admin, new_key):
    fit(new_key("dee"), "dee-houses")
    old = ok(admin.patch("/v1/keys/dee", json={"max_jobs": 3}))["id"]
    admin.delete("/v1/keys/dee")
    assert predict(new_key("dee-app", "inference"), "dee-houses")
    assert ok(admin.get(f"/v1/keys/{old}"))["usage"]["models"] == ["dee-houses"]
    assert "dee-houses" not in listed(new_key("dee"), "models")
    heir = new_key("dee 2", replaces=old)
    assert fit(heir, "dee-houses")["version"] == 2
    identity = ok(heir.get("/v1/me"))
    assert (identity["max_jobs"], len(identity["usage"]["datasets"])) == (3, 2)
    again = admin.post("/v1/keys", json={"name": "dee 3", "role": "member", "replaces": old})
    assert refusal(again)["param"] == "replaces"


def test_a_rate_limit_and_a_storage_quota_hold_one_key_alone(admin, new_key):
    slow = new_key("slow", "inference", requests_per_minute=2)
    *allowed, refused = [slow.get("/v1/models") for _ in range(3)]
    assert all(map(ok, allowed)) and code(refused, 429) == "rate_limited"
    assert 1 <= int(refused.headers["Retry-After"]) <= 30

    eve = new_key("eve")
    dataset = upload(eve, HOUSES)
    used = ok(eve.get("/v1/me"))["usage"]["storage_bytes"]
    ok(admin.patch("/v1/keys/eve", json={"max_storage_mb": (used + 10) / 2**20}))
    assert code(eve.post("/v1/datasets", content=HOUSES.read_bytes()), 403) == "storage_quota"
    assert code(eve.post("/v1/regressions", json=FIT | {"name": "eves"}), 403) == "storage_quota"
    assert listed(eve, "datasets") == [dataset] and "eves" not in listed(admin, "models")
    eve.delete(f"/v1/datasets/{dataset}")
    upload(eve, HOUSES)


def test_a_retry_stores_nothing_twice_and_each_key_has_its_own_idempotency_keys(new_key):
    once, fay, gus = {"Idempotency-Key": "once"}, new_key("fay"), new_key("gus")

    def post(client, route, **request):
        return client.post(f"/v1/{route}", headers=once | request.pop("headers", {}), **request)

    ids = [ok(post(one, "datasets", content="a,b\n1,2"), 201)["id"] for one in (fay, fay, gus)]
    assert ids[0] == ids[1] != ids[2]
    assert ok(post(fay, "datasets", content="a,b\n1,3"), 201)["id"] not in ids
    fits = [ok(post(fay, "regressions", json=FIT | {"name": "fays"})) for _ in range(2)]
    assert fits[0] == fits[1] and len(ok(fay.get("/v1/models/fays"))["versions"]) == 1
    other = FIT | {"name": "guss"}
    assert code(post(fay, "regressions", json=other), 409) == "idempotency_key_reused"
    assert ok(post(gus, "regressions", json=other))["model"] == "guss"
    as_job = {"json": FIT, "headers": {"Prefer": "respond-async"}}
    jobs = [ok(post(one, "regressions", **as_job), 202)["id"] for one in (fay, fay, gus)]
    assert jobs[0] == jobs[1] != jobs[2]


def test_the_client_and_the_commands(team):
    def run(*arguments, key=team.key, status=0):
        env = {"HEADWATER_URL": team.url, "HEADWATER_API_KEY": key}
        done = CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.stdout

    secret = run("keys", "create", "hal", "--role=member", "--expires=2d", "--max-jobs=2").strip()
    with Client(team.url, api_key=secret) as hal, Client(team.url, api_key=team.key) as teacher:
        assert hal.me().expires == pytest.approx(time.time() + 2 * 86_400, abs=600)
        dataset = hal.upload(HOUSES, name="qzperson.csv")
        assert hal.rename_dataset(dataset, "qzhouses").name == hal.datasets()[0].name == "qzhouses"
        assert not files_holding(team.data_dir, [b"qzperson"])
        assert dataset.id in run("keys", "show", key=secret)
        hal.delete_dataset(dataset)
        assert list(hal.history().to_polars()["action"]) == ["delete_dataset", "rename_dataset"]
        assert "qz" not in run("history", "--key=hal", "--json")
        assert "max_jobs=2" in run("keys", "list")
        run("keys", "change", "hal", "--set=expires=null", "--max-jobs=5")
        assert (teacher.key("hal").expires, hal.me().max_jobs) == (None, 5)
        run("keys", "list", key=secret, status=1)
        run("keys", "revoke", "hal")
        assert "revoke_key" in run("history", "--limit=1")
        with pytest.raises(APIError, match="was revoked"):
            hal.models()
