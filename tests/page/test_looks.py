"""Every screen, in both themes and at both widths, for everyone who may use it."""

import json
import re
from itertools import product

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect
from scripted import solved

from armrag import Entry
from armrag.integrations.proxy.tokens import Grant
from armrag.tasks import open_task
from page.browsing import hold
from page.test_progress import judged

pytestmark = pytest.mark.slow

ARABIC = "ما هي سياسة الإرجاع؟"
QUERY = "SELECT name, stock FROM products"
JARGON = re.compile(r"\b(hints?|sources?|rationales?|hops?|RAG-\w+|no working)\b", re.IGNORECASE)
SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(({impact}) => ["serious", "critical"].includes(impact))
    .map(({id, nodes}) => [id, nodes[0].html, nodes[0].failureSummary])"""
SMALL_TARGETS = """() => [...document.querySelectorAll(
        "button, .button, nav a, summary, select, .field input, .check"
    )].filter((node) => node.checkVisibility())
    .filter((node) => Math.min(node.offsetWidth, node.offsetHeight) < 44)
    .map((node) => node.outerHTML)"""


def examine(tab):
    page = tab.page
    expect(page.locator("[aria-busy]")).to_have_count(0)
    for width, theme in product((1280, 390), ("light", "dark")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=theme)
        assert page.evaluate(SERIOUS) == [], (width, theme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(SMALL_TARGETS) == []
    assert not JARGON.findall(page.locator("#page").text_content())


@pytest.fixture
def full(server, start, visit, shop):
    """A memory with one of everything, and a tab that has yet to sign in."""
    database = open_task(f"sql:{shop}")
    proxy = start(model="ours", verifier=database, tokens={"key": Grant()}, holdout=0.1)
    memory = proxy.memory
    memory.remember(
        [
            solved("What is in stock?", QUERY, QUERY, owner="ana", doubt="It was rejected."),
            solved("What stock is there?", QUERY, ""),
            solved("One?", "1", status="active"),
            Entry(kind="passage", text="Stock is counted daily.", source="a.pdf", page=2),
        ]
    )
    hold(memory, "Where?", json.dumps({"name": "find", "arguments": {"id": 1}}), "log")
    hold(memory, "Cut? " + "long" * 30, "It is", flaw="cut off")
    hold(memory, "Stock?", QUERY)
    judged(memory, memory=(40, 50), holdout=(10, 25), direct=(1, 2))
    memory.replies.spend("reuse", 0, 0)
    memory.replies.spend("memory", 90, 9)
    server.script = lambda _: QUERY
    tab = visit(proxy, "start")
    tab.page.evaluate(AXE_SCRIPT)
    return tab


def test_signing_in_setting_up_and_asking(full):
    full.sign_in("wrong")
    full.shows("does not know")
    examine(full)
    full.sign_in("key")
    full.press("Menu")
    examine(full)
    full.press("Erase this collection…")
    examine(full)
    full.press("Cancel")
    full.go("Ask")
    full.get_by_text("Options").click()
    full.ask("What is the stock?").shows("kettle")
    examine(full)


def test_reviewing_and_progress(full):
    full.sign_in("key")
    full.go("Review")
    full.card("Where?").press("Reject")
    full.card("Where?").shows("Rejected.")
    full.card("Stock?").press("Correct", "Run")
    examine(full)
    full.go("Progress")
    full.get_by_text("What the memory holds").click()
    full.shows("Kind of solution")
    examine(full)


def test_entries_and_documents(full):
    full.sign_in("key")
    full.go("Entries")
    full.card("What stock is there?").edit("SELECT name FROM products")
    full.card("What stock is there?").shows("Saved.")
    full.card("What stock is there?").press("History", "Edit")
    examine(full)
    full.go("Documents")
    full.upload("Add files", b_txt="Some words.", broken_pdf="%PDF-broken")
    full.shows("1 document", "Not added.")
    examine(full)


def test_right_to_left_text_runs_that_way_in_a_tall_editor(proxy, visit):
    hold(proxy.memory, ARABIC, ARABIC)
    tab = visit(proxy, "review")
    tab.press("Correct")
    for part in (tab.questions, tab.locator(".text"), editor := tab.field("The right reply")):
        expect(part).to_have_css("direction", "rtl")
    assert editor.bounding_box()["height"] > 8 * 20
