import pytest
from playwright.sync_api import expect, sync_playwright

from page.browsing import Tab


@pytest.fixture(scope="package")
def browser(program):
    """Not for the session, since Playwright's event loop would get in the way of other tests."""
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture(scope="package")
def context(browser):
    """Tabs share no storage that the page uses."""
    opened = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    opened.set_default_timeout(20_000)
    return opened


@pytest.fixture
def visit(context):
    """Opens a tab. No tab may raise an error, break the security policy or call another site."""
    tabs, faults = [], []

    def open_tab(proxy, screen=""):
        tabs.append(page := context.new_page())
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(proxy.url) or faults.append(sent.url))
        page.goto(f"{proxy.url}/#{screen}")
        return Tab(page)

    yield open_tab
    for page in tabs:
        page.close()
    assert faults == []
