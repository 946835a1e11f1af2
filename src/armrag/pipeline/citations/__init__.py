"""Read a reply's citations, and find support for a reply that has none."""

import re
from collections.abc import Sequence

from armrag.core.answers import Hit
from armrag.core.terms import terms
from armrag.pipeline.citations import marks
from armrag.readers.chunking import sentences

NOT_FOUND = "Not found in the documents."

_NOT_FOUND = re.compile(
    r"\W*(?:(?:the )?answer\W+(?:is |was )?)?not found(?: in(?: \w+){1,3})?\W*?(?:[.\n]|\Z)",
    re.IGNORECASE,
)
_FRAMING = frozenset(
    terms(
        "the this that to is as on in your first answer question according based above provided "
        "passage passages document documents text texts context source sources state states "
        "stated say says mention mentions mentioned indicate indicates show shows"
    )
)
"""Words in which a reply speaks of its question or its passages, and which those need not hold."""
_ENOUGH_SHARED = 0.6


def is_not_found(text: str) -> bool:
    """Whether a reply says that its passages do not hold the answer."""
    return bool(_NOT_FOUND.match(without_citations(text)))


def cited(text: str) -> list[int]:
    """The numbers in `[1]`, `[1, 2]` and `[1-3]`, once each."""
    return list(dict.fromkeys(n for mark in marks.find(text) for n in mark.numbers))


def without_citations(text: str) -> str:
    """The reply alone. Code that opens it keeps its indentation."""
    pieces, at = [], 0
    for mark in marks.find(text):
        pieces.append(text[at : mark.start])
        at = mark.end
    rest = "".join([*pieces, text[at:]]).rstrip().lstrip("\r\n")
    return rest if rest.startswith(("    ", "\t")) else rest.lstrip()


def with_citations(text: str, numbers: Sequence[int]) -> str:
    """The reply and then those citations, if taking them off gives the same reply again."""
    longer = f"{text} {''.join(f'[{number}]' for number in numbers)}"
    is_safe = not marks.ends_in_code(text) and without_citations(longer) == without_citations(text)
    return longer if is_safe else text


def supporting(text: str, question: str, passages: Sequence[Hit]) -> list[int]:
    """For each sentence, the number of a passage that holds most of the words that it adds."""
    held, asked = [set(terms(hit.entry.searched)) for hit in passages], set(terms(question))
    numbers, framing = [], _FRAMING.difference(*held)
    for sentence in sentences(text) if passages else ():
        if added := set(terms(sentence)) - asked - framing:
            shares = [len(added & words) / len(added) for words in held]
            if max(shares) >= _ENOUGH_SHARED:
                numbers.append(shares.index(max(shares)) + 1)
    return list(dict.fromkeys(numbers))
