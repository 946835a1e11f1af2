"""A question's words, each with what tells it from another: its spelling, and its sense there."""

import re
import threading
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from armrag.core.batches import batches
from armrag.core.records import Vectors
from armrag.memory.reuse.parts import Numbers
from armrag.models.encoders import Encoder, encode, normalised
from armrag.tasks.binding.words import WORD, stem

Span = tuple[int, int]

MARK_WEIGHTS = (0.2, 0.15, 0.15, 0.05, 0.05, 0.03, 0.03)
"""For each column of `Words.marks`."""
_WORD = re.compile(rf"{WORD.pattern}|\S")
_OF_THE_WHOLE = 0.5
"""How much of what all a question's words share is taken from each."""
_MOST_KEPT, _AT_ONCE = 60_000, 24
_NO_TOKENS = np.empty((0, 2), np.intp), np.empty((0, 0), np.float32)


class Words(NamedTuple):
    """One question's, a row for each."""

    spans: list[Span]
    stems: list[str]
    marks: Numbers
    vectors: Vectors
    """They have no columns if the encoder gives none for words."""


class WordReader:
    """It keeps the questions that it read last, since the same examples teach many."""

    def __init__(self, encoder: Callable[[], Encoder]) -> None:
        self._encoder, self._lock = encoder, threading.Lock()
        self._kept: dict[str, Words] = {}
        self._size = 0
        self.vector = lru_cache(1000)(self._vector)

    def __call__(self, texts: Sequence[str]) -> list[Words]:
        """Those of each."""
        with self._lock:
            found = {text: self._kept[text] for text in texts if text in self._kept}
        new = sorted({*texts} - found.keys(), key=lambda text: (len(text), text))
        for batch in batches(new, _AT_ONCE):
            found |= zip(batch, self._read(batch), strict=True)
        with self._lock:
            for text, words in found.items():
                self._size += 0 if self._kept.pop(text, None) else len(words.spans)
                self._kept[text] = words
            while self._size > _MOST_KEPT:
                self._size -= len(self._kept.pop(next(iter(self._kept))).spans)
        return [found[text] for text in texts]

    def _vector(self, text: str) -> Vectors:
        row: Vectors = normalised(encode(self._encoder(), [text]))[0]
        return row

    def _read(self, texts: list[str]) -> list[Words]:
        tokens = getattr(self._encoder(), "tokens", lambda texts: [_NO_TOKENS] * len(texts))
        return [_words(text, *own) for text, own in zip(texts, tokens(texts), strict=True)]


def spans_of(text: str) -> list[Span]:
    """Where each word is. A mark of punctuation counts as one."""
    return [each.span() for each in _WORD.finditer(text)]


def _words(text: str, offsets: Numbers, rows: Vectors) -> Words:
    edges = np.array(spans := spans_of(text)).reshape(-1, 2)
    is_within = (offsets[:, 0] < edges[:, 1:]) & (offsets[:, 1] > edges[:, :1])
    vectors = normalised(is_within.astype(np.float32) @ rows)
    vectors = normalised(vectors - _OF_THE_WHOLE * vectors.sum(0) / max(1, len(spans)))
    said = [text[start:end] for start, end in spans]
    stems = [*map(stem, said)]
    return Words(spans, stems, _marks(stems, [*map(_shape, said)]), vectors)


def _shape(word: str) -> str:
    first = word[0]
    return "0" if first.isdigit() else "A" if first.isupper() else "a" if first.isalpha() else "."


def _marks(stems: list[str], shapes: list[str]) -> Numbers:
    """A first word has its capital by right."""
    w = ["<start>", "<start>", *stems, "<end>", "<end>"]
    s = ["^", "^", *(shape.lower() for shape in shapes[:1]), *shapes[1:], "$"]
    rows = [
        (w[at], w[at - 1], w[at + 1], s[at], "".join(s[at - 1 : at + 2]), w[at - 2], w[at + 2])
        for at in range(2, len(stems) + 2)
    ]
    hashed = [zlib.crc32(mark.encode(errors="replace")) for row in rows for mark in row]
    return np.array(hashed, np.intp).reshape(-1, len(MARK_WEIGHTS))
