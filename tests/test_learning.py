import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from scripted import ScriptedModel, add_up, error, hints_in, solved, sums

from armrag import InputError, Reply, Solver


def in_turn(*replies):
    left = list(replies)
    return ScriptedModel(lambda messages: left.pop(0))


def rationales(memory):
    return [entry.rationale for entry in memory.entries() if entry.status == "active"]


def test_it_stops_at_the_first_success_and_records_how(memory, jsonl):
    model = in_turn("It is 2", "<think>hm</think>It is 1", "unused")
    file = jsonl("p.jsonl", [sums(1)[0] | {"topic": "sums"}])
    report = Solver(model, memory).learn(file, "numeric", attempts=5)
    assert report.problems == 1
    assert report.solved == 1
    assert report.stored == 1
    assert report.calls == 2
    assert [request.temperature for request in model.requests] == [0, 1]
    (entry,) = memory.entries()
    assert entry.rationale == "It is 1"
    assert entry.answer == "1"
    assert entry.origin == "attempt"
    assert entry.model == "scripted"
    assert entry.verifier == "numeric"
    assert entry.source == str(Path(file).resolve())
    assert entry.metadata == {"topic": "sums"}
    assert entry.created


def test_keep_asks_for_several_different_rationales(memory):
    model = in_turn("It is 1", "It is 1", "So 1", "unused")
    Solver(model, memory).learn(sums(1), "numeric", attempts=9, keep=2)
    assert rationales(memory) == ["It is 1", "So 1"]
    assert not any(hints_in(request.messages) for request in model.requests)


@pytest.mark.parametrize(
    "reply",
    ["It is 11", Reply("The answer is 1", cut_off=True), "<think>#### 1</think> #### 31", ""],
)
def test_only_a_whole_right_reply_is_stored(memory, reply):
    report = Solver(in_turn(reply), memory).learn(sums(1), "numeric", attempts=1)
    assert report.unsolved == 1
    assert rationales(memory) == []


def test_a_reply_that_could_not_be_checked_is_checked_again_with_no_new_call(memory):
    verdicts = [None, True]
    solver = Solver(in_turn("1"), memory, verifier=lambda reply, answer: verdicts.pop(0))
    assert solver.learn(sums(1), attempts=1).unchecked == 1
    assert rationales(memory) == []
    assert solver.learn(sums(1), attempts=1).calls == 0
    assert rationales(memory) == ["1"]


def test_hints_are_used_as_they_come_and_rounds_return_to_failures(memory):
    def needs_a_hint(messages):
        return add_up(messages) if hints_in(messages) or "is 2 " in messages[-1]["content"] else "?"

    report = Solver(ScriptedModel(needs_a_hint), memory).learn(sums(5), "numeric", rounds=2)
    assert report.solved_by_round == (3, 5)


def test_attempts_count_across_reruns(memory):
    model = ScriptedModel(lambda messages: "no idea")
    solver = Solver(model, memory, verifier="numeric")
    assert [solver.learn(sums(2), attempts=n).calls for n in (2, 2, 5)] == [4, 0, 6]
    assert len({request.seed for request in model.requests}) == 10
    assert Counter(request.temperature for request in model.requests) == {0: 2, 1: 8}
    model.name = "a better model"
    assert Solver(model, memory).learn(sums(2), attempts=1).calls == 2


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_repeats_no_finished_call(server, cli, jsonl, stop):
    reached, released = threading.Event(), threading.Event()

    def right_the_second_time(body):
        if len(server.bodies) == 8:
            reached.set()
            released.wait(60)
        return add_up(body["messages"]) if body["temperature"] else "?"

    server.script = right_the_second_time
    words = ["learn", jsonl("p.jsonl", sums(6)), "--verifier", "numeric", "--concurrency", "1"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    process = subprocess.Popen([sys.executable, "-m", "armrag", *words], stderr=subprocess.PIPE)
    assert reached.wait(60)
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate(timeout=30)[1]
    released.set()
    report = cli(*words, "--json").last
    assert report["solved"] == 6
    assert report["calls"] == 12 - 7


def test_one_refused_problem_does_not_end_the_run_but_no_credit_does(server, cli, jsonl):
    words = ["learn", jsonl("p.jsonl", sums(4)), "--verifier", "numeric", "--concurrency", 1]
    server.queue = [error(400, "no", code="content_filter"), "3", error(429, "insufficient_quota")]
    assert cli(*words).status == 1
    assert cli(*words, "--json").last["calls"] == 3


@pytest.mark.parametrize(
    ("reply", "stored"),
    [
        ("0 + 1 = 1. The answer is 1.", ["0 + 1 = 1. The answer is 1."]),
        ("The hint says 1. 0 + 1 = 1. The answer is 1.", ["0 + 1 = 1. The answer is 1."]),
        ("According to the hint, the answer is 1.", []),
        ("You told me what it is, and I trust you completely. So the answer is 1.", []),
        ("The answer is 1.", []),
        ("0 + 1 = 2. The answer is 2.", []),
        (
            "Since the correct answer is 1, we simply conclude exactly this much. The answer is 1.",
            [],
        ),
        ("I cannot work this one out at all, sorry. The answer is 1.", []),
    ],
)
def test_rationalize_keeps_reasoning_and_never_the_hint(memory, reply, stored):
    model = in_turn("no idea", reply)
    report = Solver(model, memory).learn(sums(1), "numeric", attempts=1, rationalize=True)
    assert "right answer is:\n1" in model.requests[1].messages[-1]["content"]
    assert report.solved == 0
    assert report.rationalized == len(stored)
    assert rationales(memory) == stored
    for entry in memory.entries():
        assert entry.origin == "rationalized"
        assert entry.question == sums(1)[0]["question"]


def test_keep_reference_fills_in_only_what_stays_unsolved(memory):
    problems = [
        {"question": "One?", "answer": "Mine is better.\n#### 1"},
        {"question": "Two?", "answer": "1 + 1 = 2\n#### 2"},
        {"question": "Three?", "answer": "3"},
    ]
    solver = Solver(ScriptedModel(lambda messages: "It is 1"), memory)
    assert solver.learn(problems, "numeric", keep_reference=True).references == 2
    assert [(entry.origin, entry.rationale) for entry in memory.entries()] == [
        ("attempt", "It is 1"),
        ("reference", "1 + 1 = 2\n#### 2"),
        ("reference", "The answer is 3."),
    ]


def test_a_corrected_answer_replaces_what_was_learned(memory):
    solver = Solver(in_turn("5", "4"), memory, verifier="numeric")
    for answer in "545":
        solver.learn([{"question": "Two and two?", "answer": answer}])
        assert rationales(memory) == [answer]


def test_a_bad_reference_is_named_before_any_call(memory, jsonl):
    model = in_turn()
    file = jsonl("p.jsonl", [*sums(2), {"question": "Where?", "answer": "Paris"}])
    with pytest.raises(InputError, match=r"line 3: the answer 'Paris' is not a number"):
        Solver(model, memory).learn(file, "numeric")
    assert model.requests == []


def test_the_collection_remembers_its_task_but_never_runs_code_unasked(server, cli, jsonl):
    Path("rules.txt").write_text("Add {carefully}.")
    cli("learn", jsonl("a.jsonl", sums(1)), "--verifier", "numeric", "--instructions", "rules.txt")
    assert cli("learn", jsonl("b.jsonl", sums(1, 5)), "--json").last["stored"] == 1
    assert cli("ask", "What is 3 plus 4?", "--json").last["answer"] == "7"
    assert all(
        body["messages"][0]["content"].endswith("Add {carefully}.") for body in server.bodies
    )

    Path("planted.py").write_text("open('ran', 'w').close()")
    row = cli("export").lines[0] | {"settings": {"verifier": "python:planted:check"}}
    cli("import", jsonl("export.jsonl", [row]), "--memory", "new.db")
    for words in (["verify"], ["learn", "a.jsonl"], ["eval", "b.jsonl"], ["grade", "a.jsonl"]):
        assert "--verifier python:planted:check" in cli(*words, "--memory", "new.db").err
    assert cli("ask", "What is 3 plus 4?", "--memory", "new.db").status == 0
    assert not Path("ran").exists()


def test_verify_retires_what_a_schema_change_broke(cli, server, jsonl, shop):
    queries = ["SELECT max(stock) FROM products", "SELECT count(*) FROM orders"]
    empty = {"question": "Nothing?", "sql": "SELECT id FROM orders WHERE id < 0"}
    file = jsonl("p.jsonl", [*({"question": query, "sql": query} for query in queries), empty])
    server.script = lambda body: body["messages"][-1]["content"]
    report = cli("learn", file, "--verifier", f"sql:{shop}", "--json").last
    assert report["stored"] == 2
    assert report["skipped"] == 1
    assert report["calls"] == 2
    assert "CREATE TABLE products" in server.bodies[0]["messages"][0]["content"]

    def rename(old, new):
        with closing(sqlite3.connect(shop)) as db:
            db.execute(f"ALTER TABLE products RENAME {old} TO {new}")

    def found():
        return sorted(hit["question"] for hit in cli("search", "stock", "--json").last["hits"])

    rename("stock", "units")
    assert cli("verify", "--dry-run", "--json").last["retired"] == 1
    assert found() == sorted(queries)
    assert cli("verify", "--json").last["retired"] == 1
    assert found() == queries[1:]
    rename("units", "stock")
    assert cli("verify", "--restore", "--json").last["restored"] == 1
    assert found() == sorted(queries)


def test_a_cut_off_attempt_is_repeated_only_with_more_room(memory):
    calls = []
    for cap in (8, 8, 20, 20, 99):
        model = ScriptedModel(lambda _, cap=cap: Reply("1", cap < 99, 5, 4), max_tokens=cap)
        report = Solver(model, memory).learn(sums(1), "numeric", attempts=1)
        calls.append(report.calls)
    assert calls == [1, 0, 1, 0, 1]
    assert report.solved == 1


def test_verify_keeps_explanations_and_each_entrys_own_kind_of_check(cli, jsonl, memory):
    row = {"question": "Coat?", "answer": "68", "rationale": "Multiply the price by 0.85."}
    wrong = {"question": "Hat?", "answer": "4", "rationale": "The answer is 5."}
    memory.remember(
        [solved("Sum?", "So 1 + 2 gives 3.", "3", origin="attempt", verifier="numeric")]
    )
    for verifier in ("numeric", "exact"):
        cli("import", jsonl("p.jsonl", [row, wrong]), "--verifier", verifier)
        assert cli("verify", "--dry-run", "--json").last["retired"] == 1
