"""Split text into search terms, the same way for entries and queries."""

import re
import unicodedata
from itertools import groupby

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: spaces do not mark their words' ends.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]+)"
)
_ASCII_WORD = re.compile("[a-z0-9]+")


def terms(text: str) -> list[str]:
    """Words; and in scripts without spaces, characters and pairs of characters."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if text.isascii():
        return _ASCII_WORD.findall(text)
    found = []
    for is_word, run in groupby(text, lambda c: unicodedata.category(c)[0] in "LNM"):
        for i, part in enumerate(_UNSPACED.split("".join(run)) if is_word else ()):
            if i % 2:
                found += [*part, *(part[at : at + 2] for at in range(len(part) - 1))]
            elif part:
                found.append(part)
    return found
