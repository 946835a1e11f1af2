"""From a trace to an answer that says what it drew on."""

from dataclasses import replace

from armrag.core.answers import UNSURE, Answer
from armrag.pipeline import citations
from armrag.pipeline.citations.quoting import quotes
from armrag.pipeline.trace import Attempt, Trace
from armrag.tasks.spans import visible

_CITED_POSTERIOR = 0.2


def explained(trace: Trace, notes: list[str]) -> Answer:
    """With its citations, and those notes among any on what went amiss."""
    question = trace.query.question
    if attempt := trace.accepted:
        answer = _cited(question, attempt, notes)
    elif trace.reason:
        why = f"{trace.reason[0].upper()}{trace.reason[1:]}."
        prompt = trace.attempts[-1].prompt.messages if trace.attempts else ()
        answer = Answer(question, UNSURE, None, trace.hints, prompt, found=False, notes=(why,))
    else:
        answer = Answer(question, citations.NOT_FOUND, None, (), (), found=False)
    usage, stage = trace.usage, trace.stage if answer.found else "abstain"
    answer = replace(answer, prompt_tokens=usage.prompt_tokens, output_tokens=usage.output_tokens)
    return replace(answer, stage=stage, usage=usage)


def _cited(question: str, attempt: Attempt, notes: list[str]) -> Answer:
    text, prompt = attempt.reply.text, attempt.prompt
    if prompt.may_decline and citations.is_not_found(visible(text)):
        return replace(plain_answer(question, attempt, notes), answer=None, found=False)
    numbers = _citations(question, attempt, notes) if prompt.passages else []
    quoted = tuple(quotes(visible(text), question, numbers, attempt.sources))
    if prompt.is_prose and numbers and not set(numbers) & set(citations.cited(visible(text))):
        text = citations.with_citations(text, numbers)
    answer = plain_answer(question, attempt, notes)
    return replace(answer, text=text, citations=tuple(numbers), quotes=quoted)


def plain_answer(question: str, attempt: Attempt, notes: list[str]) -> Answer:
    """With no citations."""
    reply, prompt, notes = attempt.reply, attempt.prompt, [*attempt.notes, *notes]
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
        answer=attempt.answer and prompt.reader.value(attempt.answer),
        sources=attempt.sources,
        prompt=prompt.messages if attempt.calls else (),
        tokens=attempt.tokens,
        notes=tuple(notes),
        cut_off=reply.cut_off,
        prompt_tokens=reply.prompt_tokens,
        output_tokens=reply.output_tokens,
        stage=attempt.stage,
        confidence=attempt.confidence,
        values=attempt.values,
        usage=attempt.usage,
    )


def _citations(question: str, attempt: Attempt, notes: list[str]) -> list[int]:
    """The model's own, or the posterior's, or else those that the reply's wording suggests."""
    text, prompt = visible(attempt.reply.text), attempt.prompt
    if shares := [hit.posterior or 0.0 for hit in attempt.weighted]:
        least = min(_CITED_POSTERIOR, max(shares))
        return [number for number, share in enumerate(shares, 1) if share >= least]
    own = citations.cited(text) if prompt.is_numbered else []
    if invented := [f"[{number}]" for number in own if not 1 <= number <= len(prompt.passages)]:
        notes.append(f"The model cites {', '.join(invented[:5])}, which it was not shown.")
    if real := [number for number in own if 1 <= number <= len(prompt.passages)]:
        return real
    matched = citations.supporting(text, question, prompt.passages)
    if prompt.is_prose:
        notes.append(
            "The model cited nothing, so the citations are matched by wording."
            if matched
            else "The model cited nothing, and no passage shares the answer's wording. Check it."
        )
    return matched
