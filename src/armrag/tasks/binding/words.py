"""Words as they are compared: without case, accents or plurals, and through small typos."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from string import ascii_lowercase

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese
WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_PLURAL = re.compile(r"(?<=\w\w)ies$|(?:(?<=s[sh])|(?<=ch)|(?<=\wx))es$|(?<=\w\w[^su])s$")
_VOWELS = "aeiouy"
_SHORTEST_MISSPELT, _SHORTEST_MISTAKEN, _LONGEST_MISSPELT = 5, 9, 30


def plain(word: str) -> str:
    """Without case or accents."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@lru_cache(100_000)
def stem(word: str) -> str:
    """Plain, and the same for an English noun's singular and its plural."""
    singular = _PLURAL.sub(lambda found: "y" * (found[0] == "ies"), plain(word))
    return re.sub(r"(?<=\w\w)ie$", "y", singular)


def stems(text: str) -> list[str]:
    """Of each word."""
    return [stem(word) for word in WORD.findall(text)]


def uncamelled(name: str) -> str:
    """As in "unit Price" for "unitPrice"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)


def respellings(word: str) -> Iterator[str]:
    """What a plain word may have been meant as, with one slip undone.

    Names are often one letter apart, as Gambia is from Zambia, Iceland from Ireland and Maria from
    Mario. So the ends must be right, and only a long word may have a wrong consonant.
    """
    if not (word.isalpha() and _SHORTEST_MISSPELT <= len(word) <= _LONGEST_MISSPELT):
        return
    for at in range(1, len(word)):
        before, letter, after = word[:at], word[at], word[at + 1 :]
        yield from (before + added + letter + after for added in ascii_lowercase)
        if after or letter == before[-1]:
            yield before + after
        if after:
            yield before + after[0] + letter + after[1:]
            is_vowel = letter in _VOWELS and len(word) > _SHORTEST_MISSPELT
            others = ascii_lowercase if len(word) >= _SHORTEST_MISTAKEN else _VOWELS * is_vowel
            yield from (before + other + after for other in others)
