"""`reproduce arm-rag`, with a scripted server."""

import re
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import pytest
from scripted import add_up, error, hints_in, sums

from armrag.core.answers import Hit
from armrag.core.records import Problem
from armrag.studies.reproduction.arm_rag_calls import Marked
from armrag.studies.reproduction.arm_rag_sets import reference, split_problems
from armrag.studies.reproduction.arm_rag_sound import Gate, best_gate
from armrag.tasks import open_task
from armrag.tasks.binding.arithmetic import adds_up

SIZES = ("--learn", 6, "--test", 4, "--samples", 6, "--attempts", 3, "-k", 3)


def fickle(body):
    """Alone it is right on even seeds; with hints, if they are right."""
    messages, seed = body["messages"], body.get("seed", 0)
    if "nouns" in messages[0]["content"]:
        return "plus"
    is_right = "Oops" not in hints_in(messages)[0] if hints_in(messages) else seed % 2 == 0
    return f"Try {seed}. {add_up(messages)}" if is_right else "Oops. The answer is 0."


@pytest.fixture
def run(cli, jsonl, server):
    server.script = fickle
    file = jsonl("sums.jsonl", sums(10, 1))
    return lambda *more: cli("reproduce", "arm-rag", "--data", file, *SIZES, *more)


def test_all_seven_run_with_their_controls_and_resume(run, server):
    assert re.search(r"about \d+ calls and [\d,]+ tokens", run("--dry-run").out)
    assert not server.bodies
    found = run("--json").last
    rows = {row["what"]: row for row in found["rows"]}
    assert "".join(row["experiment"] or "-" for row in found["rows"]) == "12345-667667---"
    alone, right, wrong = found["rows"][:3]
    assert wrong["accuracy"] == 0
    assert right["accuracy"] == 1
    assert right["paper"] is None
    assert 0 < alone["accuracy"] < 1
    assert rows["learning problems, index of question"]["own_hits"] > 1 / 3  # so hints repeat
    assert rows["test problems, index of question"]["own_hits"] == 0
    assert set(rows["test problems, structure"]["against"]) == {"none", "random"}
    (voted,) = (row for what, row in rows.items() if "self-consistency" in what)
    assert voted["tokens"] >= rows["test problems, index of question"]["tokens"]
    assert not any("blorp" in str(body) for body in server.bodies)
    calls = len(server.bodies)
    assert calls <= found["estimate"]["calls"] < 2 * calls
    assert run("--json").last == found
    assert len(server.bodies) == calls
    assert "| 5 learning problems, any of 3" in Path("arm-rag-results/results.md").read_text()


def test_a_problem_that_is_never_solved_is_reported_and_replaced(run, server):
    server.script = lambda body: "0" if " 7 plus" in str(body) else fickle(body)
    rows = run("--experiments", "1,2", "--json").last["rows"]
    assert [row["experiment"] for row in rows] == ["1", "1", "2"]
    assert rows[0]["accuracy"] == 0
    assert "sometimes solves" in rows[1]["what"]


def test_attempts_stop_once_no_more_of_them_could_be_shown(run, server):
    few = ("-k", 1, "--attempts", 5, "--experiments", "4,5,6", "--compare", "random,structure")
    server.script = lambda body: "0" if not body.get("temperature") else fickle(body)
    capped, calls = run(*few, "--json", "--index", "question").last["rows"], len(server.bodies)
    whole = run(*few, "--json", "--index", "both").last["rows"]
    whole = [row for row in whole if "rationale" not in row["what"]]
    assert capped[0]["accuracy"] == 0
    assert capped[1]["accuracy"] > 0.5
    assert capped[1].pop("tokens") < whole[1].pop("tokens")
    assert capped == whole
    hinted_again = [body for body in server.bodies[calls:] if hints_in(body["messages"])]
    assert len(hinted_again) <= 6 + 4  # the second index's own


def test_sound_hints_are_the_shortest_whose_arithmetic_holds(run, server):
    def script(body):
        messages, seed = body["messages"], body.get("seed", 0)
        right = add_up(messages)
        if not body.get("temperature"):
            return right if hints_in(messages) else f"1+1=9.{right.partition('.')[2]}"
        return "Well. " * (seed % 2) + right

    server.script = script
    rows = run(
        "--experiments", 6, "--index", "question", "--attempts", 12, "--compare", "sound", "--json"
    )
    *_, always, gated = rows.last["rows"]
    assert always["what"] == "test problems, sound, k = 1"  # since more gained nothing
    assert always["marks"] == gated["marks"] == "1111"
    shown = [hint for body in server.bodies[-4:] for hint in hints_in(body["messages"])]
    assert len(shown) == 4
    assert all(re.fullmatch(r"\d+ \+ \d+ = \d+\. The answer is \d+\.", hint) for hint in shown)


def test_references_stand_in_for_a_model_that_solves_too_few(run, server, jsonl):
    rows = [row | {"answer": f"It is <<1+1=2>>plain.\n#### {row['answer']}"} for row in sums(10, 1)]
    words = ("--data", jsonl("worked.jsonl", rows), "--attempts", 0, "--index", "question")
    run(*words, "--keep-reference", "--experiments", 6, "--compare", "")
    assert len(server.bodies) == 2 * 4
    shown = hints_in(server.bodies[-1]["messages"])
    assert len(shown) == 3
    assert all(re.fullmatch(r"It is plain\.\nThe answer is \d+\.", hint) for hint in shown)


def test_the_gate_hides_hints_below_the_score_where_they_began_to_harm():
    def marked(is_right, *scores):
        return Marked(SimpleNamespace(sources=[Hit(None, score) for score in scores]), is_right)

    plain = [marked(right) for right in (False, False, True, True)]
    one = [marked(right, at) for right, at in [(True, 0.9), (True, 0.7), (False, 0.5), (True, 0.3)]]
    five = [marked(False, 0.9, 0.1)] * 4
    gate = best_gate(plain, {1: one, 5: five})
    assert gate == Gate(1, 0.7)
    assert gate.pick(plain, one) == [*one[:2], *plain[2:]]
    assert best_gate(plain, {5: five}).pick(plain, five) == plain


def test_a_reference_loses_only_gsm8ks_markup():
    def shown(rationale):
        return reference(Problem("Why?", "6", rationale=rationale), open_task("numeric")).rationale

    assert shown("2 * 3 = <<2*3=6>>6\n#### 6") == "2 * 3 = 6\nThe answer is 6."
    assert "(1 << 2) | (4 >> 1)\n#### Done" in shown("(1 << 2) | (4 >> 1)\n#### Done")


@pytest.mark.parametrize(
    ("working", "holds"),
    [
        ("3 * 4 = 12, and 12 + 1,000 = $1,012. The answer is 1012.", True),
        ("3 * 4 = 13, and 13 + 999 = 1012. The answer is 1012.", False),
        ("3 * 4 = 13\n13 - 1 = 12\n12 + 1000 = 1012", False),
        ("3 * 4\n= 12\n12 + 1000 = 1012", True),
        ("3 * 4 = 12. The answer is 1012.", False),
        ("The answer is 1012.", False),
    ],
)
def test_lucky_working_does_not_add_up(working, holds):
    assert adds_up(working, "1012") == holds


def test_a_model_that_solves_nothing_keeps_to_the_estimate(run, server, jsonl):
    server.script = lambda body: "0"
    many = ("--data", jsonl("many.jsonl", sums(70, 1)), "--learn", 60)
    ran = run(*many, "--experiments", 1, "--json")
    assert len(server.bodies) <= ran.last["estimate"]["calls"]
    assert "No problem of the first 20 was solved" in ran.err


def test_prompts_that_begin_alike_are_sent_together(run, server, jsonl):
    pairs = [(a, b) for b in (1, 2, 3, 4, 5) for a in ("apples in baskets", "trains on tracks")]
    file = jsonl("two.jsonl", [{"question": f"Count {a}: {b}.", "answer": 0} for a, b in pairs])
    server.script = lambda body: "The answer is 0."
    sizes = ("--data", file, "--learn", 2, "--test", 8, "-k", 1, "--concurrency", 1)
    run(*sizes, "--experiments", 6, "--compare", "", "--index", "question")
    firsts = [body["messages"][1]["content"] for body in server.bodies[-8:]]
    assert [len([*alike]) for _, alike in groupby(firsts)] == [4, 4]


def test_equal_hints_are_dropped_one_by_one_for_a_server_that_refuses(run, server):
    def short(body):
        is_long = len(hints_in(body["messages"])) > 1
        return error(400, "maximum context length") if is_long else add_up(body["messages"])

    server.script = short
    assert [row["own_hits"] for row in run("--experiments", 2, "--json").last["rows"]] == [None, 1]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--learn", 9), "Lower --learn"),
        (("--experiments", 8), "from 1 to 7"),
        (("--attempts", 0), "--keep-reference"),
        (("--compare", "best"), "any of"),
        (("--out", "sums.jsonl"), "is a file"),
    ],
)
def test_bad_choices_are_refused_before_any_call(run, server, words, said):
    assert said in run(*words).err
    assert server.bodies == []


@pytest.mark.slow
def test_the_papers_split(data):
    single, learning, test = split_problems(data, 500, 200, open_task("numeric"))
    assert single.answer == "70000"
    assert learning[-1].line == 500
    assert test[0].line == 5001
    assert len(test) == 200
