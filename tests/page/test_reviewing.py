"""The Review screen."""

import json

import pytest
from playwright.sync_api import expect
from scripted import solved

from armrag.tasks import open_task
from page.browsing import hold, in_use, waiting

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


def test_keys_give_verdicts_with_a_count_an_undo_and_a_reason(proxy, visit):
    for question in ("Fourth?", "Third?", "Second?", "First?"):
        hold(proxy.memory, question, question.upper())
    tab = visit(proxy, "review")
    tab.shows("4 replies wait")
    tab.keyboard.type("arjkc")
    tab.keyboard.type(" Sure.")
    tab.field("Reason (optional)").fill("Too short.")
    tab.keyboard.press("Control+Enter")
    tab.card("Third?").shows("Corrected.", "Reason: Too short.")
    tab.shows("1 reply waits")
    assert in_use(proxy.memory) == ["FIRST?", "THIRD? Sure."]

    tab.keyboard.press("u")
    tab.card("Third?").shows("It waits again", "Your draft is kept")
    tab.card("First?").press("Undo")
    tab.shows("3 replies wait")
    assert in_use(proxy.memory) == []
    assert waiting(proxy.memory) == ["First?", "Fourth?", "Third?"]

    tab.card("Second?").press("Give a reason")
    tab.keyboard.type("a rude reply\n")
    tab.shows("Reason: a rude reply")
    other = visit(proxy, "review")
    other.press("Judged")
    other.card("Second?").shows("Rejected.", "Reason: a rude reply")


def test_rows_stand_beside_a_query_and_a_correction_runs_before_it_is_saved(
    server, start, visit, shop
):
    proxy = start(verifier=open_task(f"sql:{shop}"))
    hold(proxy.memory, "What has run out?", "SELECT name, stock FROM products WHERE stock = 3")
    tab = visit(proxy, "review")
    expect(tab.get_by_role("cell")).to_have_text(["whisk", "3"])
    query, rows = (tab.locator(part).bounding_box() for part in (".text.code", ".table"))
    assert rows["x"] > query["x"] + query["width"]
    tab.press("Correct")
    for text, shown in {
        "SELECT title FROM products": "no such column",
        "DELETE FROM products": "gave no rows",
        "SELECT name FROM products WHERE stock = 0": "rake",
    }.items():
        tab.field("The right reply").fill(text)
        tab.press("Run")
        tab.shows(shown)
    assert in_use(proxy.memory) == []
    tab.press("Save")
    tab.shows("Corrected.")
    assert in_use(proxy.memory) == [text]


def test_a_run_of_calls_is_laid_out_and_markup_stays_text(proxy, visit):
    find = {"name": "find_order", "arguments": {"customer": MARKUP, "id": 2**63 + 1}}
    rest = [{"name": "track", "arguments": {}}, {"name": "notify", "arguments": {"to": ["a"]}}]
    hold(proxy.memory, MARKUP, f"{json.dumps(find)}\n{json.dumps(rest)}")
    tab = visit(proxy, "review")
    expect(tab.locator(".tool")).to_have_text(["find_order", "track", "notify"])
    expect(tab.get_by_role("definition")).to_have_text([MARKUP, str(2**63 + 1), '["a"]'])
    tab.shows("STEP 2, TOGETHER")
    tab.press("Correct")
    tab.field("The right reply").fill(json.dumps(find))
    tab.press("Check")
    expect(tab.locator("form .tool")).to_have_text("find_order")
    tab.press("Save")
    tab.shows("Corrected.")
    tab.go("Entries")
    expect(tab.questions).to_have_text([MARKUP])
    expect(tab.locator(".tool")).to_have_text("find_order")
    assert tab.locator("main :is(img, b)").count() == 0


def test_the_most_instructive_come_first(proxy, visit):
    proxy.memory.remember([solved("Solved?", "Known.")])
    asked = {"Failed?": "fallback", "Often?": "memory", "Plain?": "memory", "Reused?": "reuse"}
    for question, arm in [*asked.items(), ("Often?", "memory"), ("Solved?", "fallback")]:
        hold(proxy.memory, question, arm=arm)
    tab = visit(proxy, "review")
    order = ["Failed?", "Often?", "Plain?", "Reused?", "Solved?", "Often?"]
    expect(tab.questions).to_have_text(order)
    tab.shows("Asked 2 times", "By the fallback model", "Reused, with no model")
    tab.card("Solved?").shows("answers this question differently", "Known.")


def test_cut_off_and_empty_replies_cannot_be_approved(proxy, visit):
    ids = [hold(proxy.memory, "Empty?", ""), hold(proxy.memory, "Cut?", "It is", flaw="cut off")]
    tab = visit(proxy, "review")
    tab.shows("was cut off", "no reply to approve")
    tab.keyboard.press("a")
    assert tab.button("Approve").count() == 0
    for name in ids:
        verdict = {"verdict": True, "version": ""}
        assert proxy.http.put(f"/api/replies/{name}/verdict", json=verdict).status_code == 400
    tab.card("Cut?").correct("It is so.")
    tab.shows("Corrected.", "1 reply waits")
    assert in_use(proxy.memory) == ["It is so."]


def test_nothing_tells_a_held_out_reply_from_the_others(server, start, visit):
    proxy = start(holdout=0.5)
    arms = ("abstain", "holdout", "reuse", "memory", "fallback")
    for at, arm in enumerate(arms):
        hold(proxy.memory, f"Question {at}?", arm=arm, model=arm)
    tab = visit(proxy, "review")
    expect(tab.questions).to_have_text([f"Question {at}?" for at in (4, 3, 2, 1, 0)])
    cards = tab.locator("article").all_inner_texts()
    assert len({"".join(filter(str.isalpha, card)) for card in cards}) == 1
    assert {(each["arm"], each["model"]) for each in proxy.items("waiting")} == {
        ("application", "")
    }


def test_a_reviewer_may_teach_everyone_from_an_owners_reply(proxy, visit):
    hold(proxy.memory.of("ana"), "Mine?", "Yours.")
    tab = visit(proxy, "review")
    tab.shows("Owner: ana")
    tab.get_by_label("Teach everyone").check()
    tab.press("Approve")
    tab.shows("Approved.")
    assert [entry.owner for entry in proxy.memory.entries()] == [""]
