"""The ARM-RAG protocol's calls. Every reply is kept, right or wrong, so that a rerun goes on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from armrag.core.parallel import in_order
from armrag.core.records import Entry, Hit, Problem, Progress, Reply, digest
from armrag.memory.store import Store, saved_call
from armrag.pipeline.answering import Answerer, derive_seed
from armrag.tasks import Task
from armrag.tasks.spans import visible


@dataclass(frozen=True)
class Attempt:
    """One reply to a problem, with the hints that fitted its prompt."""

    problem: Problem
    hints: Sequence[Hit]
    reply: Reply
    is_right: bool

    @property
    def tokens(self) -> int:
        """Read and written."""
        return self.reply.prompt_tokens + self.reply.output_tokens

    @property
    def entry(self) -> Entry:
        """As a hint."""
        problem, text = self.problem, visible(self.reply.text)
        return Entry(
            question=problem.question, rationale=text, answer=problem.answer, origin="attempt"
        )


@dataclass(frozen=True, kw_only=True)
class Calls:
    """Attempt 0 at a prompt is greedy, and the others are sampled."""

    answerer: Answerer
    verifier: Task
    store: Store
    temperature: float
    seed: int
    on_progress: Callable[[Progress], None]

    def attempts(
        self,
        stage: str,
        problems: Sequence[Problem],
        hints: Callable[[Problem], Sequence[Hit]],
        end: int,
        start: int = 0,
        enough: int | None = None,
    ) -> list[list[Attempt]]:
        """For each problem, the attempts with those numbers, until `enough` of them are right."""
        workers, numbers = self.answerer.model.concurrency, range(start, end)
        shown = []
        for hits in in_order(hints, problems, workers):
            shown.append(hits)
            if hits and len(problems) > 1:
                self.on_progress(Progress(f"Hints for {stage}", len(shown), len(problems)))
        # Prompts that begin alike run together, so that a model reads their beginning once.
        order = sorted(range(len(problems)), key=lambda at: [h.entry.id for h in shown[at]][::-1])
        runs = [numbers] if enough else [range(number, number + 1) for number in numbers]
        work = [(at, run) for at in order for run in runs]

        def attempted(item: tuple[int, range]) -> list[Attempt]:
            (at, run), made = item, []
            for number in run:
                made.append(self._attempt(problems[at], shown[at], number))
                if sum(attempt.is_right for attempt in made) == enough:
                    break
            return made

        found: list[list[Attempt]] = [[] for _ in problems]
        right = tokens = 0
        results = zip(work, in_order(attempted, work, workers), strict=True)
        for done, ((at, _), made) in enumerate(results, 1):
            found[at] += made
            right += any(attempt.is_right for attempt in made)
            tokens += sum(attempt.tokens for attempt in made)
            self.on_progress(Progress(stage, done, len(work), right, tokens))
        return found

    def winner(self, attempts: Sequence[Attempt]) -> Attempt:
        """The first with the commonest answer."""
        replies = [attempt.reply for attempt in attempts]
        best, _ = self.answerer.vote(replies, self.answerer.prompt(attempts[0].problem, ()))
        return attempts[replies.index(best)]

    def _attempt(self, problem: Problem, hints: Sequence[Hit], number: int) -> Attempt:
        model, prompt = self.answerer.model, self.answerer.prompt(problem, hints)
        seed = derive_seed(self.seed, problem.question, number)
        draw, seen = (self.temperature, seed) if number else (0.0, 0), digest(prompt.messages)
        key = digest("arm-rag", model.name, model.conventions.version, model.max_tokens, seen, draw)
        reply = saved_call(
            self.store, key, problem.question, lambda: self.answerer.write(prompt, *draw)[0]
        )
        is_right = not reply.cut_off and bool(self.verifier.judge(reply.text, problem).correct)
        return Attempt(problem, prompt.hints, reply, is_right)
