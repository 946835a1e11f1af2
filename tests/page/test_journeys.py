"""From an empty memory: correct, ask again, replace a document, and restore an edit."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

ASKED, AGAIN = (f"What is the code name of {whose} billing service?" for whose in ("our", "the"))
PARKING = "Visitors park on level {} of the garage."


def journey(tab):
    tab.shows("This memory is empty")
    tab.go("Ask")
    answer = tab.ask(ASKED)
    expect(answer.button("Correct")).to_be_visible(timeout=120_000)
    assert "Marmot" not in answer.inner_text()
    answer.correct("The code name of our billing service is Marmot.")
    answer.shows("Corrected.")

    def answers(question, word):
        tab.go("Ask")
        expect(tab.ask(question).locator("> .text")).to_contain_text(word, timeout=120_000)

    answers(AGAIN, "Marmot")
    tab.go("Entries")
    tab.edit("The code name of our billing service is Falcon.")
    tab.shows("Saved.")
    answers(AGAIN, "Falcon")
    tab.go("Entries")
    tab.press("History", "Restore this version")
    tab.shows("Restored.")
    answers(AGAIN, "Marmot")

    tab.go("Documents")
    tab.upload("Add files", parking_txt=PARKING.format(4))
    tab.shows("1 document")
    answers("On which level of the garage do visitors park?", "4")
    tab.go("Documents")
    tab.upload("Replace parking.txt", parking_txt=PARKING.format(9))
    tab.shows("Replaced")
    answers("On which level of the garage do visitors park?", "9")

    tab.go("Review")
    tab.press("Reject", "Undo")
    tab.shows("It waits again")
    tab.go("Entries")
    tab.search("falcon")
    tab.shows("No match", "1 retired match")
    tab.go("Progress")
    tab.shows("0 of 1 judged reply")


def test_on_postgres(postgres, server, start, visit, monkeypatch):
    monkeypatch.setenv("ARMRAG_MEMORY", postgres.new_database())

    def repeat_what_is_shown(body):
        words = " ".join(message["content"] for message in body["messages"])
        known = (PARKING.format(4), PARKING.format(9), "Marmot", "Falcon")
        return next((each for each in known if each in words), "No idea.")

    server.script = repeat_what_is_shown
    journey(visit(start(model="ours")))


@pytest.mark.real_model
def test_with_a_real_model(serve, visit):
    model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    journey(visit(serve("--model", model, "--max-tokens", 24)))
