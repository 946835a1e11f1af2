"""Reuse with no model: templates, the guards on them, and the bound."""

import csv
import json
import random
import shutil
import sqlite3
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import pytest

from armrag import Entry, Memory, Problem, Review, Solver, calibrate, import_entries
from armrag.core.query import Query
from armrag.studies.evaluation.bounds import passing

SHOP = Path(__file__).resolve().parents[1] / "examples/shop"
VIPS = "SELECT COUNT(*) FROM customers WHERE city = '{}' AND tier = 3"


def run(path, script):
    with closing(sqlite3.connect(path)) as db, db:
        return db.executescript(script)


def rows(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    run(folder / "shop.db", (SHOP / "shop.sql").read_text())
    run(folder / "shop.db", "INSERT INTO customers VALUES (601, 'x', 'Coeur d''Alène', 3, NULL)")
    with Memory(folder / "armrag.db") as memory:
        import_entries(memory, SHOP / "learn.csv", verifier=f"sql:{folder}/shop.db")
        assert calibrate(Solver("none", memory), SHOP / "judged.csv", max_error=0.1).answered
    return folder


@pytest.fixture
def memory(tuned):
    shutil.copy(tuned / "armrag.db", "armrag.db")
    with Memory("armrag.db") as opened:
        yield opened


def ask(memory, question, **options):
    return Solver("none", memory, **options).ask(question)


def best(pairs, question, verifier, **fields):
    """The likeliest filled template, from a memory of its own."""
    with Memory(f"{uuid4()}.db") as own:
        own.remember(Entry(question=q, rationale=reply, **fields) for q, reply in pairs)
        pipeline = Solver("none", own, verifier=verifier).setup.pipeline()
        found = pipeline.candidates(Query(Problem(question)))
        return found[0] if found else None


def test_a_reused_answer_names_its_entry_and_values_and_gives_its_rows(memory, tuned, cli):
    line = cli(
        "ask", "How many VIP customers are in portland?", "--model", "none", "--run", "--json"
    )
    answer = json.loads(line.out)
    assert (answer["stage"], answer["answer"]) == ("reuse", VIPS.format("Portland"))
    assert answer["values"] == [{"said": "portland", "value": "Portland"}]
    assert "VIP customers" in answer["sources"][0]["question"]
    assert answer["usage"] == {"calls": 0, "prompt_tokens": 0, "output_tokens": 0}
    assert 0.5 < answer["confidence"] < 1
    assert answer["columns"] == ["COUNT(*)"]
    assert answer["rows"] == [[*rows(tuned / "shop.db", answer["answer"])[0]]]


def test_nothing_is_reused_before_tuning_or_with_too_little_evidence(memory, cli):
    memory.update_settings({"reuse": None})
    answer = json.loads(
        cli("ask", "Count the VIP customers in Miami.", "--model", "none", "--json").out
    )
    assert (answer["stage"], answer["answer"]) == ("abstain", None)
    assert "--max-error" in answer["notes"][0] and answer["sources"]
    said = cli("tune", str(SHOP / "judged.csv"), "--max-error", "0.01", "--limit", "30").out
    assert "Nothing is reused" in said and "more judged questions" in said
    assert ask(memory, "How many VIP customers are in Austin?").stage == "abstain"


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("MIAMI", "Miami"),
        ("Portlnad", "Portland"),
        ("Tuscon", "Tucson"),
        ("coeur d'alene", "Coeur d''Alène"),
    ],
)
def test_a_value_is_spelt_as_the_database_does(memory, said, value):
    assert ask(memory, f"How many VIP customers are in {said}?").answer == VIPS.format(value)


def test_a_plural_names_its_singular(memory):
    assert ask(memory, "What is the price of the lanterns?").answer.endswith("= 'lantern'")


@pytest.mark.parametrize(
    "question",
    [
        "How many VIP customers are not in Miami?",
        "How many VIP customers aren't in Miami?",
        "How many non-VIP customers are in Miami?",
        "How many VIP customers are in Atlantis?",
        "How many VIP customers are in Justin?",
        "How many VIP customers are in Miami or Denver?",
        "How many new VIP customers are in Miami?",
        "How many VIP customers in Miami have open orders?",
        "How many VIP customers were in Miami in 2023?",
        "How many customers are in Miami?",
        "How many phone orders were there in 1999?",
        "How many phone orders were there before 2024?",
        "How many VIP customers are in Miami'; DROP TABLE customers; --?",
        "What is the weather in Miami?",
        "How many closed customers are in Denver?",
        "How many kitchen products are there?",
        "Show the open orders in Boston.",
        "Which phone orders were there in 2022?",
        "How many phone orders were there from 2022 on?",
        "How many of my open orders are there in Boston?",
        "How many VIP customers are out of Miami?",
        "What was the revenue in May?",
        "?",
    ],
)
def test_a_question_that_differs_does_not_get_its_neighbours_answer(memory, question):
    answer = ask(memory, question)
    is_exact = answer.answer == "SELECT COUNT(*) FROM customers WHERE city = 'Miami'"
    assert answer.stage == "abstain" or (
        is_exact and question == "How many customers are in Miami?"
    )


def test_the_opposite_word_is_not_taken_for_a_paraphrase(memory):
    query = "SELECT name FROM products WHERE category = '{}' ORDER BY stock DESC LIMIT 1"
    memory.remember(
        Entry(question=f"Which {kind} product has the most stock?", rationale=query.format(kind))
        for kind in ("kitchen", "garden", "office")
    )
    memory.remember(
        [
            Entry(
                question="Which city has the least customers?",
                rationale="SELECT city FROM customers GROUP BY city ORDER BY count(*) LIMIT 1",
            )
        ]
    )
    assert ask(memory, "Which camping product has the most stock?").answer == query.format(
        "camping"
    )
    assert "DESC" not in (ask(memory, "Which camping product has the least stock?").answer or "")


def test_other_instructions_get_no_reuse(memory):
    question = "How many VIP customers are in Miami?"
    assert ask(memory, question, instructions="VIP now means tier 2.").stage == "abstain"
    assert ask(memory, question, instructions="").stage == "reuse"


def test_an_owners_solutions_serve_that_owner_alone_and_at_once(memory):
    query = "SELECT COUNT(*) FROM customers WHERE city = '{}' AND tier = 1"
    ann, question = memory.of("ann"), "How many basic customers are in Miami?"
    assert ask(ann, question).stage == "abstain"
    cities = ("Austin", "Boston", "Denver")
    ann.remember(
        Entry(question=question.replace("Miami", c), rationale=query.format(c)) for c in cities
    )
    assert ask(ann, question).answer == query.format("Miami")
    for other in (memory, memory.of("bob")):
        answer = ask(other, question)
        assert answer.stage == "abstain" and not any(hit.entry.owner for hit in answer.sources)


def test_a_forgotten_solution_leaves_no_template_behind(memory):
    secret = "SELECT COUNT(*) FROM customers WHERE city = '{}' AND name != 'Zebulon'"
    questions = {
        c: f"How many ordinary customers are in {c}?" for c in ("Austin", "Boston", "Denver")
    }
    memory.remember(Entry(question=q, rationale=secret.format(c)) for c, q in questions.items())
    memory.remember(Entry(question=f"Is {n} odd?", rationale=f"SELECT {n} % 2") for n in range(30))
    question = "How many ordinary customers are in Miami?"
    assert "Zebulon" in ask(memory, question).answer
    assert rows("armrag.db", "SELECT settings FROM fitted")
    memory.forget(*(entry.id for entry in memory.entries() if "Zebulon" in entry.text))
    assert rows("armrag.db", "SELECT settings FROM fitted") == []
    assert ask(memory, question).stage == "abstain"
    ((saved,),) = rows("armrag.db", "SELECT parameters FROM fitted")
    assert b"Zebulon" not in zlib.decompress(saved)


def test_a_new_process_gives_the_same_answer_from_the_saved_templates(memory):
    first = ask(memory, "Count the big orders in Denver.")
    with Memory("armrag.db") as again:
        assert rows("armrag.db", "SELECT retriever FROM fitted") == [("templates-1",)]
        assert ask(again, first.question) == first


def test_a_retired_entry_holds_its_template_back(memory):
    answer = ask(memory, "How many VIP customers are in Miami?")
    memory.stored.set_status([answer.sources[0].entry.id], "retired")
    assert ask(memory, answer.question).stage == "abstain"
    assert ask(memory, "What was the revenue in 2024?").stage == "reuse"


def test_a_changed_table_stops_reuse_of_that_table_alone(tuned):
    shutil.copy(tuned / "shop.db", "shop.db")
    with Memory("own.db") as memory:
        import_entries(memory, SHOP / "learn.csv", verifier="sql:shop.db")
        calibrate(Solver("none", memory), SHOP / "judged.csv", max_error=0.1)
        run("shop.db", "ALTER TABLE customers ADD COLUMN deleted integer")
        answer = ask(memory, "How many VIP customers are in Miami?")
        assert answer.stage == "abstain" and "changed" in answer.notes[0]
        assert ask(memory, "What was the revenue in 2024?").stage == "reuse"


@pytest.mark.slow
def test_wrong_verdicts_tighten_reuse_until_it_stops_and_right_ones_do_not(memory):
    with (SHOP / "judged.csv").open() as file:
        questions = [row["question"] for row in csv.DictReader(file)]
    solver, review = Solver("none", memory), Review(memory)
    answers = [each for each in map(solver.ask, questions) if each.stage == "reuse"]

    def judge(answer, correct):
        """On the rate alone, with no entry to blame."""
        name = review.submit(answer.question, answer.text, sources=answer.sources)
        memory.replies.settle(replace(review.pending(name), correct=correct), "", repeats=False)

    for at, answer in enumerate(answers[:40]):
        judge(answer, at != 20)
    assert all(solver.ask(each.question).stage == "reuse" for each in answers[:10])
    for answer in answers[:20]:
        judge(answer, False)
    assert "judged wrong" in solver.ask(answers[-1].question).notes[0]


def test_one_owners_verdicts_stop_reuse_for_others_only_once_three_agree(memory):
    answer = ask(memory, "What was the revenue in 2024?")
    for owner, others_get in (("ann", "reuse"), ("bob", "reuse"), ("cy", "abstain")):
        review = Review(memory.of(owner))
        review.feedback(
            review.submit(answer.question, answer.text, sources=answer.sources), correct=False
        )
        assert ask(memory.of(owner), answer.question).stage == "abstain"
        assert ask(memory.of("dee"), answer.question).stage == others_get


def test_an_answer_that_was_judged_wrong_is_not_given_again(memory):
    answer, review = ask(memory, "What was the revenue in 2024?"), Review(memory)
    review.feedback(
        review.submit(answer.question, answer.text, sources=answer.sources), correct=False
    )
    assert ask(memory, answer.question).stage == "abstain"
    assert ask(memory, "How many VIP customers are in Miami?").stage == "reuse"


@pytest.mark.parametrize(
    ("question", "reply", "asked", "wanted"),
    [
        (
            "Orders on 03/04/2021?",
            "SELECT id FROM orders WHERE city = '2021-03-04'",
            "Orders on 1/25/2022?",
            "SELECT id FROM orders WHERE city = '2022-01-25'",
        ),
        (
            "Orders of 2021?",
            "SELECT id FROM orders WHERE city < '2022-01-01' AND city >= '2021-01-01'",
            "Orders of 2024?",
            "SELECT id FROM orders WHERE city < '2025-01-01' AND city >= '2024-01-01'",
        ),
        (
            "Orders since 2021-03-14?",
            "SELECT id FROM orders WHERE city >= '2021-03-14'",
            "Orders since 6 May 2022?",
            "SELECT id FROM orders WHERE city >= '2022-05-06'",
        ),
        (
            "Orders from 2021-03-14 to 2021-04-15?",
            "SELECT id FROM orders WHERE city BETWEEN '2021-03-14' AND '2021-04-15'",
            "Orders from 1 May 2022 to 3 June 2022?",
            "SELECT id FROM orders WHERE city BETWEEN '2022-05-01' AND '2022-06-03'",
        ),
        (
            "Stock between 2 and 7?",
            "SELECT id FROM products WHERE stock BETWEEN 2 AND 7",
            "Stock between −$5 and .5?",
            "SELECT id FROM products WHERE stock BETWEEN -5 AND 0.5",
        ),
        (
            "Orders over $200?",
            "SELECT id FROM orders WHERE total_cents > 20000",
            "Orders over $49.50?",
            "SELECT id FROM orders WHERE total_cents > 4950",
        ),
        (
            "The top three orders?",
            "```sql\nSELECT o.id FROM orders o ORDER BY o.year DESC LIMIT 3;\n```\nThree.",
            "The top 5 orders?",
            "```sql\nSELECT id FROM orders ORDER BY year DESC LIMIT 5\n```",
        ),
        (
            "Products like tent?",
            '{"sql": "SELECT id FROM products WHERE name LIKE \'%tent%\'", "why": "tents"}',
            "Products like drum?",
            '{"sql": "SELECT id FROM products WHERE name LIKE \'%drum%\'", "why": ""}',
        ),
        (
            "Orders in Austin?",
            "SELECT id FROM orders WHERE lower(city) = 'austin'",
            "Orders in Miami?",
            "SELECT id FROM orders WHERE LOWER(city) = 'miami'",
        ),
    ],
)
def test_values_go_in_as_the_solution_had_them(tuned, question, reply, asked, wanted):
    assert best([(question, reply)], asked, f"sql:{tuned}/shop.db").text == wanted


@pytest.mark.parametrize(
    ("question", "reply", "asked"),
    [
        (
            "Orders of the 1990s?",
            "SELECT id FROM orders WHERE year >= 1990 AND year < 2000",
            "Orders of the 2020s?",
        ),
        (
            "Orders of December 2021?",
            "SELECT id FROM orders WHERE city >= '2021-12-01' AND city < '2022-01-01'",
            "Orders of March 2022?",
        ),
        ("The top 3 VIPs?", "SELECT id FROM customers WHERE tier = 3 LIMIT 3", "The top 2 VIPs?"),
        (
            "Orders of March 2021?",
            "SELECT id FROM orders WHERE city >= '2021-03-01' AND city < '2021-04-01'",
            "Orders of March 2022?",
        ),
    ],
)
def test_a_number_whose_part_is_unclear_is_not_changed_by_guess(tuned, question, reply, asked):
    assert "no use for" in best([(question, reply)], asked, f"sql:{tuned}/shop.db").guess.objection


@pytest.mark.parametrize("date", ["2022", "'2022-04'", "20220401", "'04/01/2022'", "1682899200"])
def test_a_date_from_the_day_of_asking_is_not_copied_to_another_day(memory, date):
    query = "SELECT COUNT(*) FROM orders WHERE city = '{}' AND year >= " + date
    memory.remember(
        Entry(
            question=f"How many orders did {c} place last year?",
            rationale=query.format(c),
            created="2023-05-01T10:00:00+00:00",
        )
        for c in ("Austin", "Boston", "Denver")
    )
    for city in ("Miami", "Austin"):
        assert (
            "when it was stored"
            in ask(memory, f"How many orders did {city} place last year?").notes[0]
        )


def test_an_id_from_the_instructions_is_not_copied_to_another_asker(memory):
    told, query = (
        "You answer for the customer with id {}.",
        "SELECT tier FROM customers WHERE id = 42",
    )
    review = Review(memory)
    review.feedback(
        review.submit("What is my tier?", query, instructions=told.format(42)), correct=True
    )
    assert ask(memory, "What is my tier?", instructions=told.format(42)).answer == query
    assert ask(memory, "What is my tier?", instructions=told.format(7)).stage == "abstain"


def test_a_filter_is_swapped_between_solutions(memory):
    answer = ask(memory, "How many big orders were there in 2024?")
    assert answer.stage == "reuse"
    pairs = [
        (e.question, e.rationale)
        for e in memory.entries()
        if "big" not in e.question or "202" in e.question
    ]
    made = best(pairs, "Count the big orders in Denver.", memory.settings()["verifier"])
    assert made.text == "SELECT COUNT(*) FROM orders WHERE city = 'Denver' AND total_cents >= 20000"
    assert len(made.entries) == 2


def test_one_solution_is_nested_in_another(tuned):
    top = "SELECT city FROM orders GROUP BY city ORDER BY SUM(total_cents) DESC LIMIT 1"
    pairs = [(f"how many vip customers are in {c}", VIPS.format(c)) for c in ("Austin", "Boston")]
    pairs += [(f"{lead} the richest city", top) for lead in ("what is", "name")]
    made = best(pairs, "how many vip customers are in the richest city", f"sql:{tuned}/shop.db")
    assert made.text == f"SELECT COUNT(*) FROM customers WHERE city IN ({top}) AND tier = 3"


STORY = "Ann had {} pens and lost {}. She put the rest in boxes of {}. How many boxes did she fill?"


@pytest.mark.parametrize(
    "working", ["29 - 8 = 21, and 21 / 7 = 3. The answer is 3.", "The answer is 3."]
)
def test_a_calculation_is_done_again_in_steps(working):
    made = best([(STORY.format(29, 8, 7), working)], STORY.format(50, 15, 7), "numeric", answer="3")
    assert made.text == "50 - 15 = 35\n35 / 7 = 5\nThe answer is 5."


def test_a_calculation_is_not_reused_across_a_percentage_or_swapped_words():
    asked, working = "A box holds {} pens. How many pens are in {} boxes?", "12 * 5 = 60"
    pairs = [(asked.format(12, 5), working)]
    assert best(pairs, asked.format("5 billion", "3000 billion"), "numeric").text.endswith(
        f"{15 * 10**21}."
    )
    for other in (asked.format(4, "10%"), "A box holds 12 pens. How many boxes are in 60 pens?"):
        assert best(pairs, other, "numeric").guess.objection


def test_a_query_that_sqlglot_would_write_with_another_meaning_is_no_template(tuned):
    pairs = [("Quarter of 8?", "SELECT cast(stock AS numeric) / 4 FROM products WHERE id = 8")]
    assert best(pairs, "Quarter of 9?", f"sql:{tuned}/shop.db") is None


def test_working_that_does_not_reach_its_answer_is_no_template():
    pairs = [(STORY.format(20, 8, 4), "20 + 8 = 28. The answer is 1000.")]
    assert best(pairs, STORY.format(50, 15, 7), "numeric", answer="1000") is None


def test_a_label_is_reused_but_not_across_a_negation():
    pairs = [("I want to cancel my card", "cancel"), ("Please cancel my card", "cancel")]
    pairs += [("Where is my money?", "balance"), ("How much money do I have?", "balance")]
    made = best(pairs, "I would like to cancel the card", "exact")
    assert (made.text, made.guess.objection) == ("cancel", "")
    assert "negation" in best(pairs, "I don't want to cancel my card", "exact").guess.objection


@pytest.mark.slow
def test_tuning_on_the_memory_itself_hides_whole_shapes(memory):
    import_entries(memory, SHOP / "judged.csv")
    found = calibrate(Solver("none", memory), max_error=0.1, dry_run=True)
    assert found.new_shapes == round(0.2 * found.n)
    assert 0.4 < found.coverage <= 0.8 + found.wrong / found.n + 0.05


@pytest.mark.slow
def test_any_answer_to_an_unanswerable_question_is_an_error(memory):
    asked = [{"question": f"What was the revenue in {year}?", "sql": None} for year in (2023, 2024)]
    with (SHOP / "judged.csv").open() as file:
        judged = [row for row in csv.DictReader(file) if "revenue" not in row["question"]]
    options = {"max_error": 0.2, "dry_run": True, "unanswerable": True}
    plain, mixed = (
        calibrate(Solver("none", memory), own, **options) for own in (judged, judged + asked)
    )
    assert mixed.wrong == plain.wrong + 2


def test_the_chosen_threshold_breaks_its_bound_in_at_most_one_run_in_twenty():
    """The error grows from 0 at the surest answer to 24% at the least sure, so the true error
    among the surest share s is 0.12 s."""
    chance, size, broken, shares = random.Random(0), 400, 0, []
    for _ in range(200):
        places = sorted(chance.random() for _ in range(size))
        right = [chance.random() > 0.24 * place for place in places]
        answered = passing([1 - place for place in places], right, 0.1)
        shares.append(places[answered - 1] if answered else 0)
        broken += 0.12 * shares[-1] > 0.1
    assert broken <= 10
    assert sum(shares) / len(shares) > 0.3
