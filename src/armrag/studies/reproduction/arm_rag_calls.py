"""The ARM-RAG protocol's calls. Every reply is kept, right or wrong, so that a rerun goes on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from armrag.core.answers import Hit
from armrag.core.entries import Solution
from armrag.core.parallel import in_order
from armrag.core.query import Query
from armrag.core.records import Problem, Progress
from armrag.memory.collection import Memory
from armrag.pipeline.pipeline import Pipeline, derive_seed
from armrag.pipeline.saving import SavedReplies
from armrag.pipeline.trace import Attempt, vote
from armrag.tasks import Task
from armrag.tasks.spans import visible


@dataclass(frozen=True)
class Marked:
    """An attempt at a problem, and whether it is right."""

    attempt: Attempt
    is_right: bool

    @property
    def problem(self) -> Problem:
        """What was asked."""
        return self.attempt.prompt.query.problem

    @property
    def entry(self) -> Solution:
        """As a hint."""
        problem, text = self.problem, visible(self.attempt.reply.text)
        return Solution(
            question=problem.question, rationale=text, answer=problem.answer, origin="attempt"
        )


@dataclass(frozen=True, kw_only=True)
class Attempts:
    """Attempt 0 at a prompt is greedy, and the others are sampled."""

    pipeline: Pipeline
    task: Task
    temperature: float
    seed: int
    on_progress: Callable[[Progress], None]

    def kept_in(self, memory: Memory) -> "Attempts":
        """With each reply saved there. The hints are attempts, which no memory holds."""
        saved = SavedReplies(memory, self.pipeline.model, "arm-rag", are_hints_stored=False)
        return replace(self, pipeline=replace(self.pipeline, saved=saved))

    def attempts(
        self,
        stage: str,
        problems: Sequence[Problem],
        hints: Callable[[Problem], Sequence[Hit]],
        end: int,
        start: int = 0,
        enough: int | None = None,
    ) -> list[list[Marked]]:
        """For each problem, the attempts with those numbers, until `enough` of them are right."""
        workers, numbers = self.pipeline.model.concurrency, range(start, end)
        shown = []
        for hits in in_order(hints, problems, workers):
            shown.append(hits)
            if hits and len(problems) > 1:
                self.on_progress(Progress(f"Hints for {stage}", len(shown), len(problems)))
        # Prompts that begin alike run together, so that a model reads their beginning once.
        order = sorted(range(len(problems)), key=lambda at: [h.entry.id for h in shown[at]][::-1])
        runs = [numbers] if enough else [range(number, number + 1) for number in numbers]
        work = [(at, run) for at in order for run in runs]

        def attempted(item: tuple[int, range]) -> list[Marked]:
            (at, run), made = item, []
            for number in run:
                made.append(self._attempt(problems[at], shown[at], number))
                if sum(attempt.is_right for attempt in made) == enough:
                    break
            return made

        found: list[list[Marked]] = [[] for _ in problems]
        right = tokens = 0
        results = zip(work, in_order(attempted, work, workers), strict=True)
        for done, ((at, _), made) in enumerate(results, 1):
            found[at] += made
            right += any(attempt.is_right for attempt in made)
            tokens += sum(each.attempt.cost for each in made)
            self.on_progress(Progress(stage, done, len(work), right, tokens))
        return found

    def once(
        self, stage: str, problems: Sequence[Problem], hints: Callable[[Problem], Sequence[Hit]]
    ) -> list[Marked]:
        """The greedy attempt at each."""
        return [each[0] for each in self.attempts(stage, problems, hints, 1)]

    def winner(self, marked: Sequence[Marked]) -> Marked:
        """The first with the commonest answer."""
        return self._marked(vote([each.attempt for each in marked]))

    def _attempt(self, problem: Problem, hints: Sequence[Hit], number: int) -> Marked:
        seed = derive_seed(self.seed, problem.question, number)
        draw = (self.temperature, seed) if number else (0.0, 0)
        return self._marked(self.pipeline.write(self.pipeline.prompt(Query(problem), hints), *draw))

    def _marked(self, attempt: Attempt) -> Marked:
        reply, problem = attempt.reply, attempt.prompt.query.problem
        is_right = not reply.cut_off and bool(self.task.judge(reply.text, problem).correct)
        return Marked(attempt, is_right)
