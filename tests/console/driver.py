"""The console in a browser's tab, as a user works it."""

import contextlib
import io
import os
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

PATIENCE = int(os.environ.get("CONSOLE_PATIENCE", 120_000))  # milliseconds
AXE = Path(__file__).parent / "node_modules/axe-core/axe.min.js"
# If it were ever read as markup, the page would get an element, a request and a script error.
MARKUP = "<img src=x id=injected onerror=alert(1)>"

in_both_browsers = pytest.mark.parametrize("console", ["chromium", "firefox"], indirect=True)


class Console:
    """Leaving it checks that nothing was asked of another address, and that no script failed."""

    name = "chromium"

    def __init__(self, browser, url):
        self.url = url
        self.page = browser.new_page(viewport={"width": 1280, "height": 800})
        self.page.set_default_timeout(PATIENCE)
        self._requests, self._errors = [], []
        self.page.context.on("request", lambda request: self._requests.append(request.url))
        self.page.on("pageerror", lambda error: self._errors.append(str(error)))
        self.page.on("console", lambda m: m.type == "error" and self._errors.append(m.text))

    def __enter__(self):
        return self

    def __exit__(self, failed, *_):
        injected = self.page.locator("#injected").count()
        self.page.close()
        # Chromium also logs each refusal by the API, which the page shows and the tests read.
        errors = [text for text in self._errors if "Failed to load resource" not in text]
        if failed:
            print(*errors, sep="\n")
            return
        assert not errors
        assert not injected
        assert not [
            url for url in self._requests if not url.startswith((f"{self.url}/", "data:", "blob:"))
        ]

    def evaluate(self, function, argument=None):
        return self.page.evaluate(function, argument)

    def _goto(self, url):
        self.page.goto(url)

    def _reload(self):
        self.page.reload()

    def open(self, address):
        self._goto(f"{self.url}/#{address}")
        return self.shows(re.match(r"\w+", address)[0].title(), "h1")

    def tab(self, title):
        self.link(title).click()
        return self.shows(title, "h1")

    def reload(self):
        title = self.text("h1")
        self._reload()
        return self.shows(title, "h1")

    def text(self, selector):
        return self.evaluate("css => document.querySelector(css).textContent", selector)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def settle(self):
        expect(self.page.locator("[data-state=loading]")).to_have_count(0)
        return self.page

    def field(self, label, within=None):
        return (within or self.page).get_by_label(label, exact=True)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def shows(self, text, selector="main"):
        expect(self.page.locator(selector)).to_contain_text(text)
        return self.settle()

    def message(self, text):
        """The error or notice that holds this text, with the controls that are beside it."""
        return self.page.locator(".error, .notices li").filter(has_text=text).first

    def unfold(self, title):
        self.page.locator("summary").filter(has_text=title).first.click()

    def answer(self, name):
        self.button(name, self.page.get_by_role("dialog")).click()

    def type(self, text, label="Text", within=None):
        self.field(label, within).fill(text)
        self.field(label, within).blur()
        self.settle()

    def choose(self, label, value, within=None):
        self.field(label, within).select_option(value)
        self.settle()

    def drop(self, files):
        """`files` maps each name to its bytes."""
        self.evaluate(
            """files => {
                const dataTransfer = new DataTransfer();
                for (const [name, text] of files) {
                    const bytes = Uint8Array.from(text, (one) => one.charCodeAt(0));
                    dataTransfer.items.add(new File([bytes], name));
                }
                dispatchEvent(Object.assign(new Event("drop"), {dataTransfer}));
            }""",
            [[name, content.decode("latin-1")] for name, content in files.items()],
        )

    def lose_next_reply(self, pattern):
        """The next POST to this address reaches the server, but its reply does not come back."""
        self.evaluate(
            """pattern => {
                const real = window.fetch;
                window.fetch = async (url, options) => {
                    const reply = await real.call(window, url, options);
                    if (options.method !== "POST" || !url.match(pattern)) return reply;
                    window.fetch = real;
                    throw new TypeError("The connection was lost.");
                };
            }""",
            pattern,
        )

    def saved(self, button):
        with self.page.expect_download() as saving:
            button.click()
        return saving.value.path().read_bytes()

    def stored(self):
        """All the text in the browser's storage, with that of the files that it keeps."""
        return self.evaluate(
            """async () => {
                const done = (one) => new Promise(to => one.onsuccess = () => to(one.result));
                const texts = [sessionStorage, localStorage].map(one => JSON.stringify(one));
                for (const {name} of await indexedDB.databases()) {
                    const database = await done(indexedDB.open(name));
                    const store = database.transaction("files").objectStore("files");
                    const files = await done(store.getAll());
                    texts.push(...await Promise.all(files.map(file => file.text())));
                }
                return texts.join();
            }"""
        )

    def check_access(self):
        """axe-core finds nothing in either theme, and the page fits a phone."""
        if not AXE.exists():
            pytest.skip("needs `npm ci --prefix tests/console`; .ci/run runs it")
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        found = {}
        for theme, width in ("light", 1280), ("dark", 390):
            self.page.emulate_media(color_scheme=theme)
            self.page.set_viewport_size({"width": width, "height": 800})
            expect(self.page.locator("html")).to_have_attribute("data-theme", theme)
            options = {"preload": False, "resultTypes": ["violations"]}
            for one in self.page.evaluate("o => axe.run(o).then(r => r.violations)", options):
                found[theme, one["id"]] = [node["html"][:150] for node in one["nodes"][:3]]
        overflow = self.overflow()
        self.page.set_viewport_size({"width": 1280, "height": 800})
        assert not found, found
        assert overflow == 0

    def text_to_label(self):
        """The text that the Label view shows, once it takes a decision."""
        return self.page.locator(".labelling[data-ready=true] .passage").text_content()

    def decide(self, *keys):
        """Press keys in the Label view, and wait for the outcome. Returns the text on show."""
        text, outcome = self.text_to_label(), self.page.locator(".labelling .last")
        before = outcome.text_content()
        for key in keys:
            self.page.keyboard.press(key)
        expect(outcome).not_to_have_text(before)
        self.page.locator(".labelling[data-ready=true]").wait_for()
        self.settle()
        return text

    def rows(self, table):
        return self.evaluate(
            """name => [...document.querySelectorAll(`[aria-label='${name}'] tbody tr`)]
                .map(row => [...row.cells].map(cell => cell.textContent))""",
            table,
        )

    def pictures(self):
        """The descriptions of the pictures, each of which must decode and take up room."""
        return self.evaluate(
            """() => Promise.all([...document.querySelectorAll(".picture img")]
                .map(image => image.decode().then(() => image.clientHeight > 0 && image.alt)))"""
        )

    def snippet(self, language):
        return self.text(f"pre[aria-label={language}]")

    def run_curl(self):
        command = ["bash", "-ec", self.snippet("curl").replace("curl -sS", "curl -sS --fail")]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    def run_python(self):
        """The snippet's variables."""
        variables = {}
        with contextlib.redirect_stdout(io.StringIO()):
            exec(self.snippet("Python"), variables)
        variables["client"].close()
        return variables

    def overflow(self):
        """How many pixels the page can be scrolled sideways."""
        root = self.page.locator("html")
        return root.evaluate("root => root.scrollWidth - root.clientWidth")


def shown_number(text):
    return float(text.replace("−", "-").replace(",", "").removesuffix("%"))
