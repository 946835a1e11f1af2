"""`train` and `reproduce`, on tiny networks that start at random."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers
from safetensors.torch import load_file

import armrag
from armrag import Memory, Solver
from armrag.core.query import Query
from armrag.models.decoding.tree import Tree
from armrag.models.encoders import open_encoder
from armrag.studies.reproduction.rag_sets import SETS

pytestmark = pytest.mark.slow

FACTS = {thing: tiny.COLOURS[at % 4] for at, thing in enumerate(tiny.THINGS)}
PASSAGES = [{"title": t, "text": f"the {t} is {colour}"} for t, colour in FACTS.items()]
QUESTIONS = [{"question": f"what colour is the {t}", "answer": c} for t, c in FACTS.items()]
QUICK = ("--learning-rate", 1e-3, "--batch-size", 4, "--json")


@pytest.fixture
def facts(cli, jsonl):
    encoder = tiny.saved("encoder", "bert", spread=0.1)
    assert cli("add", jsonl("facts.jsonl", PASSAGES), "--encoder", encoder).status == 0
    return jsonl("questions.jsonl", QUESTIONS)


def changed(before, after):
    a, b = (load_file(f"{folder}/model.safetensors") for folder in (before, after))
    return any(not torch.equal(a[name], b[name]) for name in a)


@pytest.mark.parametrize(("kind", "decode"), [("flan", "sequence"), ("bart", "token")])
def test_joint_training_learns_and_loads_into_ask_and_eval(cli, facts, kind, decode):
    model = tiny.saved("generator", kind, spread=0.1)
    words = ("--model", f"local:{model}", "--decode", decode, "-k", 2, "--generator-rate", 3e-3)
    report = cli("train", "rag", facts, "--out", "out", "--epochs", 50, *words, *QUICK).last
    assert report["last_loss"] < report["first_loss"] / 2
    assert changed("encoder", "out/query_encoder")
    assert changed("generator", "out/generator")
    assert not changed("encoder", "out/passage_encoder")
    assert Path("out/loss.png").read_bytes().startswith(b"\x89PNG")
    assert {file.suffix for file in Path("out").rglob("*.*")} == {".json", ".png", ".safetensors"}

    words = ("--model", "local:out", "-k", 2, "--floor", -1, "--max-tokens", 4, "--json")
    answer = cli("ask", QUESTIONS[0]["question"], *words).last
    assert answer["answer"] in tiny.COLOURS
    assert bool(answer["tokens"]) == (decode == "token")
    search = ("search", QUESTIONS[0]["question"], "-k", 1, "--json")
    trained, plain = (cli(*search, *more).last["hits"][0] for more in (["--encoder", "out"], []))
    assert answer["sources"][0]["score"] == pytest.approx(trained["score"])
    assert trained["score"] != pytest.approx(plain["score"])
    found = cli("eval", facts, "--verifier", "exact", "--compare", "dense", *words).last
    assert found["arms"]["dense"]["accuracy"] >= 0.5


@pytest.mark.parametrize("frozen", ["retriever", "generator"])
def test_a_frozen_part_stays_as_it_was(cli, facts, frozen):
    model = tiny.saved("generator", "gpt2")
    words = ("--model", f"local:{model}", "--freeze", frozen, "--out", "out", *QUICK)
    assert cli("train", "rag", facts, *words).last["steps"] == 2
    assert changed("encoder", "out/query_encoder") == (frozen == "generator")
    assert changed("generator", "out/generator") == (frozen == "retriever")


def test_an_interrupted_run_ends_where_an_unbroken_one_does(facts):
    def train(out, stop_at=None, **more):
        def watch(progress):
            if progress.done == stop_at:
                raise KeyboardInterrupt

        with Memory() as memory:
            solver = Solver("local:generator", memory)
            options = {"epochs": 3, "batch_size": 4, "save_every": 2, "on_progress": watch}
            return armrag.train_rag(solver, facts, out, **options | more)

    tiny.saved("generator", "t5")
    train("whole")
    with pytest.raises(KeyboardInterrupt):
        train("broken", stop_at=3)
    assert train("broken").resumed_at == 2
    for part in ("generator", "query_encoder"):
        assert not changed(f"whole/{part}", f"broken/{part}")
    with pytest.raises(armrag.InputError, match="other settings"):
        train("broken", seed=1)


def test_two_processes_reach_the_weights_of_one(cli, facts, free_port):
    tiny.saved("generator", "t5")
    words = ["train", "rag", facts, "--model", "local:generator", "--freeze", "generator", "--json"]
    alone = cli(*words, "--out", "one", "--batch-size", 4).last
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "-m", "armrag"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCELERATE_USE_CPU", "true")
        patch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        printed = subprocess.check_output([*launch, *words, "--out", "two", "--batch-size", "2"])
    assert json.loads(printed)["last_loss"] == pytest.approx(alone["last_loss"], abs=1e-4)
    one, two = (load_file(f"{out}/query_encoder/model.safetensors") for out in ("one", "two"))
    assert all(torch.allclose(one[name], two[name], atol=5e-6) for name in one if "key" not in name)


@pytest.mark.parametrize("layout", ["dpr", "rows", "answers"])
def test_dpr_training_makes_a_pair_that_finds_the_passages(cli, facts, jsonl, layout):
    rows = [
        {
            "dpr": {"question": q["question"], "positive_ctxs": [p], "hard_negative_ctxs": [n]},
            "rows": {"question": q["question"], "title": p["title"], "passage": p["text"]},
            "answers": {"question": q["question"], "answer": p["text"]},
        }[layout]
        for q, p, n in zip(QUESTIONS, PASSAGES, PASSAGES[::-1], strict=True)
    ]

    def right():
        lines = cli("search", "--from", facts, "-k", 1, "--json").lines
        return sum(line["query"].endswith(line["hits"][0]["title"]) for line in lines)

    cli("reencode", "--encoder", tiny.saved("other", "bert", seed=1) + ",encoder")
    before = right()
    assert cli("train", "dpr", jsonl("r.jsonl", rows), "--out", "out", "--epochs", 40, *QUICK).last
    assert "armrag reencode" in cli("search", "hat", "--encoder", "out").err
    assert cli("reencode", "--encoder", "out").status == 0
    assert before < 5 < right()


def test_dpr_reads_its_own_format_and_holds_out(cli, data):
    encoder = tiny.saved("encoder", "bert")
    file = data / "dpr/biencoder-nq-sample.json"
    words = ("--encoder", encoder, "--out", "out", "--split", 0.4, "--hard-negatives", 2, *QUICK)
    report = cli("train", "dpr", file, *words).last
    assert report["examples"] == 3
    assert report["held_out"] == 2


def test_dpr_checkpoints_give_transformers_vectors():
    query = tiny.saved("q", "dpr", loader="DPRQuestionEncoder")
    passage = tiny.saved("p", "dpr", loader="DPRContextEncoder", seed=1)
    encoder, tokenizer = open_encoder(f"{query},{passage}"), tiny.tokenizer()

    def theirs(loader, folder, *texts):
        ids = tokenizer(*texts, return_tensors="pt")["input_ids"]
        return getattr(transformers, loader).from_pretrained(folder)(ids)[0][0].detach().numpy()

    wanted = theirs("DPRQuestionEncoder", query, "what colour")
    assert np.allclose(encoder.encode(["what colour", "the hat is the hat"])[0], wanted, atol=1e-4)
    wanted = theirs("DPRContextEncoder", passage, "hat", "the hat is red")
    assert np.allclose(encoder.encode_passages(["hat\nthe hat is red"])[0], wanted, atol=1e-4)


def test_a_checkpoint_of_transformers_rag_classes_answers_and_trains(cli, jsonl, monkeypatch):
    monkeypatch.setenv("ARMRAG_CACHE", "cache")
    generator, query = tiny.network("bart"), tiny.network("dpr", seed=2)
    transformers.RagTokenForGeneration(question_encoder=query, generator=generator).save_pretrained(
        "rag"
    )
    transformers.RagTokenizer(tiny.tokenizer(), tiny.tokenizer()).save_pretrained("rag")
    passage = tiny.saved("p", "dpr", loader="DPRContextEncoder")
    cli("add", jsonl("facts.jsonl", PASSAGES), "--encoder", f"rag,{passage}")
    words = ("--model", "local:rag", "--floor", -1, "--max-tokens", 3, "--show-prompt", "--json")
    answer = cli("ask", "what colour", *words).last
    scores = torch.tensor([source["score"] for source in answer["sources"]])
    assert [s["prior"] for s in answer["sources"]] == pytest.approx(scores.softmax(0), abs=1e-4)
    top = max(answer["sources"], key=lambda source: source["posterior"])
    assert answer["prompt"][0]["content"] == f"{top['title']} / {top['text']} // what colour"
    file = jsonl("q.jsonl", QUESTIONS)
    assert cli("train", "rag", file, "--model", "local:rag", "--out", "out", *QUICK).last["steps"]
    assert cli("ask", "what colour", *words, "--model", "local:out").last["sources"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("rag", "--model", "openai:x", "--base-url", "http://127.0.0.1:9/v1"), "Only a local:"),
        (("rag", "--model", "local:encoder", "--collection", "empty"), "armrag add"),
        (("dpr", "--collection", "empty"), "No question has a passage"),
        (("dpr", "--out", "encoder"), "holds other work"),
    ],
)
def test_what_cannot_be_trained_is_refused(cli, facts, words, said):
    ran = cli("train", words[0], facts, "--out", "out", *words[1:])
    assert ran.status == 2, ran.err
    assert said in ran.err, ran.err


def test_the_protocol_reads_every_set_and_resumes(cli, data, jsonl, monkeypatch):
    model, encoder = tiny.saved("generator", "t5"), tiny.saved("encoder", "bert")
    words = ("reproduce", "rag", "--data", data, "--model", f"local:{model}", "--encoder", encoder)
    words += ("--corpus", jsonl("facts.jsonl", PASSAGES), "-k", "1,2", "--limit", 2, "--beams", 1)
    found = cli(*words, "--json").last
    metrics = {each["name"]: list(each["scores"][0]["metrics"]) for each in found["sets"]}
    assert metrics == {
        **{name: ["exact match"] for name in ("nq", "triviaqa", "webquestions")},
        **{name: ["accuracy"] for name in ("scifact", "fm2")},
        "curatedtrec": ["match"],
        "clapnq": ["ROUGE-L", "BLEU-1"],
        "squad": ["ROUGE-L", "BLEU-1", "distinct trigrams"],
    }
    assert found["sets"][0]["coverage"] == 0
    assert len(found["sets"][0]["scores"]) == 8
    alone, top, *_ = next(each for each in found["sets"] if each["name"] == "clapnq")["scores"]
    assert sum(top["grades"]) / 2 == pytest.approx(top["metrics"]["ROUGE-L"])
    assert alone["gain"][0] == pytest.approx((sum(alone["grades"]) - sum(top["grades"])) / 2)
    assert "retrieval cannot help" in Path("rag-results/results.md").read_text()
    assert len(list(Path("rag-results").glob("*.png"))) == 8
    monkeypatch.setattr("armrag.studies.reproduction.rag.Trial", None)
    cli("add", "facts.jsonl", "--collection", "other", "--encoder", encoder)
    assert cli(*words, "--json").last == found


def test_diversity_is_the_share_of_trigrams_that_are_distinct():
    diversity = SETS["squad"].task.overlaps["distinct trigrams"]
    assert diversity(["What is the hat?", "what is the cat", "Why?"], []) == 3 / 4


def test_another_ranking_is_set_beside_the_dense_top_passage(cli, facts):
    model = tiny.saved("generator", "t5")
    words = ("reproduce", "rag", "--sets", f"nq={facts}", "--model", f"local:{model}", "-k", 2)
    (found,) = cli(*words, "--retriever", "bm25", "--compare", "token,top", "--json").last["sets"]
    base, top, token = found["scores"]
    assert [score["arm"] for score in found["scores"]] == ["dense-top", "top", "token"]
    assert base["gain"] is None
    assert top["unheld"] == 0
    assert token["marks"].count("1") / found["n"] == token["metrics"]["exact match"]
    assert base["unheld"] > 0
    assert token["gain"][0] == token["metrics"]["exact match"] - base["metrics"]["exact match"]
    assert "none, top, concat" in cli(*words, "--compare", "best").err


@pytest.mark.parametrize("decode", ["sequence", "token"])
def test_skipping_negligible_passages_leaves_the_training_as_it_was(facts, monkeypatch, decode):
    def trained(out):
        with Memory() as memory:
            solver = Solver("local:generator", memory, k=5, prior_temperature=0.002)
            return armrag.train_rag(solver, facts, out, decode=decode, epochs=2, batch_size=4)

    tiny.saved("generator", "t5")
    quick = trained("quick")
    monkeypatch.setattr("armrag.studies.training.rag._NEGLIGIBLE", 0)
    assert quick.last_loss == pytest.approx(trained("whole").last_loss, abs=1e-3)
    assert changed("quick/generator", "whole/generator")  # so some were skipped


def test_the_retriever_alone_learns_which_hints_help(cli, memory, jsonl, monkeypatch):
    model = f"local:{tiny.saved('generator', 't5', spread=0.5)}"
    rows = [{"question": q["question"], "answer": q["answer"]} for q in QUESTIONS]
    cli("import", jsonl("past.jsonl", rows), "--encoder", tiny.saved("encoder", "bert"))
    assert "train rag" in cli("search", "hat", "--retriever", "likelihood").err
    words = ("train", "rag", "past.jsonl", "--model", model, "-k", 7, "--epochs", 60, "--json")
    assert "--freeze generator" in cli(*words, "--out", "out").err
    assert cli(*words, "--out", "out", "--freeze", "generator", "--learning-rate", 0.02).last
    solver = Solver(model, memory)

    def likelihood(retriever):
        total = 0
        for row in rows:
            hits = memory.search(row["question"], 2, retriever=retriever)
            hint = next(hit for hit in hits if hit.entry.question != row["question"])
            prompt = solver.setup.pipeline().prompt(Query(armrag.Problem(row["question"])), [hint])
            tree = Tree(solver.model.read([prompt.messages]))
            total += tree.score([solver.model.target(row["answer"])], 1)[0].sum()
        return total

    assert likelihood("likelihood") > likelihood("dense")
    monkeypatch.setattr(
        "armrag.models.local.model.LocalModel.likelihoods", None
    )  # the scores are kept
    assert cli(*words, "--out", "again", "--freeze", "generator").last["examples"] == len(rows)
