"""The part of `Console` that the main journeys use, for a stock Firefox.

Playwright drives only its own build of Firefox, so this goes through Selenium and geckodriver.
"""

import shutil
from pathlib import Path

from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from tests.console.driver import PATIENCE, Console
from tests.support.services import program

# It may not look up a name or call home: the tests' servers are at 127.0.0.1.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
}


def start_firefox():
    options = webdriver.FirefoxOptions()
    # conda-forge's `firefox` is a script, and geckodriver needs the program that it starts.
    folder = Path(program("firefox")).parent
    options.binary_location = shutil.which("firefox", path=f"{folder / 'FirefoxApp'}:{folder}")
    options.add_argument("--headless")
    for name, value in PREFERENCES.items():
        options.set_preference(name, value)
    # With the driver's path given, Selenium downloads nothing.
    browser = webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))
    browser.set_window_size(1280, 900)
    return browser


class Element:
    """Found afresh by its XPath for each action, which is repeated until it succeeds."""

    def __init__(self, console, path):
        self.console, self.path = console, path

    def _act(self, action):
        def attempt(browser):
            element = browser.find_element("xpath", self.path)
            browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
            return [action(element)]

        return self.console.wait(attempt, self.path)[0]

    def click(self):
        self._act(lambda element: element.click())

    check = click

    def dblclick(self):
        self._act(lambda one: ActionChains(self.console.browser, 0).double_click(one).perform())

    def press(self, key):
        self._act(lambda element: element.send_keys(getattr(Keys, key.upper())))

    def fill(self, text):
        self.click()
        self._act(lambda element: element.send_keys(Keys.CONTROL, "a"))
        self._act(lambda element: element.send_keys(text))

    def blur(self):
        self.press("tab")

    def select_option(self, value):
        self._act(lambda element: Select(element).select_by_value(value))

    def input_value(self):
        return self._act(lambda element: element.get_property("value"))


class FirefoxConsole(Console):
    name = "firefox"

    def __init__(self, browser, url):
        self.browser, self.url = browser, url
        browser.get("about:blank")

    def __exit__(self, *_):
        print(self.browser.current_url, self.evaluate("() => document.body.innerText"))
        assert not self.browser.find_elements("id", "injected")

    def wait(self, condition, what):
        waiting = WebDriverWait(self.browser, PATIENCE / 1000, 0.1, [WebDriverException])
        return waiting.until(condition, f"Waited for {what}")

    def evaluate(self, function, argument=None):
        return self.browser.execute_script(f"return ({function})(arguments[0])", argument)

    def _goto(self, url):
        self.browser.get(url)

    def _reload(self):
        self.browser.refresh()

    def shows(self, text, selector="main"):
        holds = "([css, text]) => document.querySelector(css)?.textContent.includes(text)"
        self.wait(lambda _: self.evaluate(holds, [selector, text]), text)
        self.settle()

    def settle(self):
        loading = "() => document.querySelector('[data-state=loading]')"
        self.wait(lambda _: not self.evaluate(loading), "the page to settle")

    def _named(self, tag, name, within=None):
        return f'{within.path if within else ""}//{tag}[normalize-space()="{name}"]'

    def field(self, label, within=None):
        path = self._named("label", label, within)
        return Element(self, f"//*[@id={path}/@for] | {path}/input")

    def button(self, name, within=None):
        return Element(self, self._named("button", name, within))

    def link(self, name):
        return Element(self, self._named("a", name))

    def message(self, text):
        return Element(self, f'//*[@class="error" or ../@class="notices"][contains(., "{text}")]')

    def unfold(self, title):
        Element(self, f'//summary[contains(., "{title}")]').click()

    def answer(self, name):
        self.button(name, Element(self, "//dialog")).click()
