"""`ask` abstains where the documents do not hold the answer. Scripted models test the plumbing."""

import pytest
from scripted import ScriptedModel, solved

from armrag import Entry, InputError, Solver, calibrate, evaluate, open_model

TOWNS = ["Leeds", "York", "Bath", "Hull", "Derby", "Oslo", "Lyon", "Turin", "Porto", "Graz", "Cork"]
OTHERS = ["Madrid", "Paris", "Vienna"]
ASKED = "When does the {} depot open?"
JUDGED = [
    *({"question": ASKED.format(town), "answer": "nine"} for town in TOWNS),
    *({"question": ASKED.format(town), "answer": ""} for town in OTHERS),
]


def remember(memory, texts):
    memory.remember(Entry(kind="passage", text=text) for text in texts)
    return memory


@pytest.fixture
def depots(memory):
    return remember(memory, (f"The {town} depot opens at nine." for town in TOWNS))


@pytest.fixture
def guesser():
    return ScriptedModel(lambda _: "nine [1]")


def test_an_answer_from_documents_has_a_confidence_and_still_streams(depots, cli, server):
    server.script = lambda _: "At nine in the morning [1]."
    held, lacking = (cli("ask", ASKED.format(town), "--json").last for town in ("York", "Madrid"))
    assert held["stage"] == "model"
    assert held["confidence"] > 0.8
    assert lacking["confidence"] < 0.7
    assert "From the documents, with confidence 0." in cli("ask", ASKED.format("York")).out
    assert server.bodies[-1]["stream"] is True


def test_no_model_is_paid_where_no_passage_stands_out(depots, guesser):
    question = "Who manages the warehouse?"
    calibrate(Solver(guesser, depots), JUDGED, max_error=0.3, unanswerable=True)
    guesser.requests.clear()
    answer = Solver(guesser, depots).ask(question)
    assert (answer.stage, answer.found, answer.answer) == ("abstain", False, None)
    assert answer.sources
    assert guesser.requests == []
    assert Solver(guesser, depots, fallback=lambda _: "Ana").ask(question).stage == "fallback"


def test_another_tickets_passage_is_no_answer(memory, cli, server):
    remember(memory, (f"Ticket OPS-{n} was closed for a loose cable." for n in range(3200, 3220)))
    server.script = lambda _: "A loose cable [1]."
    assert cli("ask", "What was found in OPS-3207?", "--json").last["confidence"] > 0.9
    said = cli("ask", "What was found in ticket OPS-3270?").out
    assert "No passage that was found mentions OPS-3270." in said
    assert "The nearest passages:" in said
    assert len(server.bodies) == 1


def test_a_version_may_lie_in_a_range(memory, guesser):
    remember(memory, ["The tool needs Python 3.8.0 or later."])
    assert Solver(guesser, memory).ask("Does the tool work with Python 3.12.1?").found


def test_tune_bounds_the_errors_of_one_model(depots, cli, server, jsonl):
    server.script = lambda _: "nine [1]"
    words = ("tune", jsonl("judged.jsonl", JUDGED), "--unanswerable", "--max-error", "0.3")
    found = cli(*words, "--dry-run", "--json").last
    assert (found["stage"], found["n"], found["answered"], found["wrong"]) == ("model", 14, 11, 0)
    assert found["coverage"] == pytest.approx(11 / 14)
    assert "documents" not in depots.settings()
    calls = len(server.bodies)
    assert "ask now abstains below a confidence of" in cli(*words).out
    assert len(server.bodies) == calls
    answers = cli("ask", "--from", "judged.jsonl", "--floor", "0", "--json").lines
    assert [each["answer"] for each in answers] == ["nine"] * 11 + [None] * 3
    assert "--max-error" in answers[-1]["notes"][0]
    other = cli("ask", ASKED.format("Madrid"), "--floor", "0", "--model", "openai:b", "--json")
    assert other.last["answer"] == "nine"
    assert "no bound" in cli(*words[:-1], "0.01").out
    assert "documents" not in depots.settings()


def test_a_tuned_reply_that_draws_on_a_weak_passage_is_never_shown(depots, guesser):
    solver = Solver(guesser, depots)
    calibrate(solver, JUDGED, max_error=0.3, unanswerable=True)
    arms = evaluate(solver, JUDGED, "hybrid,cascade", unanswerable=True).arms
    assert (arms["hybrid"].right, arms["cascade"].right) == (11, 14)
    guesser.script, pieces = (lambda _: "ten [3]"), []
    answer = solver.ask(ASKED.format("York"), on_text=pieces.append)
    assert "".join(pieces) == answer.text == "I don't know."
    assert answer.usage.calls == 1


def test_tune_says_what_documents_need_and_tunes_reuse_beside_them(depots, guesser):
    for solver, problems in ((Solver("none", depots), JUDGED), (Solver(guesser, depots), None)):
        with pytest.raises(InputError, match="FILE, and the --model"):
            calibrate(solver, problems, unanswerable=True)
    depots.remember([solved("Which planet is the largest?", "Jupiter", "Jupiter")])
    solver = Solver(guesser, depots, verifier="exact")
    found = calibrate(solver, iter(JUDGED), max_error=0.3, unanswerable=True)
    assert (found.stage, found.n, found.documents.answered) == ("reuse", 14, 11)


@pytest.mark.real_model
def test_a_reader_that_cannot_decline_is_made_to(memory):
    remember(memory, ["The mayor of Kestrel Bay is Olivia.", "The harbour is closed in winter."])
    solver = Solver(open_model("local:google/flan-t5-small", max_tokens=16), memory)
    assert solver.ask("Who is the mayor of Kestrel Bay?").answer == "Olivia"
    withheld = solver.ask(question := "How deep is the harbour?")
    assert (withheld.stage, withheld.usage.calls) == ("abstain", 1)
    assert "--floor 0" in withheld.notes[0]
    assert Solver(solver.model, memory, floor=0).ask(question).found
    solver.model.close()
