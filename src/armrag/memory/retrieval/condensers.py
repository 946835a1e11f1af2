"""Condensers choose, from a hop's sentences, the few that matter."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from armrag.core.errors import InputError
from armrag.core.records import Message, Request
from armrag.models import Model
from armrag.models.encoders import DEFAULT_RERANKER, open_reranker
from armrag.tasks.spans import visible

Condenser = Callable[[str, Sequence[str], list[str]], tuple[list[str], bool]]
"""From a question, the facts so far and new sentences: those to keep, and if they answer it."""

_KEPT = 2
_LEAST_LOGIT = -7.0
"""Sentences that have nothing to do with a query score about -11."""
_MOST_KEPT_BY_A_MODEL = 4
_TASK = (
    "Which of the numbered sentences help to answer the question, even as a first step? Reply "
    "with at most four numbers, or NONE. Add ENOUGH if the answer is then fully known."
)


def open_condenser(condenser: str | Model | None) -> Condenser:
    """A language model, or a cross-encoder's name."""
    if isinstance(condenser, Model):
        return partial(_by_model, condenser)
    return partial(_by_cross_encoder, condenser or DEFAULT_RERANKER)


def with_facts(question: str, facts: Sequence[str]) -> str:
    """A later hop's query."""
    return " ".join([question, *facts])


def _by_cross_encoder(
    name: str, question: str, facts: Sequence[str], sentences: list[str]
) -> tuple[list[str], bool]:
    if not sentences:
        return [], False
    try:
        reranker = open_reranker(name)
    except InputError as error:
        raise InputError(f"Hops need a condenser. {error}\nOr give --condenser model.") from None
    scores = reranker.score(with_facts(question, facts), sentences)
    best = np.argsort(-scores, kind="stable")[:_KEPT]
    return [sentences[at] for at in best if scores[at] >= _LEAST_LOGIT], False


def _by_model(
    model: Model, question: str, facts: Sequence[str], sentences: list[str]
) -> tuple[list[str], bool]:
    """It only picks numbers, so every fact is a document's own sentence."""
    if not sentences:
        return [], False
    numbered = "\n".join(f"{number}. {text}" for number, text in enumerate(sentences, 1))
    known = "".join(f"Known: {fact}\n" for fact in facts)
    messages = [
        Message(role="user", content=f"{numbered}\n\n{known}Question: {question}\n\n{_TASK}")
    ]
    room = model.window - min(model.max_tokens, model.window // 2)
    if len(sentences) > 1 and model.count_tokens(messages) > room:
        halves = sentences[: len(sentences) // 2], sentences[len(sentences) // 2 :]
        first, second = (_by_model(model, question, facts, half) for half in halves)
        return first[0] + second[0], first[1] or second[1]
    reply = visible(model.generate(Request(messages)).text)
    # A model may repeat the sentences that it picks, whose own numbers are no picks.
    picks = re.findall(r"^\W*(\d{1,4})[.):] ", reply, re.MULTILINE) or re.findall(
        r"\b\d{1,4}\b", reply
    )
    kept = dict.fromkeys(sentences[n - 1] for n in map(int, picks) if 1 <= n <= len(sentences))
    is_enough = re.search(r"(?<![Nn][Oo][Tt] )\bENOUGH\b", reply)
    return [*kept][:_MOST_KEPT_BY_A_MODEL], bool(is_enough)
