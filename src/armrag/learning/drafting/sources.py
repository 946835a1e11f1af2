"""The three sources of drafts. Each gives the reason for a skip, or work that may give a draft."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from armrag.core.query import Query
from armrag.core.records import Problem, problem_key
from armrag.learning.drafting.queue import Draft, Queue
from armrag.learning.drafting.wording import question_for
from armrag.models.base import NoModel
from armrag.pipeline.cascade import Cascade
from armrag.pipeline.pipeline import Sampling
from armrag.tasks.sql.drafting.drafter import Drafter
from armrag.tasks.sql.drafting.history import PastQuery

Lead = Callable[[], Draft | str] | str

_KEPT_OF_A_TEMPLATE, _TRIED_IN_A_TURN = 2, 3


def from_database(queue: Queue, drafter: Drafter) -> Iterator[Lead]:
    """No model has a part in these, so each question says just what its query does."""
    stored = queue.stored_answers(drafter.tidied)
    for question, query in drafter.pairs():
        draft = Draft(id=queue.id_of(query), question=question, reply=query, model="schema")
        yield stored.get(query) or queue.known(draft) or partial(queue.tried, draft)


def from_questions(queue: Queue, cascade: Cascade, questions: Sequence[str]) -> Iterator[Lead]:
    """A verdict on one of these bears on the hints that its reply was shown, and no others."""

    def answered(draft: Draft) -> Draft | str:
        trace = cascade.run(Query(Problem(draft.question)), Sampling())
        if not (attempt := trace.accepted):
            return "failed" if trace.attempts else "unanswered"
        if not attempt.answer:
            return "unanswered"
        draft = replace(
            draft,
            reply=attempt.text,
            model="reuse" if attempt.stage == "reuse" else attempt.prompt.model.name,
            sources=attempt.sources,
            instructions=cascade.pipeline.instructions,
        )
        return queue.tried(draft)

    seen = set()
    for question in questions:
        draft = Draft(id=queue.id_of(key := problem_key(question)), question=question)
        yield "repeated" if key in seen else queue.known(draft) or partial(answered, draft)
        seen.add(key)


def from_history(
    queue: Queue, cascade: Cascade, drafter: Drafter, queries: Mapping[str, int]
) -> Iterator[Lead]:
    """Every template has its first turn, commonest first, before any has its second."""
    pipeline, stored = cascade.pipeline, queue.stored_answers(drafter.tidied)
    stages = filter(None, (pipeline, cascade.strong))
    models = [each.model for each in stages if not isinstance(each.model, NoModel)]

    def worded(draft: Draft, query: PastQuery) -> Draft | str:
        assert pipeline.saved
        found = question_for(query, models, pipeline.saved, pipeline.instructions)
        return replace(draft, question=found[0], model=found[1]) if found else "unnamed"

    def turn(untried: Iterator[PastQuery]) -> Iterator[Lead]:
        for query in islice(untried, _TRIED_IN_A_TURN):
            draft = Draft(id=queue.id_of(query.text), reply=query.text)
            known = stored.get(query.text) or queue.known(draft)
            outcome = known or queue.tried(draft)
            yield outcome if isinstance(outcome, str) else partial(worded, outcome, query)
            if known or isinstance(outcome, Draft):
                return

    templates, unusable = drafter.templates(queries)
    queue.skipped.update(unusable)
    groups = [*map(iter, templates)]
    for group in groups * _KEPT_OF_A_TEMPLATE:
        yield from turn(group)
    queue.skipped["repeated"] += sum(1 for group in groups for _ in group)
