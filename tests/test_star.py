"""`train star`, its practice problems, and fine-tuning data for hosted models."""

import re
from pathlib import Path

import pytest
import tiny
import torch
from scripted import ScriptedModel, solved

from armrag import Memory, Solver, open_model, train_star
from armrag.studies.training.lora import packed_loss
from armrag.studies.training.rag import token_scores


def test_every_line_of_a_scratchpad_is_true(cli):
    rows = cli("generate", "addition", "--count", 300, "--digits", 1, 2, 30).lines
    assert len({frozenset(re.findall(r"\d+", row["question"])) for row in rows}) == 300
    for row in rows:
        *steps, last = row["rationale"].splitlines()
        for sides in (step.split(" = ") for step in steps):
            assert len({sum(map(int, side.split(" + "))) for side in sides}) == 1
        assert sum(map(int, re.findall(r"\d+", row["question"]))) == int(row["answer"])
        assert steps[-1].endswith(f"= {row['answer']}")
        assert last == f"The answer is {row['answer']}."
    assert "only 45" in cli("generate", "addition", "--count", 46, "--digits", 1).err


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
@pytest.mark.slow
def test_a_packed_batch_has_the_loss_of_separate_rows(kind):
    network = tiny.network(kind)
    batch = [([2, 5, 6, 7], [8, 9, 1]), ([2, 5, 6], [1]), ([2, 5, 9, 9, 9], [4, 1])]
    apart = torch.stack([-token_scores(network, [ids], reply).mean() for ids, reply in batch])
    assert packed_loss(network, batch).item() == pytest.approx(apart.mean().item(), abs=1e-5)


def test_export_for_a_fine_tuning_service(cli, memory):
    earlier = ({"role": "user", "content": "May?"}, {"role": "assistant", "content": "3"})
    entries = [solved("Two?", "It is 2. The answer is 2.", "2"), solved("June?", context=earlier)]
    memory.remember([*entries, solved("Old?", status="retired")])
    memory.update_settings({"verifier": "numeric", "instructions": "Count."})
    first, second = cli("export", "--format", "chat").lines
    Solver(model := ScriptedModel(lambda _: "2"), memory, k=0).ask("Two?")
    system = model.requests[0].messages[0]["content"]
    assert system.endswith("Count.")
    assert first == {
        "messages": [
            {"role": "system", "content": system},
            {"role": "user", "content": "Two?"},
            {"role": "assistant", "content": "It is 2. The answer is 2."},
        ]
    }
    assert [turn["content"] for turn in second["messages"][1:4]] == ["May?", "3", "June?"]


def test_a_hosted_model_is_sent_to_export(cli, server, jsonl):
    ran = cli("train", "star", jsonl("p.jsonl", [{"question": "a", "answer": "1"}]), "--out", "o")
    assert ran.status == 2
    assert "export --format chat" in ran.err


@pytest.mark.real_model
def test_it_folds_the_memory_into_the_model_and_resumes(cli, jsonl, memory, monkeypatch):
    """The model cannot guess the reply, so a right one without hints comes from training."""
    rows = [{"question": f"Who guards gate {n}?", "answer": "Marmot"} for n in range(12)]
    memory.remember(solved(f"Who guards gate {n}?", "Marmot", "Marmot") for n in range(20, 23))
    model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    monkeypatch.setattr("armrag.studies.training.lora._FEWEST_STEPS", 12)

    def interrupt(progress):
        if progress.loss is not None and progress.done == 5:
            raise KeyboardInterrupt

    solver = Solver(open_model(model, max_tokens=8), memory, verifier="exact")
    with pytest.raises(KeyboardInterrupt):
        train_star(solver, rows, "out", learning_rate=2e-3, save_every=4, on_progress=interrupt)
    words = ["train", "star", jsonl("p.jsonl", rows), "--model", model, "--verifier", "exact"]
    words += ["--max-tokens", 8, "--learning-rate", 2e-3, "--out", "out", "--json"]
    ran = cli(*words)
    assert "Round 0" not in ran.err
    assert [each["accuracy"] for each in ran.last["rounds"][1:]] == [1, 1]
    assert ran.last["best"] == 1
    assert Path("out/accuracy.png").exists()
    assert cli(*words).last == ran.last
    assert "other settings" in cli(*words, "--rank", 4).err
    assert memory.stats()["rationales"] == 3
    with Memory("empty.db") as empty:
        answer = Solver("local:out", empty, verifier="exact").ask("Who guards gate 77?")
    assert answer.text == "Marmot"
