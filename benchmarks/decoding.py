"""RAG-Sequence (thorough) and RAG-Token against transformers' RAG classes.

Both sides get the same weights, prompts, priors, beam width and length limit, and the same malloc
setting. Loading and retrieval are not timed. The questions are the first of nq-open-oracle, or
without the public data, a few about armrag's own manual.

With --check N it instead compares our decoder with itself on N questions: pruned against unpruned,
and int8 against float32.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from armrag import Memory, Problem, ProblemFile, Solver, open_model
from armrag.core.heap import keep_freed_memory
from armrag.core.query import Query
from armrag.models import weights
from armrag.models.decoding.marginals import log_prior
from armrag.models.decoding.sequence import decode_sequence
from armrag.models.decoding.token import decode_token
from armrag.models.decoding.tree import Tree
from armrag.models.local.seq2seq import Seq2SeqEngine
from armrag.models.local.seq2seq_network import Seq2SeqReading
from armrag.readers.datasets import Example, read_examples
from armrag.studies.reproduction.rag_sets import SETS, add_corpus

ROOT = Path(__file__).resolve().parents[1]
ORACLE = ROOT.parent / "shared/data" / SETS["nq-oracle"].file
K, BEAMS, MAX_TOKENS = 5, 4, 20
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


def timed(name: str, decode: Callable[..., Any], work: list[Case], model: Any) -> dict[str, Any]:
    """Seconds for a question, and the answers."""
    began = time.perf_counter()
    answers = [model.text(decode(prompts, prior), ()).strip() for _, prompts, prior in work]
    seconds = (time.perf_counter() - began) / len(work)
    print(f"{name}: {seconds:.2f} s a question: {answers}", file=sys.stderr)
    return {"seconds": seconds, "answers": answers}


def theirs(generator: Any, kind: str) -> Callable[..., list[int]]:
    """`generate` of one of transformers' classes. Its question encoder is never called."""
    generator.config.bos_token_id = getattr(generator.config, "bos_token_id", None)  # T5 has none
    unused = transformers.DPRQuestionEncoder(transformers.DPRConfig(num_hidden_layers=0))
    rag = getattr(transformers, f"Rag{kind.title()}ForGeneration")(
        question_encoder=unused, generator=generator, n_docs=K
    ).eval()
    names = ("decoder_start_token_id", "eos_token_id", "pad_token_id")
    control_tokens = {name: getattr(generator.config, name) for name in names}

    @torch.inference_mode()
    def decode(prompts: list[list[int]], prior: np.ndarray) -> list[int]:
        pad = generator.config.pad_token_id
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, prompts)), True, pad)
        return rag.generate(
            context_input_ids=ids,
            context_attention_mask=(ids != pad).long(),
            doc_scores=torch.tensor(prior).float()[None],
            num_beams=BEAMS,
            max_new_tokens=MAX_TOKENS,
            length_penalty=0.0,
            **control_tokens,
        )[0].tolist()

    return decode


def race(model: Any, work: list[Case]) -> dict[str, Any]:
    """Each decoder's speed against the peer's."""
    network, generator = Seq2SeqEngine(model.folder).network, weights.load_generator(model.folder)
    summary: dict[str, Any] = {}
    for kind, decoder in (("sequence", decode_sequence), ("token", decode_token)):

        def ours(prompts: list[list[int]], prior: np.ndarray, decoder: Any = decoder) -> Any:
            return decoder(Tree(Seq2SeqReading(network, prompts)), prior, BEAMS, MAX_TOKENS).ids

        own = timed(f"armrag {kind}", ours, work, model)
        peer = timed(f"transformers {kind}", theirs(generator, kind), work, model)
        summary[kind] = {
            "armrag_seconds": own["seconds"],
            "transformers_seconds": peer["seconds"],
            "same_answers": sum(map(str.__eq__, own["answers"], peer["answers"])),
            "ratio": peer["seconds"] / own["seconds"],
        }
    return summary | {"ratio": summary["sequence"]["ratio"]}


def check(model: Any, work: list[Case]) -> dict[str, Any]:
    """What pruning and int8 change."""
    networks = {
        "int8": Seq2SeqEngine(model.folder).network,
        "float32": Seq2SeqEngine(model.folder, quantised=False).network,
    }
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
    parser.add_argument("--model", default="google/flan-t5-base")
    parser.add_argument("--questions", type=int, default=10)
    parser.add_argument("--check", type=int, metavar="N")
    parser.add_argument("--memory", help="keep the encoded passages in this file")
    args = parser.parse_args()
    keep_freed_memory()
    model = open_model(f"local:{args.model}")
    with tempfile.TemporaryDirectory() as folder:
        work = cases(model, args.check or args.questions, args.memory or f"{folder}/memory.db")
    found = (check if args.check else race)(model, work)
    print(json.dumps({"model": args.model, "questions": len(work), **found}))


if __name__ == "__main__":
    main()
