import json
import re
from pathlib import Path

import pytest
from scripted import ScriptedModel, solved, sums

from armrag import Prices, Problem, Reply, Solver, evaluate
from armrag.core.errors import InputError
from armrag.pipeline.bound import Calibration
from armrag.studies.evaluation import coverage, report, tables
from armrag.studies.evaluation.calibrating import calibrate
from armrag.studies.evaluation.outcomes import Outcome

PRICES = Prices(model=(1, 2), fallback=(100, 200))
NO_ANSWER = {"question": "Who won the cup?", "answer": None}
CITIES = {"question": "Which cities have had orders?", "answer": "SELECT DISTINCT city FROM orders"}


def stock(name):
    query = f"SELECT stock FROM products WHERE name = '{name}'"
    return {"question": f"What is the stock of the {name}?", "answer": query}


def saying(name, text):
    return ScriptedModel(lambda messages: Reply(text, False, 1000, 100), name=name)


@pytest.fixture
def stocked(memory, shop, cli, jsonl):
    rows = map(stock, ["kettle", "teapot", "whisk", "ladle", "spade", "hose"])
    assert cli("import", jsonl("past.jsonl", rows), "--verifier", f"sql:{shop}").status == 0
    return memory


@pytest.fixture
def tuned(stocked):
    """Too few entries to prove a bound, so the threshold is set outright."""
    calibrate(Solver("none", stocked), max_error=0.1)
    found = vars(Calibration.of(stocked.settings()))
    Calibration(**found | {"thresholds": [0.5], "slope": 1, "offset": 0}).save(stocked)
    return stocked


def test_a_call_is_priced_at_the_stage_that_made_it(tuned):
    weak, strong = saying("weak", "SELECT nothing FROM orders"), saying("strong", CITIES["answer"])
    solver, rows = Solver(weak, tuned, fallback=strong), [stock("ruler"), CITIES]
    found = evaluate(solver, rows, prices=PRICES)
    assert list(found.arms) == ["none", "random", "fallback", "dense", "cascade"]
    assert (found.settings["fallback"], found.settings["max_error"]) == ("strong", 0.1)
    arm = found.arms["cascade"]
    assert {name: (s.answered, s.accuracy, s.calls) for name, s in arm.stages.items()} == {
        "reuse": (0.5, 1, 0), "model": (0, None, 1), "repair": (0, None, 1),
        "fallback": (0.5, 1, 1), "abstain": (0, None, 0),
    }  # fmt: skip
    assert [s.cost for s in arm.stages.values()] == pytest.approx([0, 0.0012, 0.0012, 0.12, 0])
    assert arm.stages["reuse"].baselines == {"none": 0, "fallback": 0}
    assert (arm.calls, arm.tokens_per_right) == (3, 1650)
    assert (arm.cost, arm.cost_per_right) == pytest.approx((0.1224, 0.0612))
    alone = found.arms["fallback"]
    assert (alone.accuracy_seen, alone.accuracy_unseen, alone.error) == (0, 1, 0.5)
    (pair,) = [c for c in found.comparisons if (c.arm, c.baseline) == ("cascade", "fallback")]
    assert pair.cost_ratio == pytest.approx(0.1224 / 0.24)
    assert "cost vs fallback" in tables.cost_table(found)[0]

    calls = len(weak.requests), len(strong.requests)
    again = evaluate(solver, rows, "cascade", prices=Prices(model=(1, 2)))
    assert (len(weak.requests), len(strong.requests)) == calls
    assert (again.arms["cascade"].calls, again.arms["cascade"].cost) == (3, None)
    assert "Give --fallback-price" in again.warnings[-1]


def test_a_reference_never_steers_the_cascade(stocked):
    weak, strong = saying("weak", "SELECT city FROM customers"), saying("strong", CITIES["answer"])
    solver = Solver(weak, stocked, fallback=strong)
    rows = [CITIES, CITIES | {"answer": "SELECT name FROM products"}]
    asked = solver.ask(CITIES["question"])
    first, second = evaluate(solver, rows, "cascade").outcomes["cascade"]
    assert (first.stage, first.extracted) == (asked.stage, asked.answer)
    assert (first.stage, first.text, first.usage) == (second.stage, second.text, second.usage)
    assert second.correct is False


def test_an_abstention_still_pays_for_its_calls(stocked):
    solver = Solver(saying("weak", "SELECT 1 FROM no"), stocked, fallback=saying("s", "SELECT no"))
    arm = evaluate(solver, [CITIES], "cascade", prices=PRICES).arms["cascade"]
    assert (arm.answered, arm.error, arm.calls, arm.cost_per_right) == (0, None, 3, None)
    assert arm.stages["abstain"].questions == 1


def test_with_no_model_it_reuses_or_abstains(tuned, cli, jsonl):
    rows = [stock("ruler"), CITIES, NO_ANSWER, {"question": "Will it rain?"}]
    words = ["eval", jsonl("t.jsonl", rows), "--model", "none"]
    assert "the answer is empty" in cli(*words).err
    words += ["--unanswerable", "--report", "r.html", "--records", "r.jsonl"]
    arms = cli(*words, "--json").last["arms"]
    assert list(arms) == ["reuse", "cascade"]
    wanted = {
        "accuracy": 0.75, "answered": 0.25, "error": 0, "calls": 0, "cost": 0, "seen": 1,
        "unseen": 1, "accuracy_seen": 1, "accuracy_unseen": 0, "unanswerable_answered": 0,
    }  # fmt: skip
    assert wanted.items() <= arms["cascade"].items()
    lines = Path("r.jsonl").read_text().splitlines()
    records = [json.loads(line)["arms"]["cascade"] for line in lines]
    assert [(each["stage"], each["seen"]) for each in records] == [
        ("reuse", True), ("abstain", False), ("abstain", None), ("abstain", None),
    ]  # fmt: skip
    assert records[0]["confidence"] > 0.5
    page = Path("r.html").read_text()
    assert all(f'{mark}"' in page for mark in ('<path class="bound', '<circle class="reused'))
    assert not re.search(r"<script|<img|<link|https?:", page)
    assert re.search(r"(?s)given to 2 unanswerable.*1 seen.*\nabstain +75.0%", cli(*words).out)


def test_any_answer_to_an_unanswerable_question_is_wrong(stocked, jsonl):
    file = jsonl("t.jsonl", [{"question": "Who won the cup?"}])
    for text, accuracy in ((CITIES["answer"], 0), ("I cannot tell.", 1)):
        solver = Solver(saying(text, text), stocked)
        arms = evaluate(solver, file, "none,copy", unanswerable=True).arms
        assert (arms["none"].accuracy, arms["none"].cost) == (accuracy, None)
        assert (arms["copy"].accuracy, arms["copy"].unanswerable_answered) == (0, 1)


def test_a_split_never_learns_from_unanswerable_rows(server, cli, jsonl):
    rows = [*sums(6), *({"question": f"Is {n} or {n + 1} happier?"} for n in range(6))]
    words = ["--split", 0.5, "--verifier", "numeric", "--unanswerable", "--compare", "reuse"]
    summary = cli("eval", jsonl("t.jsonl", rows), *words, "--json").last
    assert summary["settings"]["rationales"] == summary["arms"]["reuse"]["unanswerable"] > 0
    assert "happier" not in json.dumps(server.bodies)


def test_a_label_is_seen_only_by_those_who_may_be_shown_it(memory):
    memory.remember([solved("My card is lost", "card", "card")])
    memory.of("ann").remember([solved("Where is my money?", "refund", "refund")])
    rows = [Problem("I lost a card", "card"), Problem("I want my money", "refund")]
    for owner, seen in (("", [True, False]), ("ann", [True, True])):
        found = evaluate(Solver("none", memory.of(owner)), rows, "reuse", verifier="exact")
        assert [each.seen for each in found.outcomes["reuse"]] == seen


def test_a_bare_number_is_seen_if_its_calculation_is_found(memory):
    memory.remember([solved("What is 10 plus 3?", "10 + 3 = 13. The answer is 13.", "13")])
    asked = {"What is 20 plus 7?": "27", "What is 20 times 7?": "140", "How many legs?": "4"}
    rows = [Problem(*pair) for pair in asked.items()]
    found = evaluate(Solver("none", memory), rows, "reuse", verifier="numeric")
    assert [each.seen for each in found.outcomes["reuse"]] == [True, False, None]
    assert [each.answered for each in found.outcomes["reuse"]] == [True, True, False]
    assert "Seen and unseen" in report.render(found)


def test_the_curve_keeps_ties_together_and_leaves_out_barred_guesses():
    marks = [(0.6, False, ""), (0.9, True, ""), (0.6, True, ""), (0.95, False, "it says not")]
    outcomes = [Outcome(answered=True, confidence=c, correct=r, objection=o) for c, r, o in marks]
    assert coverage.curve([*outcomes, Outcome(correct=False)]) == [(0.2, 0), (0.6, 1 / 3)]


def test_a_plain_comparison_prints_only_two_tables(server, cli, jsonl):
    ran = cli("eval", jsonl("t.jsonl", sums(4)), "--verifier", "numeric", "--split", 0.5)
    assert [table.split()[0] for table in ran.out.split("\n\n")] == ["arm", "paired"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--model none --compare reuse,dense", "dense cannot run with --model none"),
        ("--compare fallback", "Name one with --fallback"),
        ("--compare reuse --verifier choice", "cannot be reused under choice"),
        ("--compare reuse:x", "There is no arm"),
        *((f"--price {bad}", "such as 0.15,0.60") for bad in ("1", "1,x", "1,-2", "nan,1")),
    ],
)
def test_what_cannot_run_is_refused_before_any_work(server, cli, jsonl, words, message):
    file = jsonl("t.jsonl", sums(4))
    ran = cli("eval", file, "--verifier", "numeric", "--split", 0.5, *words.split())
    assert (ran.status, server.bodies) == (2, [])
    assert message in " ".join(ran.err.split())


def test_a_price_is_two_numbers():
    with pytest.raises(InputError, match="is no price"):
        Prices(model=(1,))
