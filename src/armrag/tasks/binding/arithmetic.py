"""Reuse for `numeric` and `math`: a verified calculation, done again with other numbers."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Context, Decimal
from fractions import Fraction
from itertools import combinations

from armrag.core.records import Problem, alternatives
from armrag.tasks.base import Task
from armrag.tasks.binding.base import Binder, Result
from armrag.tasks.binding.numbers import numbers_in
from armrag.tasks.binding.pieces import NUMBER, Piece, Value
from armrag.tasks.equations import calculations, is_number
from armrag.tasks.quantities import in_digits, tidy

Term = Piece | Value

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_OPPOSITE = {"+": "-", "-": "+", "*": "/", "/": "*"}
_MOST_STEPS, _MOST_SEARCHED, _PLACES = 20, 4, 6
_BARE = re.compile(r"[\d\s.+*/()-]+")


class ArithmeticBinder(Binder):
    """A tree is a sum or a product of terms, so that one calculation has one form."""

    name = "arithmetic"

    def __init__(self, task: Task) -> None:
        self._task = task

    def read(self, solved: Problem) -> Piece | None:
        """The working, if it comes to the answer. With none, the only calculation that does."""
        stated = next(iter(alternatives(solved.answer)), "") or solved.rationale
        answer = _number((self._task.extract(stated) or "").replace(",", "").strip("$ "))
        for tree in reversed(_steps(solved.rationale)):
            if answer is None or _worth(tree) == answer:
                return _placed(tree)
        given = [each.readings[NUMBER] for each in numbers_in(solved.question) if each.is_exact]
        if not 2 <= len(given) <= _MOST_SEARCHED or answer is None:
            return None
        trees = _combined([(Value("", (text,)), Fraction(text)) for text in given])
        found = {tree.key: tree for tree, worth in trees if worth == answer}
        only = next(iter(found.values())) if len(found) == 1 else None
        return _placed(only) if isinstance(only, Piece) else None

    def write(self, tree: Piece, like: str) -> str:
        """A line for each step and then the answer, unless replies are a bare calculation."""
        if _BARE.fullmatch(like) and calculations(like):
            return _spelled(tree)[1:-1]
        steps = [
            f"{_joined(step, [_digits(_worth(term)) for term in step.inner])} = "
            + _digits(_worth(step))
            for step in (*reversed(tree.pieces), tree)
        ]
        answer = _digits(_worth(tree))
        ending = f"#### {answer}" if "####" in like else self._task.bare_reply(Problem("", answer))
        return "\n".join([*dict.fromkeys(steps), ending])

    def run(self, tree: Piece) -> Result | None:
        """A step that is not a whole number above zero is odd, unless the numbers are."""
        with suppress(ZeroDivisionError, ValueError):
            is_plain = [
                all(worth > 0 and worth.denominator == 1 for worth in map(_worth, terms))
                for terms in (tree.values, (tree, *tree.pieces))
            ]
            return Result(_worth(tree), is_odd=is_plain == [True, False])
        return None


def adds_up(working: str, answer: str) -> bool:
    """Whether every calculation's exact result is stated, and one of them is the answer.

    A line with an equals sign must state its own results.
    """
    equations = (line for line in re.split(r"\n(?!\s*=)", working) if "=" in line)
    results = _results(working)
    return (
        results <= _stated(working)
        and not results.isdisjoint(_stated(answer))
        and all(_results(line) <= _stated(line) for line in equations)
    )


def _results(working: str) -> set[str]:
    return {_digits(_worth(step)) for step in _steps(working)}


def _stated(text: str) -> set[str]:
    return {_digits(each.value) for each in in_digits(tidy(text)) if each.value is not None}


def _steps(working: str) -> list[Piece]:
    """A number that equals an earlier result, which nothing has used yet, is that result."""
    steps: list[Piece] = []
    unused: dict[Fraction, Piece] = {}

    def term(node: ast.expr) -> Term:
        if isinstance(node, ast.Constant):
            return unused.pop(Fraction(text := str(node.value)), None) or Value("", (text,))
        if not isinstance(node, ast.BinOp) or type(node.op) not in _SIGNS:
            raise ValueError("not arithmetic")
        return _applied(term(node.left), _SIGNS[type(node.op)], term(node.right))

    for calculation in [*dict.fromkeys(calculations(working))][:_MOST_STEPS]:
        words = (
            f"{Decimal(word[:-1]) / 100:f}" if is_number(word) and word[-1] == "%" else word
            for word in calculation.split()
        )
        with suppress(ArithmeticError, SyntaxError, ValueError, RecursionError):
            if isinstance(step := term(ast.parse(" ".join(words), mode="eval").body), Piece):
                unused[_worth(step)] = step
                steps.append(step)
    return steps


def _combined(terms: Sequence[tuple[Term, Fraction]]) -> Iterator[tuple[Term, Fraction]]:
    """Each calculation that uses every term once, and whose steps are whole and above zero."""
    if len(terms) == 1:
        yield terms[0]
    for pair in combinations(range(len(terms)), 2):
        (a, high), (b, low) = sorted((terms[at] for at in pair), key=lambda each: -each[1])
        rest = [each for at, each in enumerate(terms) if at not in pair]
        results = {"+": high + low, "-": high - low, "*": high * low, "/": high / (low or -1)}
        for sign, worth in results.items():
            if worth > 0 and (sign != "/" or worth.denominator == 1):
                yield from _combined([*rest, (_applied(a, sign, b), worth)])


def _applied(left: Term, sign: str, right: Term) -> Piece:
    plus = "+" if sign in "+-" else "*"

    def signed(term: Term, outer: str) -> list[tuple[str, Term]]:
        if not (isinstance(term, Piece) and term.texts[1] in {plus, _OPPOSITE[plus]}):
            return [(outer, term)]
        pairs = zip((plus, *term.texts[1:-1]), term.inner, strict=True)
        return [(own if outer == plus else _OPPOSITE[own], each) for own, each in pairs]

    terms = [*signed(left, plus), *signed(right, sign)]
    terms.sort(key=lambda each: (each[0] != plus, _outline(each[1]), each[1].key))
    return Piece("", ("(", *(own for own, _ in terms[1:]), ")"), tuple(t for _, t in terms))


def _outline(term: Term) -> str:
    return _joined(term, [*map(_outline, term.inner)]) if isinstance(term, Piece) else "~"


def _placed(tree: Piece) -> Piece:
    """Each number's place is the shape of the whole, and its turn in that."""
    values = (Value(f": {_outline(tree)} {at}", each.texts) for at, each in enumerate(tree.values))
    return tree.with_values(values)


def _worth(term: Term) -> Fraction:
    if isinstance(term, Value):
        return Fraction(term.text)
    worth = _worth(term.inner[0])
    for sign, other in zip(term.texts[1:-1], map(_worth, term.inner[1:]), strict=True):
        if sign in "+-":
            worth += other if sign == "+" else -other
        else:
            worth *= other if sign == "*" else 1 / other
    return worth


def _joined(step: Piece, terms: list[str]) -> str:
    signed = (f"{sign} {term}" for sign, term in zip(step.texts[1:-1], terms[1:], strict=True))
    return " ".join([terms[0], *signed])


def _spelled(term: Term) -> str:
    if isinstance(term, Value):
        return term.text
    return f"({_joined(term, [*map(_spelled, term.inner)])})"


def _digits(worth: Fraction) -> str:
    if worth.denominator == 1:
        return str(worth.numerator)
    rounding = Context(prec=len(str(int(worth))) + _PLACES)
    return f"{rounding.divide(worth.numerator, worth.denominator).normalize(rounding):f}"


def _number(text: str) -> Fraction | None:
    return Fraction(text) if re.fullmatch(r"-?\d{1,30}(?:\.\d{1,30})?", text) else None
