"""Find the sentences of a passage that a reply rests on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from armrag.core.answers import Hit, Quote
from armrag.core.entries import Passage
from armrag.core.terms import terms
from armrag.pipeline.citations import cited, without_citations
from armrag.readers.chunking import sentences

_STEM = 5
"""Words that agree in so many letters are taken to be forms of one word."""
_QUESTION_WEIGHT = 0.3
_MOST_CLAIMS = 50


def quotes(reply: str, question: str, numbers: Sequence[int], hits: Sequence[Hit]) -> list[Quote]:
    """In each cited passage, the best sentence for each sentence of the reply that cites it."""
    claims, found = _claims(reply), []
    for number in numbers:
        entry = hits[number - 1].passage
        own = [text for text, marks in claims if number in marks] or _unmarked(claims, entry)
        spans = {best_sentence(entry, question, text) for text in own or [reply]}
        where = (entry.source, entry.page, entry.place)
        found += [Quote(number, entry.id, entry.text[a:b], a, b, *where) for a, b in sorted(spans)]
    return found


def located(passage: Passage, question: str, reply: str = "") -> dict[str, object]:
    """Its page, and its best sentence, for a caller that does not ask for citations."""
    start, end = best_sentence(passage, question, reply)
    return {"page": passage.page, "sentence": passage.text[start:end]}


def best_sentence(passage: Passage, question: str, claim: str = "") -> tuple[int, int]:
    """Where the sentence is that has most of what a claim adds, and then most of the question.

    A word counts for less, the more sentences have it. A table's row is a sentence.
    """
    spans = [*_spans(passage.text)] or [(0, 0)]
    held = [_phrases(passage.text[start:end]) for start, end in spans]
    counts, asked = Counter(word for words in held for word in words), _phrases(question)

    def share(wanted: set[str], words: set[str]) -> float:
        whole = sum(1 / counts[word] for word in wanted if word in counts)
        return sum(1 / counts[word] for word in wanted & words) / whole if whole else 0.0

    added = _phrases(claim) - asked
    scores = [share(added, words) + _QUESTION_WEIGHT * share(asked, words) for words in held]
    return spans[scores.index(max(scores))]


def stems(text: str) -> set[str]:
    """Its words, without their endings."""
    return set(map(_stem, terms(text)))


def _phrases(text: str) -> set[str]:
    """Its stems, alone and in pairs."""
    words = [*map(_stem, terms(text))]
    return {*words, *map(" ".join, pairwise(words))}


def _stem(word: str) -> str:
    return word.removesuffix("s")[:_STEM] if word.isalpha() else word


def _claims(reply: str) -> list[tuple[str, list[int]]]:
    """Each sentence, with what it cites. A mark after a full stop belongs to what went before."""
    parts: list[str] = []
    for part in sentences(reply):
        opening = part[: len(part) - len(part.lstrip("[]0123456789, "))].rpartition("]")
        if parts and part.startswith("[") and opening[1]:
            parts[-1], part = f"{parts[-1]}{opening[0]}]", part[len(opening[0]) + 1 :]
        parts.append(part)
    return [(without_citations(part), cited(part)) for part in parts[:_MOST_CLAIMS] if terms(part)]


def _unmarked(claims: Sequence[tuple[str, list[int]]], passage: Passage) -> list[str]:
    """The sentences that cite nothing, and have most of their words from that passage."""
    held = stems(passage.text)
    return [t for t, marks in claims if not marks and 2 * len(stems(t) & held) > len(stems(t))]


def _spans(text: str) -> Iterator[tuple[int, int]]:
    at = 0
    for line in _blocks(text):
        for part in sentences(line):
            if terms(part):
                yield at + len(part) - len(part.lstrip()), at + len(part.rstrip())
            at += len(part)


def _blocks(text: str) -> list[str]:
    """Parts that join to give the text again: a table's rows, and the prose between them."""
    blocks = [""]
    for line in text.splitlines(keepends=True):
        if "|" in line:
            blocks += [line, ""]
        else:
            blocks[-1] += line
    return blocks
