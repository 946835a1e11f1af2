"""Read a reply's citations, and find support for a reply that has none."""

import re
from collections.abc import Sequence

from armrag.readers.chunking import sentences
from armrag.records import Hit
from armrag.store.terms import terms

NOT_FOUND = "Not found in the documents."

_NUMBERS = r"[\[\u3010]\^?(\d{1,3}(?:[ ,;\u2013-]+\d{1,3})*)[\]\u3011]"
# Code is matched in order to be passed over: a span in backticks, or a subscript such as a.b[1].
_MARK = re.compile(rf"`[^`\n]*`|(?<![\w.])[A-Za-z]\w*[._][a-z]\w*\[\d+\]|[ \t]?{_NUMBERS}")
_NOT_FOUND = re.compile(
    r"\W*(?:(?:the )?answer\W+(?:is |was )?)?not found(?: in(?: \w+){1,3})?\W*?(?:[.\n]|\Z)",
    re.IGNORECASE,
)
_HIGHEST_CITATION = 50
_ENOUGH_SHARED = 0.6


def is_not_found(text: str) -> bool:
    """Whether a reply says that its passages do not hold the answer."""
    return bool(_NOT_FOUND.match(without_citations(text)))


def cited(text: str) -> list[int]:
    """The numbers in `[1]`, `[1, 2]` and `[1-3]`, once each."""
    return list(dict.fromkeys(n for mark in _MARK.finditer(text) for n in _numbers(mark)))


def without_citations(text: str) -> str:
    """The reply alone."""
    return _MARK.sub(lambda mark: "" if _numbers(mark) else mark[0], text).strip()


def _numbers(mark: re.Match[str]) -> list[int]:
    """None for what cannot be a citation, such as the range [0, 100]."""
    ranges = re.findall(r"(\d+)(?: ?[\u2013-] ?(\d+))?", mark[1] or "")
    numbers = [n for low, high in ranges for n in range(int(low), int(high or low) + 1)]
    return numbers if all(1 <= n <= _HIGHEST_CITATION for n in numbers) else []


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
