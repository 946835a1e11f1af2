"""Sums with scratchpads: STaR's first task (Zelikman et al. 2022), at any size."""

import random
from collections.abc import Sequence

from armrag.core.errors import InputError
from armrag.core.records import Problem


def addition_problems(count: int, digits: Sequence[int], seed: int) -> list[Problem]:
    """Distinct sums, each of two numbers of one of those lengths. None is another's mirror."""
    sizes = (9 * 10 ** (length - 1) for length in set(digits))
    if count > (most := sum(size * (size + 1) // 2 for size in sizes)):
        raise InputError(f"There are only {most:,} such sums. Ask for fewer, or for more digits.")
    draw, pairs = random.Random(seed), dict[frozenset[int], tuple[int, int]]()
    while len(pairs) < count:
        low = 10 ** (draw.choice(digits) - 1)
        pair = draw.randrange(low, 10 * low), draw.randrange(low, 10 * low)
        pairs.setdefault(frozenset(pair), pair)
    return [
        Problem(f"What is {a} + {b}?", str(a + b), _scratchpad(a, b)) for a, b in pairs.values()
    ]


def _scratchpad(total: int, other: int) -> str:
    """A place at a time, from the highest, so that the answer is the last line's result."""
    digits = str(other)
    parts = [int(digit) * 10 ** (len(digits) - at) for at, digit in enumerate(digits, 1)]
    lines = [f"{other} = {' + '.join(map(str, parts))}"]
    for part in parts:
        lines.append(f"{total} + {part} = {total + part}")
        total += part
    return "\n".join([*lines, f"The answer is {total}."])
