"""`exact`: the reply's answer is the reference, or one of them, in any case and spacing."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from functools import lru_cache

from armrag.core.records import Problem, Verdict, alternatives
from armrag.tasks.base import Task
from armrag.tasks.binding.base import Binder
from armrag.tasks.binding.labels import LabelBinder
from armrag.tasks.spans import marked_answers

# Punctuation is dropped, except where it changes the meaning: -5, 3.14, 1/2, C#, 5%, A-, -x, a/b.
_MEANINGFUL = re.compile(
    r"(?<!\w)[-.](?=\d)|(?<=\d)[-./:](?=\d)|(?<=\w)[#%]"
    r"|(?<=\b[^\W\d])(?:-(?![\w-])|/(?=\w\b))|(?<![\w-])-(?=\w\b)"
    r"|(?<![\w-])-(?=\.\d|[($\\\u00a2-\u00a5\u20a0-\u20bf\u221a\u221e]|(?:pi|inf|infinity|sqrt)\b)"
    r"|(?<=\w)-(?=[.*]*\Z)"
)
# Other ways to write a sign or a point, and the fractions and powers that NFKC joins to a number.
_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\A\$([^$]+)\$\.?\Z|\A\\\((.+)\\\)\.?\Z", r"\1\2"),
        (r"(?<=\d)(?=[\u00bc-\u00be\u2150-\u215e])", " "),
        (r"(?<=\d)(?=[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079])", "^"),
        (r"[\u2010-\u2013\u2212\u207b\ufe63\uff0d]|(?<!\S)\u2014(?=\d)", "-"),
        (r"(?<=\d)[\u00b7\u066b](?=\d)", "."),
        (r"(?<=\d) - (?=\d)", "-"),
        (r"(?<=\d)\s(?=%)", ""),
    )
]
_DROPPED = re.compile(r"['\u2019`]|(?<=\d),(?=\d{3})|(?<=\b[^\W\d])\.(?=[^\W\d]\b)")
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")
_ARTICLES = frozenset({"a", "an", "the"})


def normalise(text: str) -> str:
    """Lower case, without punctuation or articles."""
    text = text.strip()
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    text = unicodedata.normalize("NFKC", text).casefold().strip().replace("\u2044", "/")
    kept = _DROPPED.sub("", text)
    words = "".join(
        " " if unicodedata.category(c)[0] == "P" and not _MEANINGFUL.match(kept, i) else c
        for i, c in enumerate(kept)
    ).split()
    # In "vitamin A", the last word is no article.
    return " ".join([word for word in words[:-1] if word not in _ARTICLES] + words[-1:]) or text


def holds_answer(text: str, answers: Sequence[str]) -> bool:
    """Whether a passage holds any of the answers, as whole words."""
    return any(_words(answer) in _words_of_passage(text) for answer in answers if answer.strip())


def _words(text: str) -> str:
    found = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return f" {' '.join([word for word in found if word not in _ARTICLES] or found)} "


_words_of_passage = lru_cache(64)(_words)


class ExactTask(Task):
    """Compares normalised text."""

    name = "exact"
    is_prose = True
    guidance = "Reply with the answer alone, and no explanation."

    def ballot(self, extracted: str) -> Hashable | None:
        """The normalised answer."""
        return normalise(extracted)

    def binder(self) -> Binder:
        """A label can be given again."""
        return LabelBinder(self)

    def _extract(self, text: str) -> str | None:
        return next(iter(marked_answers(text)), text)

    def _compare(self, extracted: str, problem: Problem) -> Verdict:
        # A reference is read both as it stands and as a reply, so that it always equals itself.
        given = alternatives(problem.answer)
        wanted = {normalise(text) for text in (*given, *filter(None, map(self._extract, given)))}
        return Verdict(normalise(extracted) in wanted, extracted)
