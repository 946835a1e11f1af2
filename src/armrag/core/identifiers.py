"""Order numbers, error codes, SKUs and versions: words that mean nothing but exactly themselves."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import pairwise

_MOST_IN_A_TEXT, _LONGEST = 8, 80
_WORD = re.compile(r"[a-z0-9]+(?:[-_./:][a-z0-9]+)*")
_PART = re.compile("[a-z]+|[0-9]+")
_DASHES = re.compile("[\u2010-\u2013\u2212]")
_VERSION_MARK = re.compile(r"\Av(?=\d+\.\d)")
_ORDINARY = re.compile(
    r"\d{1,2}|(?:1[5-9]|20)\d\d(?:-\d{2,4})?|\d+(?:st|nd|rd|th|s)(?:-[a-z]+)*|\d+(?:-[a-z]{3,})+"
)
"""Small numbers, years, ordinals, and the likes of "3-day"."""
_AMOUNT = re.compile(
    r"[$\u00a3\u00a5\u20ac][\d.,]+|(?<![\d.,])(?:[\d.,]+%|\d{1,3}(?:,\d{3})+\b(?:\.\d+)?)"
)
_CODE = re.compile(r"(?:[a-z_]|0x).*|\d+(?:\.\d+){2,}|\d{5,}(?<!00)|\d+[-_][\w-]*\d{3}.*")


@dataclass(frozen=True)
class Identifier:
    """It is the same in any case, and with any punctuation between its letters and digits."""

    written: str

    @property
    def spellings(self) -> list[str]:
        """The runs of search terms that it may have been stored as."""
        parts = _PART.findall(self.written)
        own = " ".join(re.findall("[a-z0-9]+", self.written))
        joined = re.sub(r"(?<=[a-z]) (?=\d)", "", own)
        marked = [f"v{own}"] * (own[0].isdigit() and "." in self.written)
        return [*dict.fromkeys([own, " ".join(parts), joined, *marked])]

    @property
    def is_code(self) -> bool:
        """Whether it can be no amount, as 1500 and 2.5 can."""
        return bool(_CODE.fullmatch(self.written))

    def is_in(self, text: str) -> bool:
        """Whole, so 2.14 is not in 2.14.3."""
        return self._occurs(text, _PART.findall(self.written))

    def has_lookalike_in(self, text: str) -> bool:
        """Whether the text has this, or another that differs only in its numbers."""
        parts = _PART.findall(self.written)
        number = r"\d+" if len(parts) > 1 else rf"\d{{{len(self.written)}}}"
        return self._occurs(text, [number if part.isdigit() else part for part in parts])

    def _occurs(self, text: str, patterns: list[str]) -> bool:
        whole = patterns[0]
        for before, part in pairwise(patterns):
            whole += ("[-_./: ]?" if before.isalpha() or part.isalpha() else "[-_./:]") + part
        start = r"(?<![a-z0-9])(?<!\d[.,])" + "v?" * ("." in self.written)
        return bool(re.search(rf"{start}{whole}(?![a-z0-9]|\.\d|,\d{{3}}\b)", _plain(text)))


def identifiers(text: str) -> list[Identifier]:
    """The words that have a digit or an underscore, but for ordinary numbers."""
    words = _WORD.findall(_AMOUNT.sub(" ", _plain(text)))
    named = (
        _VERSION_MARK.sub("", word)
        for word in words
        if len(word) <= _LONGEST and re.search(r"[\d_]", word) and not _ORDINARY.fullmatch(word)
    )
    return [*map(Identifier, dict.fromkeys(named))][:_MOST_IN_A_TEXT]


def _plain(text: str) -> str:
    return _DASHES.sub("-", unicodedata.normalize("NFKC", text).casefold())
