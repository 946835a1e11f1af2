"""The web page, in a real browser."""

from pathlib import Path

import pytest
import test_hops
from playwright.sync_api import expect, sync_playwright
from scripted import solved
from test_proxy import ASKED, HINT

from armrag import Entry
from armrag.integrations.proxy.tokens import Grant

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
SECTIONS = ("Ask", "Review", "Entries", "Documents", "Progress")


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    faults, urls, contexts = [], [], []

    def open_page(proxy, **options):
        contexts.append(context := browser.new_context(**options))
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security" in said.text and faults.append(said.text))
        page.on("request", lambda request: urls.append(request.url.startswith(proxy.url)))
        page.goto(proxy.url)
        return page

    expect.set_options(timeout=20_000)
    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
    assert all(urls)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def go(page, section):
    page.get_by_role("link", name=section).click()
    return page.locator(f"section#{section.lower()}")


def test_ask_and_approve_by_keyboard(server, start, visit):
    proxy = start(model="ours")
    proxy.memory.remember([HINT])
    page = visit(proxy)

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(20):
            if target.evaluate("node => node === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"the keyboard does not reach {target}")

    tab_to(page.get_by_role("textbox", name="Question"))
    page.keyboard.type(ASKED)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("weight 1.00")).to_be_visible()
    tab_to(page.get_by_role("button", name="Approve"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Approved. It is now a hint.")
    tab_to(page.get_by_text("The exact prompt"))
    page.keyboard.press("Enter")
    sent = [message["content"] for message in server.bodies[0]["messages"]]
    assert page.locator("details[open] pre").all_text_contents() == sent
    assert [entry["helped"] for entry in proxy.items("entries")] == [0, 1]


def test_correct_edit_restore_and_forget_with_markup_as_text(proxy, server, visit):
    server.script = lambda _: MARKUP
    proxy.chat(MARKUP)
    page = visit(proxy)
    expect(go(page, "Review").locator("pre")).to_have_text(MARKUP)
    press(page, "Correct")
    page.get_by_label("The right reply").fill(f"{MARKUP} mended")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Corrected")
    entries = go(page, "Entries")
    press(page, "Edit")
    entries.get_by_label("Reply").fill("Edited.")
    press(page, "Save")
    expect(entries.locator("pre")).to_have_text("Edited.")
    entries.get_by_label("Show").select_option("retired")
    expect(entries.locator("pre")).to_have_text(f"{MARKUP} mended")
    assert page.locator("img, b").count() == 0
    press(page, "Restore")
    expect(entries.get_by_role("status")).to_have_text("Restored.")
    assert [entry["rationale"] for entry in proxy.items("entries")] == [f"{MARKUP} mended"]
    entries.get_by_label("Show").select_option("all in use")
    expect(entries.get_by_role("button", name="Forget")).to_have_count(1)
    press(page, "Forget")
    press(page, "Erase")
    expect(entries.get_by_role("status")).to_have_text("Forgotten.")
    assert list(proxy.memory.entries()) == []


def test_add_documents_then_search_and_page(proxy, visit):
    proxy.memory.remember(solved(f"What is {n} squared?") for n in range(30))
    Path("returns.md").write_text("# Returns\n\nGoods may come back within 30 days.")
    Path("broken.pdf").write_text("%PDF-broken")
    page = visit(proxy)
    documents = go(page, "Documents")
    documents.get_by_label("Files").set_input_files(["broken.pdf", "returns.md"])
    press(page, "Add")
    expect(documents).to_contain_text("returns.md: 1 new passage.")
    expect(documents).to_contain_text("broken.pdf is not added")
    entries = go(page, "Entries")
    press(page, "Show more")
    expect(entries.locator("article")).to_have_count(31)
    entries.get_by_role("searchbox").fill("What is 17 squared?")
    press(page, "Search")
    expect(entries.locator("h3").first).to_have_text("What is 17 squared?")


def test_every_section_fits_a_phone_in_dark_mode(server, start, visit):
    proxy = start(holdout=0.5, seed=0)
    for n in range(44):
        proxy.feedback(proxy.chat(f"What is {n} plus 2? " + "long" * 30), correct=n % 3 > 0)
    proxy.chat(ASKED)
    page = visit(proxy, viewport={"width": 340, "height": 700}, color_scheme="dark")
    for name in SECTIONS:
        expect(go(page, name).locator("button, table").last).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
    expect(page.locator("svg circle")).to_have_count(4)
    expect(page.locator("#progress")).to_contain_text("points against the holdout")
    expect(page.get_by_role("region", name="Taxonomy")).to_contain_text("a sum")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 24)")


def test_signing_in_with_a_token_that_only_asks(server, start, visit):
    page = visit(start(tokens={"reader": Grant(can_teach=False)}))
    page.get_by_role("textbox", name="Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    page.get_by_role("textbox", name="Token").fill("reader")
    press(page, "Sign in")
    expect(page.get_by_role("link")).to_have_text(["Ask"])
    page.get_by_role("textbox", name="Question").fill(ASKED)
    page.get_by_label("Model").fill("chosen")
    press(page, "Ask")
    expect(page.locator("#ask")).to_contain_text("The answer is 42.")
    assert server.bodies[0]["model"] == "chosen"
    assert page.get_by_text("Approve", exact=True).count() == 0


def test_a_chain_of_facts_and_a_claim(server, start, visit):
    proxy = start(model="ours")
    texts = test_hops.DOCUMENTS.items()
    proxy.memory.remember(Entry(kind="passage", title=title, text=text) for title, text in texts)
    server.script = lambda _: "REFUTED"
    page = visit(proxy)
    page.get_by_role("textbox", name="Question").fill(test_hops.ASKED)
    page.get_by_label("Hops").select_option("2")
    page.get_by_label("Take it as").select_option("a claim to check")
    press(page, "Ask")
    expect(page.get_by_text("Refuted.", exact=True)).to_be_visible()
    fact = page.get_by_role("listitem").filter(has_text=test_hops.FOUNDED)
    expect(fact).to_contain_text("[1] Quillon Mills")
    expect(page.get_by_text("found in hop 2").first).to_be_visible()


def test_a_reviewer_shares_an_owners_entry_and_keeps_one_in_doubt(proxy, visit):
    proxy.memory.remember(
        [solved("My balance?", "310 euros", owner="ana"), solved("Two?", doubt="It was rejected.")]
    )
    page = visit(proxy)
    entries = go(page, "Entries")
    expect(entries).to_contain_text("ana")
    press(page, "Share")
    expect(entries.get_by_role("button", name="Share")).to_have_count(0)
    entries.get_by_label("Show").select_option("in doubt")
    expect(entries.locator("pre")).to_have_count(1)
    expect(entries).to_contain_text("It was rejected.")
    press(page, "Keep")
    expect(entries.get_by_role("button", name="Keep")).to_have_count(0)
    left = proxy.items("entries")
    assert {entry["question"] for entry in left} == {"My balance?", "Two?"}
    assert not any(entry["owner"] or entry["doubt"] for entry in left)
