"""An `openai:` encoder's own address and key, and servers whose limits are not OpenAI's."""

from pathlib import Path

import pytest
from scripted import Raw, ScriptedServer, error, solved

from armrag import Memory, ModelError

LONG = " ".join(["filler"] * 2000)


def embed(body, most_words=None):
    """A text's vector counts its walnuts and its other words, so it shows what was read."""
    texts = [text.split()[:most_words] for text in body["input"]]
    rows = [[text.count("walnut"), len(text) - text.count("walnut")] for text in texts]
    usage = {
        "prompt_tokens": sum(len(word) // 4 + 1 for text in body["input"] for word in text.split())
    }
    if most_words and any(len(text) == most_words for text in texts):
        usage = {"prompt_tokens": sum(map(len, texts))}
    return Raw({"data": [{"embedding": row} for row in rows], "usage": usage})


@pytest.fixture
def other():
    with ScriptedServer() as running:
        running.script = embed
        yield running


def keys_seen(server):
    return {headers["Authorization"] for *_, headers in server.requests}


def remember(**options):
    with Memory("armrag.db", encoder="openai:e", **options) as memory:
        memory.remember([solved("One?")])


@pytest.mark.parametrize("named_by", ["argument", "variable"])
def test_the_models_key_does_not_go_to_the_encoders_server(server, other, monkeypatch, named_by):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-walnut")
    if named_by == "variable":
        monkeypatch.setenv("ARMRAG_ENCODER_BASE_URL", other.url)
    remember(base_url=other.url if named_by == "argument" else None)
    assert keys_seen(other) == {None}


def test_the_encoder_has_a_key_of_its_own(server, other, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-walnut")
    monkeypatch.setenv("ARMRAG_ENCODER_API_KEY", "sk-hazel")
    remember(base_url=other.url)
    assert keys_seen(other) == {"Bearer sk-hazel"}


def test_the_only_server_named_gets_the_key(other, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-walnut")
    remember(base_url=other.url)
    assert keys_seen(other) == {"Bearer sk-walnut"}


def test_another_deployment_on_the_same_host_gets_the_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-walnut")
    monkeypatch.setenv("ARMRAG_ENCODER_BASE_URL", f"{server.url}/deployments/e?api-version=1")
    server.script = embed
    remember()
    _, path, headers = server.requests[0]
    assert path == "/v1/deployments/e/embeddings?api-version=1"
    assert headers["api-key"] == "sk-walnut"


@pytest.mark.parametrize(
    "fault", [error(400, "batch size is invalid, it should not be larger than 10"), Raw("", 413)]
)
def test_a_batch_is_split_to_what_the_server_takes(server, cli, fault):
    server.script = lambda body: fault if len(body["input"]) > 10 else embed(body)
    rows = (f'{{"title": "T{n}", "text": "Fact {n}."}}\n' for n in range(200))
    Path("facts.jsonl").write_text("".join(rows))
    assert cli("add", "facts.jsonl", "--encoder", "openai:e", "--json").last["passages"] == 200
    assert sum(len(body["input"]) > 10 for body in server.bodies) < 10


@pytest.mark.parametrize(
    "fault",
    [
        error(500, "input (600 tokens) is too large to process. increase the physical batch size"),
        error(400, "Range of input length should be [1, 512]"),
        "cuts silently",
        "takes all",
    ],
)
def test_a_long_text_is_encoded_to_its_end(server, fault):
    def script(body):
        is_long = any(len(text.split()) > 512 for text in body["input"])
        if is_long and isinstance(fault, Raw):
            return fault
        return embed(body, 512 if fault == "cuts silently" else None)

    server.script = script
    question = LONG + " walnut" * 100
    with Memory("armrag.db", encoder="openai:e") as memory:
        memory.remember([solved(question), solved("hazel")])
        hits = memory.search("walnut", retriever="dense", floor=0.01)
        assert [hit.entry.question for hit in hits] == [question]


def test_a_wrong_model_is_reported_without_splitting(server):
    server.script = lambda body: error(400, "no such model")
    with pytest.raises(ModelError, match="no such model"):
        remember()
    assert len(server.bodies) == 2


def test_one_refused_passage_does_not_end_adding(server, cli):
    refusal = error(400, "no", code="content_filter")
    server.script = lambda body: refusal if "Fact 7." in str(body["input"]) else embed(body)
    rows = (f'{{"title": "T{n}", "text": "Fact {n}."}}\n' for n in range(20))
    Path("facts.jsonl").write_text("".join(rows))
    assert "refused 1 of" in cli("add", "facts.jsonl", "--encoder", "openai:e").err
    with Memory("armrag.db") as memory:
        assert len(memory.search("Fact", 50, floor=-1)) == 19
