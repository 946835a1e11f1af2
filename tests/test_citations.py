"""Only citations are taken out of a reply that is stored."""

from pathlib import Path

import pytest

from armrag import Solver

ASKED = "How long do I have to take goods back to the shop?"
NO_CITATIONS = [
    "x = items[1] and row[2]",
    "items[1]",
    "Use prices[1].",
    "The second one is row[2].",
    "Compare left[1] with right[2].",
    "grid[1][2]",
    "f(x)[1]",
    "SELECT tags[1] FROM goods",
    "x = [1]",
    "f([1, 2])",
    "[1, 2]",
    "[[1], [2]]",
    '{"days": [1]}',
    "return [1]",
    "for day in [1, 2]:\n  print(day)",
    "The answer is [1, 2, 3].",
    "```python\ngoods [1]\n```",
    "~~~\ngoods back [1]\n~~~",
    "Like this:\n\n    goods back [1]",
    "Write ``goods `back` [1]`` there.",
    "Pick a day in the range [1, 5].",
    "Days lie within [1-3].",
    r"^[1-3]\d+$",
    "Match [1-9] first.",
    "See [1](https://shop.invalid) or [the rules][2].",
    "Read the rules [1].\n\n[1]: https://shop.invalid",
    "goods = back(30)",
    "```\ngoods back within 30 days\n```",
]
CITED = {
    "30 days [1].": "30 days.",
    "30 days[1].": "30 days.",
    "30 days.[1]": "30 days.",
    "30 days [1][2]": "30 days",
    "30 days [1], [2].": "30 days.",
    "30 days [1] [2].": "30 days.",
    "30 days [1-2].": "30 days.",
    "30 days ([1]).": "30 days.",
    "**30 days** [1]": "**30 days**",
    "30 days.\n[1]": "30 days.",
    "Within 30 days of purchase[1].": "Within 30 days of purchase.",
    "It takes goods back [1] and pays in cash [2].": "It takes goods back and pays in cash.",
    "- 30 days [1]\n- No fee [2]": "- 30 days\n- No fee",
    "20 + 10 = 30 [1]": "20 + 10 = 30",
    "30\u5929[1]\u3002": "30\u5929\u3002",
    "Use `days[1]` for that [1].": "Use `days[1]` for that.",
    "It is 30 days [1].\n```\nx = a[1]\n```": "It is 30 days.\n```\nx = a[1]\n```",
}


@pytest.fixture
def rules(memory):
    Path("returns.md").write_text("The shop takes goods back within 30 days of purchase.")
    Path("refunds.md").write_text("The shop pays in cash for goods that you take back.")
    memory.add("returns.md", "refunds.md")
    return memory


def test_an_approved_reply_is_stored_whole_but_for_its_citations(rules, server, start, cli):
    page = start(model="scripted")
    for reply, kept in ({text: text for text in NO_CITATIONS} | CITED).items():
        server.script = lambda _, reply=reply: reply
        answer = page.http.post("/api/ask", json={"question": ASKED}).json()
        entry = page.feedback(answer["id"], correct=True)["entry"]
        assert [row["rationale"] for row in cli("export").lines if row["id"] == entry] == [kept]
        page.http.delete(f"/api/entries/{entry}")


def test_only_real_citations_are_read_as_such(rules):
    for reply in [*NO_CITATIONS, *CITED]:
        answer = Solver(lambda _, reply=reply: reply, rules).ask(ASKED)
        assert ("cited nothing" in "".join(answer.notes)) == (reply in NO_CITATIONS), reply


@pytest.mark.parametrize(
    "opening", ["The passage states that", "According to the first document,", "The answer is:"]
)
def test_words_about_the_passages_do_not_cost_a_reply_its_citation(rules, opening):
    answer = Solver(lambda _: f"{opening} 30 days.", rules).ask(ASKED)
    assert ["30 days" in answer.sources[n - 1].entry.text for n in answer.citations] == [True]
    assert not Solver(lambda _: f"{opening} nine weeks.", rules).ask(ASKED).citations


@pytest.mark.parametrize("reply", ["days = purchase(30)", "```\nwithin 30 days\n```"])
def test_no_citation_is_put_after_code(rules, reply):
    answer = Solver(lambda _: reply, rules).ask(ASKED)
    assert answer.citations
    assert answer.text == reply
