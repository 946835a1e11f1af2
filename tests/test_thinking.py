import pytest
from serving import user

from armrag import Memory, Review

ASKED = "What is 2 plus 3?"
DOUBT = "Maybe the answer is 4."
FORMS = [
    "<thought>{}</thought>It is 5.",
    "<THOUGHT>\n{}\n</Thought>\n\nIt is 5.",
    "<Thinking>{}</Thinking>It is 5.",
    '<reasoning effort="low">{}</reasoning>It is 5.',
    "<seed:think>{}</seed:think>It is 5.",
    "<scratchpad>{}</scratchpad>It is 5.",
    "<analysis>{}</analysis>It is 5.",
    "{} </thought> It is 5.",
    "I may write `<think>`. {}</think>\nIt is 5.",
    "<think>Hm.</think><thought>{}</thought>It is 5.",
    "<thinking><think>Hm.</think>{}</thinking>It is 5.",
    "<think>{}</thinking>It is 5.",
    "It is 5.\n<thought>{}</thought>",
    "It is 5.\n<thought>{}",
    "[THINK]{}[/THINK]It is 5.",
    "◁think▷{}◁/think▷It is 5.",
    "<think>{}</think><response>It is 5.</response>",
    "<|begin_of_thought|>{}<|end_of_thought|><|begin_of_solution|>It is 5.<|end_of_solution|>",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>It is 5.<|END_RESPONSE|>",
    "<|channel|>analysis<|message|>{}<|end|>"
    "<|start|>assistant<|channel|>final<|message|>It is 5.<|return|>",
    "analysis{}assistantfinalIt is 5.",
    "<|channel>thought\n{}<channel|>It is 5.",
    "Here is my thought process:\n{}\nHere is my response:\nIt is 5.",
    '<details type="reasoning" done="true">\n{}\n</details>\nIt is 5.',
]


@pytest.mark.parametrize("form", FORMS)
def test_thinking_is_not_judged(cli, jsonl, form):
    rows = [{"output": form.format(DOUBT), "answer": answer} for answer in ("4", "5")]
    graded = cli("grade", jsonl("r.jsonl", rows), "--verifier", "numeric", "--json").lines
    assert [row["correct"] for row in graded] == [False, True]


def test_learn_stores_no_thinking(cli, jsonl, server):
    server.queue += [form.format(DOUBT) for form in FORMS]
    rows = [{"question": f"What is {n} plus {5 - n}?", "answer": 5} for n in range(len(FORMS))]
    assert cli("learn", jsonl("p.jsonl", rows), "--verifier", "numeric").status == 0
    with Memory("armrag.db") as memory:
        assert [entry.rationale for entry in memory.entries()] == ["It is 5."] * len(FORMS)


def test_the_proxy_stores_no_thinking(proxy, server):
    for number, form in enumerate(FORMS):
        server.queue.append(form.format(DOUBT))
        proxy.feedback(proxy.chat(user(f"What is {number} plus {5 - number}?")), correct=True)
    assert [entry.rationale for entry in proxy.memory.entries()] == ["It is 5."] * len(FORMS)


@pytest.mark.parametrize(
    "reply",
    [
        "Put it between <thought> and </thought> tags.",
        "End with </think> and go on.",
        "Use `<thought>`, as in:\n```xml\n<thought>\nHm.\n</thought>\n```",
        "x = table[think]",
        "analysisResult = 5",
        "<details>More</details> is HTML.",
    ],
)
def test_a_reply_about_tags_is_stored_whole(memory, reply):
    review = Review(memory)
    review.feedback(review.submit(ASKED, reply), correct=True)
    assert [entry.rationale for entry in memory.entries()] == [reply]
