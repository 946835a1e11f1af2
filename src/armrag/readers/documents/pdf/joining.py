"""Join a PDF's lines into paragraphs, across the ends of lines and of pages."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from armrag.readers.chunking import sentences
from armrag.readers.documents.pdf.layout import MARKER
from armrag.readers.documents.pdf.pieces import Piece, Table
from armrag.readers.grids import has_number, top_of, written

_ENDED = re.compile(r"[.!?:\u3002\uff01\uff1f\u061f][\"'\u201d\u2019)\]]*(?:\[\d+\]|\^\d+)*$")
_DANGLING = re.compile(r"(?:[,-]|\b(?:a|an|and|are|at|by|for|from|in|is|of|on|or|the|to|with))$")
_LABEL = re.compile(r"\w+(?: \w+){0,2}:")
_UNSPACED = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_ENDING = re.compile(
    r"(?:\w{0,3}(?:[st]ions?|tor(?:y|ies)|ments?|ties|ity|ives?|ous|ences?|ances?|cal|ures?)"
    r"|\w?(?:ing|ed|ers?|ly|al|ty)|ness|[ai]?ble|ful|ary)(?:ly)?"
)
"""Of an English word that is no word by itself."""
_BREAK = "\0"
"""After a hyphen at the end of a line, until the whole document can say if it belongs there."""
_LONG_LINE = 15
"""In font sizes."""
_LONGEST_CARRIED = 600


@dataclass
class _Paragraph:
    text: str
    last: Piece


_Part = _Paragraph | Table | str


def page_texts(pages: list[list[Piece | Table | str]]) -> list[str]:
    """A sentence that goes over the end of a page belongs to the page where it begins."""
    parts = [*map(_paragraphs, pages)]
    for page, following in pairwise(parts):
        if page and following:
            _carry(page, following)
    return _without_breaks(["\n\n".join(map(_text, page)).strip() for page in parts])


def _text(part: _Part) -> str:
    if isinstance(part, Table):
        return written([re.sub(r"(?<=\w-)\n", _BREAK, cell) for cell in row] for row in part.rows)
    return part if isinstance(part, str) else part.text


def _paragraphs(parts: list[Piece | Table | str]) -> list[_Part]:
    found: list[_Part] = []
    for part in parts:
        if not isinstance(part, Piece):
            found.append(part)
        elif (
            found
            and isinstance(last := found[-1], _Paragraph)
            and (gap := _between(last.last, part))
        ):
            last.text, last.last = _joined(last.text, gap, part.text), part
        else:
            found.append(_Paragraph(part.text, part))
    return found


def _between(line: Piece, following: Piece) -> str:
    """A space if the sentence runs on, a new line, or nothing if the paragraph ends."""
    drop, first = (following.y - line.y) / line.size, following.text[0]
    is_item = MARKER.fullmatch(following.text.split()[0]) and not _DANGLING.search(line.text[-6:])
    is_ended = _ENDED.search(line.text[-20:])
    if not 0.8 < following.size / line.size < 1.25:
        return ""
    if not (is_item or is_ended) and drop < 3:
        least = max(line.left + _LONG_LINE * line.size, following.right - 8 * line.size)
        is_full = line.right > least and 0 < drop < 1.7 and not _LABEL.match(following.text)
        if is_full or first.islower() or _DANGLING.search(line.text[-6:]):
            return " "
    return "\n" if 0 < drop < 1.7 else ""


def _joined(text: str, gap: str, more: str) -> str:
    if text.endswith("\xad"):
        return text[:-1] + more
    if text[-1] in "-\u2010" and text[-2:-1].isalnum():
        return f"{text[:-1]}-{_BREAK}{more}"
    is_tight = text[-1] in "\u2013\u2014/" and text[-2:-1].isalnum()
    return (
        text + ("" if gap == " " and (is_tight or _UNSPACED.match(text[-1] + more)) else gap) + more
    )


def _continue(above: Table, table: Table) -> None:
    """Give a table the columns and the top rows of its first part. A column may be blank now."""
    places = [
        [at for at, (left, right) in enumerate(above.columns) if left <= end and start <= right]
        for start, end in table.columns
    ]
    own = {found[0]: at for at, found in enumerate(places) if len(found) == 1}
    if len(own) == len(places):
        columns = [own.get(at) for at in range(len(above.columns))]
        table.rows = [["" if at is None else row[at] for at in columns] for row in table.rows]
        table.columns = above.columns
    if len(above.columns) == len(table.columns) and has_number(table.rows[0]):
        top = top_of(above.rows)
        table.rows[:0] = [row for row in above.rows[top.start : top.stop] if not has_number(row)]


def _carry(page: list[_Part], following: list[_Part]) -> None:
    if not isinstance(first := following[0], _Paragraph):
        if isinstance(first, Table) and isinstance(page[-1], Table):
            _continue(page[-1], first)
        return
    # Footnotes, which are smaller, may stand between.
    least = 0.95 * first.last.size
    alike = (p for p in page[::-1] if not isinstance(p, _Paragraph) or p.last.size > least)
    if not isinstance(last := next(alike, None), _Paragraph) or _ENDED.search(last.text[-20:]):
        return
    rest = next(sentences(first.text))
    is_long = last.last.right - last.last.left > _LONG_LINE * last.last.size
    goes_on = is_long and not rest[0].isupper() and _ENDED.search(rest.strip())
    if (goes_on or _DANGLING.search(last.text[-6:])) and len(rest) < _LONGEST_CARRIED:
        last.text, first.text = _joined(last.text, " ", rest.strip()), first.text[len(rest) :]


def _without_breaks(texts: list[str]) -> list[str]:
    """A hyphen stays, as in KX-4410 and third-party, unless there are signs of one broken word."""
    broken = re.compile(f"(?<![^\\W_])([^\\W_]+)-{_BREAK}(?=([^\\W_]*))")
    pairs = [pair for text in texts if _BREAK in text for pair in broken.findall(text.lower())]
    words: Counter[str] = Counter()
    for text in texts if pairs else ():
        words.update(_WORD.findall(text.lower()))
    words.subtract(half for pair in pairs for half in pair)

    def is_one_word(start: str, end: str) -> bool | None:
        if words[start + end] > 0 or words[f"{start}-{end}"] > 0:
            return words[start + end] >= words[f"{start}-{end}"]
        if words[start] > 0 and words[end] > 0 and len(start) > 2:
            return False
        if _ENDING.fullmatch(end):
            return True
        return False if words[start] > 0 and len(start) > 3 and len(end) > 5 else None

    signs = [is_one_word(*pair) for pair in pairs]
    breaks_words = signs.count(True) > max(2, signs.count(False))

    def mended(found: re.Match[str]) -> str:
        start, end = found.groups()
        if (start + end).isupper() and words[(start + end).lower()] > 0:
            return start
        if not (start.isalpha() and end.isalpha() and end.islower() and start[-1].islower()):
            return f"{start}-"
        if end in {"and", "or"} and not words[start.lower() + end]:
            return f"{start}- "
        is_whole = is_one_word(start.lower(), end)
        return start if is_whole or (is_whole is None and breaks_words) else f"{start}-"

    return [broken.sub(mended, text) if _BREAK in text else text for text in texts]
