"""Run the RAG paper's tasks with each way of using the passages. Finished questions are kept."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from armrag.api import Solver
from armrag.core.errors import InputError
from armrag.core.records import Progress, digest
from armrag.memory.collection import Memory
from armrag.models.base import Scorer
from armrag.pipeline.pipeline import Pipeline
from armrag.readers.datasets import Example, read_examples
from armrag.readers.problems import ProblemFile
from armrag.studies.reproduction.rag_report import ARMS, SetResult, summarise
from armrag.studies.reproduction.rag_sets import SETS, USUAL, RagSet, add_corpus
from armrag.studies.reproduction.rag_trial import Trial

_MOST_PASSAGES_TO_SCAN = 200_000


@dataclass(frozen=True, kw_only=True)
class RagProtocol:
    """One run's choices. `sets` maps each name to its file, or to None for the usual one."""

    sets: Mapping[str, Path | None] = field(default_factory=dict)
    data: Path | None = None
    corpus: Sequence[Path] = ()
    ks: Sequence[int]
    arms: Sequence[str]
    beams: int = 4
    limit: int | None = None
    sample: int | None = None
    seed: int = 0
    out: Path

    def __post_init__(self) -> None:
        if not self.arms or set(self.arms) - set(ARMS):
            raise InputError(f"Give --compare any of: {', '.join(ARMS)}.")


def reproduce_rag(
    protocol: RagProtocol,
    memory: Memory,
    solver_for: Callable[[Memory], Solver],
    on_progress: Callable[[Progress], None],
) -> Iterator[SetResult]:
    """Each set's results. A corpus becomes a collection beside `memory`'s own."""
    work = [
        _plan(name, file, protocol, memory)
        for name, file in (protocol.sets or dict.fromkeys(USUAL)).items()
    ]
    if not isinstance(solver_for(memory).model, Scorer):
        raise InputError("The protocol needs probabilities. Use a local: model, such as flan-t5.")
    for name, task, examples, corpus in work:
        with holding(memory, corpus, on_progress) as part:
            pipeline = solver_for(part).setup.pipeline()
            records = answered(name, task, examples, pipeline, protocol, on_progress)
            passages = part.stats()["passages"]
            coverage = (
                _coverage(task, examples, part) if passages <= _MOST_PASSAGES_TO_SCAN else None
            )
            yield summarise(name, task, records, passages, coverage)


@contextmanager
def holding(
    memory: Memory, corpus: Sequence[Path], on_progress: Callable[[Progress], None]
) -> Iterator[Memory]:
    """A collection of some files' passages beside `memory`'s own, or with none, its own."""
    collection = f"rag-{digest(list(map(str, corpus)))[:8]}" if corpus else memory.collection
    with memory.sibling(collection) as part:
        for file in corpus:
            add_corpus(part, file, on_progress)
        yield part


def _plan(
    name: str, file: Path | None, protocol: RagProtocol, memory: Memory
) -> tuple[str, RagSet, list[Example], list[Path]]:
    """Read and check a set, before any model is called."""
    if name not in SETS:
        raise InputError(f"There is no set {name!r}. Use any of: {', '.join(SETS)}.")
    known, data = SETS[name], protocol.data
    if not (file := file or (data / known.file if data and known.file else None)):
        raise InputError(f"Say where {name} is, with --data FOLDER or --sets {name}=FILE.")
    given = read_examples(
        ProblemFile(file, limit=protocol.limit, sample=protocol.sample, seed=protocol.seed)
    )
    if not (examples := known.task.prepared(given)):
        raise InputError(f"{file} has no question with an answer of the kind that {name} has.")
    corpus = list(protocol.corpus) or [data / part for part in known.corpus if data]
    if not corpus and not memory.stored.has("passage"):
        if not any(example.positives for example in given):
            raise InputError(f"{name} has no passages. Give --corpus, or run armrag add first.")
        corpus = [file]
    if missing := [path for path in corpus if not path.is_file()]:
        raise InputError(f"There is no file {missing[0]}. Check --data and --corpus.")
    return name, known.task, examples, [path.resolve() for path in corpus]


def answered(
    name: str,
    task: RagSet,
    examples: Sequence[Example],
    pipeline: Pipeline,
    protocol: RagProtocol,
    on_progress: Callable[[Progress], None],
) -> list[dict[str, Any]]:
    """Each example's record, from the protocol's folder or else from a new trial."""
    model, memory = pipeline.model, pipeline.memory
    if pipeline.recall.retrieval.retriever in {None, "auto"}:
        pipeline = pipeline.retrieving(retriever="dense")  # as in the paper
    search = (
        pipeline.recall.retrieval.retriever,
        pipeline.recall.retrieval.rerank,
        pipeline.temperature,
        pipeline.memory.encoder.query_name(),
    )
    how = (
        model.name,
        model.conventions.version,
        protocol.ks,
        sorted(protocol.arms),
        protocol.beams,
    )
    file = (
        protocol.out
        / f"{name}-{digest(how, task.pose, search, memory.documents.hashes())[:8]}.jsonl"
    )
    protocol.out.mkdir(parents=True, exist_ok=True)
    file.touch()
    whole, _, _torn = file.read_bytes().rpartition(b"\n")
    saved = {(r["question"], *r["answers"]): r for r in map(json.loads, whole.splitlines())}
    with file.open("ab") as replies:
        replies.truncate(len(whole) + bool(whole))
        for done, example in enumerate(examples, 1):
            if (key := (example.question, *example.answers)) not in saved:
                trial = Trial(task, example, pipeline, protocol.ks, protocol.beams)
                saved[key] = trial.record(protocol.arms)
                replies.write(json.dumps(saved[key]).encode() + b"\n")
                replies.flush()
            on_progress(Progress(name, done, len(examples)))
    return [saved[example.question, *example.answers] for example in examples]


def _coverage(task: RagSet, examples: Sequence[Example], memory: Memory) -> float | None:
    """The share of questions whose answer is anywhere in the corpus."""
    if task.holds is None:
        return None
    everything = "\n".join(entry.searched for entry in memory.entries())
    return sum(task.holds(everything, e.answers) for e in examples) / len(examples)
