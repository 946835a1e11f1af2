"""Ask a model judged questions about the documents, to find how sure its answers must be."""

import logging
from collections.abc import Callable, Sequence

from armrag.core.errors import RequestRefusedError
from armrag.core.parallel import in_order
from armrag.core.query import Query
from armrag.core.records import Problem, Progress
from armrag.pipeline.cascade import gives_answer
from armrag.pipeline.pipeline import Pipeline, Sampling
from armrag.pipeline.support import Support

_log = logging.getLogger(__name__)


def marks_on_documents(
    pipeline: Pipeline, problems: Sequence[Problem], on_progress: Callable[[Progress], None] | None
) -> list[tuple[float, bool]]:
    """For each answer that some threshold would give, its chance, and whether it is right."""
    task = pipeline.task
    assert task

    def mark(problem: Problem) -> tuple[float, bool] | None:
        query = Query(Problem(problem.question))
        hints = pipeline.hints(query)
        if not (support := Support.of(pipeline, query, hints, None)) or support.missing():
            return None
        try:
            attempt = pipeline.run(query, Sampling(), hints).accepted
        except RequestRefusedError as error:
            _log.warning("%s: %s", problem.place, error)
            return None
        if not (attempt and gives_answer(attempt)):
            return None
        is_right = bool(problem.answer and task.judge(attempt.text, problem).correct)
        return support.chance(attempt), is_right

    marks: list[tuple[float, bool]] = []
    for done, each in enumerate(in_order(mark, problems, pipeline.model.concurrency), 1):
        marks += [each] if each else []
        if on_progress:
            on_progress(Progress("Tuning", done, len(problems), sum(right for _, right in marks)))
    return marks
