"""The console in a browser's tab, as a user works it."""

import contextlib
import io
import subprocess

from playwright.sync_api import expect

PATIENCE = 120_000  # milliseconds
# If it were ever read as markup, the page would get an element, a request and a script error.
MARKUP = "<img src=x id=injected onerror=alert(1)>"


class Console:
    """Leaving it checks that nothing was asked of another address, and that no script failed."""

    def __init__(self, browser, url):
        self.url = url
        self.page = browser.new_page(viewport={"width": 1280, "height": 800})
        self.page.set_default_timeout(PATIENCE)
        self.refusals = set()  # statuses that the test expects, which Chromium logs as errors
        self._requests, self._errors = [], []
        self.page.context.on("request", lambda request: self._requests.append(request.url))
        self.page.on("pageerror", lambda error: self._errors.append(str(error)))
        self.page.on("console", lambda m: m.type == "error" and self._errors.append(m.text))

    def __enter__(self):
        return self

    def __exit__(self, failed, *_):
        injected = self.page.locator("#injected").count()
        self.page.close()
        expected = [f"status of {status}" for status in self.refusals]
        errors = [text for text in self._errors if not any(one in text for one in expected)]
        if failed:
            print(*errors, sep="\n")
            return
        assert not errors
        assert not injected
        assert not [url for url in self._requests if not url.startswith((f"{self.url}/", "data:"))]

    def open(self, view):
        self.page.goto(f"{self.url}/#{view}")
        expect(self.page.locator("h1")).to_have_text(view.partition("/")[0].title())
        return self.settle()

    def settle(self):
        expect(self.page.locator("[data-state=loading]")).to_have_count(0)
        return self.page

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def type(self, text, label="Text"):
        self.field(label).fill(text)
        self.settle()

    def choose(self, label, value):
        self.field(label).select_option(value)
        self.settle()

    def upload(self, name, content):
        file = {"name": name, "mimeType": "text/csv", "buffer": content}
        self.page.locator("input[type=file]").set_input_files(file)
        self.settle()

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
        rows = self.page.locator(f"[aria-label='{table}'] tbody tr")
        return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.textContent))")

    def pictures(self):
        """The descriptions of the pictures, each of which must decode."""
        expect(self.page.get_by_role("alert")).to_have_count(0)
        decoded = "all => Promise.all(all.map(image => image.decode().then(() => image.alt)))"
        return self.page.locator("figure img").evaluate_all(decoded)

    def snippet(self, language):
        return self.page.locator(f"pre[aria-label={language}]").text_content()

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
