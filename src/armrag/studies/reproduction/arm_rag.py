"""The seven experiments of ARM-RAG (Melz 2023), and the controls that it lacks."""

import logging
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, groupby, islice
from statistics import mean

import numpy as np

from armrag.core.answers import Hit
from armrag.core.entries import Solution
from armrag.core.errors import InputError
from armrag.core.query import Query
from armrag.core.records import Problem, digest
from armrag.memory.collection import Memory
from armrag.models import encoders
from armrag.models.base import estimate_tokens
from armrag.pipeline.obfuscating import by_model
from armrag.pipeline.pipeline import Pipeline, derive_seed
from armrag.studies.reproduction.arm_rag_calls import Attempts, Marked
from armrag.studies.reproduction.arm_rag_report import Row
from armrag.studies.reproduction.arm_rag_sets import reference
from armrag.studies.reproduction.arm_rag_sound import best_gate, shortest_sound

_log = logging.getLogger(__name__)

INDEXES = {"question": "question", "rationale": "question and rationale"}
EXTRA_ARMS = ("random", "self-consistency", "dense", "obfuscated", "structure", "sound")
_AIMED_SHARE = 1 / 3
_CANDIDATES = 20
"""How many learning problems are tried to find one that is sometimes solved."""
_REPLY_GROWTH = 1.2
"""A model's solution, against the length of a reference one. It serves only the estimate."""
_MOST_HELD_OUT = 120
_LEAST_REPLY_TOKENS = _NOUN_TOKENS = 100

Hints = Callable[[Problem], Sequence[Hit]]


@dataclass(frozen=True, kw_only=True)
class ArmRagProtocol:
    """One run's problems and choices."""

    single: Problem | None
    """The paper's single problem, if the data has it."""
    learning: Sequence[Problem]
    test: Sequence[Problem]
    experiments: frozenset[int]
    indexes: Sequence[str]
    arms: Sequence[str]
    samples: int
    attempts: int
    k: int
    keep_reference: bool
    """Where no attempt is right, the file's own solution is a hint."""

    def __post_init__(self) -> None:
        if set(self.arms) - set(EXTRA_ARMS):
            raise InputError(f"Give --compare any of: {', '.join(EXTRA_ARMS)}.")
        if not self.attempts and (self.wants(1, 2, 3, 4, 5) or not self.keep_reference):
            raise InputError("With no attempts, give --keep-reference and --experiments 6,7.")

    @property
    def held_out(self) -> Sequence[Problem]:
        """The learning problems that choose how `sound` shows its hints."""
        return self.learning[: min(len(self.learning) // 3, _MOST_HELD_OUT)]

    def wants(self, *numbers: int) -> bool:
        """Whether any of these experiments is to run."""
        return not self.experiments.isdisjoint(numbers)


def estimate(protocol: ArmRagProtocol, pipeline: Pipeline) -> tuple[int, int]:
    """The calls and tokens that a run from nothing needs, should the single problem go unsolved."""
    wants, model, some = protocol.wants, pipeline.model, protocol.learning[:100]
    asked = mean(model.count_tokens(pipeline.prompt(Query(p), ()).messages) for p in some)
    bare = mean(estimate_tokens(p.question) for p in some)
    reply = _REPLY_GROWTH * mean(estimate_tokens(p.rationale or str(p.answer)) for p in some)
    reply = max(reply, _LEAST_REPLY_TOKENS)
    plain, hinted = asked + reply, asked + reply + protocol.k * (bare + reply)
    learning, test = len(protocol.learning), len(protocol.test) * wants(6, 7)
    votes = math.ceil(hinted / plain) if "self-consistency" in protocol.arms else 1
    attempts = protocol.attempts if wants(5, 6, 7) else wants(4)
    again = protocol.samples + (not wants(5, 6, 7)) * min(learning, _CANDIDATES) * protocol.attempts
    plains = (protocol.samples + again) * wants(1, 2, 3) + learning * attempts + test * votes
    hinteds = protocol.samples * (wants(2) + wants(3))
    hinteds += len(protocol.indexes) * (wants(6) * (wants(4) * learning + test) + wants(7) * test)
    hinteds += test * len(set(protocol.arms) - {"self-consistency"})
    hinteds += 2 * len(protocol.held_out) * (bool(test) and "sound" in protocol.arms)
    nouns = test * wants(7)
    tokens = plains * plain + hinteds * hinted + nouns * (bare + _NOUN_TOKENS)
    return plains + hinteds + nouns, round(tokens)


class Experiments:
    """One run. The right attempts become a collection of their own beside `memory`."""

    def __init__(self, protocol: ArmRagProtocol, calls: Attempts, memory: Memory) -> None:
        self._protocol, self._calls, self._memory = protocol, calls, memory

    def run(self) -> Iterator[Row]:
        """Each result, as it is known."""
        protocol, calls, is_unsolved = self._protocol, self._calls, False
        if protocol.wants(1, 2, 3):
            single = protocol.single or protocol.test[0]
            title = "the paper's problem" if protocol.single else f"line {single.line}"
            yield from (rows := list(self._on_one(single, title, bool(protocol.single))))
            is_unsolved = not any(rows[0].marks)
        if is_unsolved and (other := self._sometimes_solved()):
            yield from self._on_one(other, f"line {other.line}, which it sometimes solves", False)
        if not protocol.wants(4, 5, 6, 7):
            return
        count = protocol.attempts if protocol.wants(5, 6, 7) else 1
        # An index of questions can show only a problem's first k rationales.
        enough = protocol.k if [*protocol.indexes] == ["question"] and protocol.k < count else None
        tried = calls.attempts("Learning problems", protocol.learning, _alone, count, enough=enough)
        if protocol.wants(4):
            yield _row("4", "learning problems, once", [each[0] for each in tried], 73.2)
        if protocol.wants(5):
            solved = [max(each, key=lambda attempt: attempt.is_right) for each in tried]
            row = _row("5", f"learning problems, any of {count} attempts", solved, 91.9)
            yield replace(
                row, tokens=sum(attempt.attempt.cost for each in tried for attempt in each)
            )
        if protocol.wants(6, 7):
            pairs = zip(protocol.learning, tried, strict=True)
            yield from self._with_memory([entry for pair in pairs for entry in self._kept(*pair)])

    def _kept(self, problem: Problem, attempts: Sequence[Marked]) -> list[Solution]:
        right = [each.entry for each in attempts if each.is_right]
        if right or not self._protocol.keep_reference:
            return right
        return [reference(problem, self._calls.task)]

    def _sometimes_solved(self) -> Problem | None:
        """Of the first learning problems, the one solved nearest to a third of the time."""
        some, count = self._protocol.learning[:_CANDIDATES], self._protocol.attempts
        tried = self._calls.attempts("Finding another problem", some, _alone, count)
        shares = {at: mean(a.is_right for a in each) for at, each in enumerate(tried)}
        if solved := [at for at, share in shares.items() if share]:
            return some[min(solved, key=lambda at: abs(shares[at] - _AIMED_SHARE))]
        _log.warning("No problem of the first %d was solved, to repeat 1 to 3 on.", len(some))
        return None

    def _on_one(self, problem: Problem, title: str, is_the_papers: bool) -> Iterator[Row]:
        """Experiments 1 to 3. Where there are too few solutions of a kind, they repeat."""
        protocol = self._protocol

        def sampled(hints: Sequence[Hit]) -> list[Marked]:
            count = protocol.samples + 1  # the first attempt is greedy, and is skipped
            return self._calls.attempts("One problem", [problem], lambda _: hints, count, 1)[0]

        alone = sampled(())
        yield _row("1", f"{title}, alone", alone, 34 if is_the_papers else None)
        for number, is_right, kind, figure in ((2, True, "right", 80), (3, False, "wrong", 39)):
            own = [a for a in alone if a.is_right == is_right and not a.attempt.reply.cut_off]
            if protocol.wants(number) and own:
                hints = [Hit(attempt.entry, 1.0) for attempt in islice(cycle(own), protocol.k)]
                what = f"{title}, after its own {kind} solutions"
                yield _row(str(number), what, sampled(hints), figure if is_the_papers else None)

    def _with_memory(self, entries: list[Solution]) -> Iterator[Row]:
        """Experiments 6 and 7, then the controls and our own retrievers on the same questions."""
        protocol, calls = self._protocol, self._calls

        def tested(number: str, title: str, hints: Hints, figure: float | None = None) -> Row:
            return _tested(number, title, calls.once(title, protocol.test, hints), figure)

        alone = calls.once("none", protocol.test, _alone)
        yield (plain := _tested("", "none", alone))
        if not entries:
            raise InputError("The model solved no learning problem. Try --keep-reference.")
        spent = []
        for name in protocol.indexes:
            nearest, index = self._every_rationale(entries, name), f"index of {INDEXES[name]}"
            as_asked = partial(_searched, nearest, str)
            if protocol.wants(6) and protocol.wants(4):
                own = calls.once(f"Learning, {index}", protocol.learning, as_asked)
                yield _row("6", f"learning problems, {index}", own, 89.0)
            if protocol.wants(6):
                spent.append(tested("6", index, as_asked, 75.3))
                yield spent[-1]
            if protocol.wants(7):
                disguise = partial(by_model, model=calls.pipeline.model, saved=calls.pipeline.saved)
                spent.append(
                    tested("7", f"obfuscated, {index}", partial(_searched, nearest, disguise), 77.4)
                )
                yield spent[-1]
        firsts = [next(alike) for _, alike in groupby(entries, lambda entry: entry.question)]
        for arm in (arm for arm in EXTRA_ARMS if arm in protocol.arms):
            if arm == "self-consistency":
                yield self._voted(math.ceil(max(r.tokens for r in spent) / max(1, plain.tokens)))
            elif arm == "sound":
                yield from self._sound(entries, alone)
            elif arm == "random":
                yield tested("", arm, partial(self._drawn, firsts))
            else:
                with self._searching(firsts, arm) as search:
                    yield tested("", arm, partial(search, protocol.k))

    def _sound(self, entries: list[Solution], alone: list[Marked]) -> Iterator[Row]:
        """The number of hints and the gate are chosen on learning problems that are held out."""
        protocol, calls, sound = self._protocol, self._calls, shortest_sound(entries)
        held = protocol.held_out
        hidden = {problem.question for problem in held}
        with self._searching([e for e in sound if e.question not in hidden], "structure") as search:
            trials = {k: calls.once("Choosing", held, partial(search, k)) for k in {1, protocol.k}}
        gate = best_gate(calls.once("Choosing", held, _alone), trials)
        with self._searching(sound, "structure") as search:
            hinted = calls.once("sound", protocol.test, partial(search, gate.k))
        yield _tested("", f"sound, k = {gate.k}", hinted)
        yield _tested("", f"sound, from a score of {gate.least:.2f}", gate.pick(alone, hinted))

    @contextmanager
    def _searching(
        self, entries: list[Solution], retriever: str
    ) -> Iterator[Callable[[int, Problem], list[Hit]]]:
        with self._memory.sibling(f"arm-rag-{digest([e.id for e in entries])[:8]}") as memory:
            memory.remember(entries)
            yield lambda k, problem: memory.search(problem.question, k, retriever=retriever)

    def _every_rationale(self, entries: list[Solution], index: str) -> Callable[[str], list[Hit]]:
        """The paper's index, in which one problem's rationales may fill every place."""
        encoder = self._memory.encoder.load()[0]
        texts = [entry.question if index == "question" else entry.text for entry in entries]
        places = {text: at for at, text in enumerate(dict.fromkeys(texts))}
        vectors = encoders.encode(encoder, [*places])[[places[text] for text in texts]]

        def nearest(query: str) -> list[Hit]:
            scores = vectors @ encoders.encode(encoder, [query])[0]
            best = np.argsort(-scores, kind="stable")[: self._protocol.k]
            return [Hit(entries[at], float(scores[at])) for at in best]

        return nearest

    def _drawn(self, entries: list[Solution], problem: Problem) -> list[Hit]:
        k = self._protocol.k
        draw = random.Random(derive_seed(self._calls.seed, problem.question))
        return [Hit(entry, 0.0) for entry in draw.sample(entries, min(k, len(entries)))]

    def _voted(self, votes: int) -> Row:
        """With at least the tokens of the costliest of the paper's arms."""
        calls, title = self._calls, f"self-consistency of {votes}"
        tried = calls.attempts(title, self._protocol.test, _alone, votes)
        row = _tested("", title, list(map(calls.winner, tried)))
        return replace(row, tokens=sum(a.attempt.cost for each in tried for a in each))


def _alone(_: Problem) -> Sequence[Hit]:
    return ()


def _searched(
    nearest: Callable[[str], list[Hit]], rewrite: Callable[[str], str], problem: Problem
) -> list[Hit]:
    return nearest(rewrite(problem.question))


def _tested(number: str, arm: str, attempts: Sequence[Marked], paper: float | None = None) -> Row:
    return replace(_row(number, f"test problems, {arm}", attempts, paper), arm=arm)


def _row(experiment: str, what: str, attempts: Sequence[Marked], paper: float | None) -> Row:
    is_own = [
        hit.solution.question == a.problem.question for a in attempts for hit in a.attempt.sources
    ]
    return Row(
        experiment=experiment,
        what=what,
        marks=[attempt.is_right for attempt in attempts],
        paper=paper,
        own_hits=mean(is_own) if is_own else None,
        cut_off=sum(attempt.attempt.reply.cut_off for attempt in attempts),
        tokens=sum(attempt.attempt.cost for attempt in attempts),
    )
