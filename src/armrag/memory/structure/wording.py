"""A question as words, sentences and numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

MOST_CHARACTERS = 4000
_MOST_NUMBERS = 12
_SPELLED = "two three four five six seven eight nine ten eleven twelve"
_PLAIN = {word: float(value) for value, word in enumerate(_SPELLED.split(), 2)}
_TELLING = {
    "one": 1, "twice": 2, "double": 2, "doubled": 2, "half": 2, "triple": 3, "thrice": 3,
    "third": 3, "quarter": 4, "dozen": 12, "fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40,
    "fifty": 50,
}  # fmt: skip
"""Numbers that stay words too."""
_TOKEN = re.compile(r"\d{1,15}(?:,\d{3}){0,5}(?:\.\d{1,15})?(?:/\d{1,9}|%)?|[^\W\d_]+|[^\w\s]")
_MARKS = {"%": "<percentage>", "/": "<fraction>", ".": "<decimal>"}


@dataclass(frozen=True)
class Wording:
    """`words` are in lower case, and a number among them is replaced by its kind."""

    tokens: list[str]
    words: list[str]
    sentences: list[range]
    numbers: dict[int, float]
    """Each one's place and value."""

    @classmethod
    def of(cls, question: str) -> "Wording":
        """A long question is read only in part."""
        tokens = _TOKEN.findall(question[:MOST_CHARACTERS])
        words = list(map(_kind, tokens))
        starts = [at for at, word in enumerate(words[:-1], 1) if word in ".?!"]
        sentences = [range(*ends) for ends in pairwise([0, *starts, len(words)])]
        values = [(at, v) for at, token in enumerate(tokens) if (v := _value(token)) is not None]
        return cls(tokens, words, sentences, dict(values[:_MOST_NUMBERS]))

    @property
    def asked(self) -> list[str]:
        """The last sentence."""
        return self.words[self.sentences[-1].start :]

    def sentence(self, at: int) -> range:
        """The one that holds a place."""
        return next(each for each in self.sentences if at in each)

    def word(self, at: int) -> str:
        """Empty beyond either end."""
        return self.words[at] if 0 <= at < len(self.words) else ""

    def relations(self, first: int, second: int) -> Iterator[str]:
        """Between the numbers at two places."""
        unit = "same unit" if self.word(first + 1) == self.word(second + 1) else "other unit"
        a, b = self.numbers[first], self.numbers[second]
        yield f"{unit}, {'falling' if a > b else 'rising'}"
        if 2 < min(a, b) < max(a, b):
            yield f"{unit}, {'leaves a remainder' if max(a, b) % min(a, b) else 'divides'}"


def _kind(token: str) -> str:
    if not token[0].isdecimal():
        return "<number>" if token.lower() in _PLAIN else token.lower()
    return next((kind for mark, kind in _MARKS.items() if mark in token), "<number>")


def _value(token: str) -> float | None:
    if not token[0].isdecimal():
        return _PLAIN.get(token.lower()) or _TELLING.get(token.lower())
    return float(re.split("[/%]", token.replace(",", ""))[0])
