"""Check a claim against the passages."""

import re
from collections.abc import Callable
from dataclasses import replace

from armrag.core.errors import InputError
from armrag.core.records import Answer, Problem
from armrag.pipeline import citations
from armrag.pipeline.answering import Answerer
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


def check_claim(answerer: Answerer, claim: str, on_text: Callable[[str], None] | None) -> Answer:
    """With no relevant passage, no model is asked."""
    if not answerer.memory.store.has("passage"):
        raise InputError("A claim is checked against documents. Run armrag add first.")
    answerer = replace(answerer, with_rationales=False, asks_instructions=True, instructions="")
    answer = Answer(claim, f"{UNKNOWN.capitalize()}.", UNKNOWN, (), (), found=False)
    if hits := answerer.hints(claim):
        asked = (_ASK_A_CHAT if answerer.model.conventions.is_chat else _ASK_FLAN).format(claim)
        reply, prompt = answerer.write(answerer.prompt(Problem(asked), hits, brief=True))
        verdict = _verdict(reply.text) if prompt.hints else UNKNOWN
        notes = [] if verdict else ["The model gave no verdict. Try another --model."]
        if prompt.dropped:
            notes.append(f"Dropped {prompt.dropped} passages to fit the model's window.")
        chained = [number for number, hit in enumerate(prompt.hints, 1) if hit.facts]
        cited = chained or citations.supporting(claim, "", prompt.hints)
        answer = Answer(
            question=claim,
            text=f"{verdict.capitalize()}." if verdict else reply.text,
            answer=verdict,
            sources=prompt.hints,
            prompt=prompt.messages,
            citations=tuple(cited) if verdict in {SUPPORTED, REFUTED} else (),
            found=verdict != UNKNOWN,
            notes=tuple(notes),
            cut_off=reply.cut_off,
            prompt_tokens=reply.prompt_tokens,
            output_tokens=reply.output_tokens,
        )
    if on_text:
        on_text(answer.text)
    return answer


def _verdict(reply: str) -> str | None:
    text = _NOT.sub(" not", visible(reply).strip("*_ \n"))
    found = _VERDICT.search(next(iter(marked_answers(text)), text))
    names = {"supported": SUPPORTED, "refuted": REFUTED, "unknown": UNKNOWN}
    return names[str(found.lastgroup)] if found else None
