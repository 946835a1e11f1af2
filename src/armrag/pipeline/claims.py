"""Check a claim against the passages."""

import re
from dataclasses import replace

from armrag.core.answers import Answer
from armrag.core.errors import InputError
from armrag.core.query import Query
from armrag.core.records import Problem
from armrag.pipeline import citations
from armrag.pipeline.citations.quoting import quotes
from armrag.pipeline.explaining import plain_answer
from armrag.pipeline.pipeline import Pipeline
from armrag.tasks.spans import marked_answers, visible

SUPPORTED, REFUTED, UNKNOWN = "supported", "refuted", "not enough information"

_ASK_A_CHAT = (
    "Claim: {}\n\nGo only by the passages above. Is the claim supported, refuted, or is there not "
    "enough information? Reply with SUPPORTED, REFUTED or NOT ENOUGH INFORMATION alone."
)
_ASK_FLAN = 'Can we conclude that "{}"?\n\nOPTIONS:\n- Yes\n- It\'s impossible to say\n- No'
_NOT = re.compile(r"n['\u2019]t\b|(?<=can)not\b", re.IGNORECASE)
_VERDICT = re.compile(
    r"\b(?:(?P<unknown>no(?:t enough|t sufficient| info)|insufficient|impossible to say|neither"
    r"|not (?:\w+ ){0,2}(?:support|refute|contradict|mention)|unsupported|no passage)"
    r"|(?P<refuted>refute[sd]\b|contradict|false\b|not true\b|\Ano(?! *\w))"
    r"|(?P<supported>support(?:s|ed)\b|true\b|\Ayes\b))",
    re.IGNORECASE,
)


def check_claim(pipeline: Pipeline, claim: str) -> Answer:
    """With no relevant passage, no model is asked."""
    if "passage" not in pipeline.recall.kinds():
        raise InputError("A claim is checked against documents. Run armrag add first.")
    recall = replace(pipeline.recall, with_solutions=False)
    pipeline = replace(pipeline, recall=recall, asks_instructions=True, instructions="")
    if not (hits := pipeline.hints(Query(Problem(claim)))):
        return Answer(
            claim, f"{UNKNOWN.capitalize()}.", UNKNOWN, (), (), found=False, stage="abstain"
        )
    asked = (_ASK_A_CHAT if pipeline.model.conventions.is_chat else _ASK_FLAN).format(claim)
    attempt = pipeline.write(pipeline.prompt(Query(Problem(asked)), hits, brief=True))
    verdict = _verdict(attempt.reply.text) if (shown := attempt.prompt.hints) else UNKNOWN
    chained = [number for number, hit in enumerate(shown, 1) if hit.facts]
    cited = chained or citations.supporting(claim, "", shown)
    cited = cited if verdict in {SUPPORTED, REFUTED} else []
    notes = [] if verdict else ["The model gave no verdict. Try another --model."]
    return replace(
        plain_answer(claim, attempt, notes),
        text=f"{verdict.capitalize()}." if verdict else attempt.reply.text,
        answer=verdict,
        citations=tuple(cited),
        quotes=tuple(quotes(claim, "", cited, shown)),
        found=verdict != UNKNOWN,
    )


def _verdict(reply: str) -> str | None:
    text = _NOT.sub(" not", visible(reply).strip("*_ \n"))
    found = _VERDICT.search(next(iter(marked_answers(text)), text))
    names = {"supported": SUPPORTED, "refuted": REFUTED, "unknown": UNKNOWN}
    return names[str(found.lastgroup)] if found else None
