"""Cut text into passages of about 100 words, at the ends of sentences or of a table's rows."""

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from armrag.core.grids import GRID, Grid, rows_in
from armrag.readers.grids import shortened, top_of, written

_FEWEST_WORDS, _MOST_WORDS, _MOST_WORDS_LEFT_WHOLE = 70, 130, 150
_LONGEST_WORD = 30

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_WORD = re.compile(
    f"[\u0e00-\u17ff]{{4}}|[{_UNSPACED}]{{1,2}}|[^\\s{_UNSPACED}]{{1,{_LONGEST_WORD}}}"
)
_END = re.compile(
    r"\n[ \t]*\n\s*"
    r"|[.!?\u2026\u061f\u0964][\"'\u201d\u2019\xbb)\]]*(?:\[\d+\])*\s+"
    r"|[\u3002\uff01\uff1f][\u300d\u300f\u201d\uff09]*\s*"
    r"|\n(?=[ \t]*(?:[-*\u2022]|\d+[.)])[ \t])"
    r"|(?<= \|)\n"
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|No|Fig|vs|cf|al|Mme)|(?<![^\s.(])[^\W\d_]|\n\d+)\Z"
)


@dataclass(frozen=True)
class _Piece:
    text: str
    words: int
    tokens: int

    @property
    def rank(self) -> tuple[bool, int]:
        """How good a place its end is for a cut.

        The choice among equals hangs on the text alone, so that after an edit the later cuts soon
        fall where they did before, and those passages need no encoding again.
        """
        ends_paragraph = self.text[len(self.text.rstrip()) :].count("\n") > 1
        return ends_paragraph, zlib.crc32(self.text.strip().encode())


def sentences(text: str) -> Iterator[str]:
    """Parts that join to give the text again."""
    start = 0
    for end in _END.finditer(text):
        at, following = end.start(), text[end.end() : end.end() + 1]
        goes_on = following.islower() or _ABBREVIATION.search(text, max(0, at - 5), at)
        if not (text[at] == "." and goes_on and end[0].count("\n") < 2):
            yield text[start : end.end()]
            start = end.end()
    if start < len(text):
        yield text[start:]


def chunk(text: str, count_tokens: Callable[[str], int], room: int) -> Iterator[str]:
    """Passages that hold all of the text, each within `room` tokens."""
    if _fits(text, count_tokens, room):
        yield from filter(None, [text.strip()])
        return
    *parts, last = GRID.split(text)
    for prose, grid in zip(parts[::2], parts[1::2], strict=True):
        before, _, caption = prose.strip().rpartition("\n\n")
        if not _fits(caption, count_tokens, room // 4):
            before, caption = prose, ""
        yield from _of_prose(before, count_tokens, room)
        yield from filter(None, _Table(caption, count_tokens, room).passages(rows_in(grid)))
    yield from _of_prose(last, count_tokens, room)


def is_short(text: str) -> bool:
    """Whether it stays whole, if the encoder has room for it."""
    return len(text) < 5000 and _words(text.replace("| ", "")) <= _MOST_WORDS_LEFT_WHOLE


def _fits(text: str, count_tokens: Callable[[str], int], room: int) -> bool:
    return is_short(text) and count_tokens(text) <= room


@dataclass(frozen=True)
class _Table:
    """Each part has the caption and the top rows. A wide row's parts have its first cell too."""

    caption: str
    count_tokens: Callable[[str], int]
    room: int

    def passages(self, rows: Grid) -> Iterator[str]:
        width = max(map(len, rows))
        rows = [row + [""] * (width - len(row)) for row in rows]
        top = top_of(rows)
        end = min(top.stop, len(rows) - 1)
        repeated = shortened(rows[top.start : end])
        yield from self._down([], rows[: top.start if repeated == rows[top.start : end] else end])
        yield from self._down(repeated, rows[end:])

    def _down(self, top: Grid, rows: Grid) -> Iterator[str]:
        held: Grid = []
        for row in rows:
            if held and not self._holds([*top, *held, row]):
                yield from self._across([*top, *held])
                held = []
            held.append(row)
        if held:
            yield from self._across([*top, *held])

    def _across(self, rows: Grid) -> Iterator[str]:
        def only(columns: list[int]) -> Grid:
            return [[row[column] for column in columns] for row in rows]

        if self._holds(rows):
            yield self._text(rows)
            return
        is_label = len(rows[0]) > 1 and _fits(written(only([0])), self.count_tokens, self.room // 3)
        label = [0] if is_label else []
        held: list[int] = []
        for column in range(len(label), len(rows[0])):
            if held and not self._holds(only([*label, *held, column])):
                yield from self._within(only([*label, *held]))
                held = []
            held.append(column)
        yield from self._within(only([*label, *held]))

    def _within(self, rows: Grid) -> Iterator[str]:
        """Only the last cell can be too long."""
        *top, (*label, cell) = rows
        left = self.room - self.count_tokens(self._text([*top, [*label, "…"]]))
        if self._holds(rows):
            yield self._text(rows)
        elif cell and left > self.room // 4 and "|" not in cell:
            for part in _of_prose(cell, self.count_tokens, left):
                yield self._text([*top, [*label, part]])
        else:
            yield from _of_prose(self._text(rows), self.count_tokens, self.room)

    def _holds(self, rows: Grid) -> bool:
        return _fits(self._text(rows), self.count_tokens, self.room)

    def _text(self, rows: Grid) -> str:
        return f"{self.caption}\n\n{written(rows)}".strip()


def _of_prose(text: str, count_tokens: Callable[[str], int], room: int) -> Iterator[str]:
    if _fits(text, count_tokens, room):
        yield from filter(None, [text.strip()])
        return
    pieces = [piece for part in sentences(text) for piece in _fitting(part, count_tokens, room)]
    start, left = 0, sum(piece.words for piece in pieces)
    while start < len(pieces):
        end = _cut(pieces, start, left, room)
        yield from filter(None, ["".join(piece.text for piece in pieces[start:end]).strip()])
        start, left = end, left - sum(piece.words for piece in pieces[start:end])


def _cut(pieces: list[_Piece], start: int, words_left: int, room: int) -> int:
    most = _MOST_WORDS_LEFT_WHOLE if words_left <= _MOST_WORDS_LEFT_WHOLE else _MOST_WORDS
    end, words, tokens, good = start, 0, 0, []
    while end < len(pieces):
        words, tokens = words + pieces[end].words, tokens + pieces[end].tokens
        if end > start and (words > most or tokens > room):
            break
        end += 1
        is_enough = words >= _FEWEST_WORDS or tokens >= 0.6 * room
        if is_enough and words_left - words >= _FEWEST_WORDS / 2:
            good.append(end)
    else:
        return end
    return max(good, key=lambda at: pieces[at - 1].rank, default=end)


def _fitting(text: str, count_tokens: Callable[[str], int], room: int) -> Iterator[_Piece]:
    """A sentence, or if it is too long, its halves, cut at the best pause near the middle."""
    words = _words(text)
    if words <= _MOST_WORDS and ((tokens := count_tokens(text)) <= room or len(text) < 2):
        yield _Piece(text, words, tokens)
        return
    low, high = len(text) // 3, 2 * len(text) // 3
    pauses = (text.rfind(pause, low, high) for pause in ("\n", "; ", ", ", "\uff0c", "\u3001", " "))
    at = next((place + 1 for place in pauses if place >= 0), len(text) // 2)
    for half in (text[:at], text[at:]):
        yield from _fitting(half, count_tokens, room)


def _words(text: str) -> int:
    """In scripts without spaces, a word is taken to be a few characters."""
    return len(_WORD.findall(text))
