"""Differences of wording that keep a question from its neighbour's answer, however alike they are.

Each is a way in which two questions can share nearly every word and still ask different things.
"""

from collections.abc import Iterator, Sequence

from armrag.memory.reuse.evidence import Evidence
from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.forecast import Forecast
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.masking import Masked
from armrag.memory.reuse.recombining import Candidate
from armrag.memory.reuse.wording import FILLERS, NEGATIONS, OPPOSITES

_NEAR, _PROOF_OF_NO_BEARING = 3, 3
_NEARLY_THE_SAME = 0.6


def objections(
    question: Masked, fills: Sequence[int], candidate: Candidate, forecast: Forecast
) -> Iterator[str]:
    """Those that hold for any task."""
    sources, words = candidate.sources, question.vocabulary
    holders = [_holders(source, forecast) for source in sources]
    near = [each.question for own in holders for each in own[:_NEAR]]
    first, unused = sources[0].question, question.unused(fills)
    spare = {each.question.unused(each.fills) for each in holders[0]}
    if unused not in spare and (len(spare) <= _PROOF_OF_NO_BEARING or candidate.template.values):
        yield f"it has no use for “{unused[0]}”" if unused else "its question had another number"
    negations = _negations(question)
    is_twin = len(sources) == 1 and likeness(question, first) >= _NEARLY_THE_SAME
    if negations not in map(_negations, [first] if is_twin else near):
        yield "one of the two questions has a negation that the other lacks"
    new = words.difference(*(each.question.vocabulary for each in sources))
    for sides in OPPOSITES:
        for these, those in (sides, sides[::-1]):
            is_known = any(_sides(each, sides) == _sides(question, sides) for each in near)
            if (turned := new & these) and those & first.vocabulary - words and not is_known:
                yield f"the question says “{min(turned)}”, where its own said the opposite"


def conditions(
    question: Masked,
    evidence: Evidence,
    candidate: Candidate,
    forecast: Forecast,
    shelf: Shelf,
) -> Iterator[str]:
    """Those for a task in which any word may be a condition."""
    for word in (unmet := sorted({*evidence.unmet(candidate)} - FILLERS)):
        if not shelf.count(word):
            yield f"no solved question says “{word}”"
        elif evidence.wants_more(word, candidate):
            yield f"“{word}” asks for something that it lacks"
    holders = [each.question for each in _holders(candidate.sources[0], forecast)]
    if len(candidate.sources) == 1 and _rankings(question) > max(map(_rankings, holders)):
        yield "the question has one more comparison than its own"
    if len(candidate.sources) == 1 and not unmet:
        own = (each.vocabulary for each in holders)
        for word in sorted(frozenset.intersection(*own) - FILLERS - question.vocabulary):
            if evidence.rests_on(word, candidate):
                yield f"its questions all say “{word}”"


def likeness(a: Masked, b: Masked) -> float:
    """The share of their words that both have, negations apart."""
    these, those = (each.vocabulary - NEGATIONS - FILLERS for each in (a, b))
    return len(these & those) / max(1, len(these | those))


def _holders(source: Example, forecast: Forecast) -> list[Example]:
    own = (forecast.examples[at] for at in forecast.holders.get(source.template.key, ()))
    return [source, *(each for each in own if each is not source)]


def _negations(question: Masked) -> int:
    return sum(word in NEGATIONS for word in question.words)


def _rankings(question: Masked) -> int:
    return len(_sides(question, OPPOSITES[0]))


def _sides(question: Masked, sides: tuple[frozenset[str], frozenset[str]]) -> list[bool]:
    return [word in sides[0] for word in question.words if word in sides[0] or word in sides[1]]
