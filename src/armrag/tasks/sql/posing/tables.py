"""Choose the tables that matter to a question, where a schema is too large to show whole."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from armrag.tasks.binding.words import stems, uncamelled
from armrag.tasks.sql.schema import Schema, definition
from armrag.tasks.sql.tables import bare

_LONGEST_SHOWN_WHOLE, _ROOM = 8000, 4000
"""In characters."""
_OF_A_HINT, _OF_A_VALUE, _OF_ITS_NAME, _OF_A_LINK = 3.0, 2.0, 3.0, 0.3
_REFERENCE = re.compile(r'REFERENCES ((?:"[^"]*"|`[^`]*`|[^\s(])+)')


class TableChoice:
    """A table counts for the question's words in its names, and for its links to those that do."""

    def __init__(self, schema: Schema) -> None:
        self._tables = schema.by_key
        self.is_needed = len(schema.describe()) > _LONGEST_SHOWN_WHOLE
        self._words = {
            name: dict.fromkeys(_stems(" ".join(column for column, _ in table.columns)), 1.0)
            | dict.fromkeys(own := _stems(table.name), _OF_ITS_NAME / max(1, len(own)) + 1)
            for name, table in (self._tables.items() if self.is_needed else ())
        }
        self._holders = Counter(word for words in self._words.values() for word in words)
        self._links = [
            (name, other)
            for name, table in self._tables.items()
            for other in map(bare, _REFERENCE.findall(" ".join(table.keys)))
            if other in self._tables
        ]

    def describe(self, question: str, queries: Sequence[str], holding: Iterable[str]) -> str:
        """Given the hints' queries, and the tables that hold the question's values."""
        asked, hinted = _stems(question), {*re.findall(r"\w+", " ".join(queries).lower())}
        valued = {*map(bare, holding)}
        own = {
            name: sum(words[word] / self._holders[word] for word in asked & words.keys())
            + _OF_A_HINT * (name in hinted)
            + _OF_A_VALUE * (name in valued) / len(valued or [0]) ** 0.5
            for name, words in self._words.items()
        }
        scores = dict(own)
        for first, second in self._links:
            scores[first] += _OF_A_LINK * own[second]
            scores[second] += _OF_A_LINK * own[first]
        shown: list[str] = []
        for name in sorted(scores, key=scores.__getitem__, reverse=True):
            text = definition(self._tables[name])
            if not shown or sum(map(len, shown)) + len(text) <= _ROOM:
                shown += [text] * bool(scores[name] or not any(own.values()))
        return "\n".join(shown)


def _stems(text: str) -> set[str]:
    return {*stems(uncamelled(text))}
