"""Answering from passages: citations, not found, and summing entries out."""

from pathlib import Path

import pytest
from scripted import ScriptedModel, solved

from armrag import Entry, InputError, Solver, evaluate, open_model
from armrag.models.encoders import DEFAULT_RERANKER

NOTES = {
    "returns.md": "# Returns\n## Deadline\nThe shop takes goods back within 30 days of purchase.",
    "hours.md": "# Hours\nThe shop opens at nine and closes at five.",
    "delivery.md": "# Delivery\nThe shop delivers goods within 4 days.",
}
RETURNS = "How long do I have to take goods back to the shop?"


@pytest.fixture
def notes(memory):
    for name, text in NOTES.items():
        Path(name).write_text(text)
    memory.add(*NOTES)
    return memory


def ask(memory, reply, question=RETURNS, **options):
    return Solver(lambda _: reply, memory, floor=0.2).ask(question, **options)


def test_a_citation_resolves_to_its_file_and_heading(notes, cli, server):
    server.script = lambda _: "30 days [1]."
    answer = cli("ask", RETURNS, "--json").last
    assert answer["answer"] == "30 days."
    assert answer["citations"] == [1]
    assert answer["found"] is True
    assert "[1] Returns > Deadline\nThe shop takes" in server.bodies[0]["messages"][-1]["content"]
    assert f"{Path('returns.md').resolve()}, Deadline" in cli("ask", RETURNS).out


def test_missing_and_invented_citations_are_told_apart(notes):
    pieces = []
    silent = ask(notes, "Within 30 days.", on_text=pieces.append)
    assert "".join(pieces) == silent.text == "Within 30 days. [1]"
    assert "matched by wording" in silent.notes[0]
    assert ask(notes, "A month [1, 2].").citations == (1, 2)
    for kept in ("sys.argv[1]", "[0, 100]", "`a[1]`"):
        answer = ask(notes, f"It is {kept} [2].")
        assert answer.answer == f"It is {kept}."
        assert answer.citations == (2,)
    invented = ask(notes, "Forever, probably [9].")
    assert invented.citations == ()
    assert "[9]" in invented.notes[0]


def test_not_found(notes):
    model = ScriptedModel(lambda _: "Jupiter.")
    unrelated = Solver(model, notes).ask("Which planet is the largest?")
    assert unrelated.text == "Not found in the documents."
    assert unrelated.found is False
    assert model.requests == []
    declined = ask(notes, "**Not found.**")
    assert declined.found is False
    assert declined.answer is None
    assert declined.citations == ()
    for refusal in (
        "Not found in the documents [1][2].",
        "The answer is not found in the given text.",
    ):
        assert not ask(notes, refusal).found
    assert ask(notes, "Not found items are refunded [1].").found


def test_one_prompt_carries_both_kinds_and_code_keeps_its_brackets(notes, shop):
    notes.remember([solved("How long do I have to take shoes back?", "Thirty days.")])
    answer = ask(notes, "30 days [1]")
    assert [hit.entry.kind for hit in answer.sources][-2:] == ["passage", "rationale"]
    assert [m["role"] for m in answer.prompt] == ["user", "assistant", "user"]
    coded = Solver(lambda _: "SELECT id [1] FROM orders", notes, verifier=f"sql:{shop}").ask(
        RETURNS
    )
    assert coded.text == coded.answer == "SELECT id [1] FROM orders"


def test_learning_and_evaluation_see_no_citations(notes):
    solver = Solver(lambda m: "30 days [1]" if "30 days" in m[-1]["content"] else "?", notes)
    problems = [{"question": RETURNS, "answer": "30 days"}]
    arms = evaluate(solver, problems, "none,dense", verifier="exact").arms
    assert arms["none"].right == 0
    assert arms["dense"].right == 1
    solver.learn(problems, "exact")
    assert notes.search(RETURNS, kind="rationale")[0].entry.rationale == "30 days"


def test_a_hosted_model_votes_by_prior_and_says_so(notes):
    def answer(reply, temperature):
        model = ScriptedModel(lambda m: "30 days" if "30" in m[-1]["content"] else reply)
        solver = Solver(model, notes, floor=-1, prior_temperature=temperature)
        return solver.ask(RETURNS, decode="sequence")

    sharp, flat = answer("A week", 0.01), answer("A week", 100)
    assert sharp.answer == "30 days"
    assert [hit.posterior for hit in sharp.sources] == [1, 0, 0]
    assert flat.answer == "A week"
    assert flat.citations == (2, 3)
    assert "prior-weighted vote" in flat.notes[0]
    assert answer("Not found.", 100).answer == "30 days"
    with pytest.raises(InputError, match="local:"):
        ask(notes, "", decode="token")


@pytest.mark.real_model
def test_the_reranker_gives_the_cross_encoders_own_logits(notes):
    from transformers import pipeline

    hits = notes.search(query := "shop goods: when is it open?", 2, rerank=True)
    assert hits[0].entry.title == "Hours"
    assert len(hits) == 2
    theirs = pipeline("text-classification", DEFAULT_RERANKER, function_to_apply="none")
    for hit in hits:
        wanted = theirs({"text": query, "text_pair": hit.entry.searched})["score"]
        assert hit.score == pytest.approx(wanted, abs=1e-3)


@pytest.mark.real_model
@pytest.mark.parametrize("name", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_changed_fact_changes_the_answer_with_no_training(memory, name):
    model = open_model(f"local:{name}", max_tokens=16)
    solver = Solver(model, memory, floor=0)
    Path("other.txt").write_text("The harbour of Kestrel Bay is closed in winter.")
    for mayor in ("Olivia", "Thomas"):
        Path("town.txt").write_text(f"The mayor of Kestrel Bay is {mayor}.")
        memory.add("town.txt", "other.txt")
        for decode in ("concat", "sequence", "sequence-fast", "token"):
            answer = solver.ask("Who is the mayor of Kestrel Bay?", decode=decode, beams=2)
            assert mayor in answer.text
            assert answer.sources[answer.citations[0] - 1].entry.title == "town"
    assert sum(hit.posterior for hit in answer.sources) == pytest.approx(1)
    assert "".join(token.text for token in answer.tokens).strip() == answer.answer
    model.close()


@pytest.mark.real_model
def test_letters_that_t5_cannot_spell_come_from_the_passage(memory):
    Path("town.txt").write_text("The baker is Åsa Nyström. The mayor of Kestrel Bay is Bjørn Dahl.")
    memory.add("town.txt")
    solver = Solver(open_model("local:google/flan-t5-small", max_tokens=16), memory, floor=0)
    for decode in ("concat", "sequence", "token"):
        pieces = []
        answer = solver.ask("who is the mayor of Kestrel Bay", decode=decode, on_text=pieces.append)
        assert answer.answer == "Bjørn Dahl"
        assert "".join(pieces) == "Bjørn Dahl [1]"
    chats = [[{"role": "user", "content": "From Łomza to Øresund"}]]
    assert solver.model.text(solver.model.target("Øresund"), chats) == "Øresund"
    assert answer.prompt[0]["content"].startswith("question: who is the mayor of Kestrel Bay? con")


LEAVE = (
    "Staff get paid leave each year. Full-time staff get 25 days. The allowance for part-time\n"
    "staff is 14 days. Requests go to the line manager."
)


@pytest.fixture
def handbook(memory):
    memory.remember([Entry(kind="passage", text=LEAVE, source="handbook.pdf", page=7)])
    return memory


def test_a_citation_leads_to_its_page_and_sentence(handbook, cli, server):
    server.script = lambda _: "They get 14 days [1]."
    question = "How much leave do part-time staff get?"
    answer = cli("ask", question, "--json").last
    (quote,) = answer["quotes"]
    assert quote["text"] == LEAVE[quote["start"] : quote["end"]]
    assert quote["text"] == "The allowance for part-time\nstaff is 14 days."
    assert (quote["number"], quote["page"], quote["id"]) == (1, 7, answer["sources"][0]["id"])
    shown = "[1] “The allowance for part-time staff is 14 days.”\n    (handbook.pdf, page 7)"
    assert shown in cli("ask", question).out


@pytest.mark.parametrize(
    "reply",
    [
        "It is 25 days [1]. Ask your line manager [1].",
        "It is 25 days. [1] Ask your line manager. [1]",
        "Full-time staff get 25 days. Requests go to your line manager.",
    ],
)
def test_each_sentence_of_a_reply_leads_to_its_own(handbook, reply):
    quotes = ask(handbook, reply, "How much leave do staff get, and who grants it?").quotes
    assert [quote.text for quote in quotes] == [
        "Full-time staff get 25 days.",
        "Requests go to the line manager.",
    ]


def test_a_tables_row_is_a_sentence(memory):
    rows = ["| Parcel | Fee |", "| Small | 4 euros |", "| Large | 9 euros |"]
    memory.remember([Entry(kind="passage", text="\n".join(rows))])
    (quote,) = ask(memory, "9 euros [1].", "What is the fee for a large parcel?").quotes
    assert quote.text == rows[2]


def test_the_proxy_gives_each_passages_page_and_sentence(proxy, server, handbook):
    server.script = lambda _: "Ask your line manager."
    question = "How much leave do part-time staff get?"
    (whole,) = proxy.chat(question).armrag["entries"]
    assert (whole["page"], whole["sentence"]) == (7, "Requests go to the line manager.")
    (streamed,) = next(iter([*proxy.chat(question, stream=True)])).armrag["entries"]
    assert "14 days" in streamed["sentence"]
