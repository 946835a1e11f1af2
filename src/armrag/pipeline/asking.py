"""Answer one question for a person, as `ask` and the web page do."""

from dataclasses import replace

from armrag.core.answers import Answer
from armrag.core.errors import InputError
from armrag.core.query import Query
from armrag.core.records import Problem, storable
from armrag.models.base import NoModel
from armrag.pipeline.cascade import Cascade
from armrag.pipeline.claims import check_claim
from armrag.pipeline.explaining import explained
from armrag.pipeline.pipeline import OnText, Sampling
from armrag.tasks import Task

_HINTS_ARE_OFF = "Hints are off, since tune found that they do not help. -k shows them."


def ask(
    cascade: Cascade,
    question: str,
    sampling: Sampling,
    on_text: OnText | None,
    *,
    claim: bool,
    run: bool = False,
) -> Answer:
    """`on_text` receives all of the answer's text, as early as that is known."""
    if not (question := storable(question).strip()):
        raise InputError("The question is empty. Give its text.")
    if claim and sampling.decode not in {None, "concat"}:
        raise InputError("A claim is checked in one prompt. Leave out --decode.")
    pipeline, said = cascade.pipeline, []
    if run and not (pipeline.task and pipeline.task.is_runnable):
        raise InputError(
            "--run runs SQL, and never a tool. Name the database with --verifier sql:FILE."
        )
    if not isinstance(pipeline.model, NoModel):
        pipeline.decoding(sampling)

    def say(piece: str) -> None:
        said.append(piece)
        if on_text:
            on_text(piece)

    if claim:
        answer = check_claim(replace(pipeline, task=None), question)
    else:
        trace = cascade.run(Query(Problem(question)), sampling, on_text=on_text and say)
        answer = explained(trace, [] if pipeline.recall.with_solutions else [_HINTS_ARE_OFF])
    if on_text and (rest := answer.text[len("".join(said)) :]):
        on_text(rest)
    return _with_result(answer, pipeline.task) if run and pipeline.task else answer


def _with_result(answer: Answer, task: Task) -> Answer:
    if answer.answer is None:
        return answer
    try:
        result = task.result(answer.text)
    except InputError as error:
        return replace(answer, notes=(*answer.notes, str(error)))
    more = [f"Only the first {len(result.rows):,} rows are given."] * result.has_more
    return replace(answer, columns=result.columns, rows=result.rows, notes=(*answer.notes, *more))
