import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_rel
from scripted import ScriptedModel, add_up, hints_in, solved, sums

from armrag import Reply, Solver, evaluate
from armrag.studies.evaluation.statistics import (
    mcnemar_p,
    mean_gain,
    paired_interval,
    wilson_interval,
)


@given(st.integers(0, 400), st.integers(1, 400))
def test_statistics_equal_scipys(a, b):
    reference = binomtest(a, a + b)
    assert mcnemar_p(a, b) == pytest.approx(reference.pvalue)
    assert wilson_interval(a, a + b) == pytest.approx(
        reference.proportion_ci(method="wilson"), abs=1e-6
    )


def test_a_graded_gain_has_the_paired_t_tests_interval_on_many_questions():
    scores, baseline = [at % 7 / 7 for at in range(500)], [at % 4 / 5 for at in range(500)]
    gain, *ends = mean_gain(scores, baseline)
    assert gain == pytest.approx((sum(scores) - sum(baseline)) / 500)
    assert ends == pytest.approx([*ttest_rel(scores, baseline).confidence_interval()], abs=1e-4)


def test_the_paired_interval_nears_walds_for_large_counts():
    half = 1.96 * ((0.2 + 0.1 - 0.1**2) / 10_000) ** 0.5
    assert paired_interval(2000, 1000, 10_000) == pytest.approx((0.1 - half, 0.1 + half), abs=1e-4)


@pytest.fixture
def taught(memory):
    Solver(add_up, memory).learn(sums(6, 100), "numeric")
    return memory


def test_arms_are_paired_and_a_rerun_makes_no_call(taught):
    def script(messages):  # only question 0 is right without hints, and only it is wrong with them
        is_first = "is 0 " in messages[-1]["content"]
        return add_up(messages) if bool(hints_in(messages)) != is_first else "no"

    model = ScriptedModel(script)
    arms = ["dense", "bm25", "hybrid", "random", "copy", "none"]
    found = evaluate(Solver(model, taught), sums(10), arms)
    assert {name: arm.right for name, arm in found.arms.items()} == {
        "none": 1, "copy": 0, "random": 9, "dense": 9, "bm25": 9, "hybrid": 9,
    }  # fmt: skip
    (pair,) = [c for c in found.comparisons if (c.arm, c.baseline) == ("dense", "none")]
    assert pair.fixed == 9
    assert pair.broken == 1
    assert pair.difference == 0.8
    assert pair.verdict == "better"
    assert pair.p == pytest.approx(22 / 1024)
    assert found.arms["dense"].prompt_tokens > found.arms["none"].prompt_tokens > 0
    assert len({outcome.hints for outcome in found.outcomes["random"]}) > 5
    assert taught.stats()["rationales"] == 6

    model.requests.clear()
    assert evaluate(Solver(model, taught), sums(10), arms).arms["dense"] == found.arms["dense"]
    assert model.requests == []
    evaluate(Solver(model, taught), sums(10), ["none"], fresh=True)
    assert len(model.requests) == 10


def test_five_samples_are_five_calls_and_one_question(taught):
    replies = ["2", "1", "1", "3", "1"]
    model = ScriptedModel(lambda messages: replies.pop(0))
    found = evaluate(Solver(model, taught), sums(1) * 2, ["self-consistency"], samples=5)
    assert len({request.seed for request in model.requests}) == 5
    assert found.n == 1
    assert found.arms["self-consistency"].interval == wilson_interval(1, 1)


def test_self_consistency_spends_what_the_hints_do(taught):
    model = ScriptedModel(
        lambda messages: Reply("1", False, 90 + 100 * len(hints_in(messages)), 10)
    )
    arms = evaluate(Solver(model, taught), sums(2), ["self-consistency", "dense"]).arms
    assert arms["self-consistency"].calls == 8
    assert arms["dense"].calls == 2


def test_a_cut_off_reply_is_not_right(taught):
    found = evaluate(Solver(lambda messages: Reply("1", cut_off=True), taught), sums(1), ["none"])
    assert found.arms["none"].right == 0
    assert found.arms["none"].cut_off == 1


def test_leaks_and_small_samples_are_said_plainly(taught, server, cli, jsonl):
    ran = cli("eval", jsonl("t.jsonl", sums(4, 98)), "--compare", "none,dense")
    assert "2 of 4 test questions are already in the memory" in ran.out
    assert "n = 4 is too small to tell dense from none" in ran.out


def test_copy_needs_no_model(taught, cli, jsonl):
    summary = cli("eval", jsonl("t.jsonl", sums(2, 105)), "--compare", "copy", "--json").last
    assert summary["arms"]["copy"]["accuracy"] == 0.5


def test_split_learns_on_the_rest_with_no_question_on_both_sides(server, cli, jsonl):
    file = jsonl("all.jsonl", sums(20) * 2)
    words = ["eval", file, "--split", 0.2, "--verifier", "numeric", "--records", "r.jsonl"]
    summary = cli(*words, "--json").last
    assert summary["n"] == 4
    assert summary["leaked"] == 0
    assert summary["settings"]["rationales"] == 16
    records = [json.loads(line) for line in Path("r.jsonl").read_text().splitlines()]
    assert [len(record["arms"]["dense"]["hints"]) for record in records] == [3] * 4
    assert sorted(record["line"] for record in records) not in ([1, 2, 3, 4], [17, 18, 19, 20])


def test_the_report_stands_alone_and_shows_text_as_text(memory, server, cli, jsonl):
    markup = "<script>alert(1)</script><img src=x>"
    memory.remember([solved(markup)])
    server.script = lambda body: markup
    file = jsonl("t.jsonl", [{"question": markup, "answer": markup}])
    assert cli("eval", file, "--verifier", "exact", "--report", "r.html").status == 0
    page = Path("r.html").read_text()
    assert "<svg" in page
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search(r"<script|<img|<link|https?:", page)


def test_a_bad_report_path_is_refused_before_any_call(server, cli, jsonl):
    for path in ("absent/r.html", "t.jsonl"):
        ran = cli("eval", jsonl("t.jsonl", sums(1)), "--verifier", "numeric", "--report", path)
        assert ran.status == 2
        assert server.bodies == []
