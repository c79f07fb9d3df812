import http.client
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.console.driver import Console

pytestmark = pytest.mark.services

PREFIX, KEY = "/tools/headwater", "a-key-for-the-console-tests"


def answer(label):
    result = {"label": label, "prob": 1, "probs": {label: 1}}
    return {"model": "m", "version": 1, "precision": "fp32", "notices": [], "results": [result]}


def hold_classify(console):
    """Open Classify with its calls left waiting. The list grows as they are made."""
    held = []
    console.page.route("**/v1/classify", lambda route: held.append(route))
    with console.page.expect_request("**/v1/classify"):
        console.page.goto(f"{console.url}/#classify/tiny-sentiment")
    return held


def test_a_late_reply_does_not_replace_a_newer_one(console):
    page = console.page
    # With a fetch that cannot be aborted, the late reply really arrives.
    page.add_init_script(
        "const real = fetch; fetch = (url, options) => real(url, {...options, signal: null});"
    )
    held = hold_classify(console)
    with page.expect_request("**/v1/classify"):
        console.field("Text").fill("newer")
    expect(page.locator("[aria-busy=true]")).to_have_count(1)
    older, newer = held
    newer.fulfill(json=answer("newer"))
    expect(page.locator(".answer")).to_have_text("newer")
    with page.expect_request_finished(lambda request: request == older.request):
        older.fulfill(json=answer("older"))
    page.wait_for_timeout(200)
    assert page.locator(".answer").all_text_contents() == ["newer"]


def test_a_first_use_shows_the_download_and_a_failure_can_be_retried(console):
    page = console.page
    console.refusals = {502}
    page.route("**/v1/models/tiny-sentiment", lambda route: route.fulfill(json={"download": 0.4}))
    held = hold_classify(console)
    expect(page.get_by_role("status")).to_contain_text("Downloading tiny-sentiment")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.4")
    held.pop().fulfill(status=502, body="<h1>Bad Gateway</h1>")
    expect(page.get_by_role("alert")).to_contain_text("502")
    page.route("**/v1/classify", lambda route: route.fulfill(json=answer("fine")))
    console.button("Try again").click()
    expect(page.locator(".answer")).to_have_text("fine")


def test_a_busy_server_is_asked_again(console):
    console.refusals = {429}
    replies = [{"status": 429, "headers": {"Retry-After": "1"}}, {"json": answer("fine")}]
    console.page.route("**/v1/classify", lambda route: route.fulfill(**replies.pop(0)))
    page = console.open("classify/tiny-sentiment")
    assert page.locator(".answer").all_text_contents() == ["fine"]


def test_the_keyboard_reaches_the_views_and_the_theme_is_remembered(console):
    page = console.open("train")
    unnamed = "all => all.filter(one => !one.labels.length && !one.ariaLabel).length"
    assert page.locator("input, select, textarea").evaluate_all(unnamed) == 0
    for key in ("Tab", "Enter", "Tab"):  # by the skip button
        page.keyboard.press(key)
    expect(console.field("Data set")).to_be_focused()
    for key in ("Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.reload()
    expect(console.button("Dark theme")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("link", name="Data", exact=True).press("Enter")
    expect(page.locator("[aria-current=page]")).to_have_text("Data")
    with page.expect_file_chooser():
        page.get_by_label("Drop a file").press("Enter")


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

        do_GET = do_POST = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{front.server_port}{PREFIX}"
        finally:
            front.shutdown()


def test_console_and_reference_work_with_a_key_under_a_prefix(browser, start_server, monkeypatch):
    server = start_server("--no-worker", f"--root-path={PREFIX}", env={"HEADWATER_API_KEY": KEY})
    with proxy(server.port) as url, Console(browser, url) as console:
        console.refusals = {401}
        page = console.open("regress")
        for attempt in ("wrong", "clé…", KEY):
            console.button("Enter the key").click()
            page.keyboard.type(attempt)
            page.keyboard.press("Enter")
            console.settle()
        assert len(console.pictures()) == 3
        assert KEY not in page.content() + page.url
        monkeypatch.setenv("HEADWATER_API_KEY", KEY)
        assert json.loads(console.run_curl())["n"] == 60
        assert console.run_python()["fit"].n == 60

        page.get_by_role("link", name="API", exact=True).click()
        page.locator(".opblock-summary-path[data-path='/healthz']").click()
        with page.expect_response(f"{url}/healthz") as tried:
            console.button("Execute").click()
        assert tried.value.ok
