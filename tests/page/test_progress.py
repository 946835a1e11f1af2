"""The Progress screen."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from armrag.core.prices import Prices
from page.browsing import hold

pytestmark = pytest.mark.slow


def judged(memory, /, **arms):
    """For each arm, how many were right of how many."""
    held = memory.replies.get(hold(memory, "Why?"))
    with memory.together():
        for arm, (right, n) in arms.items():
            for at in range(n):
                one = replace(held, id=f"{arm}{at}", arm=arm, created=at / n, correct=at < right)
                memory.replies.settle(one, "", repeats=False)


def test_the_comparison_says_no_more_and_no_less_than_its_verdicts_show(server, start, visit):
    proxy = start(holdout=0.1)
    cases = {
        "a": ({"memory": (3, 4)}, "10% of requests are answered without"),
        "b": ({"memory": (5, 5), "holdout": (0, 1)}, "too early to tell"),
        "c": ({"memory": (599, 630), "holdout": (67, 70)}, "No difference shows."),
        "d": ({"memory": (90, 100), "holdout": (15, 30)}, "Yes. +40.0 points"),
        "e": ({"memory": (40, 100), "holdout": (27, 30)}, "it does harm"),
    }
    tab = visit(proxy, "progress")
    for name, (arms, finding) in cases.items():
        proxy.memory.forget(everything=True)
        judged(proxy.memory, **arms)
        tab.go("Progress")
        tab.shows(finding)
        assert "--holdout" not in tab.inner_text(), name


def test_three_plots_answer_a_managers_questions(server, start, visit):
    proxy = start(prices=Prices((2, 10)))
    judged(proxy.memory, memory=(28, 30), direct=(2, 10))
    for arm, times in {"reuse": 2, "direct reuse": 1, "memory": 9}.items():
        for _ in range(times):
            proxy.memory.replies.spend(arm, *((500_000, 100_000) if arm == "memory" else (0, 0)))
    tab = visit(proxy, "progress")
    expect(tab.locator(".figure")).to_have_text(["75%", "25%", "6.00 in your currency"])
    expect(tab.locator("main").get_by_role("img")).to_have_count(3)
    tab.shows("asked directly (10) count above, but not in this comparison", "--holdout 0.1")
