"""Find the calculations in a solution, whether in marks, prose or LaTeX."""

import re
from collections.abc import Iterator

_MARK = re.compile(r"<<([^<>=]*)=[^<>]*>>")
_BRACED = r"\s*\{([^{}]*)\}"
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), plain)
    for pattern, plain in (
        (r"(?<=\d)(?:,|\{,\})(?=\d{3}\b)", ""),
        (rf"\\(?:text|math)[a-z]*{_BRACED}", r" \1 "),
        *[(rf"\\[dt]?frac{_BRACED}{_BRACED}", r"((\1)/(\2))")] * 3,  # they nest
        (r"\\(?:times|cdot)|[\u00d7\u00b7\u22c5]|\b(?:times|multiplied by)\b", " * "),
        (r"(?<![^\W\d])x(?= ?\\?[$€£(]?\.?\d)", " * "),
        (r"\\div|÷|\bdivided by\b", " / "),
        (r"(?<=\d)\*\*(?=\d)", "^"),
        (r"\bplus\b", " + "),
        (r"[\u2212\u2013]|\bminus\b", " - "),
        (r" ?(?:\\?%|percent\b)", "%"),
        (r"% of\b(?= \\?[$€£]?\d)", "% * "),
        (r"\b(?:equals|is equal to)\b|\\approx|≈", "="),
        (r"\*\*(?=\S)|(?<=\S)\*\*|\\(?:left|right|boxed)|\\[()\[\],;! ]|\\?[$€£&]|[{}]", " "),
    )
]
_TOKEN = re.compile(r"(?:\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})%?|[^\W\d]+|\S|\n")
_OPERATORS = frozenset("+-*/^")
_MOST_UNIT_WORDS = 5
_MOST_TOKENS = 200


def calculations(text: str) -> list[str]:
    """Each as digits, operators and brackets, in order. A percentage keeps its sign.

    Where some stand beside an equals sign, the rest are left out, since 9-5 may be a time of day.
    """
    if marked := _MARK.findall(text):
        text = "=\n".join([*marked, ""])
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    found = list(_runs(_TOKEN.findall(text)))
    stated = [run for run, is_stated in found if is_stated]
    return stated or [run for run, _ in found]


def is_number(token: str) -> bool:
    """Whether a token of a calculation is one."""
    return token.rstrip("%")[-1:].isdecimal()


def _runs(tokens: list[str]) -> Iterator[tuple[str, bool]]:
    """Words may follow a number, as in `120 pages / 4 pages per hour = 30`."""
    run: list[str] = []
    words, follows_equals = 0, False
    for at, token in enumerate([*tokens, "\n"]):
        has_value = bool(run) and (is_number(run[-1]) or run[-1] == ")")
        before_word = "".join(tokens[at + 1 : at + 2]).isalpha()
        is_unit = token.isalpha() or token == "'" or (token in "/-()" and before_word)
        opens = is_number(token) or token == "("
        if has_value and (is_unit or (token == ")" and run.count("(") == run.count(")"))):
            if (words := words + token.isalpha()) <= _MOST_UNIT_WORDS:
                continue
        elif has_value and (token in _OPERATORS or token == ")"):
            run.append(token)
            continue
        elif has_value and token == "(" and not words:
            run += ["*", token]
            continue
        elif opens and not has_value:
            follows_equals = follows_equals if run else tokens[max(0, at - 1)] == "="
            run.append(token)
            words = 0
            continue
        if whole := _balanced(run):
            yield whole, follows_equals or token == "="
        run, words, follows_equals = [token] if opens else [], 0, False


def _balanced(run: list[str]) -> str:
    while run and not (is_number(run[-1]) or run[-1] == ")"):
        run = run[:-1]
    if len(run) > _MOST_TOKENS or not _OPERATORS.intersection(run):
        return ""
    return " ".join([*run, *")" * (run.count("(") - run.count(")"))])
