"""Nothing wrong is stored, nothing good is lost, and nothing outlives what it rests on."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from scripted import hints_in, solved
from serving import user

from armrag import InputError, Review, Solver

COUNT = "SELECT count(*) FROM customers"
NO_QUERIES = ["SELEC 1", "DROP TABLE orders", "SELECT nothing FROM customers", f"{COUNT}; {COUNT}"]
RETURNS = "How long do I have to return goods?"


def system(text):
    return {"role": "system", "content": text}


def shown(proxy, server, *messages):
    proxy.chat(*messages)
    return hints_in(server.bodies[-1]["messages"])


def active(memory):
    return [e.body for e in memory.entries() if e.status == "active"]


def traces_of(text):
    return [file.name for file in Path().glob("armrag.db*") if text.encode() in file.read_bytes()]


@pytest.fixture
def with_shop(cli, jsonl, shop):
    rows = [{"question": "How many customers are there?", "sql": COUNT}]
    assert cli("import", jsonl("good.jsonl", rows), "--verifier", f"sql:{shop}").status == 0


@pytest.mark.parametrize("query", NO_QUERIES)
@pytest.mark.parametrize("field", ["sql", "solution"])
def test_import_refuses_sql_that_does_not_run(with_shop, cli, jsonl, memory, query, field):
    rows = [
        {"question": "Count them.", "sql": COUNT},
        {"question": "B?", "sql": COUNT, field: query},
    ]
    ran = cli("import", jsonl("bad.jsonl", rows))
    assert ran.status == 2
    assert "bad.jsonl, line 2" in ran.err
    assert active(memory) == [COUNT]


def test_feedback_and_edits_store_no_sql_that_does_not_run(with_shop, proxy, server):
    (entry,) = proxy.items("entries")
    for query in NO_QUERIES:
        server.queue.append(query)
        reply = proxy.chat("How many orders are there?")
        corrected = proxy.http.post("/v1/feedback", json={"id": reply.id, "correction": query})
        assert corrected.status_code == 400
        assert "not stored" in proxy.feedback(reply, correct=True)["note"]
        edited = proxy.http.put(f"/api/entries/{entry['id']}", json={"text": query})
        assert edited.status_code == 400
    assert active(proxy.memory) == [COUNT]


def test_an_edit_keeps_its_answer_so_that_verify_can_check_it(with_shop, memory, cli):
    review, (old,) = Review(memory), memory.entries()
    same = review.edit(old.id, "SELECT count(id) FROM customers")
    assert same.answer == COUNT
    assert same.doubt == ""
    assert cli("verify", "--json").last["unchecked"] == 0
    other = review.edit(same.id, f"{COUNT} WHERE tier = 3")
    assert review.doubted() == [other]
    assert cli("verify", "--dry-run", "--json").last["retired"] == 1
    review.edit(other.id, other.rationale, answer=other.rationale)
    assert cli("verify", "--json").last["retired"] == 0


@pytest.fixture
def policy(place, proxy, server, cli):
    Path("returns.md").write_text("Goods may be returned within 30 days. Write to Ingrid Vasquez.")
    Path("shipping.md").write_text("Goods are shipped on Mondays, and couriers return on Fridays.")
    cli("add", "returns.md", "shipping.md")
    server.queue.append("You have 30 days. Write to Ingrid Vasquez.")
    server.script = lambda _: "Let me see."
    return proxy.feedback(proxy.chat(RETURNS), correct=True)["entry"]


def test_an_answer_is_retired_when_its_passage_changes_and_erased_with_it(
    policy, proxy, server, cli
):
    server.queue.append("Thirty days, says Ingrid Vasquez.")
    waiting = proxy.chat("By when must goods be returned?")
    Path("returns.md").write_text("Goods may be returned within 14 days.")
    cli("add", "returns.md")
    assert "has changed" in proxy.feedback(waiting, correct=True)["note"]
    proxy.chat(RETURNS)
    assert "30 days" not in json.dumps(server.bodies[-1])
    assert [entry["id"] for entry in proxy.items("entries", status="retired")] == [policy]
    assert cli("forget", "--source", "returns.md").status == 0
    assert "Vasquez" not in cli("export").out
    assert traces_of("Vasquez") == []
    assert (
        proxy.http.post("/v1/feedback", json={"id": waiting.id, "correct": True}).status_code == 404
    )


def test_an_answer_outlasts_a_document_that_it_did_not_use(policy, proxy, cli):
    cli("forget", "--source", "shipping.md")
    assert policy in [entry["id"] for entry in proxy.items("entries")]


def test_an_answer_goes_and_returns_with_an_edit_of_its_passage(policy, proxy, cli):
    review = Review(proxy.memory)
    (old,) = (e for e in proxy.memory.entries() if e.source.endswith("returns.md"))
    review.edit(old.id, "Goods may be returned within 14 days.")
    assert "30 days" not in " ".join(active(proxy.memory))
    assert cli("restore", old.id).status == 0
    assert "14 days" not in " ".join(active(proxy.memory))
    assert policy in [entry["id"] for entry in proxy.items("entries")]


def test_what_learn_found_in_a_passage_goes_with_it(memory):
    Path("a.md").write_text("Goods may be returned within 30 days.")
    memory.add("a.md")
    Solver(lambda _: "30 days", memory).learn([{"question": RETURNS, "answer": "30 days"}], "exact")
    assert memory.forget(source="a.md") == 2


def test_instructions_are_part_of_what_was_asked(place, proxy, server):
    french, german = (system(f"Translate into {name}.") for name in ("French", "German"))
    server.script = lambda _: "Bonjour, mon ami"
    proxy.feedback(proxy.chat(french, "Good morning, my friend"), correct=True)
    assert shown(proxy, server, german, "Good morning, my friend") == []
    proxy.feedback(proxy.chat(german, "Good morning, my friend"), correction="Guten Morgen")
    assert shown(proxy, server, french, "Good morning, my friend") == ["Bonjour, mon ami"]
    assert shown(proxy, server, german, "Good morning, dear friend") == ["Guten Morgen"]
    assert shown(proxy, server, "Good morning, my friend") == []
    regardless = {"Armrag-Instructions": "ignore"}
    assert proxy.chat(system("Be brief."), "Good morning", extra_headers=regardless).armrag[
        "entries"
    ]


@pytest.mark.parametrize(
    ("first", "second", "are_same"),
    [
        ("Today is 2026-03-01. Write SQL.", "Today is 2026-11-30. Write SQL.", True),
        (
            "It is Monday, 5 May 2025, 9:30 am. Be kind.",
            "It is Friday, June 6th, 17:02. Be kind.",
            True,
        ),
        ("Now: 2026-01-02T03:04:05Z", "Now: 2027-11-12T13:14:15+01:00", True),
        ("You are helping Alice Smith. Greet Alice.", "You are helping Bob. Greet Bob.", True),
        ("The user's name is Will. You will help.", "The user's name is Zoë. You will help.", True),
        ("User: ana (ana@a.example), id 4411", "User: Ben Ito (b@b.example), id 7", True),
        ("Translate for Anna into French.", "Translate for Tom into French.", True),
        ("Answer Maria's questions.", "Answer  Omar's questions", True),
        ("Translate for Anna into French.", "Translate for Anna into German.", False),
        ("Nous sommes le lundi 5 mai 2025.", "Nous sommes le mardi 6 janvier 2026.", True),
        ("Hoy es 5 de mayo de 2025.", "Hoy es 12 de enero de 2026.", True),
        ("Today is Monday. The time is 9:30.", "Today is Friday. The time is 5 pm.", True),
        ("You are helping Manish with a bill.", "You are helping Therese with a bill.", True),
        ("The customer's name is anna.", "The customer's name is bob.", True),
        ("Reply with Python code only.", "Reply with Java code only.", False),
        ("You are Acme support.", "You are Globex support.", False),
        ("Quote Nike's refund policy.", "Quote Adidas's refund policy.", False),
        ("Use the table named Orders.", "Use the table named Invoices.", False),
        ("The shop shuts at 5pm on Monday.", "The shop shuts at 9pm on Monday.", False),
        ("Write C#.", "Write C.", False),
        ("Translate to Spanish.", "Translate to Hindi.", False),
        ("Write queries for PostgreSQL.", "Write queries for MySQL.", False),
        ("Answer in Python.", "Answer in Java.", False),
        ("Round to 2 places.", "Round to 3 places.", False),
        ("The user is French.", "The user is German.", False),
        ("Give prices with tax.", "Give prices without tax.", False),
    ],
)
def test_a_date_or_a_name_is_no_part_of_the_instructions(memory, first, second, are_same):
    review = Review(memory)
    review.feedback(review.submit(RETURNS, "30 days", instructions=first), correct=True)
    assert bool(memory.search(RETURNS, instructions=second)) is are_same


def test_imported_entries_serve_under_any_instructions(proxy, server):
    proxy.memory.remember([solved(RETURNS, "30 days", "30 days")])
    server.script = lambda _: "30 days"
    proxy.feedback(proxy.chat(system("Answer in German."), RETURNS), correction="30 Tage")
    assert shown(proxy, server, system("Answer in German."), RETURNS) == ["30 Tage"]
    assert shown(proxy, server, system("Be brief."), RETURNS) == ["30 days"]


def test_rows_that_differ_only_in_metadata_are_each_kept(place, cli, server):
    def found(shop):
        hits = cli("search", "When do you open?", "--where", f"shop={shop}", "--json").last["hits"]
        return [hit["rationale"] for hit in hits]

    rows = "question,answer,shop\nWhen do you open?,At nine,north\nWhen do you open?,At nine,{}\n"
    Path("rows.csv").write_text(rows.format("south"))
    assert [cli("import", "rows.csv", "--json").last["stored"] for _ in range(2)] == [2, 0]
    assert found("north") == found("south") == ["At nine"]
    Path("rows.csv").write_text(rows.format("east"))
    cli("import", "rows.csv")
    assert found("north") == found("east") == ["At nine"]
    assert found("south") == []
    server.script = lambda _: "At nine"
    cli("learn", "rows.csv", "--verifier", "exact", "--collection", "learnt")
    learnt = cli("export", "--collection", "learnt").lines
    assert [row["metadata"]["shop"] for row in learnt] == ["north", "east"]


def test_a_correction_under_a_filter_stays_within_it(server, start):
    proxy = start(choices={"where": {"shop": ["north"]}})
    shops = [solved(RETURNS, "30 days", metadata={"shop": shop}) for shop in ("north", "south")]
    proxy.memory.remember(shops)
    server.script = lambda _: "30 days"
    proxy.feedback(proxy.chat(RETURNS), correction="14 days")
    assert shown(proxy, server, RETURNS) == ["14 days"]
    assert proxy.memory.search(RETURNS, where={"shop": "south"})[0].entry.rationale == "30 days"


@pytest.mark.parametrize("which", [0, 1, 2])
def test_forget_erases_every_version(place, memory, cli, which):
    memory.remember([first := solved("What is the code?", "It is xyzzy.")])
    second = Review(memory).edit(first.id, "It is xyzzy2.")
    third = Review(memory).edit(second.id, "It is xyzzy3.", "What is the door's code?")
    assert cli("forget", [first, second, third][which].id, "--json").last == {"forgotten": 3}
    assert traces_of("xyzzy") == []


@pytest.mark.parametrize(
    "words", [["0123456789abcdef"], ["--source", "absent.md"], ["--owner", "x"]]
)
def test_forget_fails_when_nothing_matches(memory, cli, words):
    memory.remember([solved(RETURNS)])
    ran = cli("forget", *words)
    assert ran.status == 2
    assert "nothing was forgotten" in ran.err


def test_restoring_a_solution_retires_what_replaced_it(memory):
    memory.remember([old := solved(RETURNS, "30 days")])
    review = Review(memory)
    edited = review.edit(old.id, "14 days", "How long are returns open?")
    review.restore(old.id)
    assert active(memory) == ["30 days"]
    review.feedback(review.submit(RETURNS, "30 days"), correction="7 days")
    review.restore(old.id)
    assert active(memory) == ["30 days"]
    review.restore(edited.id)
    assert active(memory) == ["14 days"]
    with pytest.raises(InputError, match="no entry"):
        review.restore("absent")


SCHEMA = " ".join(f"Table t{n} has the columns id, name, city and amount." for n in range(200))
TEMPLATES = {
    "opening": f"Use this schema. {SCHEMA[:1500]}\nQuestion: {{}}",
    "long, with an ending": f"{SCHEMA}\nQuestion: {{}}\nReply with one query, and nothing else.",
    "after what varies": '{{"user":"NAME","schema":"'
    + SCHEMA[:1500].replace(" ", "_,")
    + '","q":"{}"}}',
    "no sentences": f"{SCHEMA[:1500].replace('.', ',')} Question: {{}}",
}
PAIRS = {
    "How many orders came from York?": "What number of orders is from York?",
    "Which flights were cancelled?": "List the cancelled flights.",
    "Who is the oldest patient?": "Name the eldest of the patients.",
}


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_a_question_in_a_template_is_found_by_what_varies(place, start, server, template):
    proxy = start(limits={"window": 32_000})
    server.script = lambda _: "Let me see."
    for at, (question, similar) in enumerate(PAIRS.items()):
        template = template.replace("NAME", "NAMEx")
        if "NAME" not in template:  # there, what varies is more than the question
            assert shown(proxy, server, template.format("Why do cats purr?")) == []
        proxy.feedback(proxy.chat(template.format(question)), correction=f"Answer {at}")
        assert shown(proxy, server, template.format(similar))[-1] == f"Answer {at}"
        assert question in server.bodies[-1]["messages"][-3]["content"]
        assert len(server.bodies[-1]["messages"][-3]["content"]) < 300
    assert shown(proxy, server, "List the cancelled flights.")[-1] == "Answer 1"


@pytest.mark.parametrize("was_stored_whole", [False, True])
def test_imported_questions_in_a_template_each_find_their_own(cli, jsonl, memory, was_stored_whole):
    template = TEMPLATES["opening"]
    rows = [{"question": template.format(question), "answer": question} for question in PAIRS]
    cli("import", jsonl("rows.jsonl", rows))
    if was_stored_whole:  # as an earlier format holds them
        with closing(sqlite3.connect("armrag.db")) as db, db:
            db.execute("UPDATE entries SET focus = '', vector = (SELECT min(vector) FROM entries)")
            db.execute("DELETE FROM templates")
    for question, similar in PAIRS.items():
        best, *others = cli("search", template.format(similar), "--json").last["hits"]
        assert best["answer"] == question
        assert max(hit["score"] for hit in others) < 0.5
    answer = Solver(lambda _: "", memory).ask(template.format("Which flights were cancelled?"))
    assert json.dumps(answer.prompt).count("Table t3 has") == 1
    assert answer.prompt[-1] == user(template.format("Which flights were cancelled?"))


def test_a_long_question_that_is_signed_in_two_ways_is_no_template(memory):
    body = "My kettle leaks from its base whenever it boils, and the floor is wet. " * 5
    memory.remember([solved(f"{body}{ending}") for ending in ("Thanks!", "Regards, Ann")])
    for asked in ("Water drips out of the bottom of my kettle.", f"{body}Cheers"):
        assert memory.search(asked, floor="auto")


def test_forgetting_one_entry_spares_others_on_its_question(memory):
    shops = [solved(RETURNS, "30 days", metadata={"shop": shop}) for shop in ("north", "south")]
    memory.remember(shops)
    north, south = memory.entries()
    review = Review(memory)
    review.edit(north.id, "14 days")
    assert memory.forget(south.id) == 1
    assert memory.forget(review.feedback(review.submit(RETURNS, "x"), correction="7").entry) == 1
    assert [entry.rationale for entry in memory.entries()] == ["30 days", "14 days"]


def test_importing_again_keeps_the_edits_of_unchanged_rows(cli, jsonl, memory):
    rows = [{"question": "Tea?", "answer": "3 euros"}, {"question": "Cake?", "answer": "5 euros"}]
    cli("import", jsonl("menu.jsonl", rows))
    Review(memory).edit(next(memory.entries()).id, "4 euros")
    cli("import", jsonl("menu.jsonl", [rows[0], rows[1] | {"answer": "6 euros"}]))
    assert active(memory) == ["4 euros", "6 euros"]


def test_the_operators_instructions_are_part_of_what_was_asked(server, start):
    server.script = lambda _: "Bonjour"
    french, german = (start(choices={"instructions": f"Use {n}."}) for n in ("French", "German"))
    french.feedback(french.chat(RETURNS), correct=True)
    assert shown(german, server, RETURNS) == []
    asked = german.http.post("/api/ask", json={"question": RETURNS, "model": "m"}).json()
    german.feedback(asked["id"], correction="Guten Tag")
    assert shown(french, server, RETURNS) == ["Bonjour"]
    assert shown(german, server, RETURNS) == ["Guten Tag"]


def test_an_edit_and_a_late_correction_follow_the_document_as_it_now_is(policy, proxy, cli):
    late = proxy.chat("By when must goods be returned?")
    Path("returns.md").write_text("Goods may be returned within 14 days.")
    cli("add", "returns.md")
    Review(proxy.memory).edit(policy, "You have 14 days.")
    proxy.feedback(late, correction="Within 14 days.")
    assert {"You have 14 days.", "Within 14 days."} <= {*active(proxy.memory)}
    Path("returns.md").write_text("Goods may be returned within 7 days.")
    cli("add", "returns.md")
    assert "14 days" not in " ".join(active(proxy.memory))
    cli("forget", "--source", "returns.md")
    assert "14 days" not in cli("export").out


def test_a_later_turn_that_repeats_a_document_goes_with_it(policy, proxy, server, cli):
    earlier = [user(RETURNS), {"role": "assistant", "content": "Ask Ingrid Vasquez."}]
    server.queue.append("Dear Ingrid Vasquez, best wishes.")
    proxy.feedback(proxy.chat(*earlier, "Draft a birthday greeting card in English."), correct=True)
    cli("forget", "--source", "returns.md")
    assert "Vasquez" not in cli("export").out


def test_forgetting_reaches_what_structure_learnt(memory):
    memory.remember(solved(f"What is {n} plus 1?", f"{n} + 1 = {n + 1}") for n in range(40))
    memory.train_structure()
    memory.forget(next(memory.entries()).id)
    with closing(sqlite3.connect("armrag.db")) as db:
        assert db.execute("SELECT count(*) FROM fitted").fetchall() == [(0,)]
    assert memory.search("What is 7 plus 1?", retriever="structure")


def test_frameworks_and_chat_exports_get_no_query_that_has_stopped_running(
    with_shop, memory, shop, cli
):
    from armrag.integrations.langchain import ExampleSelector

    asked = {"input": "How many customers do we have?"}
    assert len(ExampleSelector(memory).select_examples(asked)) == 1
    with closing(sqlite3.connect(shop)) as db:
        db.execute("ALTER TABLE customers RENAME TO clients")
    assert ExampleSelector(memory).select_examples(asked) == []
    assert cli("export", "--format", "chat").out == ""
