"""Attempt problems, verify the replies, and store those that are right."""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from armrag.core.answers import Hit, chain_of, titled
from armrag.core.entries import QUOTED_FILES, QUOTES, Solution
from armrag.core.errors import InputError, RequestRefusedError
from armrag.core.parallel import as_finished
from armrag.core.query import Query
from armrag.core.records import (
    Origin,
    Problem,
    Progress,
    Reference,
    Reply,
    SavedReply,
    canonical,
    digest,
    problem_key,
)
from armrag.learning import grounding, rationalizing
from armrag.models import Model
from armrag.pipeline.pipeline import Pipeline, derive_seed
from armrag.pipeline.prompts import Prompt
from armrag.pipeline.saving import SavedReplies, Written
from armrag.tasks import Task
from armrag.tasks.problems import checkable, distinct
from armrag.tasks.spans import marked_answers, visible

_log = logging.getLogger(__name__)

_FIRST_AT_ONCE = 4
"""Few problems start together at first, so that later ones can use what those teach."""
_MOST_WARNINGS, _TEMPLATES_TRIED = 5, 3


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How hard to try."""

    attempts: int
    rounds: int
    keep: int
    temperature: float
    rationalize: bool
    keep_reference: bool
    seed: int

    def __post_init__(self) -> None:
        if self.attempts < 0 or min(self.rounds, self.keep) < 1 or self.temperature < 0:
            raise InputError("Give rounds and keep 1 or more; attempts and temperature, 0 or more.")


@dataclass(frozen=True, kw_only=True)
class LearnReport:
    """`problems` is the sum of the six figures after it, whichever run settled each."""

    problems: int
    solved: int
    rationalized: int
    references: int
    known: int
    """Already in the memory from an import or from feedback."""
    unsolved: int
    skipped: int
    """Repeated rows, and rows whose reference can prove nothing."""
    stored: int
    """This and the figures below are for this run alone."""
    calls: int
    cut_off: int
    unchecked: int
    refused: int
    prompt_tokens: int
    output_tokens: int
    seconds: float
    solved_by_round: tuple[int, ...]


class Learner:
    """One run of `learn`.

    Each attempt has a fixed key, and its reply is saved before it is judged. A rerun walks the
    same keys and calls the model only for those that are missing.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        task: Task,
        plan: Plan,
        on_progress: Callable[[Progress], None] | None,
        fallback: Model | None = None,
    ) -> None:
        self._pipeline, self._task, self._plan = pipeline, task, plan
        self._fallback = fallback
        self._memory = pipeline.memory
        self._saved = SavedReplies(pipeline.memory, pipeline.model, "learn")
        self._on_progress = on_progress or (lambda _: None)
        self._tally: Counter[str] = Counter()
        self._held: dict[tuple[str, Reference], list[Origin]] = {}
        self._prompts_tried: defaultdict[str, set[str]] = defaultdict(set)
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def run(self, given: Sequence[Problem]) -> LearnReport:
        """Work through the problems."""
        began, plan = time.monotonic(), self._plan
        problems = checkable(distinct(given), self._task)
        self._memory.encoder.load()  # a fault in it should show before any model is paid
        if (earlier := self._memory.settings().get("verifier")) not in {None, self._task.name}:
            _log.warning(
                "This collection's verifier was %s. Give each task its own --collection.",
                earlier,
            )
        self._memory.update_settings(
            {"verifier": self._task.name, "instructions": self._pipeline.instructions}
            | self._pipeline.recall.form.settings()
        )
        self._take_stock(problems)
        self._count(solved=self._outcomes()["attempt"])
        by_round = []
        try:
            for number in range(1, plan.rounds + 1):
                left = [problem for problem in problems if self._wants_more(problem)]
                self._stage(f"Round {number}", partial(self._attempt, round_number=number), left)
                by_round.append(self._tally["solved"])
            if plan.attempts:
                for problem in self._unsolved(problems):  # a later success may solve an earlier one
                    self._reuse(problem)
                by_round[-1] = self._tally["solved"]
                self._group_unsolved(self._unsolved(problems))
            if self._fallback:
                self._pipeline = replace(own := self._pipeline, model=self._fallback)
                self._stage("Fallback", self._attempt_once, self._unsolved(problems))
                self._pipeline = own
            if plan.rationalize:
                self._stage("Rationalizing", self._rationalize, self._unsolved(problems))
            if plan.keep_reference:
                left = self._unsolved(problems)
                self._stage("References", self._keep_reference, left, calls_model=False)
        finally:
            self._stopping.set()
        self._cover(given)
        outcomes = self._outcomes()
        counted = ("stored", "calls", "cut_off", "unchecked", "refused")
        return LearnReport(
            problems=len(given),
            solved=outcomes["attempt"],
            rationalized=outcomes["rationalized"],
            references=outcomes["reference"],
            known=outcomes["imported"] + outcomes["feedback"],
            unsolved=outcomes["unsolved"],
            skipped=len(given) - len(problems),
            seconds=round(time.monotonic() - began, 1),
            solved_by_round=tuple(by_round),
            **{name: self._tally[name] for name in (*counted, "prompt_tokens", "output_tokens")},
        )

    def _take_stock(self, problems: Sequence[Problem]) -> None:
        """Note what the memory holds, and retire what a corrected answer now proves wrong."""
        answers = {_name(problem) for problem in problems}
        for problem in problems:
            held = self._held[_name(problem)] = []
            for entry in self._memory.stored.solutions(problem_key(problem.question)):
                if entry.instructions or _is_for_another_row(entry, problem):
                    continue
                if self._is_right_again(entry, problem):
                    self._memory.stored.set_status([entry.id], "active")
                elif entry.status != "active":
                    continue
                if entry.answer == problem.answer:
                    held.append(entry.origin)
                elif (entry.problem, entry.answer) not in answers:
                    correct = self._task.judge(entry.rationale, problem).correct
                    if correct:
                        held.append(entry.origin)
                    elif correct is False:
                        self._memory.stored.set_status([entry.id], "retired")
                        _log.warning("%s has a new answer; retired %s.", problem.place, entry.id)

    def _cover(self, rows: Sequence[Problem]) -> None:
        """Rows that repeat a solved problem with other metadata get its solution too."""
        for row in (row for row in rows if row.metadata and self._held.get(_name(row))):
            same = self._memory.stored.solutions(problem_key(row.question))
            solved = [e for e in same if (e.status, e.answer) == ("active", row.answer)]
            if solved and not any(_has_labels(entry, row.metadata) for entry in solved):
                links = {k: v for k, v in solved[0].metadata.items() if k in (QUOTES, QUOTED_FILES)}
                copy = replace(solved[0], metadata={**row.metadata, **links}, source=row.source)
                self._count(stored=self._memory.remember([replace(copy, helped=0, hurt=0)]))

    def _group_unsolved(self, problems: Sequence[Problem]) -> None:
        """By the reference's shape where it shows one, and else by what `structure` foresees."""
        from armrag.memory.structure.index import FEWEST_PROBLEMS
        from armrag.tasks.shapes import FORMLESS, shape_of

        can_foresee = sum(size for _, size, _, _ in self._memory.notes.groups()) >= FEWEST_PROBLEMS
        has_own_shapes = self._memory.structure.has_own_shapes()

        def group(problem: Problem) -> str:
            solution = problem.rationale or self._task.bare_reply(problem)
            shown = replace(problem, rationale=solution)
            if not has_own_shapes and (name := shape_of(shown).group) != FORMLESS:
                return name
            hits = self._memory.search(
                problem.question, int(can_foresee), retriever="structure", kind="rationale"
            )
            return hits[0].solution.group if hits else ""

        self._memory.notes.set_unsolved({problem_key(p.question): group(p) for p in problems})

    def _is_right_again(self, entry: Solution, problem: Problem) -> bool:
        """As when a correction to the file is undone."""
        is_own = entry.origin != "imported" and entry.answer == problem.answer
        if entry.status != "retired" or entry.hurt or entry.doubt or not is_own:
            return False
        return bool(self._task.judge(entry.rationale, problem).correct)

    def _stage(
        self,
        name: str,
        work: Callable[[Problem], None],
        left: list[Problem],
        *,
        calls_model: bool = True,
    ) -> None:
        def guarded(problem: Problem) -> None:
            try:
                work(problem)
            except RequestRefusedError as error:
                self._warn("refused", f"{problem.place}: {error}")
            except BaseException:
                self._stopping.set()
                raise

        def report(done: int) -> None:
            tokens = self._tally["prompt_tokens"] + self._tally["output_tokens"]
            self._on_progress(Progress(name, done, len(left), self._tally["solved"], tokens))

        if left:
            if calls_model:
                self._pipeline.model.prepare()  # before the pace is timed
            report(0)
            workers = self._pipeline.model.concurrency
            for done, _ in enumerate(as_finished(guarded, left, workers, start=_FIRST_AT_ONCE), 1):
                report(done)

    def _attempt(self, problem: Problem, round_number: int) -> None:
        prompt = cache(lambda: self._prompt(problem))
        if self._plan.attempts:
            self._reuse(problem)
        for number in range(self._plan.attempts):
            if self._stopping.is_set() or not self._wants_more(problem):
                return
            call = self._call(problem, (round_number, number), prompt)
            self._settle(call, problem, "attempt", visible(call.reply.text), prompt)

    def _reuse(self, problem: Problem) -> None:
        """A filled template that the verifier passes saves a call."""
        if self._held[_name(problem)] or not self._pipeline.recall.fills_hints:
            return
        for each in self._pipeline.candidates(Query(problem, others_only=True))[:_TEMPLATES_TRIED]:
            if self._task.judge(each.text, problem).correct:
                self._remember(problem, each.text, "attempt", model="reuse")
                return

    def _attempt_once(self, problem: Problem) -> None:
        self._prompts_tried.pop(digest(_name(problem)), None)  # they were another model's
        prompt = cache(lambda: self._prompt(problem))
        call = self._call(problem, "fallback", prompt)
        self._settle(call, problem, "attempt", visible(call.reply.text), prompt)

    def _rationalize(self, problem: Problem) -> None:
        if problem.answer:
            hint = rationalizing.hint(problem)
            call = self._call(problem, "rationalize", lambda: self._prompt(problem, hint))
            text = rationalizing.reasoning(visible(call.reply.text), problem)
            self._settle(call, problem, "rationalized", text or "")

    def _keep_reference(self, problem: Problem) -> None:
        # A worked solution may stop short of stating its answer.
        bare = self._task.bare_reply(problem)
        for text in (problem.rationale or bare, f"{problem.rationale}\n{bare}".strip()):
            if text and self._task.judge(text, problem).correct:
                self._remember(problem, text, "reference")
                return
        self._warn("no reference", f"{problem.place}: it has no solution that passes the verifier.")

    def _prompt(self, problem: Problem, addition: str = "") -> Prompt:
        query = Query(problem, others_only=True, addition=addition)
        return self._pipeline.prompt(query, self._pipeline.hints(query))

    def _call(self, problem: Problem, slot: object, build: Callable[[], Prompt]) -> SavedReply:
        """It is known by its place in the plan, since its prompt changes as the memory grows."""
        pipeline, saved, model = self._pipeline, self._saved, self._pipeline.model
        slot = slot if (hops := pipeline.recall.retrieval.hops) == 1 else (slot, hops)
        work = (model.name, pipeline.instructions, self._task.name)
        key = digest(
            "learn", work, _name(problem), slot, *filter(None, [model.conventions.version])
        )
        tried = self._prompts_tried[digest(_name(problem))]

        def write() -> Written:
            # The likeliest reply to a prompt comes first, and need not be asked for twice.
            seen = digest((prompt := build()).messages)
            temperature = self._plan.temperature if seen in tried else 0.0
            seed = derive_seed(self._plan.seed, _name(problem), slot)
            attempt = pipeline.write(prompt, temperature, seed)
            return replace(attempt.reply, text=attempt.text), attempt.sources, seen

        call, at_this_cap = saved.get(key), digest(key, model.max_tokens)
        has_more_room = call and call.reply.cut_off and call.reply.output_tokens < model.max_tokens
        if call is None or (has_more_room and not saved.get(at_this_cap)):
            reply = (call := saved.make(key, problem.question, write)).reply
            if reply.cut_off:  # it is asked for again only under another --max-tokens
                saved.save(replace(call, key=at_this_cap, reply=Reply(""), settled=True))
            self._count(
                calls=1,
                cut_off=reply.cut_off,
                prompt_tokens=reply.prompt_tokens,
                output_tokens=reply.output_tokens,
            )
        tried.add(call.prompt)
        return call

    def _settle(
        self,
        call: SavedReply,
        problem: Problem,
        origin: Origin,
        text: str,
        prompt: Callable[[], Prompt] | None = None,
    ) -> None:
        if call.settled:
            return
        if text and not call.reply.cut_off:
            verdict = self._task.judge(text, problem)
            if verdict.correct is None:  # the reply stays saved, and a rerun checks it again
                self._warn("unchecked", f"{problem.place}: could not check: {verdict.reason}.")
                return
            if verdict.correct:
                shown = (
                    prompt().hints if prompt and self._pipeline.recall.retrieval.hops > 1 else ()
                )
                hits = [hit for hit in shown if hit.entry.id in call.hints]
                stored = sorted(
                    self._memory.stored.get(call.hints), key=lambda e: call.hints.index(e.id)
                )
                if len(stored) == len(call.hints):  # or else one was forgotten meanwhile
                    links = grounding.links(problem.question, text, stored)
                    linked = replace(problem, metadata={**problem.metadata, **links})
                    self._remember(*self._with_chain(linked, text, hits), origin)
        blank = replace(call.reply, text="")
        self._saved.save(replace(call, reply=blank, hints=(), settled=True))

    def _with_chain(self, problem: Problem, text: str, hits: list[Hit]) -> tuple[Problem, str]:
        """A right reply after the facts that led to it, unless they hide its answer."""
        if not (chain := chain_of(hits)):
            return problem, text
        facts = "".join(f"- {titled(fact.title, fact.text)}\n" for fact in chain)
        whole = (
            facts + ("Answer: " if self._task.is_prose and not marked_answers(text) else "") + text
        )
        if not self._task.judge(whole, problem).correct:
            return problem, text
        links = grounding.links_to(hit.entry for hit in hits if hit.facts)
        return replace(problem, metadata={**problem.metadata, **links}), whole

    def _remember(self, problem: Problem, text: str, origin: Origin, model: str = "") -> None:
        entry = Solution(
            question=problem.question,
            rationale=text,
            answer=problem.answer,
            source=problem.source,
            metadata=problem.metadata,
            origin=origin,
            model="" if origin == "reference" else model or self._pipeline.model.name,
            verifier=self._task.name,
        )
        held = self._held[_name(problem)]
        (entry,) = self._memory.intake.named([entry])
        new, quoted = self._memory.intake.unstored([entry], None), entry.metadata.get(QUOTES, ())
        with self._memory.together():
            if QUOTED_FILES in entry.metadata and len(self._memory.stored.known(quoted)) < len(
                quoted
            ):
                return  # a passage was forgotten while the model wrote
            is_new = new and self._memory.stored.add(*new)
        if is_new:
            self._count(stored=1)
        elif any(same.status != "active" for same in self._memory.stored.get([entry.id])):
            self._memory.stored.set_metadata({entry.id: entry.metadata})
            self._memory.stored.set_status(
                [entry.id], "active"
            )  # it has just earned its place again
        elif held:
            return
        self._count(solved=origin == "attempt" and origin not in held)
        held.append(origin)

    def _wants_more(self, problem: Problem) -> bool:
        return len(self._held[_name(problem)]) < self._plan.keep

    def _unsolved(self, problems: Sequence[Problem]) -> list[Problem]:
        return [problem for problem in problems if not self._held[_name(problem)]]

    def _outcomes(self) -> Counter[str]:
        return Counter(
            "attempt" if "attempt" in held else next(iter(held), "unsolved")
            for held in self._held.values()
        )

    def _count(self, **amounts: int) -> None:
        with self._lock:
            self._tally.update(amounts)

    def _warn(self, kind: str, message: str) -> None:
        self._count(**{kind: 1})
        if self._tally[kind] <= _MOST_WARNINGS:
            _log.warning("%s", message)


def _has_labels(entry: Solution, metadata: Mapping[str, object]) -> bool:
    return canonical(entry.labels) == canonical(metadata)


def _is_for_another_row(entry: Solution, problem: Problem) -> bool:
    """Another file's answer to the same question under other metadata, such as another shop."""
    differs = any(entry.labels.get(k, v) != v for k, v in problem.metadata.items())
    return differs and entry.source != problem.source and entry.answer != problem.answer


def _name(problem: Problem) -> tuple[str, Reference]:
    return problem_key(problem.question), problem.answer
