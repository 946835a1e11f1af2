"""Entries, documents and collections."""

import pytest
from playwright.sync_api import expect
from scripted import solved

from page.browsing import hold, in_use

pytestmark = pytest.mark.slow


def test_search_counts_pages_reads_replies_and_finds_the_retired(proxy, visit):
    entries = [solved(f"What is {n} squared?", f"It is {n * n}.") for n in range(30)]
    entries += [solved("Pet?", "A wombat."), solved("Old pet?", "A wombat!", status="retired")]
    proxy.memory.remember(entries)
    tab = visit(proxy, "entries")
    tab.shows("31 entries")
    tab.search("squared")
    tab.shows("30 entries match")
    tab.press("Show more")
    expect(tab.questions).to_have_count(30)
    tab.search("What is 7 squared?")
    expect(tab.questions.first).to_have_text("What is 7 squared?")
    tab.search("WOMBAT")
    expect(tab.questions).to_have_text(["Pet?"])
    tab.press("Show 1 retired match")
    expect(tab.questions).to_have_text(["Old pet?"])
    tab.search("zebra")
    tab.shows("No match")


def test_retire_restore_and_history(proxy, visit):
    hold(proxy.memory, "Red?")
    tab = visit(proxy, "review")
    tab.press("Correct")
    tab.field("The right reply").fill("Stop.")
    tab.field("Reason (optional)").fill("The highway code.")
    tab.press("Save")
    tab.shows("Corrected.")
    tab.go("Entries")
    tab.edit("Halt.")
    tab.shows("Saved.")
    tab.press("Retire")
    tab.shows("no longer used")
    assert in_use(proxy.memory) == []
    tab.press("Restore")
    tab.shows("Restored.")
    assert in_use(proxy.memory) == ["Halt."]
    tab.press("History")
    tab.shows("Stop.", "Reason: The highway code.")
    tab.press("Restore this version")
    expect(tab.locator("article > .text")).to_have_text("Stop.")
    assert in_use(proxy.memory) == ["Stop."]


def test_a_reviewer_shares_an_owners_entry_and_keeps_one_in_doubt(proxy, visit):
    proxy.memory.remember(
        [solved("My balance?", "310 euros", owner="ana"), solved("Two?", doubt="It was rejected.")]
    )
    tab = visit(proxy, "entries")
    tab.shows("Owner: ana")
    tab.press("Share")
    tab.shows("Shared with everyone.")
    tab.press("In doubt")
    expect(tab.questions).to_have_text(["Two?"])
    tab.shows("It was rejected.")
    tab.press("Keep")
    tab.shows("no longer in doubt")
    assert [(entry.owner, entry.doubt) for entry in proxy.memory.entries()] == [("", "")] * 2


def test_documents_are_listed_replaced_and_removed_but_never_by_surprise(proxy, visit):
    ana = visit(proxy, "documents")
    ana.upload("Add files", a_txt="First.", b_txt="Other.", broken_pdf="%PDF-broken")
    ana.shows("2 documents", "Not added.")
    ben = visit(proxy, "documents")
    ben.shows("2 documents")

    ana.upload("Add files", a_txt="Second.")
    ana.shows("is there already")
    assert in_use(proxy.memory) == ["First.", "Other."]
    ana.press("Replace it")
    ana.shows("Replaced: 1 new passage.")
    ben.press("Remove a.txt", "Remove for good")
    ben.shows("has changed since you saw it")
    assert in_use(proxy.memory) == ["Other.", "Second."]

    ben.upload("Replace b.txt", newer_txt="Third.")
    ben.shows("Replaced: 1 new passage.")
    ben.press("Remove a.txt", "Remove for good")
    ben.shows("a.txt is removed.", "1 document")
    ben.get_by_role("link", name="1 passage").click()
    expect(ben.locator("article > .text")).to_have_text(["Third."])
    assert [entry.source for entry in proxy.memory.entries()] == ["upload:b.txt"]


def test_files_are_dropped_anywhere_and_then_paged_and_found(proxy, visit):
    tab = visit(proxy, "documents")
    tab.shows("No documents")
    files = tab.page.evaluate_handle("""() => {
        const dragged = new DataTransfer();
        for (let n = 10; n < 37; n++) dragged.items.add(new File([`Text ${n}.`], `note${n}.txt`));
        return dragged;
    }""")
    tab.get_by_role("heading", level=1).dispatch_event("drop", {"dataTransfer": files})
    tab.shows("27 documents")
    tab.press("Show more")
    listed = tab.get_by_role("list", name="Documents").get_by_role("listitem")
    expect(listed).to_have_count(27)
    tab.get_by_role("searchbox").fill("NOTE3")
    tab.press("Find")
    expect(listed).to_have_count(7)
    assert proxy.items("documents", q="load") == []


def test_a_collection_is_created_and_erased(proxy, visit):
    proxy.memory.remember([solved("Kept?")])
    tab = visit(proxy, "documents")
    for name, shown in {"default": "has that name already", "équipe b": "No documents"}.items():
        tab.press("Menu", "New collection…")
        tab.keyboard.type(f"{name}\n")
        tab.shows(shown)
    expect(tab.get_by_role("combobox")).to_have_value("équipe b")
    tab.upload("Add files", a_txt="Some words.")
    tab.shows("1 document")
    assert proxy.memory.collections() == ["default", "équipe b"]

    tab.press("Menu", "Erase this collection…")
    expect(tab.button("Erase the collection")).to_be_disabled()
    tab.keyboard.type("équipe b\n")
    expect(tab.get_by_role("option")).to_have_text(["default"])
    assert (proxy.memory.collections(), len(in_use(proxy.memory))) == (["default"], 1)
