import threading
import time
from email.utils import formatdate

import pytest
from scripted import Raw, Stream, completion, delta, error, sums

from armrag import InputError, ModelError, Reply, Request, open_model

HELLO = [{"role": "user", "content": "1 2"}]
NOW = {"retry-after-ms": 1}


def generate(on_text=None, **options):
    return open_model("openai:m", **options).generate(Request(HELLO, on_text=on_text))


def test_a_plain_call(server):
    assert generate() == Reply("1 + 2 = 3. The answer is 3.", False, 11, 7)
    assert "n" not in server.bodies[0]
    assert "Authorization" not in server.requests[0][2]


@pytest.mark.parametrize(
    "fault",
    [
        *(error(status, "busy", NOW) for status in (408, 409, 429, 500, 503)),
        Raw([{"error": {"message": "busy"}}], 503, NOW),
        Raw("<html>Bad gateway</html>", 502, NOW),
        Raw('{"choices": [{"mess'),
        error(200, "overloaded"),
        None,
    ],
)
def test_a_passing_fault_is_retried(server, fault):
    server.queue = [fault]
    assert generate().text.endswith("3.")
    assert len(server.bodies) == 2


@pytest.mark.parametrize("header", ["seconds", "milliseconds", "date"])
def test_the_wait_that_the_server_asks_for_is_kept(server, header):
    model = open_model("openai:m")
    headers = {
        "seconds": {"Retry-After": 1},
        "milliseconds": {"retry-after-ms": 1000, "Retry-After": 999},
        "date": {"Retry-After": formatdate(time.time() + 3, usegmt=True)},
    }
    server.queue = [error(429, "slow down", headers[header])]
    model.generate(Request(HELLO))
    assert server.requests[1][0] - server.requests[0][0] >= 1


@pytest.mark.parametrize(
    ("fault", "said", "calls"),
    [
        (error(429, "no", NOW, type="insufficient_quota"), "out of credit", 1),
        (error(429, "no", NOW, code="credit_balance_exhausted"), "out of credit", 1),
        (error(429, "later", {"Retry-After": 3600}), "3600 s", 1),
        (error(401, "Incorrect API key: sk-walnut"), "Check OPENAI_API_KEY", 1),
        (error(404, "no such model"), "no such model", 1),
        (error(400, "max_tokens is too large"), "too large", 1),
        (error(400, "no", code="content_filter"), "content filter", 1),
        (Raw({"choices": []}), "not in OpenAI's format", 1),
        (error(500, "down", NOW), "Gave up", 6),
    ],
)
def test_a_lasting_fault_is_explained_without_the_key(server, monkeypatch, fault, said, calls):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-walnut")
    server.script = lambda body: fault
    with pytest.raises(ModelError, match=said) as raised:
        generate()
    assert "walnut" not in str(raised.value)
    assert len(server.bodies) == calls


def test_parameters_that_a_server_rejects_are_dropped_for_good(server):
    def reasoning_model(body):
        if "max_tokens" in body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        if "temperature" in body:
            return error(400, "Unsupported value.", param="temperature")
        if "seed" in body:
            return Raw([{"error": {"message": 'Unknown name "seed"'}}], 400)
        return "fine"

    server.script = reasoning_model
    model = open_model("openai:m")
    assert [model.generate(Request(HELLO)).text for _ in range(2)] == ["fine", "fine"]
    assert len(server.bodies) == 5
    assert server.bodies[-1]["max_completion_tokens"] > 10_000


@pytest.mark.parametrize(
    ("reply", "text", "cut_off"),
    [
        (completion(None, "length"), "", True),
        (completion("12", "content_filter"), "12", True),
        (completion(None, refusal="I will not say 12."), "", False),
        (completion("31", reasoning="12", reasoning_content="12"), "31", False),
        (completion([{"type": "thinking"}, {"type": "text", "text": "31"}]), "31", False),
    ],
)
def test_shapes_of_reply(server, reply, text, cut_off):
    server.queue = [reply]
    assert generate() == Reply(text, cut_off, 11, 7)


def test_a_stream_with_empty_choices_and_usage(server):
    usage = {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}}
    events = [delta(reasoning="hm"), delta("a\u2028"), delta("b", "stop"), usage, "[DONE]"]
    server.queue = [Stream([], reset=True), Stream([{"choices": []}, *events])]
    pieces = []
    assert generate(pieces.append) == Reply("a\u2028b", False, 5, 2)
    assert pieces == ["a\u2028", "b"]


@pytest.mark.parametrize(
    "stream",
    [
        Stream([delta("Answer: 12")], reset=True),
        Stream([delta("Answer: 12")]),
        Stream([delta("Answer: 12"), {"error": {"message": "overloaded"}}, "[DONE]"]),
    ],
)
def test_a_broken_stream_is_an_error(server, cli, stream):
    server.queue = [stream]
    ran = cli("ask", "What is 5 cubed?")
    assert ran.status == 1
    assert ran.out == "Answer: 12"
    assert "broke off" in ran.err


def test_azure_gets_its_version_and_its_header(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    generate(base_url=f"{server.url}/deployments/d/?api-version=2025-01-01")
    _, path, headers = server.requests[0]
    assert path == "/v1/deployments/d/chat/completions?api-version=2025-01-01"
    assert headers["api-key"] == "key"
    assert headers["Authorization"] is None


def test_a_missing_key_a_bad_address_and_a_closed_port_are_explained(free_port):
    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        open_model("openai:m")
    with pytest.raises(InputError, match="whole address"):
        open_model("openai:m", base_url="localhost:11434")
    with pytest.raises(ModelError, match="server is running"):
        generate(base_url=f"http://127.0.0.1:{free_port()}/v1")


def test_calls_overlap_and_answers_keep_their_order(server, cli, jsonl):
    together, usual = threading.Barrier(4, timeout=30), server.script
    server.script = lambda body: (together.wait(), usual(body))[1]
    ran = cli("ask", "--from", jsonl("q.jsonl", sums(8)), "--concurrency", 4, "--json")
    assert [line["answer"] for line in ran.lines] == [f"{2 * n + 1}." for n in range(8)]


def test_the_rate_limit_spaces_requests(server, cli, jsonl):
    began = time.monotonic()
    assert cli("ask", "--from", jsonl("q.jsonl", sums(6)), "--rpm", 300).status == 0
    assert server.requests[-1][0] - began >= 1
