"""Tell a citation such as [1] from a subscript, a list, a range, a pattern or a link.

Taking code for a citation spoils it, and missing a citation only leaves a number in the text. So a
bracket counts only where the words round it read as prose.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

_HIGHEST_CITATION = 50
_MOST_IN_A_MARK = 5
_MOST_MARKS = 2000
_NEAR = 120
"""How many characters are read on each side, so that time is linear."""

_BLOCK = (
    r"(?P<fence>`{3,}|~{3,})(?s:.*?)(?:(?P=fence)|\Z)|<(?P<tag>code|pre)\b(?s:.*?)(?:</(?P=tag)>|\Z)"
    r"|^(?: {4}|\t)(?![ \t]*(?:[-*+]|\d+[.)]) ).*"
)
_CODE = re.compile(rf"(?P<block>{_BLOCK})|``.+?``|`[^`\n]*`", re.MULTILINE)
_ONE = r"[\[\u3010]\^?\d{1,3}(?: ?[,;\u2013-] ?\d{1,3}){0,9}[\]\u3011]"
_SEVERAL = rf"{_ONE}(?:(?:, ?)?{_ONE}){{0,19}}"
_RUN = re.compile(rf"(?<= )\({_SEVERAL}\)|{_SEVERAL}")
_LINK_TARGET = re.compile(r"^ {0,3}(\[\d+\]): *(?:<|\w+://|[./#])", re.MULTILINE)

_STOP = r"[.!?\u3002\uff01\uff1f]"
_ENDS_CLAUSE = re.compile(
    rf"(?: {_ONE})*[*_\"\u201d)]{{0,2}}(?:[.!?,;:]+[*_\"\u201d)]*(?:\s|\Z)|[\u3001\u3002\uff0c]"
    r"|[ \t\r]*(?:\||\Z))"
)
_GOES_ON = re.compile(r" +[(\u2013\u2014]? ?\w")
_AFTER_SENTENCE = re.compile(rf"[\w)%`*\"\u201d\]]{_STOP}[*_\"\u201d)]*\s*\Z")
_AFTER_WORD = re.compile(r"(?:[\w)\]\"'`%\u00b0$\u00a3\u20ac\u2019\u201d]|\w[*_]{1,2}) \Z")
_AFTER_SOURCE = re.compile(
    r"(?:\b(?:according to|see|(?:passage|source|document|reference|citation)s?:?"
    r"|(?:stated|mentioned|described|noted) in)) \Z",
    re.IGNORECASE,
)
_LIKE_CODE = re.compile(r"[={}\\^]|\w\(|->|=>|&&|\|\||::|;\s*\Z|^\s*(?:\$|>>>) ")
_SUBSCRIPT = re.compile(r"[\w)]\[[^\[\]]*\](?![.,;]?\Z)")

# What follows one of these is a part of the sentence, and no remark on it.
_TAKES_A_VALUE = re.compile(
    r"is|are|was|were|be|becomes?|equals?|gives?|gets?|got|returns?|returned|yields?|prints?"
    r"|outputs?|produces?|contains?|holds?|use[sd]?|using|try|call|pass|write|read|take|set|add"
    r"|append|sort|match(?:es)?|press|type|enter|select|del|echo|assert|await|case|if|else|then"
    r"|not|and|or|the|an?|as|at|by|in|of|on|to|for|from|into|with|within|between|than|like|via"
    r"|over|through|plus|minus|times|access|check|index|list|array|vector|range|interval|shape"
    r"|pattern|regex|class|slice",
    re.IGNORECASE,
)
_USUAL_VARIABLE = re.compile(
    r"[a-z]{1,2}|(?:arg|arr|array|cell|col|column|element|field|item|key|line|list|match|name|num"
    r"|param|part|point|result|row|tag|token|val|value|word)s?|argv|data|grid|lst|matrix|vec",
    re.IGNORECASE,
)


class Mark(NamedTuple):
    """One or more citations that stand together, with the space that parts them from the text."""

    start: int
    end: int
    numbers: list[int]


def find(text: str) -> Iterator[Mark]:
    """The citations, in order."""
    prose = _CODE.sub(lambda code: "`" * len(code[0]), text)
    links = set(_LINK_TARGET.findall(prose))
    for run in islice(_RUN.finditer(prose), _MOST_MARKS):
        start, end = run.span()
        before, after = prose[max(0, start - _NEAR) : start], prose[end : end + _NEAR]
        numbers = _numbers(run[0])
        if numbers and run[0] not in links and _is_citation(before, run[0], after):
            yield Mark(start - before.endswith((" ", "\t")), end, numbers)


def ends_in_code(text: str) -> bool:
    """Whether a citation put after this would become part of a program."""
    text = text.rstrip()
    if any(code["block"] and code.end() == len(text) for code in _CODE.finditer(text)):
        return True
    line = text[-_NEAR:].rpartition("\n")[2]
    return not _AFTER_SENTENCE.search(line) and bool("[" in line or _LIKE_CODE.search(line))


def _numbers(run: str) -> list[int]:
    """None for what cannot be citations, such as [0, 100], [1-9] or [2, 2]."""
    found = []
    for mark in re.findall(_ONE, run):
        ranges = re.findall(r"(\d+)(?: ?[\u2013-] ?(\d+))?", mark)
        numbers = [n for low, high in ranges for n in range(int(low), int(high or low) + 1)]
        if not 0 < len(set(numbers)) == len(numbers) <= _MOST_IN_A_MARK:
            return []
        found += numbers
    return found if all(1 <= n <= _HIGHEST_CITATION for n in found) else []


def _is_citation(earlier: str, run: str, later: str) -> bool:
    before, after = earlier.rpartition("\n")[2], later.partition("\n")[0]
    if "\u3010" in run:  # no programming language has these brackets
        return True
    if not before.strip():
        heads_a_source = re.match(r" [A-Z][a-z]", after) and re.fullmatch(r"\[\d+\]", run)
        stands_alone = not after.strip() and _AFTER_SENTENCE.search(earlier)
        return bool(heads_a_source or stands_alone)
    ends_clause = bool(_ENDS_CLAUSE.match(after))
    if not (ends_clause or _GOES_ON.match(after)):
        return False
    if _AFTER_SENTENCE.search(before) or _AFTER_SOURCE.search(before):
        return True
    if before.count("[") > before.count("]"):
        return False
    sentence = re.split(rf"{_STOP}\s", before)[-1]
    is_code = bool(_LIKE_CODE.search(sentence + re.split(rf"{_STOP}\s", after)[0]))
    if before.endswith(" "):
        is_one = not re.search(r"\d[ ,;\u2013-]+\d", run)
        return (ends_clause or is_one) and _follows_prose(sentence, is_code, ends_clause)
    return not is_code and _joins_prose(sentence, after, ends_clause)


def _follows_prose(sentence: str, is_code: bool, ends_clause: bool) -> bool:
    """For a bracket after a space: `30 days [1]`, but not `return [1]` or `x = [1]`."""
    if not (_AFTER_WORD.search(sentence) and (words := sentence.split())):
        return False
    if re.fullmatch(r"\W?\d[\d.,]*%?", words[-1]):
        return True
    return not (is_code or _TAKES_A_VALUE.fullmatch(words[-1])) and (ends_clause or len(words) > 1)


def _joins_prose(sentence: str, after: str, ends_clause: bool) -> bool:
    """For a bracket that touches a word: `30 days[1]`, but not `use items[1]`."""
    *earlier, word = sentence.replace("**", "").split() or [""]
    if re.fullmatch(r"\W?\d[\d.,]*%?", word) or re.search(r"[\u3040-\u9fff]\Z", word):
        return True
    if not re.fullmatch(r"[^\W\d_]+(?:-[^\W\d_]+)*", word) or re.search("[a-z][A-Z]", word):
        return False
    if earlier and earlier[-1][-1].isdigit():  # a number's unit
        return True
    if not ends_clause or _USUAL_VARIABLE.fullmatch(word) or _SUBSCRIPT.search(sentence):
        return False
    if word.istitle() or re.search(r"\d [a-z]{3,} (?:of|from) (?:the )?\w+\Z", sentence):
        return True
    is_sentence = bool(after.strip() and earlier and earlier[-1].isalpha())
    return is_sentence and not _TAKES_A_VALUE.fullmatch(earlier[-1])
