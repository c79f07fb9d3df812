"""One server, behind a proxy, from its first key to a team's keys."""

import http.client
import json
import threading
from contextlib import contextmanager, suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from headwater import Client
from headwater.storage.hub import BUILT_INS
from tests.console.driver import Console
from tests.support.classifiers import as_csv
from tests.support.fake_hub import FakeHub

pytestmark = pytest.mark.services

PREFIX = "/tools/headwater"
ROWS = [{"x": x, "y": 2 * x + x % 3} for x in range(12)]


@contextmanager
def proxy(port):
    """Serves 127.0.0.1:`port` under PREFIX, which it strips, and nothing else."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            if not self.path.startswith(f"{PREFIX}/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            behind = http.client.HTTPConnection("127.0.0.1", port)
            behind.request(self.command, self.path.removeprefix(PREFIX), body, dict(self.headers))
            reply = behind.getresponse()
            with suppress(ConnectionError):  # the page drops a call that it no longer needs
                self.send_response_only(reply.status)
                for header in reply.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply.read())
            return behind.close()

        do_GET = do_POST = do_PATCH = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{front.server_port}{PREFIX}"
        finally:
            front.shutdown()


def enter(console, key):
    console.field("API key").fill(key)
    console.field("API key").press("Enter")


def read_secret(console, name):
    """The secret that is on show. It is not in the address, and is gone once it is hidden."""
    secret = console.field(f"The secret of {name}").text_content()
    assert secret not in console.page.url
    console.button("Hide it").click()
    expect(console.page.locator(".secret")).to_have_count(0)
    assert secret not in console.page.content()
    return secret


def make_key(console, name, role, **limits):
    console.choose("Role", role)
    for label, value in ({"Name": name} | limits).items():
        console.type(value, label)
    console.button("Make the key").click()
    secret = read_secret(console, name)
    assert secret not in console.stored()
    return secret


def close_the_server(console):
    console.open("keys")
    console.shows("This server has no key")
    console.type("teacher", "Name")
    console.button("Make the key").click()
    console.answer("Require keys")
    console.shows("in use here")
    console.check_access()
    secret = read_secret(console, "teacher")
    expect(console.field("API key")).to_have_value(secret)
    return secret


def work_as_a_member(console):
    """The admin has a model `shared`."""
    console.open("regress?dataset=null")
    console.drop({"ada.csv": as_csv(ROWS).encode()})
    console.unfold("Keep this fit")
    console.type("own", "Name")
    console.button("Store").click()
    console.shows("Stored as own@1")
    console.tab("Models")
    expect(console.page.get_by_text("Import from the hub")).to_have_count(0)
    console.link("own").click()
    expect(console.button("Delete this model")).to_be_visible()
    console.choose("Model", "shared")
    console.shows("Versions of shared")
    expect(console.button("Delete this model")).to_have_count(0)
    expect(console.page.get_by_role("alert")).to_have_count(0)
    console.link("Team").click()
    console.shows("Unfinished jobs")
    expect(console.field("Team").get_by_role("link")).to_have_text(["Keys", "History"])
    console.open("erase")
    console.shows("needs an admin's key")


def limit_and_revoke(console, admin):
    console.open("keys")
    console.link("ada").click()
    console.type("", "Jobs at once")
    console.type("2999-01-02T03:04", "Expires")
    console.button("Save the limits").click()
    console.shows("2 Jan 2999, 03:04")
    key = admin.key("ada")
    assert (key.max_jobs, key.expires) == (None, datetime(2999, 1, 2, 3, 4).timestamp())
    console.check_access()
    console.button("Replace with a new secret").click()
    console.answer("Replace the key")
    secret = read_secret(console, "ada")
    assert admin.key("ada").usage.models == ["own"]
    console.link("ada").click()
    console.button("Revoke").click()
    console.answer("Revoke the key")
    console.shows("Member · revoked")
    console.tab("History")
    assert console.rows("History")[0][1:4] == ["teacher", "Revoke key", "ada"]
    console.shows("max jobs: 2 → none")
    console.check_access()
    return secret


def test_keys_a_prefix_a_failed_download_and_the_reference(
    chromium, start_server, tiny, tmp_path, monkeypatch
):
    hub = FakeHub()
    hub.commits[BUILT_INS["sentiment"].revision] = hub.commits[hub.push(tiny["tiny-sentiment"])]
    hub.refusal = (404, "RepoNotFound")
    env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 0}
    server = start_server("--no-worker", "--precision=fp32", f"--root-path={PREFIX}", env=env)

    with hub, proxy(server.port) as url, Console(chromium, url) as console:
        page = console.page
        key = close_the_server(console)
        app = make_key(console, "app", "inference", **{"Only these models": "sentiment"})
        member = make_key(console, "ada", "member", **{"Jobs at once": "2"})

        enter(console, "wrong")
        console.shows("does not accept this API key")
        enter(console, app)
        expect(page.locator("nav a")).to_have_text(["Classify", "Rerank", "Attention", "Keys"])
        console.tab("Classify")
        console.type("a good film")
        expect(console.button("Try again")).to_be_visible()
        hub.refusal = None
        console.button("Try again").click()
        expect(page.locator(".answer")).to_contain_text("TIVE")
        hub.shutdown()

        with Client(url, api_key=key) as admin:
            admin.fit(rows=ROWS, formula="y ~ x", name="shared")
            enter(console, member)
            work_as_a_member(console)
            enter(console, key)
            revoked = limit_and_revoke(console, admin)
        enter(console, revoked)
        console.shows("was revoked")

        enter(console, key)
        console.tab("Train")
        console.shows("example-reviews.csv")
        enter(console, "")
        console.shows("needs an API key")
        assert "example-reviews" not in page.content()
        enter(console, key)
        console.open("classify/sentiment?text=good")
        assert key not in page.content() + page.url
        monkeypatch.setenv("HEADWATER_API_KEY", key)
        assert json.loads(console.run_curl())["model"] == console.run_python()["reply"].model

        page.get_by_role("link", name="API", exact=True).click()
        page.locator(".opblock-get [data-path='/v1/models/{name}']").click()
        with page.expect_response(f"{url}/v1/models/sentiment"):
            console.button("Execute").click()
        page.locator(".opblock-get [data-path='/v1/models/{name}']").click()
        console.check_access()
        page.get_by_role("link", name="Back to the console").click()
        expect(page.locator("h1")).to_have_text("Data")
