import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.driver import PATIENCE, Console
from tests.support.services import program

# Neither browser may look up a name or call home: the tests' servers are at 127.0.0.1.
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FIREFOX_PREFERENCES = {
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


# For a module, not the session: Playwright keeps an event loop running, which blocks asyncio.run.
@pytest.fixture(scope="module")
def playwright():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def chromium(playwright):
    return playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def firefox(playwright):
    """The `moz-firefox` channel drives a stock Firefox, through WebDriver BiDi."""
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=program("firefox"),
        firefox_user_prefs=FIREFOX_PREFERENCES,
    )


@pytest.fixture
def console(request, server):
    """In Chromium, unless the test is marked with `driver.in_both_browsers`."""
    browser = request.getfixturevalue(getattr(request, "param", "chromium"))
    with Console(browser, server.url) as console:
        yield console
