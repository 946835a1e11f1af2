"""What the earlier turns of a chat add to its latest request."""

import re
from collections.abc import Sequence
from typing import TypedDict

_MOST_TURNS, _MOST_CHARACTERS = 6, 2000
_TOO_SHORT_TO_STAND_ALONE = 24
_REFERS_BACK = re.compile(
    r"\A\W*(?:and|but|or|also|now|then|so|only|just|same|again|what about|how about|what if)\b"
    r"|\A[^.?!\n]{0,60}\b(?:it|them|those|these|their|the same|instead|above|previous|that one)\b"
    r"|\A[^.?!\n]{0,60}\b(?:that|this)\W*\Z",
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


def in_context(question: str, context: Sequence[Message]) -> str:
    """What to search for: the question, after any earlier ones that it seems to lean on."""
    asked = [question]
    for turn in reversed(context):
        if turn["role"] == "user":
            if len(asked[0]) > _TOO_SHORT_TO_STAND_ALONE and not _REFERS_BACK.search(asked[0]):
                break
            asked.insert(0, turn["content"])
    return "\n".join(asked)
