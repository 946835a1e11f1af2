"""Errors as hosted servers word them: which end a run, and which cost only one request."""

import json
import subprocess
import sys

import pytest
from scripted import Raw, Stream, add_up, delta, error, sums

from armrag import ModelError, Request, open_model

HELLO = Request([{"role": "user", "content": "1 2"}])
NOW = {"retry-after-ms": 1}
ONE_BY_ONE = ("--verifier", "numeric", "--concurrency", 1)
FLAGGED = {"reasons": ["violence"], "flagged_input": "my api key has insufficient_quota"}
TOO_LARGE = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 41000."

REFUSALS = {
    "no message": Raw({"choices": [{"finish_reason": "content_filter: SAFETY"}]}),
    "no message or reason": Raw({"choices": [{"index": 0}]}),
    "no choice": Raw({"choices": [], "created": 1, "usage": {"prompt_tokens": 9}}),
    "flagged": error(403, "m requires moderation. Your input was flagged.", metadata=FLAGGED),
    "firewall": Raw("<html>Sorry, you have been blocked</html>", 403),
    "spent cap": error(400, "Could not finish the message because max_tokens was reached."),
    "over the rate limit": error(429, TOO_LARGE, code="rate_limit_exceeded"),
    "unknown words": error(400, "Eingabe abgelehnt"),
    "prompt and cap": error(422, "prompt tokens + max_tokens must be <= 4096"),
    "within a gateway's": error(400, "Provider returned error", metadata={"raw": "too long"}),
    "always failing": error(500, "Internal error", NOW),
}


@pytest.mark.parametrize("kind", REFUSALS)
def test_one_refused_problem_does_not_end_learning(server, cli, jsonl, kind):
    def script(body):
        is_refused = "3 plus 4" in body["messages"][-1]["content"]
        if "plus" not in body["messages"][-1]["content"]:
            return "OK"
        return REFUSALS[kind] if is_refused else add_up(body["messages"])

    server.script = script
    ran = cli("learn", jsonl("q.jsonl", sums(5)), *ONE_BY_ONE, "--json")
    assert ran.last["solved"] == 4


@pytest.mark.parametrize(
    ("fault", "said", "calls"),
    [
        (error(401, "No auth credentials found"), "Check OPENAI_API_KEY", 1),
        (error(400, "API key not valid. Please pass a valid API key."), "OPENAI_API_KEY", 1),
        (error(403, "Key limit exceeded"), "Check OPENAI_API_KEY", 1),
        (error(403, "Forbidden"), "Check OPENAI_API_KEY", 2),
        (error(402, "Insufficient credits"), "out of credit", 1),
        (error(400, "Your credit balance is too low"), "out of credit", 1),
        (error(200, "Insufficient credits", code=402), "out of credit", 1),
        (Raw("", 307, {"Location": "/elsewhere"}), "answered 307", 1),
    ],
)
def test_a_fault_of_the_account_ends_learning_at_once(server, cli, jsonl, fault, said, calls):
    server.script = lambda body: fault
    ran = cli("learn", jsonl("q.jsonl", sums(5)), *ONE_BY_ONE)
    assert ran.status == 1
    assert said in ran.err
    assert len(server.bodies) == calls


def test_a_spent_cap_is_a_cut_reply(server):
    server.queue = [REFUSALS["spent cap"]]
    assert open_model("openai:m").generate(HELLO).cut_off


@pytest.mark.parametrize(
    "fault",
    [
        Raw([{"error": {"message": "quota", "details": [{"retryDelay": "1s"}]}}], 429),
        error(429, "Limit 30000, Used 29000, Requested 2000. Please try again in 1000ms."),
        error(402, "Too many requests are in flight for your credit.", {"Retry-After": 1}),
    ],
)
def test_a_stated_wait_is_kept(server, fault):
    server.queue = [fault]
    open_model("openai:m").generate(HELLO)
    assert server.requests[1][0] - server.requests[0][0] >= 1


def test_a_very_long_wait_in_the_body_is_not_sat_out(server):
    server.queue = [error(429, "Please try again in 1h2m3.1s.")]
    with pytest.raises(ModelError, match="3723 s"):
        open_model("openai:m").generate(HELLO)


def test_a_providers_reason_is_shown_and_its_rejected_parameter_dropped(server):
    def passed_on(message):
        raw = json.dumps({"error": {"message": message}})
        return error(400, "Provider returned error", metadata={"raw": raw})

    model = open_model("openai:m")
    server.queue = [passed_on("temperature is not supported")]
    model.generate(HELLO)
    assert "temperature" not in server.bodies[-1]
    server.script = lambda body: passed_on("the region is closed")
    with pytest.raises(ModelError, match="the region is closed"):
        model.generate(HELLO)


def test_a_stream_may_hold_empty_events_and_lack_a_reason(server):
    server.queue = [Stream([delta("a"), "", delta("b"), "[DONE]"])]
    reply = open_model("openai:m").generate(Request(HELLO.messages, on_text=lambda _: None))
    assert reply.text == "ab"


def test_each_model_has_its_own_key(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, "sk-walnut")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: sk-walnut")
    for key in ("sk-hazel", ""):
        open_model("openai:m", base_url=server.url, api_key=key).generate(HELLO)
    sent = [headers for *_, headers in server.requests]
    assert [headers["Authorization"] for headers in sent] == ["Bearer sk-hazel", None]
    assert "walnut" not in "".join(map(str, sent))


def test_commands_that_call_no_server_do_not_load_its_client(jsonl):
    jsonl("q.jsonl", [{"question": "One?", "answer": "1", "rationale": "The answer is 1."}])
    program = (
        "import sys; from armrag.cli import main; "
        "assert main(['import', 'q.jsonl']) == 0; assert main(['search', 'One?']) == 0; "
        "assert 'openai' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
