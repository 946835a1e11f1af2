"""Every door gives the model the same instructions and hints, so `eval` measures what is served."""

from pathlib import Path

import pytest
from serving import user

ASKED = "How many VIP customers are in portland?"
WORK = {
    "sql": [
        ("How many VIP customers are in Austin?", "SELECT count(*) FROM customers WHERE tier = 3"),
        (
            "How many customers are in Boston?",
            "SELECT count(*) FROM customers WHERE city = 'Boston'",
        ),
    ],
    "numeric": [("How many VIP customers are 2 and 2?", "4"), ("How many customers are 1?", "1")],
}


@pytest.mark.parametrize("instructions", ["", "Today is 1 May 2026."])
@pytest.mark.parametrize("task", WORK)
def test_ask_eval_learn_and_the_proxy_send_one_prompt(
    cli, jsonl, server, start, shop, task, instructions
):
    rows = [{"question": question, "answer": answer} for question, answer in WORK[task]]
    Path("said.txt").write_text(instructions)
    verifier = f"sql:{shop}" if task == "sql" else task
    cli("import", jsonl("known.jsonl", rows), "--verifier", verifier, "--instructions", "said.txt")
    server.script = lambda _: "I cannot say."
    new, proxy = jsonl("new.jsonl", [rows[0] | {"question": ASKED}]), start()

    assert cli("ask", ASKED).status == 0
    assert cli("eval", new, "--compare", "dense").status == 0
    assert cli("learn", new, "--attempts", 1).status == 0
    proxy.chat(ASKED)
    proxy.http.post("/api/ask", json={"question": ASKED, "model": "scripted"})

    asked, *others = (body["messages"] for body in server.bodies)
    assert others == [asked] * 4
    assert [turn["role"] for turn in asked] == ["system", *["user", "assistant"] * 2, "user"]
    assert asked[-1] == user(ASKED)
    assert instructions in asked[0]["content"]
    assert ("CREATE TABLE customers" in asked[0]["content"]) is (task == "sql")
    assert ("'Portland'" in asked[0]["content"]) is (task == "sql")


def test_an_applications_instructions_come_first_and_may_set_the_form(cli, jsonl, server, start):
    cli(
        "import", jsonl("a.jsonl", [{"question": "1 and 1?", "answer": 2}]), "--verifier", "numeric"
    )
    proxy = start()
    for own in ("Be kind.", "Reply with only the digits."):
        proxy.chat({"role": "system", "content": own}, "What is 2 plus 3?")
    added_to, alone = (body["messages"][0]["content"] for body in server.bodies)
    assert added_to.startswith("Be kind.\n\n")
    assert alone == "Reply with only the digits."
