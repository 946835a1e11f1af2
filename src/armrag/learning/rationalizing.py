"""Reasoning written with the answer in view (STaR, Zelikman et al. 2022)."""

import re

from armrag.core.records import Problem, alternatives

_CITES_THE_HINT = re.compile(
    r"\bhint|\b(?:given|provided|supplied|stated|expected|known|suggested) (?:correct )?answer"
    r"|\banswer (?:(?:is|was|as) )?(?:given|provided|supplied|key)"
    r"|\b(?:you|I was|I am|we are|we were|we're) (?:told|said|wrote|gave me)"
    r"|\b(?:since|because|as|given that|know that) the (?:right |correct )?answer is"
    r"|\bI (?:cannot|can't|do not know|don't know|am not sure)",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r"(?<=[.!?])(?=\s)|(?=\n)")
_ARITHMETIC = re.compile(r"\d\s*(?:[-+*/x\u00d7\u00f7]|\\times)\s*\$?\d")
_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a an and answer as be because boxed correct final i indeed is it must of right so sql "
        "that the therefore this thus to we",
    )
)
_FEWEST_WORDS = 4


def hint(problem: Problem) -> str:
    """What is added to the question."""
    answer = "\n".join(alternatives(problem.answer))
    return (
        f"\n\nHint: the right answer is:\n{answer}\n"
        "Show step by step how to reach it, without mentioning this hint."
    )


def reasoning(text: str, problem: Problem) -> str | None:
    """A reply without the sentences that lean on the hint, or None if no reasoning is left."""
    kept = "".join(part for part in _SENTENCE.split(text) if not _CITES_THE_HINT.search(part))
    given = _words(" ".join([problem.question, *alternatives(problem.answer)]))
    is_reasoned = _ARITHMETIC.search(kept) or len(_words(kept) - given - _FILLER) >= _FEWEST_WORDS
    return kept.strip() if is_reasoned else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold()))
