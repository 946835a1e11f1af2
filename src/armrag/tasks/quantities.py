"""Read numbers as people and models write them."""

import re
import unicodedata
from dataclasses import dataclass, replace
from fractions import Fraction

from armrag.tasks.units import Unit, read_unit

_ONES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(_ONES.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
_SCALES = {
    "dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "million": 10**6,
    "crore": 10**7, "billion": 10**9, "bn": 10**9, "trillion": 10**12,
}  # fmt: skip
_LETTER_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9}
_PARTS = {
    "half": 2, "halves": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6,
    "seventh": 7, "eighth": 8, "ninth": 9, "tenth": 10,
}  # fmt: skip
_MOST_DIGITS = 200
_LONGEST_UNIT = 60

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\u2212\u2012\u2013]", "-"),
        (r"\u2044", "/"),
        (r"\{([,.])\}", r"\1"),
        (r"\\!|\\left|\\right|\\[()\[\]]|\*\*(?!\d)|(?<![\d)])\*\*", ""),
        (r"\\[,;: ]|~", " "),
        (r"\\([%$])", r"\1"),
        (r"\\(?:text|math)(?:bf|rm|it)?\{([^{}]*)\}", r" \1 "),
        (r"\^\{?\\circ\}?", "\u00b0"),
        (r"\\times|\\cdot|\u00b7", "\u00d7"),
        (r"\\[dtc]?frac ?(\d)(\d)", r"\\frac{\1}{\2}"),
        (r"(-?) ?\\[dtc]?frac ?\{ ?(-?[\d.,]+) ?\} ?\{ ?(-?[\d.,]+) ?\}", r" \1\2/\3"),
        (r"--(?=\d)", ""),
        (r"\^\{(-?\d+)\}", r"^\1"),
        (r"[ \t]+", " "),
    )
]
_SUPERSCRIPTS = re.compile("[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
_VULGAR_FRACTION = re.compile("[\u00bc-\u00be\u2150-\u215e]")
_CURRENCY = r"(?:[$\u20ac\u00a3\u00a5\u20b9]|(?:USD|EUR|GBP|Rs\.?) ?)"
_DIGITS = r"(?:\d{1,3}(?:[ '\u2019_]\d{3})+(?!\d|/)(?:[.,]\d+)?|\d+(?:[.,]\d+)*|\.\d+)"
_NUMBER = re.compile(
    rf"""(?<![A-Za-z\d.^_])(?<![A-Za-z]-)
    (?P<sign>(?<![)%])(?:-|(?:negative|minus)[ ]))?(?P<money>{_CURRENCY}[ ]?)?(?P<inner>-)?
    (?:(?P<whole>\d+)(?:[ ](?:and[ ])?|-)(?=\d+/\d))?
    (?P<digits>{_DIGITS})
    (?:[ ]?/[ ]?(?P<under>-?{_DIGITS})
      |(?:e|[ ]?[x\u00d7*][ ]?10(?:\^|\*\*))(?P<exponent>[-+]?\d+)
      |(?:\^|\*\*)(?P<power>-?\d+)
      |(?P<clock>(?::\d+)+))?
    (?P<half>[ ]and[ ]a[ ]half\b)?
    (?P<scales>(?:[ -]?(?:{"|".join(_SCALES)})s?\b)*)(?P<letter>[kmb]\b(?!\^))?
    (?P<percent>[ ]?(?:%|per[ ]?cent\b))?
    (?P<symbol>[ ]?(?:\\pi|\u03c0|pi\b|\\sqrt|\u221a|\^))?""",
    re.VERBOSE | re.IGNORECASE,
)
_UNDER_A_FUNCTION = re.compile(r"(?:sqrt|\u221a|\\frac|\})[ {(]*$")
_WORD = "|".join(sorted([*NUMBER_WORDS, *_SCALES], key=len, reverse=True))
_SPELLED = re.compile(
    rf"\b(?P<sign>(?:negative|minus) )?(?=(?:{'|'.join(NUMBER_WORDS)}|a (?:{'|'.join(_SCALES)}))\b)"
    rf"(?:a )?(?P<words>(?:{_WORD})\b(?:(?:[ -]| and )(?:{_WORD})\b){{0,30}})"
    rf"(?: point(?P<decimals>(?: (?:{'|'.join(_ONES.split()[:10])})\b){{1,30}})"
    rf"|(?P<half> and a half\b)|[ -](?P<part>{'|'.join(_PARTS)})s?\b)?"
    rf"(?: (?P<scale>{'|'.join(_SCALES)})\b)?(?P<percent> per ?cent\b)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Quantity:
    """A number found in a text. `value` is None where the whole is no plain number, as in 2π."""

    text: str
    start: int
    value: Fraction | None
    percent: bool = False
    places: int | None = None
    """Digits after the decimal point, if it was written as a decimal."""
    unit: Unit | None = None

    @property
    def end(self) -> int:
        """Where the number ends in its text."""
        return self.start + len(self.text)


def tidy(text: str) -> str:
    """Rewrite LaTeX, Markdown and Unicode forms of numbers in plain characters."""
    text = _SUPERSCRIPTS.sub(r"^\g<0>", text)
    text = unicodedata.normalize("NFKC", _VULGAR_FRACTION.sub(r" \g<0>", text))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def in_digits(text: str) -> list[Quantity]:
    """Each number written in digits in a tidy text."""
    found = []
    for match in _NUMBER.finditer(text):
        try:
            value, places = _value(match)
        except (ValueError, ZeroDivisionError):
            value, places = None, None
        if _UNDER_A_FUNCTION.search(text[max(0, match.start() - 8) : match.start()]):
            value = None
        is_unit = match["letter"] and not _is_scaled(match)
        unit = _unit(match, match.start("letter") if is_unit else match.end(), match["money"] or "")
        found.append(Quantity(match[0], match.start(), value, bool(match["percent"]), places, unit))
    return found


def in_words(text: str) -> list[Quantity]:
    """Each number spelled out in English."""
    return [
        Quantity(
            match[0],
            match.start(),
            _spelled_value(match),
            bool(match["percent"]),
            unit=_unit(match, match.end(), ""),
        )
        for match in _SPELLED.finditer(text)
    ]


def _unit(match: re.Match[str], start: int, money: str) -> Unit | None:
    if match["percent"]:
        return read_unit("", "%")
    unit = read_unit(match.string[start : start + _LONGEST_UNIT], money)
    return unit and replace(unit, length=max(0, start + unit.length - match.end()))


def _is_scaled(match: re.Match[str]) -> bool:
    """5m is five metres and 300K is a temperature, but $5m is five million."""
    return match["letter"] == "k" or bool(match["letter"] and match["money"])


def _value(match: re.Match[str]) -> tuple[Fraction, int | None]:
    exponent = int(match["exponent"] or match["power"] or 0)
    if match["clock"] or match["symbol"] or max(len(match[0]), abs(exponent)) > _MOST_DIGITS:
        raise ValueError(match[0])
    plain = _without_separators(match["digits"])
    value = Fraction(plain)
    if match["under"]:
        value = value / Fraction(_without_separators(match["under"])) + int(match["whole"] or 0)
    value = value**exponent if match["power"] else value * Fraction(10) ** exponent
    value += Fraction(1, 2) if match["half"] else 0
    for scale in re.findall("|".join(_SCALES), match["scales"].lower()):
        value *= _SCALES[scale]
    if _is_scaled(match):
        value *= _LETTER_SCALES[match["letter"].lower()]
    places = len(plain.partition(".")[2]) if value == Fraction(plain) else None
    return -value if match["sign"] or match["inner"] else value, places


def _without_separators(digits: str) -> str:
    """1,200.50, 1.200,50 and 1 200,50 are one number. A lone 1,200 is read as in English."""
    digits = re.sub("[ '\u2019_]", "", digits)
    if re.fullmatch(r"-?[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?", digits):
        return digits.replace(",", "")
    if re.fullmatch(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:\.\d{3}|,\d+)", digits):
        digits = digits.replace(".", "")
    return digits.replace(",", ".")


def _spelled_value(match: re.Match[str]) -> Fraction:
    total = group = 0
    for word in re.findall(_WORD, match["words"].lower()):
        if word in NUMBER_WORDS:
            group += NUMBER_WORDS[word]
        elif _SCALES[word] <= 100:
            group = (group or 1) * _SCALES[word]
        else:
            total, group = total + (group or 1) * _SCALES[word], 0
    decimals = "".join(
        str(NUMBER_WORDS[word]) for word in (match["decimals"] or "").lower().split()
    )
    value = Fraction(f"{total + group}.{decimals or (5 if match['half'] else 0)}")
    value /= _PARTS.get((match["part"] or "").lower(), 1)
    value *= _SCALES.get((match["scale"] or "").lower(), 1)
    return -value if match["sign"] else value
