"""RAG-Sequence (thorough) and RAG-Token against transformers' RAG classes.

Both sides get the same weights, prompts, priors, beam width and length limit, and the same malloc
setting. Loading and retrieval are not timed. `ratio` is RAG-Sequence's with both in float32, and
our int8 is timed too. The questions are the first of nq-open-oracle, or without the public data, a
few about armrag's own manual.

With --check N it instead compares our decoder with itself on N questions: pruned against unpruned,
and int8 against float32.
"""

import argparse
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from peers import verdict

from armrag import Memory, Problem, ProblemFile, Solver, open_model
from armrag.core.heap import keep_freed_memory
from armrag.core.query import Query
from armrag.models import weights
from armrag.models.base import Ids
from armrag.models.decoding.marginals import LIKELIHOODS, log_prior
from armrag.models.decoding.sequence import decode_sequence
from armrag.models.decoding.token import decode_token
from armrag.models.decoding.tree import Tree
from armrag.models.local.seq2seq import Seq2SeqEngine
from armrag.models.local.seq2seq_network import Seq2SeqReading
from armrag.readers.datasets import Example, read_examples
from armrag.studies.reproduction.rag_sets import SETS, add_corpus

ROOT = Path(__file__).resolve().parents[1]
ORACLE = ROOT.parent / "shared/data" / SETS["nq-oracle"].file
K, BEAMS, MAX_TOKENS, REPEATS = 5, 4, 20, 3
DECODERS, PEER = {"sequence": decode_sequence, "token": decode_token}, "transformers"
ABOUT_THE_MANUAL = [
    "Which test compares two arms?",
    "How long may an SQL query run?",
    "Which program isolates the model's code?",
    "What is the default encoder?",
    "Where are converted models kept?",
    "Which variable holds the key?",
    "How large may a problem file be?",
    "Which database holds the memory?",
    "Which command erases entries?",
    "How many times is a fault retried?",
]

Case = tuple[Example, list[list[int]], np.ndarray]


def cases(model: Any, count: int, memory_file: str) -> list[Case]:
    """Each question with its k prompts' ids and its log prior."""
    with Memory(memory_file) as memory:
        if ORACLE.exists():
            add_corpus(memory, ORACLE)
            examples = read_examples(ProblemFile(ORACLE, limit=count))
        else:
            memory.add(*(ROOT / "docs").glob("*.md"))
            examples = [Example(question, ("",)) for question in ABOUT_THE_MANUAL[:count]]
        solver = Solver(model, memory, retriever="dense", k=K, floor=-1)
        pipeline, found = solver.setup.pipeline(), []
        for example in examples:
            hits = pipeline.hints(Query(Problem(example.question)))
            prompts = pipeline.prompts_by_entry(Query(Problem(example.question)), hits).values()
            prior = log_prior(np.array([hit.score for hit in hits]), pipeline.temperature)
            found.append((example, [model.prompt_ids(p.messages) for p in prompts], prior))
    return found


class Theirs:
    """One of transformers' RAG classes. Its question encoder is never called."""

    def __init__(self, generator: Any, kind: str) -> None:
        config, self._generator = generator.config, generator
        config.bos_token_id = getattr(config, "bos_token_id", None)  # T5 has none
        unused = transformers.DPRQuestionEncoder(transformers.DPRConfig(num_hidden_layers=0))
        self._rag = getattr(transformers, f"Rag{kind.title()}ForGeneration")(
            question_encoder=unused, generator=generator, n_docs=K
        ).eval()
        names = ("decoder_start_token_id", "eos_token_id", "pad_token_id")
        self._settings = {name: getattr(config, name) for name in names}
        self._settings |= {"num_beams": BEAMS, "max_new_tokens": MAX_TOKENS, "length_penalty": 0.0}

    @torch.inference_mode()
    def __call__(self, prompts: list[list[int]], prior: np.ndarray) -> Ids:
        """Its answer."""
        ids, mask = self._padded(prompts)
        given = {"context_input_ids": ids, "context_attention_mask": mask}
        scores = torch.tensor(prior).float()[None]
        return self._bare(self._rag.generate(**given, doc_scores=scores, **self._settings)[0])

    @torch.inference_mode()
    def candidates(self, prompts: list[list[int]], *, is_masked: bool) -> set[Ids]:
        """What RAG-Sequence chooses among. It searches with no mask."""
        ids, mask = self._padded(prompts)
        given = {"attention_mask": mask if is_masked else None, "num_return_sequences": BEAMS}
        return {*map(self._bare, self._generator.generate(ids, **given, **self._settings))}

    @torch.inference_mode()
    def best(self, prompts: list[list[int]], prior: np.ndarray, answers: list[Ids]) -> Ids:
        """RAG-Sequence's choice, were its candidates padded. It fills T5's with end tokens."""
        ids, mask = self._padded(prompts * len(answers))
        labels, _ = self._padded([[self._settings["decoder_start_token_id"], *a] for a in answers])
        given = {"context_input_ids": ids, "context_attention_mask": mask, "labels": labels}
        scores = torch.tensor(prior).float().repeat(len(answers), 1)
        return answers[self._rag(**given, doc_scores=scores).loss.argmin()]

    def _padded(self, prompts: list[list[int]]) -> tuple[Any, Any]:
        pad = self._settings["pad_token_id"]
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, prompts)), True, pad)
        return ids, (ids != pad).long()

    def _bare(self, row: Any) -> Ids:
        ids, end = row.tolist()[1:], self._settings["eos_token_id"]
        return tuple(ids[: ids.index(end) + 1] if end in ids else ids)


def ours(network: Any, kind: str, prompts: list[list[int]], prior: np.ndarray) -> Ids:
    """Our answer."""
    return DECODERS[kind](Tree(Seq2SeqReading(network, prompts)), prior, BEAMS, MAX_TOKENS).ids


def cause(network: Any, peer: Theirs, kind: str, case: Case, own: Ids, other: Ids) -> str:
    """Why two answers differ. The right one is the likelier under the marginal."""
    _, prompts, prior = case
    scores = Tree(Seq2SeqReading(network, prompts)).score([own, other], K)
    mine, theirs = (LIKELIHOODS[kind](prior, each) for each in scores)
    if theirs > mine:
        return "we allow no empty answer" if len(other) == 1 else "our beam lost the likelier one"
    if kind == "sequence" and own in peer.candidates(prompts, is_masked=False):
        if peer.best(prompts, prior, [own, other]) == own:
            return "transformers scored the end tokens that fill out a short answer"
        return "transformers scored the likelier one lower"
    if kind == "sequence" and own in peer.candidates(prompts, is_masked=True):
        return "transformers read its padding, and so lost the likelier one"
    return "transformers' beam lost the likelier one"


def race(model: Any, work: list[Case], kind: str) -> dict[str, Any]:
    """The sides take turns at each question. Each third of the questions is a repeat."""
    networks = precisions(model)
    sides = {name: partial(ours, network, kind) for name, network in networks.items()}
    sides[PEER] = peer = Theirs(weights.load_generator(model.folder), kind)
    seconds, differing, same_in_int8 = {name: [] for name in sides}, [], 0
    for case in work:
        found = {}
        for name, decode in sides.items():
            began = time.perf_counter()
            found[name] = decode(*case[1:])
            seconds[name].append(time.perf_counter() - began)
        said = {name: model.text(ids, ()).strip() for name, ids in found.items()}
        print(kind, said, file=sys.stderr)
        same_in_int8 += said["int8"] == said[PEER]
        if said["float32"] != said[PEER]:
            why = cause(networks["float32"], peer, kind, case, found["float32"], found[PEER])
            differing.append({"question": case[0].question, **said, "cause": why})
    parts = {name: [*map(sum, np.array_split(own, REPEATS))] for name, own in seconds.items()}
    ratios = {name: np.divide(parts[PEER], parts[name]).tolist() for name in networks}
    return {
        "seconds_a_question": {name: np.mean(own) for name, own in seconds.items()},
        "differing": differing,
        "int8": {"same_answers": same_in_int8, "ratios": ratios["int8"]},
        **verdict(
            f"transformers {transformers.__version__} on torch, in float32", ratios["float32"]
        ),
    }


def precisions(model: Any) -> dict[str, Any]:
    """Our network in each."""
    return {
        "float32": Seq2SeqEngine(model.folder, quantised=False).network,
        "int8": Seq2SeqEngine(model.folder).network,
    }


def check(model: Any, work: list[Case]) -> dict[str, Any]:
    """What pruning and int8 change."""
    networks = precisions(model)
    same, right = 0, dict.fromkeys(networks, 0)
    for example, prompts, prior in work:
        for precision, network in networks.items():
            tree = Tree(Seq2SeqReading(network, prompts))
            best = decode_sequence(tree, prior, BEAMS, MAX_TOKENS).ids
            right[precision] += SETS["nq"].task.is_right(model.text(best, ()), example.answers)
            if precision == "int8":
                same += best == decode_sequence(tree, prior, BEAMS, MAX_TOKENS, prune=False).ids
    return {"same_as_unpruned": same, "exact_matches": right}


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--check", type=int, metavar="N")
    parser.add_argument("--memory", help="keep the encoded passages in this file")
    args = parser.parse_args()
    keep_freed_memory()
    model = open_model(f"local:{args.model}")
    with tempfile.TemporaryDirectory() as folder:
        work = cases(model, args.check or args.questions, args.memory or f"{folder}/memory.db")
    if args.check:
        found = check(model, work)
    else:
        found = {"token": race(model, work, "token"), **race(model, work, "sequence")}
    print(json.dumps({"model": args.model, "questions": len(work), **found}))


if __name__ == "__main__":
    main()
