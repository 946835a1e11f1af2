"""Tell the template that an application sets its questions in from the part that varies.

A text is cut into pieces, mostly sentences. A template's pieces recur in many questions.
"""

import hashlib
import re
import zlib
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

SHORTEST = 300
"""Characters. Less shared text than this leaves an encoder room to read the question.
The stores' index of long questions holds the same number."""
SHORTEST_QUESTION = 20
"""Where less than this varies between a few texts, they are one question signed in two ways."""
_FEW, _SHORTEST_OF_FEW, _MANY = 4, 900, 10
_SENTENCE_END = re.compile(r"[.?!:;]\s+|[\n\u3002\uff01\uff1f]\s*")
_WORD = re.compile(r"[A-Za-z0-9_]+\W*|.", re.DOTALL)
_LONGEST_SENTENCE, _WORDS_IN_A_PIECE = 200, 8


@lru_cache(128)
def pieces(text: str) -> tuple[tuple[int, str], ...]:
    """Each piece after its number, which does not spell it out. A short text has none."""
    if len(text) < SHORTEST:
        return ()
    ends = [0, *(end.end() for end in _SENTENCE_END.finditer(text)), len(text)]
    cut = (piece for start, end in pairwise(ends) for piece in _cut(text[start:end]) if piece)
    return tuple((_number(piece), piece) for piece in cut)


def piece_numbers(texts: Iterable[str]) -> set[int]:
    """Those of all their pieces."""
    return {number for text in texts for number, _ in pieces(text)}


def varying(text: str, template: Container[int]) -> str:
    """The text without a template's pieces. It is empty unless some, and enough, are in it."""
    rest = "".join(piece for number, piece in pieces(text) if number not in template)
    return rest.strip() if len(text) - len(rest) >= SHORTEST else ""


def recurring(questions: Sequence[str]) -> set[int]:
    """The pieces of the templates among some different questions.

    A question that is asked twice is no template. So a piece must be over half as common as the
    commonest long stretch of a question that holds it, and a few questions must share much text
    and differ by more than a greeting.
    """
    split = [[(number, len(piece)) for number, piece in pieces(text)] for text in questions]
    counts, found = Counter(number for each in split for number in dict(each)), set()
    for each in split:
        ranked = sorted(each, key=lambda piece: -counts[piece[0]])
        sizes = zip(ranked, accumulate(size for _, size in ranked), strict=True)
        usual = next((counts[number] for (number, _), size in sizes if size >= SHORTEST), 0)
        common = {number for number, _ in each if 2 * counts[number] > usual}
        shared = sum(size for number, size in each if number in common)
        differs = usual >= _MANY or sum(size for _, size in each) - shared >= SHORTEST_QUESTION
        if usual > 1 and differs and (usual >= _FEW or shared >= _SHORTEST_OF_FEW):
            found |= common
    return found


def _cut(sentence: str) -> Iterator[str]:
    """A long one is cut where its own words say, so that what precedes them moves no cut."""
    start = 0
    words = _WORD.finditer(sentence) if len(sentence) > _LONGEST_SENTENCE else ()
    for before, word in pairwise(words):
        if not zlib.crc32((before[0] + word[0]).encode(errors="replace")) % _WORDS_IN_A_PIECE:
            yield sentence[start : word.end()]
            start = word.end()
    yield sentence[start:]


def _number(piece: str) -> int:
    text = " ".join(piece.split()).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)
