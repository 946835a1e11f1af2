"""Read a column of numeric answers in the light of its other cells."""

import re
from dataclasses import replace

from armrag.core.errors import refuse_rows
from armrag.core.records import Problem

_AMOUNT = r"[$\u20ac\u00a3]?\d[\d.,]*"
_PLAIN = re.compile(rf"-?{_AMOUNT}")
_ACCOUNTING = re.compile(rf"\(({_AMOUNT})\)|({_AMOUNT})-")
_DECIMAL_COMMA = re.compile(r"-?\d[\d.]*,(?:\d{1,2}|\d{4,})")
_EITHER_WAY = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def settle_numbers(problems: list[Problem], name: str) -> list[Problem]:
    """Where all answers are numbers, read (7) and 7- as -7, and refuse to guess at 1,250."""
    answers = [_ACCOUNTING.sub(r"-\1\2", str(problem.answer), count=1) for problem in problems]
    if not all(map(_PLAIN.fullmatch, answers)):
        return problems
    if any(map(_DECIMAL_COMMA.fullmatch, answers)):
        refuse_rows(
            [
                f"{name}, line {problem.line}: other answers use a decimal comma, so {answer} "
                "could be thousands or a decimal; drop the separator, or end the decimal with a 0"
                for problem, answer in zip(problems, answers, strict=True)
                if _EITHER_WAY.fullmatch(answer)
            ]
        )
    return [replace(p, answer=answer) for p, answer in zip(problems, answers, strict=True)]
