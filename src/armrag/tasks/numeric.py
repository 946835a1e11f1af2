"""`numeric`: the reply's final number equals the reference."""

import re
from collections.abc import Hashable
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

from armrag.core.records import Problem, Verdict, alternatives
from armrag.tasks.base import Task
from armrag.tasks.binding.arithmetic import ArithmeticBinder
from armrag.tasks.binding.base import Binder
from armrag.tasks.quantities import Quantity, in_digits, in_words, tidy
from armrag.tasks.spans import marked_answers, visible
from armrag.tasks.units import differ

_HEDGE = re.compile(r" ?(?:,? or(?: maybe| perhaps)?|to|-) ?", re.IGNORECASE)
_SUM = re.compile(r"(?:[^=.;,]|[.,](?=\d))*[=\u2248]")
_OPERATOR = re.compile(r" ?[-+*x/\u00d7\u00f7] ?")
_JOINT = re.compile(r",? (?:and )?")
_ASIDE = re.compile(r"\([^()]*\)[. ]*$")
_SETTING = re.compile(
    r"(?:in|after|for|with|over|at|on|if|since|of|out of|among|by|during|when) .*?, ", re.IGNORECASE
)
_REASON = re.compile(r",? (?:since|because|as|which) ", re.IGNORECASE)
_FEWEST_ROUNDED_PLACES = 3
_MOST_EXACT_PLACES = 6
_LONGEST_SPAN = 4000


class NumericTask(Task):
    """Compares values, not spellings."""

    name = "numeric"
    retriever = "structure"
    guidance = 'Solve the problem step by step. End with "The answer is" and the number.'

    def ballot(self, extracted: str) -> Hashable | None:
        """The number's value."""
        quantity = _sole(extracted)
        return quantity.value if quantity else None

    def binder(self) -> Binder:
        """A calculation can be done again with other numbers."""
        return ArithmeticBinder(self)

    def bare_reply(self, problem: Problem) -> str:
        """The answer, in the form that the guidance asks for."""
        return f"The answer is {super().bare_reply(problem)}."

    def judge(self, reply: str, problem: Problem) -> Verdict:
        """Judge the number, and its unit if both the reply and the reference state one."""
        verdict = super().judge(reply, problem)
        if verdict.correct and (given := _final(visible(reply))):
            equal = [wanted for wanted in self._references(problem) if _equal(given, wanted)]
            if equal and all(differ(given.unit, wanted.unit) for wanted in equal):
                return Verdict(False, verdict.extracted, "the unit differs from the reference's")
        return verdict

    def _extract(self, text: str) -> str | None:
        return final.text if (final := _final(text)) else None

    def _compare(self, extracted: str, problem: Problem) -> Verdict:
        wanted = self._references(problem)
        if not wanted:
            return Verdict(None, extracted, self._audit(problem).reason)
        given = _sole(extracted)
        if given is None:
            return Verdict(False, extracted, "that is not one plain number")
        return Verdict(any(_equal(given, reference) for reference in wanted), extracted)

    def _audit(self, problem: Problem) -> Verdict:
        if self._references(problem):
            return Verdict(True)
        return Verdict(False, reason=f"the answer {problem.answer!r:.60} is not a number")

    def _references(self, problem: Problem) -> list[Quantity]:
        found = (_final(t) if marked_answers(t) else _sole(t) for t in alternatives(problem.answer))
        return [quantity for quantity in found if quantity and quantity.value is not None]


def _final(text: str) -> Quantity | None:
    """The number that a reply gives as its answer."""
    for span in marked_answers(text):
        span = _main_clause(tidy(span[:_LONGEST_SPAN]))
        if found := in_digits(span) or in_words(span):
            # "The answer is 3 * 6 = 18" means 18, and "18 eggs in 3 boxes" means 18 too.
            while worked := _SUM.match(span, found[0].end):
                later = [quantity for quantity in found if quantity.start >= worked.end()]
                if not later or "(" in worked[0].split(")")[-1]:
                    break
                found = later
            return _whole(span, found, 0)
    text = tidy(text[-_LONGEST_SPAN:])
    bare = _ASIDE.sub("", text)
    found = in_digits(bare) or in_digits(text) or in_words(text)
    return _whole(text, found, len(found) - 1) if found else None


def _main_clause(span: str) -> str:
    """Without the "In 5 years," before it, or the "since 5 * 3 = 15" after it."""
    if (setting := _SETTING.match(span)) and in_digits(span[setting.end() :]):
        span = span[setting.end() :]
    stated = _REASON.split(span)[0]
    return stated if in_digits(stated) else span


def _whole(text: str, found: list[Quantity], index: int) -> Quantity:
    """One number, or with its neighbour if the two make a hedge, a range or an unfinished sum."""
    for left, right in pairwise(found[max(0, index - 1) : index + 2]):
        between = text[left.end + (left.unit.length if left.unit else 0) : right.start]
        is_compound = left.unit and right.unit and right.unit.continues(left.unit)
        if left.unit and "or" in between.split() and _restates(left, right):
            continue
        if is_compound and _JOINT.fullmatch(between):
            return Quantity(text[left.start : right.end], left.start, None)
        if _HEDGE.fullmatch(between) or _OPERATOR.fullmatch(between):
            if _equal(left, right) and "or" in between and not is_compound:
                return left
            return Quantity(text[left.start : right.end], left.start, None)
    quantity = found[index]
    if quantity.value is None:
        return replace(quantity, text=f"{quantity.text} (not a plain number)")
    return quantity


def _restates(left: Quantity, right: Quantity) -> bool:
    """Whether the second gives the first in another unit, as "2 hours, or 120 minutes" does."""
    return left.value != right.value and differ(left.unit, right.unit)


def _sole(text: str) -> Quantity | None:
    if text.endswith("(not a plain number)"):
        return None
    text = tidy(text[:_LONGEST_SPAN])
    found = in_digits(text) or in_words(text)
    return found[0] if len(found) == 1 and found[0].value is not None else None


def _equal(a: Quantity, b: Quantity) -> bool:
    return _rounds_to(a, b) or _rounds_to(b, a)


def _rounds_to(exact: Quantity, written: Quantity) -> bool:
    """Equal, or a long fraction and its rounding. 25% is both 25 and 0.25."""
    if exact.value is None or written.value is None:
        return False
    values = [exact.value]
    if exact.percent != written.percent:
        values.append(exact.value / 100 if exact.percent else exact.value * 100)
    places = written.places or 0
    for value in values:
        is_long = (value * 10**_MOST_EXACT_PLACES).denominator > 1
        rounds = places >= _FEWEST_ROUNDED_PLACES and written.value != 0
        allowed = Fraction(1, 2 * 10**places) if rounds else abs(value) / 10**12
        if abs(value - written.value) <= (allowed if is_long else 0):
            return True
    return False
