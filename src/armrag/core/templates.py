"""Tell the template that an application sets its questions in from the part that varies.

A text is cut into pieces, mostly sentences. A template's pieces recur in many questions.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from itertools import accumulate

SHORTEST = 300
"""Characters. Less shared text than this leaves an encoder room to read the question.
The stores' index of long questions holds the same number."""
_PIECE = re.compile(
    r".{1,200}?(?:[.?!:;](?=\s)|[\n\u3002\uff01\uff1f]|\Z)\s*|.{1,100}\s|.{1,100}", re.S
)


def pieces(text: str) -> list[tuple[int, str]]:
    """Each piece after its number, which does not spell it out. A short text has none."""
    found = _PIECE.findall(text) if len(text) >= SHORTEST else []
    return [(_number(piece), piece) for piece in found]


def piece_numbers(texts: Iterable[str]) -> set[int]:
    """Those of all their pieces."""
    return {number for text in texts for number, _ in pieces(text)}


def varying(text: str, template: Container[int]) -> str:
    """The text without a template's pieces. It is empty unless some, and enough, are in it."""
    rest = "".join(piece for number, piece in pieces(text) if number not in template)
    return rest.strip() if len(text) - len(rest) >= SHORTEST else ""


def recurring(questions: Sequence[str]) -> set[int]:
    """The pieces of the templates among some different questions.

    A question that is asked twice is no template, so a piece must be at least half as common as
    the commonest long stretch of a question that holds it.
    """
    split = [{number: len(piece) for number, piece in pieces(text)} for text in questions]
    counts, found = Counter(number for each in split for number in each), set()
    for lengths in split:
        ranked = sorted(lengths, key=lambda number: -counts[number])
        sizes = accumulate(lengths[number] for number in ranked)
        usual = next(
            (counts[n] for n, size in zip(ranked, sizes, strict=True) if size >= SHORTEST), 0
        )
        if usual > 1:
            found |= {number for number in ranked if 2 * counts[number] > usual}
    return found


def _number(piece: str) -> int:
    text = " ".join(piece.split()).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)
