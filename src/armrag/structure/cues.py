"""What in a question's wording tells how it is solved."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise

from armrag.store.terms import terms

_SPELLED = "two three four five six seven eight nine ten eleven twelve"
_NUMBER_WORDS = {word: float(value) for value, word in enumerate(_SPELLED.split(), 2)}
_TOKEN = re.compile(r"\d{1,15}(?:,\d{3}){0,5}(?:\.\d{1,15})?(?:/\d{1,9}|%)?|[^\W\d_]+|[^\w\s]")
_MOST_CHARACTERS = 4000
_MOST_NUMBERS = 12
_NEAR = 3


def cues(question: str) -> Counter[int]:
    """Words, pairs of words, and the numbers' kinds, neighbours and relations, each hashed."""
    return Counter(zlib.crc32(cue.encode(errors="replace")) for cue in _cues(question))


def _cues(question: str) -> Iterator[str]:
    tokens = _TOKEN.findall(question[:_MOST_CHARACTERS])
    words = [_kind(token) for token in tokens]
    yield from words
    yield from (f"{a} {b}" for a, b in pairwise(["<start>", *words, "<end>"]))
    yield from (term for term in terms(question[:_MOST_CHARACTERS]) if not term.isascii())
    ends = [at for at, word in enumerate(words[:-1]) if word in ".?!"]
    last = words[ends[-1] + 1 if ends else 0 :]
    yield from (f"asked {word}" for word in last)
    yield from (f"asked {a} {b}" for a, b in pairwise(last))

    places = [at for at, word in enumerate(words) if word.startswith("<")][:_MOST_NUMBERS]
    for at in places:
        yield from (f"before {word}" for word in words[max(0, at - _NEAR) : at])
        yield from (f"after {word}" for word in words[at + 1 : at + 1 + _NEAR])
    units = {at: "".join(words[at + 1 : at + 2]) for at in places}
    relations = Counter(
        relation
        for a, b in combinations(places, 2)
        for relation in _relations(_value(tokens[a]), _value(tokens[b]), units[a] == units[b])
    )
    counts = relations + Counter(words[at] for at in places)
    counts.update(
        numbers=len(places),
        values=len({_value(tokens[at]) for at in places}),
        units=len(set(units.values())),
        asked_units=len(set(units.values()).intersection(last)),
        sentences=len(ends),
        length=len(words) // 8,
        names=len({b for a, b in pairwise(tokens) if b.istitle() and a not in ".?!"}),
    )
    yield from (f"{name} over {n}" for name, count in counts.items() for n in range(min(count, 16)))


def _kind(token: str) -> str:
    if not token[0].isdecimal():
        return "<number>" if token.lower() in _NUMBER_WORDS else token.lower()
    marks = {"%": "<percentage>", "/": "<fraction>", ".": "<decimal>"}
    return next((kind for mark, kind in marks.items() if mark in token), "<number>")


def _value(token: str) -> float:
    if not token[0].isdecimal():
        return _NUMBER_WORDS.get(token.lower(), 0.0)
    return float(re.split("[/%]", token.replace(",", ""))[0])


def _relations(first: float, second: float, same_unit: bool) -> Iterator[str]:
    unit = "same unit" if same_unit else "other unit"
    yield f"{unit}, {'falling' if first > second else 'rising'}"
    small, large = sorted((first, second))
    if 2 < small < large:
        yield f"{unit}, {'divides' if large % small == 0 else 'leaves a remainder'}"
