"""Make a template of a call: find where its question says each of its values."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from armrag.memory.reuse.calls.styles import DIGITS, STYLES
from armrag.memory.reuse.calls.words import Span, spans_of
from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.masking import masked
from armrag.tasks.binding.calls import WORKED_OUT, names_of, tree_of
from armrag.tasks.binding.numbers import numbers_in
from armrag.tasks.binding.pieces import NUMBER, Piece, Slot, Value
from armrag.tasks.binding.words import uncamelled

_A_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d\d?)?")
_PARTICULAR_TEXT = re.compile(
    r"[\d@/]|\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b"
    r"|\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?)\b"
    r"|\b(?:sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b",
    re.IGNORECASE,
)
_OF_ONE_THING = re.compile(
    r"\b(?:[ug]?u?id|key|token|password|secret|user|account|owner|customer|e?mail|session|phone)"
    r"(?:s| ?id| ?name| number)?$|\b(?:(?:first|last|full|sur) ?name|address|(?:week)?day|date)$"
    r"|\b(?:order|ticket|invoice|booking|case) ?(?:id|number|no|ref|reference)$"
)
_OF_A_TIME = re.compile(r"\b(?:date|time|timestamp|(?:week)?day|week|month|quarter|year|hour)\b")
_LARGEST_CONSTANT = 1000


def example_of(name: str, question: str, tree: Piece) -> Example:
    """The longest values are placed first. Two share some words only where there are no others."""
    words, leaves = spans_of(question), [*tree.values]
    taken: dict[int, Span] = {}
    for at, leaf in sorted(enumerate(leaves), key=lambda each: -len(each[1].text)):
        found = [*_sayings(leaf, question, words)]
        free = [e for e in found if all(e[0][1] <= a or b <= e[0][0] for a, b in taken.values())]
        if chosen := free or [each for each in found if each[0] in taken.values()]:
            taken[at], style = chosen[0]
            leaves[at] = replace(leaf, texts=("", ""), slots=(Slot(style),))
        elif _is_particular(leaf):
            leaves[at] = worked_out(leaf)
    spans = tuple(taken[at] for at in sorted(taken))
    return Example(
        name, masked(question, [])[0], tree_of(tree.head.key, leaves), (), spans, question
    )


def worked_out(leaf: Value) -> Value:
    """Its place, with no value."""
    return Value(leaf.place, ("",), True, WORKED_OUT)


def _sayings(leaf: Value, question: str, words: list[Span]) -> Iterator[tuple[Span, str]]:
    """Each run of whole words that gives a value, and in which style."""
    text = leaf.text
    if leaf.is_text and text.strip():
        starts, ends = ({span[side] for span in words} for side in (0, 1))
        loose = r"[\s_-]+".join(map(re.escape, re.split(r"[\s_-]+", text)))
        found = (e for e in re.finditer(f"(?=({loose}))", question, re.I) if e.start() in starts)
        sayings = [
            (each.span(1), style)
            for each in found
            for style in [next((s for s, write in STYLES.items() if write(each[1]) == text), "")]
            if style not in {"", NUMBER} and each.end(1) in ends
        ]
        yield from sayings
        if sayings:
            return
    if _A_NUMBER.fullmatch(text):
        style = DIGITS if leaf.is_text else NUMBER
        wanted = text if leaf.is_text else f"{Decimal(text).normalize():f}"
        for number in numbers_in(question):
            own = [span for span in words if span[0] < number.end and number.start < span[1]]
            if STYLES[style](question[own[0][0] : own[-1][1]]) == wanted:
                yield (own[0][0], own[-1][1]), style


def _is_particular(leaf: Value) -> bool:
    """Whether a value that the question does not say looks like an id, an address or a time."""
    *outer, own = (re.sub(r"[\W_]", " ", uncamelled(e)).lower() for e in names_of(leaf))
    name = " ".join([*outer[-1:], own])  # as for the name of a customer
    if leaf.is_text:
        return bool(
            leaf.text and (_PARTICULAR_TEXT.search(leaf.text) or _OF_ONE_THING.search(name))
        )
    is_named = _OF_ONE_THING.search(name) or _OF_A_TIME.search(own)
    is_number = _A_NUMBER.fullmatch(leaf.text)
    return bool(is_number and (is_named or abs(float(leaf.text)) > _LARGEST_CONSTANT))
