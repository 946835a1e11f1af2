"""The page stores what a person meant, and keeps what they typed."""

import pytest
from playwright.sync_api import expect
from scripted import error, solved

from page.browsing import hold, in_use, waiting

pytestmark = pytest.mark.slow


def test_typing_goes_on_in_the_next_card_while_a_correction_is_saved(proxy, visit):
    for question in ("Second?", "First?"):
        hold(proxy.memory, question)
    tab = visit(proxy, "review")
    first, second = tab.card("First?"), tab.card("Second?")
    with tab.slow("/verdict"):
        first.correct("Right.")
        first.shows("Saving…")
        second.press("Correct")
        tab.keyboard.type(" Or a")
    first.shows("Corrected.")
    tab.keyboard.type(" rather a cure")
    expect(second.field("The right reply")).to_have_value("Wrong. Or a rather a cure")
    assert (in_use(proxy.memory), waiting(proxy.memory)) == (["Right."], ["Second?"])


def test_words_typed_outside_a_field_give_no_verdict(proxy, visit):
    hold(proxy.memory, "First?")
    tab = visit(proxy, "review")
    tab.card("First?").get_by_role("heading").click()
    tab.keyboard.type("it is a rare case")
    expect(tab.button("Approve")).to_be_visible()
    assert waiting(proxy.memory) == ["First?"]


def test_correcting_again_starts_from_my_correction(proxy, visit):
    hold(proxy.memory, "First?")
    tab = visit(proxy, "review")
    tab.press("Correct", "Save")
    tab.shows("it corrects nothing")
    tab.keyboard.press("c")
    tab.field("The right reply").fill("Right.")
    tab.press("Save", "Change", "Correct")
    expect(tab.field("The right reply")).to_have_value("Right.")
    tab.keyboard.type(" Quite.")
    tab.keyboard.press("Control+Enter")
    tab.shows("Corrected.", "Right. Quite.")
    tab.page.reload()
    tab.press("Judged", "Change", "Correct")
    expect(tab.field("The right reply")).to_have_value("Right. Quite.")
    assert in_use(proxy.memory) == ["Right. Quite."]


def test_a_stale_card_cannot_overrule_another_reviewer(proxy, visit):
    for question in ("Second?", "First?"):
        hold(proxy.memory, question)
    ana, ben = visit(proxy, "review"), visit(proxy, "review")
    ben.card("Second?").press("Correct")
    ben.keyboard.type(" Ben's.")
    ana.card("First?").correct("Ana's first.")
    ana.card("Second?").correct("Ana's second.")
    expect(ana.get_by_text("Corrected.")).to_have_count(2)

    ben.card("First?").press("Approve")
    ben.card("First?").shows("verdict has changed since you saw", "Ana's first.")
    ben.page.reload()  # the draft still carries the version that it was begun on
    ben.press("Save")
    ben.shows("verdict has changed since you saw", "Ana's second.")
    assert in_use(proxy.memory) == ["Ana's first.", "Ana's second."]
    ben.press("Save")
    expect(ben.field("The right reply")).to_have_count(0)
    ben.shows("Wrong. Ben's.")
    assert in_use(proxy.memory) == ["Ana's first.", "Wrong. Ben's."]


def test_drafts_outlast_other_sections_escape_a_reload_and_a_failed_question(server, start, visit):
    proxy = start(model="ours")
    proxy.memory.remember([solved("Stored?", "Old.")])
    hold(proxy.memory, "Waiting?")
    tab = visit(proxy, "ask")
    tab.ask("What is 1 plus 1?").press("Correct")
    tab.field("The right reply").fill("On Ask.")
    server.script = lambda _: error(401, "Gone.")
    tab.ask("Is anyone there?")
    tab.shows("There is no answer.")
    expect(tab.field("The right reply")).to_have_value("On Ask.")
    tab.go("Review")
    tab.card("Waiting?").press("Correct")
    tab.keyboard.type(" On Review.")
    tab.keyboard.press("Escape")
    tab.go("Entries")
    tab.press("Edit")
    tab.keyboard.type(" On Entries.")
    tab.keyboard.press("Escape")
    tab.search("nothing like it")

    tab.page.reload()
    tab.press("Edit")
    expect(tab.field("Reply")).to_have_value("Old. On Entries.")
    tab.go("Review")
    tab.card("Waiting?").press("Correct")
    expect(tab.card("Waiting?").field("The right reply")).to_have_value("Wrong. On Review.")
    tab.go("Ask")
    expect(tab.field("Question")).to_have_value("Is anyone there?")
    expect(tab.field("The right reply")).to_have_value("On Ask.")
    assert in_use(proxy.memory) == ["Old."]


def test_a_correction_that_cannot_be_sent_is_kept(proxy, visit):
    hold(proxy.memory, "First?")
    tab = visit(proxy, "review")
    tab.page.route("**/verdict*", lambda route: route.abort(), times=1)
    tab.correct("Right.")
    tab.shows("cannot be reached")
    tab.press("Save")
    tab.shows("Corrected.")
    assert in_use(proxy.memory) == ["Right."]


def test_uploads_stay_with_the_collection_that_they_were_chosen_in(proxy, visit):
    with proxy.memory.sibling("other") as other:
        other.update_settings({})
        tab = visit(proxy, "documents")
        with tab.slow("/documents?name=") as arrival:
            tab.upload("Add files", **{f"{name}_txt": f"About {name}." for name in "abcd"})
            arrival()
            tab.choose("other")
            tab.shows("No documents yet")
        expect(tab.get_by_text("Added: 1 new passage.")).to_have_count(4)
        assert (len(in_use(proxy.memory)), in_use(other)) == (4, [])


def test_an_edit_that_would_retire_another_entry_warns_first(proxy, visit):
    proxy.memory.remember([solved("Red?", "Stop.", ""), solved("Green?", "Go.", "")])
    tab = visit(proxy, "entries")
    tab.card("Green?").edit("red?", "Question")
    tab.card("Green?").shows("saving would retire it", "Stop.")
    assert in_use(proxy.memory) == ["Go.", "Stop."]
    tab.press("Save, and retire the other")
    tab.shows("Saved.")
    assert in_use(proxy.memory) == ["Go."]


def test_a_stale_tab_cannot_undo_an_edit_but_forgets_it_too(proxy, visit):
    proxy.memory.remember([solved("Red?", "Stop.", ""), solved("Green?", "Go.", "")])
    ana, ben = visit(proxy, "entries"), visit(proxy, "entries")
    expect(ben.questions).to_have_count(2)
    ana.card("Red?").edit("Halt.")
    ana.card("Green?").edit("Drive.")
    expect(ana.get_by_text("Saved.")).to_have_count(2)

    ben.card("Green?").edit("Walk.")
    ben.card("Green?").shows("has changed since you saw it", "Drive.")
    expect(ben.field("Reply")).to_have_value("Walk.")
    ben.card("Red?").press("Forget")
    ben.press("Forget for good")
    ben.shows("Forgotten.")
    assert sorted(entry.body for entry in proxy.memory.entries()) == ["Drive.", "Go."]
    assert in_use(proxy.memory) == ["Drive."]


def test_undo_waits_for_a_verdict_that_is_on_its_way(proxy, visit):
    hold(proxy.memory, "First?")
    tab = visit(proxy, "review")
    tab.shows("First?")
    with tab.slow("/verdict"):
        tab.keyboard.type("au")
    tab.shows("It waits again")
    assert (in_use(proxy.memory), waiting(proxy.memory)) == ([], ["First?"])


def test_a_double_click_approves_once(proxy, visit):
    for question in ("Third?", "Second?", "First?"):
        hold(proxy.memory, question, question.upper())
    tab = visit(proxy, "review")
    with tab.slow("/verdict"):
        tab.card("First?").button("Approve").dblclick()
    tab.card("First?").shows("Approved.")
    tab.card("Second?").button("Approve").hover()
    for count in (1, 2):  # a quick server answers between the two clicks
        tab.page.mouse.down(click_count=count)
        tab.page.mouse.up(click_count=count)
        tab.card("Second?").shows("Approved.")
    assert (in_use(proxy.memory), waiting(proxy.memory)) == (["FIRST?", "SECOND?"], ["Third?"])


@pytest.mark.parametrize("order", ["Most instructive", "Newest"])
def test_show_more_gives_every_waiting_reply_once(proxy, visit, order):
    ids = {f"Old {n}?": hold(proxy.memory, f"Old {n}?") for n in range(35)}
    tab = visit(proxy, "review")
    tab.press(order)
    expect(tab.questions).to_have_count(25)
    for question in tab.questions.all_inner_texts()[:5]:
        proxy.feedback(ids[question], correct=False)
    tab.card("Old 20?").press("Reject")
    for n in range(30):
        hold(proxy.memory, f"New {n}?")
    for count in (50, 65):
        tab.press("Show more")
        expect(tab.questions).to_have_count(count)
    assert len({*tab.questions.all_inner_texts()}) == 65
    expect(tab.button("Show more")).to_have_count(0)
    tab.shows("59 replies wait")


def test_a_slow_list_does_not_hide_a_verdict_that_was_given_meanwhile(server, start, visit):
    tab = visit(start(model="ours"), "ask")
    expect(tab.ask("What is 1 plus 1?").button("Approve")).to_be_visible()
    with tab.slow("/waiting?") as arrival:
        tab.go("Review")
        arrival()
        tab.go("Ask")
        tab.press("Approve")
        tab.shows("Approved.")
    tab.page.evaluate("fetch('health').then(() => {})")  # by then the stale list has come
    expect(tab.locator("nav .count")).to_have_count(0)
    tab.shows("Approved.")
