"""Keep a collection's questions searched by the part that varies, and not by their template."""

from collections.abc import Sequence
from dataclasses import replace

from armrag.core.answers import Hit
from armrag.core.entries import Entry, Solution, solutions_in
from armrag.core.templates import SHORTEST, SHORTEST_QUESTION, piece_numbers, recurring, varying
from armrag.memory.encoder import CollectionEncoder, entry_vectors
from armrag.memory.store import Store
from armrag.models import encoders

_LATEST = 64
"""How many stored questions new ones are compared with."""
_SETTLED = 16
"""With so many stored, a question in a known template teaches nothing new."""


class Focusing:
    """Templates are learnt from stored questions only, so that no query can change them."""

    def __init__(self, store: Store, encoder: CollectionEncoder) -> None:
        self._store, self._encoder = store.of(""), encoder
        self._has_read_all = False

    def focus(self, text: str) -> str:
        """The part of a text that varies, if it is set in a known template."""
        pieces = piece_numbers([text])
        return varying(text, self._store.notes.templated(pieces)) if pieces else ""

    def focused(self, entries: list[Entry]) -> list[Entry]:
        """New entries with their focus, once any template in them has been learnt."""
        if not (long := [e for e in solutions_in(entries) if len(e.question) >= SHORTEST]):
            return entries
        stored = self._store.notes.long_questions(_LATEST)
        template = self._store.notes.templated(piece_numbers(entry.question for entry in long))
        is_known = all(0 < len(varying(entry.question, template)) < SHORTEST for entry in long)
        if not is_known or len(stored) < _SETTLED:
            template = self._learn(stored, long, is_all=len(stored) < _LATEST)
        focused = {e.id: e.amended(focus=varying(e.question, template)) for e in long}
        return [focused.get(entry.id, entry) for entry in entries]

    def caught_up(self, text: str, hits: Sequence[Hit]) -> bool:
        """Whether the hits showed a template that was not known, and it now is.

        That happens once to a memory whose questions were stored whole.
        """
        pieces = piece_numbers([text])
        if self._has_read_all or not any(varying(_searched(hit), pieces) for hit in hits):
            return False
        self._has_read_all = True
        return bool(self._learn(self._store.notes.long_questions(), [], is_all=True))

    def shown(self, text: str, hits: Sequence[Hit], *, are_cosines: bool) -> list[Hit]:
        """Hits without the template that the query has too.

        With too few stored to show a template, cosines are taken again from what varies.
        """
        if not (pieces := piece_numbers([text])):
            return list(hits)
        template, found = self._store.notes.templated(pieces), []
        for hit in hits:
            own = hit.entry.question if isinstance(hit.entry, Solution) else ""
            if own and hit.solution.focus:
                hit = replace(hit, question=varying(own, template))
            elif rest := varying(own, pieces):
                asked = varying(text, piece_numbers([own]))
                is_other = asked and max(len(asked), len(rest)) >= SHORTEST_QUESTION
                score = self._cosine(asked, rest) if are_cosines and is_other else hit.score
                hit = replace(hit, question=rest, score=score)
            found.append(hit)
        return sorted(found, key=lambda hit: -hit.score)

    def _learn(self, stored: list[Solution], new: list[Solution], *, is_all: bool) -> set[int]:
        """Returns those of their pieces that are in a template."""
        questions = [*{entry.problem: entry.question for entry in (*stored, *new)}.values()]
        known, found = self._store.notes.templated(piece_numbers(questions)), recurring(questions)
        template = found if is_all else found | known
        if template != known:
            self._store.notes.set_templated(template - known, known - template)
        focuses = ((entry, varying(entry.question, template)) for entry in stored)
        if changed := [entry.amended(focus=now) for entry, now in focuses if now != entry.focus]:
            pairs = zip(changed, entry_vectors(self._encoder.load()[0], changed), strict=True)
            self._store.entries.refocus(
                {entry.id: (entry.focus, vector) for entry, vector in pairs}
            )
        return template

    def _cosine(self, a: str, b: str) -> float:
        first, second = encoders.normalised(encoders.encode(self._encoder.load()[0], [a, b]))
        return float(first @ second)


def _searched(hit: Hit) -> str:
    entry = hit.entry
    return (entry.focus or entry.question) if isinstance(entry, Solution) else ""
