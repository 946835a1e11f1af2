"""DSPy's reasoning models, optimisers and saved programs."""

from pathlib import Path

import pytest
from scripted import solved

TASK, SIMILAR = "How do I run this project's tests?", "How are the tests of this project run?"
WORKING = "The Makefile has a target."


@pytest.fixture
def dspy(memory, server, monkeypatch):
    monkeypatch.setenv("DSPY_CACHEDIR", str(Path("cache").resolve()))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    import dspy

    memory.remember([solved(TASK, WORKING, "make test")])
    fields = {"reasoning": "As before.", "plan": "As before.", "answer": "make test"}
    server.script = lambda _: "".join(f"[[ ## {k} ## ]]\n{v}\n\n" for k, v in fields.items())
    model = dspy.LM("openai/m", api_base=server.url, api_key="k", model_type="chat", cache=False)
    with dspy.context(lm=model, adapter=dspy.ChatAdapter()):
        yield dspy


def wrapped(kind, memory):
    from armrag.integrations.dspy import WithMemory

    return WithMemory(kind("question -> answer"), memory)


@pytest.mark.parametrize("reasons", [True, False])
@pytest.mark.parametrize("kind", ["ChainOfThought", "Predict"])
def test_every_model_is_shown_the_rationale_once(dspy, memory, server, monkeypatch, kind, reasons):
    monkeypatch.setattr(dspy.LM, "supports_reasoning", reasons)
    assert wrapped(getattr(dspy, kind), memory)(question=SIMILAR).answer == "make test"
    assert str(server.bodies[0]["messages"]).count(WORKING) == 1


def test_an_optimised_program_holds_no_entries(dspy, memory):
    examples = [dspy.Example(question=SIMILAR, answer="make test").with_inputs("question")]
    optimiser = dspy.BootstrapFewShot(metric=lambda *_: True, max_labeled_demos=0)
    program = optimiser.compile(wrapped(dspy.ChainOfThought, memory), trainset=examples)
    program.save("program.json")
    assert SIMILAR in Path("program.json").read_text()
    assert WORKING not in Path("program.json").read_text()
    assert program(question=SIMILAR).sources[0].entry.question == TASK


def test_a_whole_program_is_saved_and_finds_its_memory_again(dspy, memory, monkeypatch):
    wrapped(dspy.ChainOfThought, memory).save("saved", save_program=True)
    monkeypatch.chdir("saved")
    assert WORKING.encode() not in Path("program.pkl").read_bytes()
    loaded = dspy.load(".", allow_pickle=True)
    assert loaded(question=SIMILAR).sources[0].entry.question == TASK
