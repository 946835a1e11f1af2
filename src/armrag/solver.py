"""A model that answers with a memory's help, and learns into it."""

import logging
from collections.abc import Callable, Mapping
from typing import Literal, TypeVar

from armrag.answering import DEFAULT_SAMPLES, Answerer, vote_settings
from armrag.errors import InputError
from armrag.learning import Learner, LearnReport, Plan
from armrag.memory import DEFAULT_K, Memory
from armrag.models import ModelLike, open_model
from armrag.parallel import in_order
from armrag.problems import Problems, load_problems
from armrag.records import Answer, Problem, Progress
from armrag.retrieval import find_retriever
from armrag.verifiers import Verifier, VerifierLike, open_verifier, remembered_verifier

_log = logging.getLogger(__name__)

T = TypeVar("T")


class Solver:
    """Whatever is left out comes from the collection, which remembers it from `learn`.

    `model` is `local:ID_OR_FOLDER`, `openai:NAME`, the result of `open_model`, or your own.
    """

    def __init__(
        self,
        model: ModelLike,
        memory: Memory,
        *,
        base_url: str | None = None,
        instructions: str | None = None,
        verifier: VerifierLike | None = None,
        retriever: str | None = None,
        k: int | None = None,
        floor: float | None = None,
        where: Mapping[str, object] | None = None,
    ) -> None:
        if retriever is not None:
            find_retriever(retriever)
        self.model = open_model(model, base_url=base_url)
        self.memory = memory
        self._instructions = instructions
        self._verifier = None if verifier is None else open_verifier(verifier)
        self._retriever, self._k, self._floor, self._where = retriever, k, floor, where or {}
        self._readers: dict[str, Verifier | None] = {}

    def learn(
        self,
        problems: Problems,
        verifier: VerifierLike | None = None,
        *,
        attempts: int = 3,
        rounds: int = 1,
        keep: int = 1,
        temperature: float = 1.0,
        rationalize: bool = False,
        keep_reference: bool = False,
        seed: int = 0,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> LearnReport:
        """Try each problem up to `attempts` times a round, until `keep` replies are right.

        It can be interrupted at any moment: the same call goes on from there.
        """
        plan = Plan(
            attempts=attempts,
            rounds=rounds,
            keep=keep,
            temperature=temperature,
            rationalize=rationalize,
            keep_reference=keep_reference,
            seed=seed,
        )
        judge = self._verifier = self._judge(verifier)
        learner = Learner(self._answerer(judge), judge, plan, on_progress)
        return learner.run(load_problems(problems, judge))

    def ask(
        self,
        question: str,
        *,
        decode: Literal["concat", "vote"] = "concat",
        samples: int = DEFAULT_SAMPLES,
        seed: int = 0,
        on_text: Callable[[str], None] | None = None,
    ) -> Answer:
        """Answer with hints from the memory. Nothing is stored.

        `vote` takes the commonest answer among `samples` replies. `on_text` receives the reply
        piece by piece, or under `vote`, the winner whole.
        """
        if decode not in {"concat", "vote"} or samples < 1:
            raise InputError("Decode with concat, or with vote and 1 sample or more.")
        if not (question := question.encode(errors="replace").decode().strip()):
            raise InputError("The question is empty. Give its text.")
        answerer = self._answerer(self._reader())
        prompt = answerer.prompt(Problem(question), answerer.hints(question))
        notes = []
        if decode == "concat":
            reply, prompt = answerer.write(prompt, on_text=on_text)
            replies = [reply]
        else:
            draws = [vote_settings(seed, question, index) for index in range(samples)]
            workers = self.model.concurrency
            written = list(in_order(lambda draw: answerer.write(prompt, *draw), draws, workers))
            replies = [reply for reply, _ in written]
            reply, votes = answerer.vote(replies)
            prompt = written[replies.index(reply)][1]
            notes.append(f"{votes} of {samples} samples gave this answer.")
            if on_text:
                on_text(reply.text)
        if prompt.dropped:
            notes.append(
                f"Dropped {prompt.dropped} of {prompt.dropped + len(prompt.hints)} hints to fit "
                "the model's window. If it is larger, say so with --window."
            )
        if reply.cut_off:
            notes.append("The reply was cut off. If it needs more room, raise --max-tokens.")
        elif not reply.text.strip():
            notes.append("The model gave no text.")
        return Answer(
            question=question,
            text=reply.text,
            answer=answerer.short_answer(reply),
            sources=prompt.hints,
            prompt=prompt.messages,
            notes=tuple(notes),
            cut_off=reply.cut_off,
            prompt_tokens=sum(each.prompt_tokens for each in replies),
            output_tokens=sum(each.output_tokens for each in replies),
        )

    def _judge(self, verifier: VerifierLike | None) -> Verifier:
        """The verifier for checking replies."""
        if verifier is not None:
            return open_verifier(verifier)
        return self._verifier or remembered_verifier(self._setting("verifier", ""))

    def _reader(self) -> Verifier | None:
        """The verifier for wording prompts and reading answers, which runs no code."""
        name = self._setting("verifier", "")
        if self._verifier or not name or name.startswith("python:"):
            return self._verifier
        if name not in self._readers:
            try:
                self._readers[name] = open_verifier(name)
            except InputError as error:
                _log.warning("Answering without the collection's verifier. %s", error)
                self._readers[name] = None
        return self._readers[name]

    def _answerer(self, verifier: Verifier | None) -> Answerer:
        instructions = self._instructions
        return Answerer(
            model=self.model,
            memory=self.memory,
            verifier=verifier,
            instructions=self._setting("instructions", "")
            if instructions is None
            else instructions,
            retriever=self._retriever,
            k=self._setting("k", DEFAULT_K) if self._k is None else self._k,
            floor="auto" if self._floor is None else self._floor,
            where=self._where,
        )

    def _setting(self, name: str, default: T) -> T:
        value: T = self.memory.store.settings().get(name, default)
        return value
