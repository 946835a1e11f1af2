"""Which of a log's scores say that a reply was right or wrong."""

import logging
import operator
import re
from collections.abc import Iterable, Mapping

from armrag.core.errors import InputError, some_of
from armrag.readers.logs.chats import number
from armrag.readers.logs.records import Score

_log = logging.getLogger(__name__)

_RULE = re.compile(r"\s*(.+?)\s*(?:(>=|<=|==?|>|<)\s*(.+?)\s*)?", re.DOTALL)
_TESTS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_OF_RIGHTNESS = re.compile(
    r"(?:user|human|explicit|answer|response|reply|overall|task|tool|call|sql|is|exact|[\W_])*"
    r"(?:correct(?:ness)?|accura(?:cy|te)|feedback|quality|helpful(?:ness)?|thumbs?(?:[\W_]?up)?"
    r"|approv(?:al|ed)|accepted|pass(?:ed)?|success|review|verdict|match|score)(?:[\W_]*score)?",
    re.IGNORECASE,
)
"""Names under which more is surely better, as it is not under `toxicity`."""
_GOOD = "true yes correct right pass passed good positive up thumbsup approved accepted helpful"
_BAD = "false no incorrect wrong fail failed bad negative down thumbsdown rejected unhelpful"
_LABELS = dict.fromkeys(_GOOD.split(), True) | dict.fromkeys(_BAD.split(), False)
_GOOD_FROM, _BAD_BELOW, _MOST_NAMED = 0.8, 0.5, 10


class Rule:
    """The user's `NAME`, `NAME>=4` or `NAME=LABEL`, or else the scores whose meaning is plain.

    `highest` has the highest number that each name was given.
    """

    def __init__(self, given: str | None, highest: Mapping[str, float | None]) -> None:
        self._test = self._wanted = ""
        scaled = {name for name, most in highest.items() if (most or 0) > 1}
        if given is None:
            self._names = {name for name in highest if _OF_RIGHTNESS.fullmatch(name)} - scaled
            if unused := sorted(highest.keys() - self._names):
                _log.warning(
                    "These scores are not used: %s. To use one, say what is good, as in "
                    "--score '%s>=4' or --score '%s=0'.",
                    *(some_of(unused, _MOST_NAMED), unused[0], unused[0]),
                )
            return
        found = _RULE.fullmatch(given)
        name, self._test, self._wanted = found.groups("") if found else ("", "", "")
        if name not in highest:
            known = some_of(sorted(highest), _MOST_NAMED) or "none: name their file too"
            raise InputError(f"The log has no score {name!r}. It has {known}.")
        if self._test in _TESTS and number(self._wanted) is None:
            raise InputError(f"--score compares with a number, as in '{name}{self._test}0.5'.")
        if name in scaled and not self._test:
            raise InputError(
                f"Say which values are good, as in --score '{name}>={highest[name]:g}'."
            )
        self._names = {name}

    def verdict(self, scores: Iterable[Score]) -> bool | None:
        """People's scores outrank the rest, and among equals, a bad one outranks a good one."""
        marks = [(each.is_human, mark) for each in scores if (mark := self.mark(each)) is not None]
        heeded = [mark for is_human, mark in marks if is_human] or [mark for _, mark in marks]
        return all(heeded) if heeded else None

    def mark(self, score: Score) -> bool | None:
        """What one score says."""
        if score.name not in self._names:
            return None
        label, wanted = re.sub(r"[\W_]", "", score.label.casefold()), number(self._wanted)
        value = _LABELS.get(label, number(score.label)) if score.number is None else score.number
        if not self._test:
            if label in _LABELS or score.number is None:
                return _LABELS.get(label)
            return None if _BAD_BELOW <= score.number < _GOOD_FROM else score.number >= _GOOD_FROM
        if wanted is None:
            return score.label.casefold() == self._wanted.casefold() if score.label else None
        return None if value is None else _TESTS.get(self._test, operator.eq)(value, wanted)
