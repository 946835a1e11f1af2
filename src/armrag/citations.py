"""Read a reply's citations, and find support for a reply that has none."""

import re
from collections.abc import Sequence

from armrag.readers.chunking import sentences
from armrag.records import Hit
from armrag.store.terms import terms

NOT_FOUND = "Not found in the documents."

_MARK = re.compile(r"[ \t]*[\[\u3010]\^?(\d{1,3}(?:[ ,;\u2013-]+\d{1,3})*)[\]\u3011]")
_NOT_FOUND = re.compile(
    r"\W*(?:answer\W+)?not found(?: in the \w+)?\W*?(?:[.\n]|\Z)", re.IGNORECASE
)
_ENOUGH_SHARED = 0.6


def is_not_found(text: str) -> bool:
    """Whether a reply says that its passages do not hold the answer."""
    return bool(_NOT_FOUND.match(text))


def cited(text: str) -> list[int]:
    """The numbers in `[1]`, `[1, 2]` and `[1-3]`, once each."""
    numbers: list[int] = []
    for mark in _MARK.findall(text):
        for low, high in re.findall(r"(\d+)(?: ?[\u2013-] ?(\d+))?", mark):
            numbers += range(int(low), int(high or low) + 1)
    return list(dict.fromkeys(numbers))


def without_citations(text: str) -> str:
    """The reply alone."""
    return _MARK.sub("", text).strip()


def supporting(text: str, question: str, passages: Sequence[Hit]) -> list[int]:
    """For each sentence, the number of a passage that holds most of the words that it adds."""
    held, asked = [set(terms(hit.entry.searched)) for hit in passages], set(terms(question))
    numbers = []
    for sentence in sentences(text) if passages else ():
        if added := set(terms(sentence)) - asked:
            shares = [len(added & words) / len(added) for words in held]
            if max(shares) >= _ENOUGH_SHARED:
                numbers.append(shares.index(max(shares)) + 1)
    return list(dict.fromkeys(numbers))
