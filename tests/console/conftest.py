import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.driver import PATIENCE, Console
from tests.console.firefox import FirefoxConsole, start_firefox
from tests.support.services import program

# It may not look up a name or call home: the tests' servers are at 127.0.0.1.
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


# For a module, not the session: Playwright keeps an event loop running, which blocks asyncio.run.
@pytest.fixture(scope="module")
def chromium():
    path = program("chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def firefox():
    with start_firefox() as browser:
        yield browser


@pytest.fixture
def console(request, server):
    """In Chromium, unless the test is marked with `driver.in_both_browsers`."""
    name = getattr(request, "param", "chromium")
    kind = FirefoxConsole if name == "firefox" else Console
    with kind(request.getfixturevalue(name), server.url) as console:
        yield console
