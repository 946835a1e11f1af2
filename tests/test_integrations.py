"""MCP, LangChain and DSPy, each through its real library."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from scripted import hints_in, solved

from armrag import Entry, InputError, Review

TASK, SIMILAR = "How do I run this project's tests?", "How are the tests of this project run?"


def as_agent(work, *words):
    async def run():
        words_in_full = ["-m", "armrag", "mcp", *words]
        launch = StdioServerParameters(
            command=sys.executable, args=words_in_full, env=dict(os.environ)
        )
        async with Client(launch) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            names = [tool.name for tool in (await client.list_tools()).tools]
            assert names == ["recall", "remember", "feedback", "forget"]
            await work(call)

    asyncio.run(run())


def test_an_agent_is_given_a_passages_page_and_sentence(memory):
    text = "It is written in Python. Its tests run with make test."
    memory.remember([Entry(kind="passage", text=text, source="guide.pdf", page=3)])

    async def work(call):
        (found,) = (await call("recall", question=SIMILAR))["entries"]
        assert (found["page"], found["sentence"]) == (3, "Its tests run with make test.")

    as_agent(work)


def test_what_an_agent_remembers_waits_for_a_person(cli, memory):
    async def work(call):
        offered = await call("remember", question=TASK, solution="make test")
        assert offered["status"] == "waiting"
        assert await call("remember", question=TASK, solution="make test") == offered
        assert "Only a person" in await call("feedback", id=offered["id"], correct=True)
        nothing = await call("recall", question=SIMILAR)
        corrected = await call("feedback", id=nothing["id"], correction="rm tests")
        assert corrected["correction"]["status"] == "waiting"
        assert (await call("recall", question=SIMILAR))["entries"] == []
        assert [each["reply"] for each in cli("feedback", "--json").lines] == [
            "rm tests",
            "make test",
        ]
        assert cli("feedback", offered["id"], "--correct").status == 0
        found = await call("recall", question=SIMILAR)
        assert [entry["rationale"] for entry in found["entries"]] == ["make test"]
        await call("feedback", id=found["id"], correct=True)
        assert [entry.helped for entry in memory.entries()] == [1]
        assert "no entry" in await call("forget", id="absent")

    as_agent(work)


def test_an_agent_that_is_not_trusted_only_proposes(cli, memory):
    memory.remember(kept := [solved(TASK, "make test"), solved("How do I run the linter?", "ruff")])
    waiting = Review(memory).submit("Whose is this?", "A person's.")

    async def work(call):
        for _ in range(12):
            await call("feedback", id=(await call("recall", question=TASK))["id"], correct=False)
        assert (await call("forget", id=kept[1].id))["status"] == "proposed"
        assert "no entry" in await call("forget", id=waiting)
        offered = await call("remember", question=TASK, solution="tox")
        assert await call("forget", id=offered["id"]) == {"forgotten": 1}

    as_agent(work)
    assert [entry.status for entry in memory.entries()] == ["active", "active"]
    assert len(cli("feedback", "--doubted", "--json").lines) == 2
    assert [each["id"] for each in cli("feedback", "--json").lines] == [waiting]


def test_a_trusted_agent_asks_corrects_and_sees_that_used():
    async def work(call):
        await call("feedback", id=(await call("recall", question=TASK))["id"], correction="tox")
        assert (await call("recall", question=SIMILAR))["entries"][0]["rationale"] == "tox"
        assert (await call("remember", question="Lint?", solution="ruff"))["status"] == "stored"
        (entry,) = (await call("recall", question="Lint?"))["entries"]
        assert await call("forget", id=entry["id"]) == {"forgotten": 1}

    as_agent(work, "--trust")


@pytest.mark.parametrize("trust", [[], ["--trust"]])
def test_a_verifier_vouches_for_an_agent(trust):
    Path("house.py").write_text("def check(reply):\n    print('noise')\n    return 'make' in reply")

    async def work(call):
        offers = [await call("remember", question=TASK, solution=text) for text in ("tox", "make")]
        assert [offer["status"] for offer in offers] == ["rejected", "stored"]
        await call("feedback", id=(await call("recall", question=TASK))["id"], correction="nox")
        assert [e["rationale"] for e in (await call("recall", question=TASK))["entries"]] == [
            "make"
        ]

    as_agent(work, "--verifier", "python:house:check", *trust)


def test_langchain(memory):
    from langchain_core.prompts import (
        ChatPromptTemplate,
        FewShotChatMessagePromptTemplate,
        FewShotPromptTemplate,
        PromptTemplate,
    )

    from armrag.integrations.langchain import ExampleSelector, Retriever

    reply, selector = '{"run": "{input}"}', ExampleSelector(memory, k=1)
    selector.add_example({"input": TASK, "output": reply})
    turns = ChatPromptTemplate([("human", "{input}"), ("ai", "{output}")])
    chat = FewShotChatMessagePromptTemplate(example_selector=selector, example_prompt=turns)
    assert [turn.content for turn in chat.format_messages(input=SIMILAR)] == [TASK, reply]
    plain = FewShotPromptTemplate(
        example_selector=ExampleSelector(memory, escape=True),
        example_prompt=PromptTemplate.from_template("{input} {output}"),
        suffix="{input}",
        input_variables=["input"],
    )
    assert plain.format(input=SIMILAR) == f"{TASK} {reply}\n\n{SIMILAR}"
    with pytest.raises(InputError, match="input_key"):
        selector.select_examples({"question": SIMILAR})
    memory.remember([passage := Entry(kind="passage", text="Run make test.", source="a.md")])
    (found,) = asyncio.run(Retriever(memory=memory, kind="passage").ainvoke(SIMILAR))
    assert found.id == passage.id
    assert found.page_content == passage.text
    assert found.metadata["source"] == "a.md"


def test_dspy(memory, server, monkeypatch):
    monkeypatch.setenv("DSPY_CACHEDIR", str(Path("cache").resolve()))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    import dspy

    from armrag.integrations.dspy import WithMemory

    memory.remember([entry := solved(TASK, "The Makefile has a target.", "make test")])
    fields = {"reasoning": "As before.", "plan": "As before.", "answer": "make test"}
    server.script = lambda _: "".join(f"[[ ## {k} ## ]]\n{v}\n\n" for k, v in fields.items())
    program = WithMemory(dspy.ChainOfThought("question -> answer"), memory).deepcopy()
    model = dspy.LM("openai/m", api_base=server.url, api_key="k", model_type="chat", cache=False)
    with dspy.context(lm=model, adapter=dspy.ChatAdapter()):
        predictions = [program(question=SIMILAR), asyncio.run(program.acall(question=SIMILAR))]
    for prediction, body in zip(predictions, server.bodies, strict=True):
        (demonstration,) = hints_in(body["messages"])
        assert entry.rationale in demonstration and entry.answer in demonstration
        assert prediction.answer == "make test"
        assert prediction.sources[0].entry.id == entry.id
