"""What the earlier turns of a chat add to its latest request."""

import re
from collections.abc import Sequence
from typing import TypedDict

SEARCHED_OF_A_TURN = 200
"""Characters. An encoder reads only so much, and the question itself comes last."""
_MOST_TURNS, _MOST_CHARACTERS = 6, 2000
_TOO_SHORT_TO_STAND_ALONE = 16
_REFERS_BACK = re.compile(
    r"\A\W*(?:and|but|or|also|now|then|so|only|just|same|again|what about|how about|what if)\b"
    r"|\A\W*(?:und|et|y|e|en|och)\s"
    r"|\A(?:\w+ ){1,4}(?:them|those|these|(?-i:it)(?! \w+ (?:to|that)\b))\b"
    r"|\A[^.?!\n]{0,60}\b(?:do the same|that one|the (?:above|previous one))\b"
    r"|\A[^.?!\n]{0,60}\b(?:that|this|instead)\W*\Z",
    re.IGNORECASE,
)


class Message(TypedDict):
    """One turn of a chat."""

    role: str
    content: str


def recent(turns: Sequence[Message]) -> tuple[Message, ...]:
    """The last few turns, shortened. They begin with the user's, and alternate."""
    joined: list[Message] = []
    for turn in turns:
        role, text = turn["role"], turn["content"]
        if joined and joined[-1]["role"] == role:
            text = f"{joined.pop()['content']}\n\n{text}"
        joined.append(Message(role=role, content=text[:_MOST_CHARACTERS]))
    last = joined[-_MOST_TURNS:]
    return tuple(last[bool(last) and last[0]["role"] != "user" :])


def refers_back(question: str) -> bool:
    """Whether it seems to make no sense without what came before."""
    return len(question) <= _TOO_SHORT_TO_STAND_ALONE or bool(_REFERS_BACK.search(question))


def same_words(a: str, b: str) -> bool:
    """Whether two questions differ only in case, spacing and their final punctuation."""
    return a.casefold().rstrip("?.! ").split() == b.casefold().rstrip("?.! ").split()


def needed(question: str, context: Sequence[Message]) -> tuple[Message, ...]:
    """The turns that a question leans on, back to a request that stands alone."""
    start = len(context)
    for at, turn in reversed(list(enumerate(context))):
        if turn["role"] == "user" and refers_back(question):
            start, question = at, turn["content"]
    return tuple(context[start:])


def in_context(question: str, context: Sequence[Message], most: int | None = None) -> str:
    """The user's earlier requests, of `most` characters each, then the question.

    The replies between them are left out, since nothing has verified those.
    """
    earlier = (turn["content"][:most] for turn in context if turn["role"] == "user")
    return "\n".join([*earlier, question])
