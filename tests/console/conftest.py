import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.driver import PATIENCE, Console
from tests.support.services import program

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


# For a module, not the session: Playwright keeps an event loop running, which blocks asyncio.run.
@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def console(browser, server):
    with Console(browser, server.url) as console:
        yield console
