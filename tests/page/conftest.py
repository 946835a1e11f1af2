from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from page.browsing import Tab


@pytest.fixture(scope="package")
def pages(program):
    """Two tabs, which every test takes in turn, since opening one costs more than most tests.

    They are not for the session, since Playwright's event loop would get in other tests' way.
    """
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        context = browser.new_context(
            permissions=["clipboard-read", "clipboard-write"], reduced_motion="reduce"
        )
        context.set_default_timeout(20_000)
        yield context.new_page(), context.new_page()


@pytest.fixture
def visit(pages):
    """Opens a tab. No tab may raise an error, break the security policy or call another site."""
    unused, faults = [*pages], []

    def open_tab(proxy, screen=""):
        page = unused.pop()
        watchers = {
            "pageerror": lambda error: faults.append(error),
            "console": lambda said: "Security" in said.text and faults.append(said.text),
            "request": lambda sent: sent.url.startswith(proxy.url) or faults.append(sent.url),
        }
        stack.callback(page.goto, "about:blank")
        stack.callback(page.evaluate, "sessionStorage.clear()")
        stack.callback(page.unroute_all)
        for event, watcher in watchers.items():
            page.on(event, watcher)
            stack.callback(page.remove_listener, event, watcher)
        page.set_viewport_size({"width": 1280, "height": 720})
        page.bring_to_front()
        page.goto(f"{proxy.url}/#{screen}")
        return Tab(page)

    with ExitStack() as stack:
        yield open_tab
    assert faults == []
