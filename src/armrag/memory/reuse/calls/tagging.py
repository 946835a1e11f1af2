"""Find which words of a question are which values, by kernel ridge regression on like words.

As in `forecast`, the regression is solved anew for each question, on the examples that its asker
may be shown. It foretells each word's label, and whether a value starts or ends there.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armrag.core.records import Vectors
from armrag.memory.reuse.calls.teachers import Label, Tag, Teacher
from armrag.memory.reuse.calls.words import MARK_WEIGHTS, Words
from armrag.memory.reuse.parts import Numbers

_SENSE, _BESIDE = 2.0, 0.09
"""What a word's vector counts for against its marks, and its neighbours' against its own."""
_OFFSET, _PENALTY, _OF_OTHER_HEADS = 0.6, 0.03, 0.7
_LIKEST, _MOST_CHOSEN = 90, 900
_EDGES, _FOR_A_VALUE, _FOR_A_REPEAT = 0.8, 0.4, -1.5
_BEAM, _HOPELESS = 6, -2.5


class Tagging(NamedTuple):
    """One way to read a question."""

    score: float
    tags: tuple[Tag, ...]


class Tagger:
    """For one question, and the teachers of one head."""

    def __init__(self, asked: Words, teachers: Sequence[Teacher]) -> None:
        own = [each for each in teachers if each.is_own]
        self._labels: list[Label] = [(), *{tag.label: 0 for each in own for tag in each.tags}]
        self._numbers = {label: at for at, label in enumerate(self._labels)}
        counts = (Counter(tag.label for tag in each.tags) for each in own)
        self._repeated = {label for own in counts for label, n in own.items() if n > 1}
        is_own = np.repeat([e.is_own for e in teachers], [len(e.words.spans) for e in teachers])
        question, known = _Rows.of([asked]), _Rows.of([each.words for each in teachers])
        likeness = question.kernel(known) * np.where(is_own, 1, _OF_OTHER_HEADS).astype(np.float32)
        self.familiarity: Vectors = likeness[:, is_own].max(1)
        """How like each word is to any of its head's own examples."""
        chosen = _likest(likeness)
        known, is_own = known.only(chosen), is_own[chosen]
        gram = known.kernel(known)
        gram[is_own[:, None] != is_own] *= _OF_OTHER_HEADS
        gram[np.diag_indices_from(gram)] += _PENALTY
        weights = np.linalg.solve(gram, likeness[:, chosen].T).T
        targets = self._targets([(len(each.words.spans), each.tags) for each in teachers], chosen)
        self._expected = np.tensordot(weights, targets, 1)

    def taggings(self) -> list[Tagging]:
        """The few that are nearest to what is foretold, nearest first."""
        inside, starts, ends = self._expected.swapaxes(0, 1)
        sums = np.pad(np.cumsum(2 * (inside - inside[:, :1]), 0), ((1, 0), (0, 0)))
        opening, closing = (2 * _EDGES * (each + each[:, :1] - 1) for each in (starts, ends))
        beams = [[Tagging(0.0, ())]]
        for end in range(1, len(inside) + 1):
            scores = (sums[end] - sums[:end] + opening[:end] + closing[end - 1])[:, 1:]
            found = [*beams[-1]]
            for place in np.argsort(-scores, axis=None)[:_BEAM].tolist():
                first, column = divmod(place, scores.shape[1])
                if (score := float(scores[first, column]) + _FOR_A_VALUE) > _HOPELESS:
                    tag = Tag(first, end, self._labels[column + 1])
                    found += filter(None, (self._adding(e, tag, score) for e in beams[first]))
            beams.append(sorted(found, reverse=True)[:_BEAM])
        return beams[-1]

    def gaps(self, tags: Sequence[Tag]) -> Vectors:
        """For each word, how far its label, its start and its end are from what is foretold."""
        size = len(self._expected)
        own = self._targets([(size, tags)], np.arange(size))
        gaps: Vectors = np.abs(self._expected.clip(0, 1) - own).max(2)
        return gaps

    def _adding(self, earlier: Tagging, tag: Tag, score: float) -> Tagging | None:
        """A place is filled twice only if it has been before."""
        if any({*each.label} & {*tag.label} for each in earlier.tags):
            if tag.label not in self._repeated:
                return None
            score += _FOR_A_REPEAT
        return Tagging(earlier.score + score, (*earlier.tags, tag))

    def _targets(self, tagged: list[tuple[int, Sequence[Tag]]], chosen: Numbers) -> Vectors:
        """A column for each label. The first is for no value, or at an edge, for any."""
        labels = np.zeros(sum(size for size, _ in tagged), np.intp)
        edges, offset = np.zeros((len(labels), 2), np.float32), 0
        for size, tags in tagged:
            for first, end, label in tags:
                labels[offset + first : offset + end] = self._numbers.get(label, -1)
                edges[offset + first, 0] = edges[offset + end - 1, 1] = 1
            offset += size
        inside = (labels[chosen, None] == np.arange(len(self._labels))).astype(np.float32)
        at_edges = edges[chosen, :, None] * inside[:, None]
        at_edges[:, :, 0] = edges[chosen]
        return np.concatenate([inside[:, None], at_edges], 1)


class _Rows(NamedTuple):
    """The words of some questions. A row of zeros parts one question's vectors from the next."""

    vectors: Vectors
    places: Numbers
    marks: Numbers

    @classmethod
    def of(cls, questions: Sequence[Words]) -> "_Rows":
        gap = np.zeros((1, questions[0].vectors.shape[1]), np.float32)
        vectors = np.vstack([*(own for each in questions for own in (gap, each.vectors)), gap])
        before = np.repeat(np.arange(len(questions)), [len(each.spans) for each in questions])
        marks = np.vstack([each.marks for each in questions])
        return cls(vectors, np.arange(len(before)) + before + 1, marks)

    def only(self, chosen: Numbers) -> "_Rows":
        return _Rows(self.vectors, self.places[chosen], self.marks[chosen])

    def kernel(self, other: "_Rows") -> Vectors:
        def cosines(shift: int) -> Vectors:
            these = self.vectors[self.places + shift]
            those = these if other is self else other.vectors[other.places + shift]
            return these @ those.T

        sense = _SENSE * bool(self.vectors.shape[1])
        total = (cosines(0) + _BESIDE * (cosines(-1) + cosines(1))) * (sense / (1 + 2 * _BESIDE))
        for column, weight in enumerate(MARK_WEIGHTS):
            total += (self.marks[:, column, None] == other.marks[:, column]) * np.float32(weight)
        return np.square((total / (sense + sum(MARK_WEIGHTS)) + _OFFSET) / (1 + _OFFSET))


def _likest(likeness: Vectors) -> Numbers:
    """The columns that are among the first for any row."""
    ranked = np.argsort(-likeness, axis=1, kind="stable")[:, :_LIKEST].T.ravel()
    return ranked[np.sort(np.unique(ranked, return_index=True)[1])[:_MOST_CHOSEN]]
