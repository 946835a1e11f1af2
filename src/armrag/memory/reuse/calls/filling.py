"""Fill one head's arguments for a question, and say what speaks for and against each filling."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import log1p

import numpy as np

from armrag.memory.reuse.calls.constants import Choice, Constants
from armrag.memory.reuse.calls.styles import STYLES, usual_style
from armrag.memory.reuse.calls.tagging import Tagger, Tagging
from armrag.memory.reuse.calls.teachers import Tag, Teacher, outside
from armrag.memory.reuse.calls.words import Words
from armrag.memory.reuse.filling import Filling
from armrag.memory.reuse.recombining import Candidate
from armrag.memory.reuse.wording import FILLERS
from armrag.tasks.binding.calls import ITEM, tree_of
from armrag.tasks.binding.pieces import NUMBER, Piece, Slot, Value

Filled = tuple[Candidate, Filling, Sequence[Tag], Choice, dict[str, float]]


class Filler:
    """`teachers` are likest first. `weights` say what the likest count for, by their ids."""

    def __init__(
        self, text: str, words: Words, teachers: Sequence[Teacher], weights: Mapping[str, float]
    ) -> None:
        self._text, self._words = text, words
        self._tagger, self._constants = Tagger(words, teachers), Constants(teachers, weights)
        self.teachers = own = [each for each in teachers if each.is_own]
        ways = defaultdict[str, list[tuple[str, str]]](list)
        """For each place, the style and the words of each value that it has had."""
        self._lone = defaultdict[str, Counter[str]](Counter)
        """And the kind of each that it has had alone."""
        for each in own:
            counts = Counter(leaf.place for leaf, _ in each.slots)
            for leaf, said in each.slots:
                ways[leaf.place].append((leaf.slots[0].kind, said))
                self._lone[leaf.place][leaf.kind] += counts[leaf.place] == 1
        self._known = {said.lower() for each in teachers for _, said in each.slots}
        self._styles = {place: usual_style(said) for place, said in ways.items()}
        self._plain = {word for each in own for word in each.plain}
        self._expected = defaultdict[str, float](float)
        for each in own:
            for leaf, _ in each.slots:
                self._expected[leaf.place] += weights.get(each.example.id, 0)

    def fillings(self) -> Iterator[Filled]:
        """Each likely tagging, with each likely choice of constants."""
        taggings = self._tagger.taggings()
        for tagging in taggings:
            if (slots := self._slots(tagging.tags)) is None:
                continue
            evidence = self._evidence(tagging, taggings[0])
            for choice in (choices := self._constants.choices({e.place for e, _ in slots})):
                head = self.teachers[0].example.template.head.key
                template = tree_of(head, [*(leaf for leaf, _ in slots), *choice.leaves])
                given = tuple(own for _, own in sorted(slots, key=lambda each: each[0].place))
                values = (value for *_, value in given)
                tree = template.with_values(leaf.filled(values) for leaf in template.values)
                of_constants = {
                    "doubtful constants": choice.doubt,
                    "behind other constants": choice.doubt - choices[0].doubt,
                }
                yield (
                    self._candidate(template),
                    Filling(tree, (), given),
                    tagging.tags,
                    choice,
                    evidence | of_constants,
                )

    def _slots(self, tags: Sequence[Tag]) -> list[tuple[Value, tuple[int, int, str]]] | None:
        """None if some words cannot be read in their place's style."""
        counts, found = Counter(place for tag in tags for place in tag.label), []
        for tag in tags:
            start, end = tag.span(self._words)
            for place in tag.label:
                if not (value := STYLES[style := self._styles[place]](self._text[start:end])):
                    return None
                lone = self._lone[place]
                kind = ITEM if counts[place] > 1 or lone[ITEM] >= lone[""] else ""
                leaf = Value(place, ("", ""), style != NUMBER, kind, (Slot(style),))
                found.append((leaf, (start, end, value)))
        return found

    def _candidate(self, template: Piece) -> Candidate:
        """Its source is the likest example with its template, or else with its head."""
        examples = [each.example for each in self.teachers]
        source = next((e for e in examples if e.template.key == template.key), examples[0])
        return Candidate(template, (source,), 0.0)

    def _evidence(self, tagging: Tagging, best: Tagging) -> dict[str, float]:
        tags, stems = tagging.tags, self._words.stems
        gaps, counts = self._tagger.gaps(tags), Counter(p for tag in tags for p in tag.label)
        missed = [abs(share - counts[place]) for place, share in self._expected.items()] or [0]
        values = [self._text[slice(*tag.span(self._words))].lower() for tag in tags]
        is_plain = np.ones(len(stems), bool)
        for tag in tags:
            is_plain[tag.first : tag.end] = False
        strangeness = (1 - self._tagger.familiarity) * is_plain * [w.isalnum() for w in stems]
        unmet = {word for word in outside(stems, tags) if word.isalnum()} - self._plain - FILLERS
        return {
            "behind other values": best.score - tagging.score,
            "worst label": float(gaps[:, 0].max()),
            "all labels": log1p(float(np.square(gaps[:, 0]).sum())),
            "all edges": log1p(float(np.square(gaps[:, 1:]).sum())),
            "worst argument": min(1, max(missed)),
            "all arguments": float(np.square(missed).sum()),
            "argument twice": max(counts.values(), default=0) > 1,
            "values": len(tags),
            "new values": sum(each not in self._known for each in values),
            "strangest word": float(strangeness.max()),
            "strange words": float(np.mean(1 - self._tagger.familiarity)),
            "unmet words": log1p(len(unmet)),
        }
